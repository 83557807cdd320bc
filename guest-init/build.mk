# Stripped, as every byte of it is copied twice at each cold boot.
$(call program,guest-programs,guest/init,$(wildcard guest-init/*.c proto/tar_*.c) proto/link.c proto/relay.c proto/json.c,-static -s -ljansson)

programs: $(B)/initramfs
$(B)/initramfs: $(B)/guest/init
	$(call say,CPIO)echo init | cpio --quiet -o -H newc -R 0:0 --reproducible -D $(<D) >$@
