$(call program,test-programs bench-programs,tests/net-tap,tests/programs/net_tap.c $(TEST_DRIVER) \
	virtio/memory.c)
$(call program,test-programs bench-programs,tests/net-load,tests/programs/net_load.c)

# The benchmark's peer. Debian 12's passt is too old for --vhost-user, so it is conda-forge's.
.PHONY: passt
passt: $(B)/peers/passt/bin/passt
$(B)/peers/passt/bin/passt:
	$(call say,FETCH)micromamba create --quiet --yes --always-copy --prefix $(abspath $(B))/peers/passt \
		--override-channels --channel conda-forge passt
bench: $(if $(shell command -v micromamba),passt)
