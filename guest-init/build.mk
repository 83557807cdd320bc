# Stripped, as every byte of it is copied twice at each cold boot.
$(call program,guest-programs,guest/init,$(wildcard guest-init/*.c proto/tar_*.c) proto/link.c proto/relay.c proto/json.c,$(if $(STATIC_LIBRARIES),-static) -s -ljansson)

programs: $(B)/initramfs
$(B)/initramfs: $(B)/guest/init
	$(if $(STATIC_LIBRARIES),,ldd $< | grep -o '/[^ ]*' | xargs cp --parents -t $(<D))
	$(call say,CPIO)(cd $(<D) && find * | cpio --quiet -o -H newc -R 0:0 --reproducible) >$@
