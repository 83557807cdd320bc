# `make install`, `uninstall`, `deb` and `dist`. The programs find their parts beside themselves,
# so all lie in one directory, and bin/ has a link.
PREFIX ?= /usr/local
DEB ?= $(B)/agentvm-kvm_$(VERSION)_amd64.deb
RELEASE := agentvm-kvm-$(VERSION)
DIST ?= $(B)/$(RELEASE)-x86_64.tar.gz
BASE_STORE = $(B)/images

PARTS = $(DESTDIR)$(PREFIX)/lib/agentvm-kvm
SHARE = $(DESTDIR)$(PREFIX)/share
COMMAND_LINK = $(DESTDIR)$(PREFIX)/bin/agentvm-kvm
RUNTIME_LINK = $(DESTDIR)$(PREFIX)/bin/agentvm-oci
MANUAL = $(SHARE)/man/man1/agentvm-kvm.1
BASH_COMPLETION = $(SHARE)/bash-completion/completions/agentvm-kvm
ZSH_COMPLETION = $(SHARE)/zsh/site-functions/_agentvm-kvm
DESCRIPTIONS := $(patsubst %.in,$(B)/%,$(wildcard packaging/*.in))

.PHONY: install uninstall deb dist descriptions packaging-programs
$(call program,packaging-programs,packaging/describe,packaging/describe.c $(filter-out cli/main.c,$(CLI)),$(CLI_LIBS))

test-inputs: descriptions
descriptions: $(DESCRIPTIONS)
$(DESCRIPTIONS): $(B)/%: %.in $(B)/packaging/describe
	$(call say,GEN)$(B)/packaging/describe <$< >$@

install: all descriptions
	install -D -t "$(PARTS)" $(filter $(B)/agentvm-%,$(PROGRAM_FILES))
	install -m644 -t "$(PARTS)" $(B)/vmlinux $(B)/initramfs
	install -D -m644 -t "$(PARTS)/images/disks" $(B)/images/disks/*
	image/install-base $(BASE_STORE) "$(PARTS)/images"
	install -d "$(DESTDIR)$(PREFIX)/bin"
	ln -sf ../lib/agentvm-kvm/agentvm-kvm "$(COMMAND_LINK)"
	ln -sf ../lib/agentvm-kvm/agentvm-oci "$(RUNTIME_LINK)"
	install -D -m644 $(B)/packaging/agentvm-kvm.1 "$(MANUAL)"
	install -D -m644 $(B)/packaging/completion.bash "$(BASH_COMPLETION)"
	install -D -m644 $(B)/packaging/completion.zsh "$(ZSH_COMPLETION)"
	install -D -m644 -t "$(SHARE)/doc/agentvm-kvm" README.md CHANGELOG.md
	install -D -m644 -t "$(SHARE)/doc/agentvm-kvm/docs" docs/*.md

uninstall:
	image/install-base --remove "$(PARTS)/images"
	rm -rf "$(PARTS)"/agentvm-* "$(PARTS)/vmlinux" "$(PARTS)/initramfs" "$(PARTS)/images/disks" \
		"$(SHARE)/doc/agentvm-kvm"
	[ ! -d "$(PARTS)" ] || find "$(PARTS)" -type d -empty -delete
	@[ ! -d "$(PARTS)" ] || echo "$(PARTS) stays: sandboxes that 0.1.0 made may need its images"
	rm -f "$(COMMAND_LINK)" "$(RUNTIME_LINK)" "$(MANUAL)" "$(BASH_COMPLETION)" "$(ZSH_COMPLETION)"

# What leaves this machine has a `base` that holds nothing of it.
FOR_OTHERS := programs descriptions $(B)/vmlinux $(DISK_TEMPLATES) $(B)/public-images/names/base\:latest
install_for_others = $(MAKE) -o all install BASE_STORE=$(B)/public-images

deb: $(FOR_OTHERS)
	rm -rf "$(DEB).tree"
	+$(install_for_others) PREFIX=/usr DESTDIR="$(DEB).tree"
	packaging/make-deb "$(DEB).tree" $(VERSION) "$(DEB)"
	rm -rf "$(DEB).tree"

dist: $(FOR_OTHERS)
	rm -rf "$(DIST).tree"
	+$(install_for_others) PREFIX=/$(RELEASE) DESTDIR="$(DIST).tree"
	packaging/make-dist "$(DIST).tree/$(RELEASE)" "$(DIST)"
	rm -rf "$(DIST).tree"
