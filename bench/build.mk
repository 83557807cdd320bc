# `make bench` runs every area, `make bench ONLY="blk fs"` some.
.PHONY: bench
bench: all bench-programs
	bench/run $(ONLY)

$(call program,bench-programs,bench/trivial-init,bench/trivial_init.c,-static -s)
$(call program,bench-programs,bench/blk-load,bench/blk_load.c $(TEST_DRIVER) virtio/memory.c)
