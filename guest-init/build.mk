# Stripped, as every byte of it is copied twice at each cold boot.
$(call program,guest-programs,guest/init,$(wildcard guest-init/*.c proto/tar_*.c) $(addprefix proto/,container.c json.c link.c relay.c shape.c),-static -s jansson)

# Where init could not be linked statically, its libraries go with it.
programs: $(B)/initramfs
$(B)/initramfs: $(B)/guest/init
	@find $(<D) -mindepth 1 ! -name init -delete
	@ldd $< 2>/dev/null | grep -o '/[^ ]*' | xargs -r cp --parents -t $(<D)
	$(call say,CPIO)(cd $(<D) && find * | cpio --quiet -o -H newc -R 0:0 --reproducible) >$@

$(call program,test-programs,linux-probe,tests/programs/linux_probe.c,-static)
