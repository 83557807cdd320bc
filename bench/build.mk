# `make bench` runs every area, `make bench ONLY="blk fs"` some.
.PHONY: bench
bench: all bench-programs
	bench/run $(ONLY)
