CLI := $(wildcard cli/*.c cli/*/*.c sdk/*.c proto/tar_*.c)

$(call program,programs,agentvm-kvm,$(CLI) $(PROTO_SHARED),$(STATIC) -ljansson -linih)
