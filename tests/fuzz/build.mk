# The libFuzzer targets, which only clang builds. `make fuzz` gives each FUZZ_SECONDS of a processor.
FUZZ_SECONDS ?= 300

.PHONY: fuzz fuzzers fuzz-programs
fuzzers:
	$(MAKE) B=$(B)/fuzz CC=clang SANITIZE=1 \
		CFLAGS='-O1 -gline-tables-only -Wno-missing-field-initializers -fsanitize=fuzzer-no-link' fuzz-programs
fuzz: fuzzers
	tests/fuzz/run --seconds $(FUZZ_SECONDS) $(ONLY)

# $(call fuzzer,NAME,SOURCES,LIBRARIES,FUNCTIONS THAT THE TARGET REPLACES)
fuzzer = $(call program,fuzz-programs,$(1),tests/fuzz/targets/$(1).c tests/fuzz/fuzz.c $(sort $(wildcard $(2))), \
	-fsanitize=fuzzer $(3) $(addprefix -Xlinker --wrap=,$(4)))

FUZZ_DEVICE := tests/fuzz/guest.c devices/device.c devices/loop.c seccomp/confine.c $(VIRTIO_BACKEND)
FUZZ_SUPERVISOR := tests/fuzz/offline.c $(filter-out supervisor/main.c supervisor/net/dial.c supervisor/net/resolver.c, \
	$(wildcard supervisor/*.c supervisor/*/*.c)) guard/*.c history/*.c netstack/rules*.c $(WIRE) \
	$(addprefix proto/,link.c relay.c vmm.c) $(addprefix image/,store.c disk.c layout.c reference.c helper.c)

$(call fuzzer,virtq,$(VIRTIO_BACKEND) devices/net/frames.c netstack/slice.c)
$(call fuzzer,vhost_user,$(VIRTIO_BACKEND))
$(call fuzzer,vmm,$(filter-out vmm/main.c vmm/emulator.c vmm/snapshot.c,$(wildcard vmm/*.c)) boot/*.c virtio/*.c,, \
	ioctl madvise vcpus_start vcpus_interrupt)
$(call fuzzer,blk,$(FUZZ_DEVICE) devices/blk.c,liburing libcap)
$(call fuzzer,vsock,$(FUZZ_DEVICE) devices/vsock/*.c,liburing libcap)
$(call fuzzer,fuse,$(FUZZ_DEVICE) devices/fs/*.c guard/*.c history/*.c supervisor/shares*.c \
	core/history/steps.c proto/shape.c proto/json.c,liburing libcap jansson)
$(call fuzzer,packets,tests/net/*.c netstack/*.c)
$(call fuzzer,names,netstack/*.c proxy/requests.c proxy/secrets.c,jansson libcrypto)
$(call fuzzer,broker,$(FUZZ_SUPERVISOR),jansson)
$(call fuzzer,supervisor,$(FUZZ_SUPERVISOR),jansson, \
	requests_serve sandbox_fail sandbox_end sandbox_configured machine_status)
$(call fuzzer,git,$(GUARD))
$(call fuzzer,image,$(filter-out image/main.c,$(wildcard image/*.c)) proto/json.c proto/shape.c, \
	libarchive ext2fs com_err libcurl libcrypto jansson, \
	digest_check shelf_has shelf_scratch shelf_begin shelf_commit)
$(call fuzzer,copy,proto/tar_unpack.c)
$(call fuzzer,rules,netstack/rules.c image/reference.c $(SPEC),jansson)
