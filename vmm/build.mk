VMM := $(filter-out vmm/emulator.c,$(wildcard vmm/*.c boot/*.c)) \
	$(addprefix virtio/,mmio.c frontend.c memory.c virtq.c)

$(call program,programs,agentvm-vmm,$(VMM) seccomp/confine.c,$(STATIC) -lcap)
$(call program,programs,agentvm-emulator,vmm/emulator.c boot/kernel_file.c seccomp/confine.c,$(STATIC) -lcap)
