$(call unit_test,text)
$(call unit_test,dotenv,spec/dotenv.c)
$(call unit_test,hides,spec/hides.c)
$(call unit_test,layers,$(SPEC) netstack/rules.c,jansson)
$(call unit_test,cursor,virtio/cursor.c)
$(call unit_test,virtq,virtio/virtq.c virtio/memory.c)
$(call unit_test,vhost_user,$(VIRTIO_BACKEND))
$(call unit_test,blk,$(TEST_DRIVER) virtio/memory.c)
$(call unit_test,vsock,$(TEST_DRIVER) virtio/memory.c)

# Here, since tests/fs/build.mk is read before core/build.mk.
UNDO_FIXTURE := $(sort tests/fs/picture.c $(FS_FIXTURE) $(CORE_FOR_PROGRAMS))
$(call unit_test,undo_limits,$(UNDO_FIXTURE),jansson)
$(foreach name,undo_model held_model,$(call unit_test,$(name),tests/fs/play.c $(UNDO_FIXTURE),jansson))
$(call fuzzer,journal,$(CORE_FOR_PROGRAMS),jansson)

# `make test` builds what the tests need and runs them; ARGS goes to pytest.
.PHONY: test test-slow test-inputs labs
test-inputs: all bzimage test-programs sanitized fuzzers labs
labs:
	tests/lab/fetch
test: test-inputs
	tests/run $(ARGS)
test-slow: test-inputs
	tests/run tests/slow tests/engines $(ARGS)

# Needs root, and the network for packages. ONLY names systems, as for tests/distros/run.
.PHONY: test-distros
test-distros: all dist
	tests/distros/run $(ONLY)

.PHONY: soak
SOAK_STARTS ?= 1000
SOAK_SECONDS ?= 1800
soak: all
	tests/soak --starts $(SOAK_STARTS) --seconds $(SOAK_SECONDS)

# `make lint` checks everything, `make tidy/vmm/main.c` one file.
SOURCE_FILES := $(patsubst ./%,%,$(shell find . -name '.?*' ! -name .ci -prune -o \
	\( -name node_modules -o -path ./build \) -prune -o -type f \
	\( -name '*.[ch]' -o -name '*.py' -o -name '*.sh' -o -perm -u+x \) -print))
C_FILES := $(filter %.c %.h,$(SOURCE_FILES))
TIDY_GOALS := $(addprefix tidy/,$(filter %.c,$(C_FILES)))
scripts_for = $(shell awk 'FNR == 1 && /^#!.*$(1)/ { print FILENAME } { nextfile }' $(SOURCE_FILES))
PYTHON_SCRIPTS = $(filter-out %.py,$(call scripts_for,python))
PYTHON_FILES = $(filter %.py,$(SOURCE_FILES)) $(PYTHON_SCRIPTS)
MYPY := /usr/bin/python3 -m mypy --no-error-summary

.PHONY: lint lint-format lint-warnings lint-python lint-shell $(TIDY_GOALS)
lint: lint-format lint-warnings lint-python lint-shell $(TIDY_GOALS)

lint-format:
	$(call say,LINT)clang-format --dry-run -Werror $(C_FILES)

lint-warnings:
	$(MAKE) B=$(B)/lint WERROR=1 programs test-programs bench-programs kernel

# After `programs`, for the generated headers.
$(TIDY_GOALS): tidy/%: | programs
	$(call say,TIDY)clang-tidy --quiet $* -- $(CPPFLAGS) -std=gnu11 -fno-caret-diagnostics $(WARNINGS)

# Tests and their fixtures need no annotations. Scripts go one by one: several share a name.
lint-python:
	$(call say,LINT)/usr/bin/python3 -m black --quiet --check --diff $(PYTHON_FILES)
	@/usr/bin/python3 -m flake8 $(PYTHON_FILES)
	@$(MYPY) $(filter-out tests/native/% tests/guest/% tests/e2e/% tests/hardware/% tests/slow/% tests/engines/% tests/conftest.py,$(filter %.py,$(SOURCE_FILES)))
	@for script in $(PYTHON_SCRIPTS); do $(MYPY) $$script || exit; done

lint-shell:
	$(call say,LINT)shellcheck $(sort $(filter %.sh,$(SOURCE_FILES)) $(call scripts_for,sh$$))
