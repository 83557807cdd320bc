DEVICES := $(wildcard devices/*.c devices/*/*.c) $(filter-out netstack/rules%,$(wildcard netstack/*.c))

# As in devices/fs/deputy.c.
DEPUTY_CALLS := openat __openat_2 mkdirat mknodat unlinkat symlinkat linkat renameat2 renameat

$(call program,programs test-programs,agentvm-devices,$(DEVICES) $(GUARD) $(HISTORY) $(VIRTIO_BACKEND) seccomp/confine.c, \
	$(STATIC) liburing libcap $(addprefix -Xlinker --wrap=,$(DEPUTY_CALLS)))
