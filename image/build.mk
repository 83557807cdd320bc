# The part that is on the start path. It needs jansson alone.
IMAGE_STORE := $(addprefix image/,store.c disk.c layout.c reference.c helper.c)
IMAGE_HELPER := $(filter-out image/store.c image/disk.c image/helper.c,$(wildcard image/*.c))
IMAGE_LIBS := -larchive -lext2fs -lcom_err -lcurl -lcrypto -ljansson

$(call program,programs,agentvm-image,$(IMAGE_HELPER),$(IMAGE_LIBS))
$(call program,test-programs,tests/tar-tool,tests/images/tar_tool.c $(wildcard proto/tar_*.c))
$(call unit_test,reference,image/reference.c)

.PHONY: images
all: images
images: $(B)/images/names/base\:latest $(addprefix $(B)/images/disks/34359738368.,plain journal)

# Without mmdebstrap, `base` is made in a sandbox, which needs everything else to be built.
BASE_FROM ?= $(if $(shell command -v mmdebstrap),,debian:bookworm)
$(B)/images/names/base\:latest: image/make-base | $(if $(BASE_FROM),programs $(B)/vmlinux,$(B)/agentvm-image)
	BASE_FROM=$(BASE_FROM) image/make-base $(B)
	@touch $@

# For the default --disk, 32G. Others are made on first use.
$(B)/images/disks/%: $(B)/agentvm-image
	@mkdir -p $(@D)
	$(call say,DISK)$< make-template $(@D) $(@F) && chmod a+r $@
