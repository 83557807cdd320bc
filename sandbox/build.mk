SUPERVISOR := $(wildcard sandbox/*.c sandbox/*/*.c guard/*.c netstack/rules*.c) proto/link.c proto/relay.c proto/vmm.c

$(call program,programs test-programs,agentvm-supervisor,$(SUPERVISOR) $(PROTO_SHARED) $(IMAGE_STORE),$(STATIC) $(NET_BROKER_LIBS))
