CLI := $(wildcard cli/*.c cli/*/*.c sdk/*.c proto/tar_*.c) image/helper.c
CLI_LIBS := -ljansson -linih

$(call program,programs,agentvm-kvm,$(CLI) $(PROTO_SHARED),$(STATIC) $(CLI_LIBS))
