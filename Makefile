# Each folder says what it builds in its own build.mk. Everything lands in $(B).

VERSION := 0.2.0
B ?= build

# Before anything is built, so that a system that is too old is told at once.
ifneq ($(filter-out clean uninstall,$(or $(MAKECMDGOALS),all)),)
LIBRARY_CPPFLAGS := $(shell setup/check installed)
$(if $(filter 0,$(.SHELLSTATUS)),,$(error cannot build here))
endif

CFLAGS ?= -O2 -g
CPPFLAGS += -I. -I$(B)/generated $(LIBRARY_CPPFLAGS) -D_GNU_SOURCE -DAGENTVM_VERSION='"$(VERSION)"'
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	$(if $(WERROR),-Werror)
ALL_CFLAGS = -std=gnu11 -fno-strict-aliasing -fPIC -fvisibility=hidden -pthread -ffunction-sections -fdata-sections \
	-fstack-protector-strong -fstack-clash-protection '-ffile-prefix-map=$(CURDIR)=.' $(WARNINGS) $(CFLAGS)
ALL_LDFLAGS = -pthread -Wl,--gc-sections,--as-needed,-z,relro,-z,now $(LDFLAGS)

ifdef SANITIZE
ALL_CFLAGS += -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
ALL_LDFLAGS += -fsanitize=address,undefined
else
CPPFLAGS += -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
# For programs on the start path: the dynamic loader would cost more than all their own work.
STATIC := -static-pie
endif

.DELETE_ON_ERROR:
.PHONY: all programs test-programs bench-programs sanitized clean
all: programs

# $(call objects,SOURCES)
objects = $(patsubst %.c,$(B)/obj/%.o,$(1))

# $(call program,GOAL,NAME,SOURCES,LIBRARIES): builds $(B)/NAME as a part of GOAL. The libraries
# have pkg-config's names, and flags may stand among them: see setup/link.
define program_rule
$(1): $(B)/$(2)
PROGRAM_FILES += $(if $(filter programs,$(1)),$(B)/$(2))
$(B)/$(2): $(call objects,$(3) $(wildcard base/*.c))
	@mkdir -p $$(@D)
	$$(call say,LINK)setup/link $$(CC) $$(ALL_LDFLAGS) -o $$@ $$(filter %.o,$$^) -- $(4)
-include $(patsubst %.c,$(B)/obj/%.d,$(3) $(wildcard base/*.c))
endef
program = $(eval $(call program_rule,$(1),$(2),$(3),$(4)))

# $(call unit_test,NAME,SOURCES,LIBRARIES): tests/unit/NAME.c, a cmocka program.
unit_test = $(call program,test-programs,tests/$(1),tests/unit/$(1).c $(2),$(3) cmocka)

say = $(if $(V),,@printf '  %-6s %s\n' $(1) $@;)

$(B)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(call say,CC)$(CC) $(CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

VIRTIO_BACKEND := virtio/memory.c virtio/virtq.c virtio/cursor.c virtio/backend.c
SPEC := $(wildcard spec/*.c) proto/container.c proto/json.c proto/shape.c netstack/rules_text.c
WIRE := $(wildcard wire/*.c) $(SPEC)
HISTORY := $(wildcard history/*.c)
GUARD := $(filter-out guard/spec.c,$(wildcard guard/*.c))
TEST_DRIVER := $(wildcard tests/driver/*.c) virtio/frontend.c

# Inner folders and core come first: the others use what they define.
include $(sort $(wildcard */*/build.mk)) core/build.mk $(filter-out core/%,$(sort $(wildcard */build.mk)))

# The device process and the unit tests again, under ASan and UBSan.
sanitized:
	$(MAKE) B=$(B)/sanitized SANITIZE=1 test-programs

clean:
	rm -rf $(B)
