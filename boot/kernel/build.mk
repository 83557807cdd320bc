# The guest kernel. The directory is an input, so that removing a patch counts as a change.
KERNEL_INPUTS := $(wildcard boot/kernel/* boot/kernel/patches/*.patch)

.PHONY: kernel bzimage
all kernel: $(B)/vmlinux
bzimage: $(B)/bzImage

$(B)/vmlinux $(B)/bzImage: $(KERNEL_INPUTS)
	@mkdir -p $(@D)
	$(call say,KERNEL)boot/kernel/build $(@F) $@
