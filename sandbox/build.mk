SUPERVISOR := $(wildcard sandbox/*.c sandbox/*/*.c guard/*.c netstack/rules*.c) proto/link.c proto/vmm.c

$(call program,$(if $(and $(wildcard sandbox/shares.c),$(wildcard sandbox/net/network.c)),programs,later),agentvm-supervisor,$(SUPERVISOR) $(PROTO_SHARED) $(IMAGE_STORE),$(STATIC) $(NET_BROKER_LIBS))
