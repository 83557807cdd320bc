VMM := $(filter-out vmm/emulator.c,$(wildcard vmm/*.c boot/*.c)) proto/vmm.c \
	$(addprefix virtio/,mmio.c frontend.c memory.c virtq.c)

$(call program,programs,agentvm-vmm,$(VMM) seccomp/confine.c,$(STATIC) libcap)
$(call program,programs,agentvm-emulator,vmm/emulator.c proto/vmm.c boot/kernel_file.c seccomp/confine.c,$(STATIC) libcap)

$(call unit_test,cpuid,vmm/cpuid.c)
$(call unit_test,mmio,virtio/mmio.c)
$(call unit_test,loader,$(wildcard boot/*.c) virtio/memory.c)
$(call unit_test,snapshot_ram,vmm/snapshot_ram.c vmm/paravirt.c vmm/ram.c virtio/memory.c)
$(call unit_test,vm_exits,$(filter-out vmm/main.c,$(VMM)),$(addprefix -Xlinker --wrap=,ioctl madvise))
$(call unit_test,machine_cache,supervisor/machine_cache.c)
$(call unit_test,machine_disk,supervisor/machine_disk.c)

ifndef SANITIZE
$(call program,test-programs,cpu-probe,tests/programs/cpu_probe.c,-static)
endif
