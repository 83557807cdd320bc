# `make install`, `make uninstall` and `make deb`. The programs find their parts beside themselves,
# so all lie in one directory, and bin/ has a link.
PREFIX ?= /usr/local
DEB ?= $(B)/agentvm-kvm_$(VERSION)_amd64.deb

PARTS = $(DESTDIR)$(PREFIX)/lib/agentvm-kvm
SHARE = $(DESTDIR)$(PREFIX)/share
COMMAND_LINK = $(DESTDIR)$(PREFIX)/bin/agentvm-kvm
MANUAL = $(SHARE)/man/man1/agentvm-kvm.1
BASH_COMPLETION = $(SHARE)/bash-completion/completions/agentvm-kvm
ZSH_COMPLETION = $(SHARE)/zsh/site-functions/_agentvm-kvm
DESCRIPTIONS := $(patsubst %.in,$(B)/%,$(wildcard packaging/*.in))

.PHONY: install uninstall deb descriptions packaging-programs
$(call program,packaging-programs,packaging/describe,packaging/describe.c $(filter-out cli/main.c,$(CLI)) $(PROTO_SHARED),$(CLI_LIBS))

test-inputs: descriptions
descriptions: $(DESCRIPTIONS)
$(DESCRIPTIONS): $(B)/%: %.in $(B)/packaging/describe
	$(call say,GEN)$(B)/packaging/describe <$< >$@

# Earlier images stay, for the sandboxes that stand on them.
install: all descriptions
	install -D -t "$(PARTS)" $(filter $(B)/agentvm-%,$(PROGRAM_FILES))
	install -m644 -t "$(PARTS)" $(B)/vmlinux $(B)/initramfs
	install -D -m644 -t "$(PARTS)/images/disks" $(B)/images/disks/*
	image/install-base $(B)/images "$(PARTS)/images"
	install -d "$(DESTDIR)$(PREFIX)/bin"
	ln -sf ../lib/agentvm-kvm/agentvm-kvm "$(COMMAND_LINK)"
	install -D -m644 $(B)/packaging/agentvm-kvm.1 "$(MANUAL)"
	install -D -m644 $(B)/packaging/completion.bash "$(BASH_COMPLETION)"
	install -D -m644 $(B)/packaging/completion.zsh "$(ZSH_COMPLETION)"
	install -D -m644 -t "$(SHARE)/doc/agentvm-kvm" README.md docs/*.md

uninstall:
	rm -rf "$(PARTS)" "$(SHARE)/doc/agentvm-kvm"
	rm -f "$(COMMAND_LINK)" "$(MANUAL)" "$(BASH_COMPLETION)" "$(ZSH_COMPLETION)"

deb: all descriptions
	rm -rf "$(DEB).tree"
	$(MAKE) -o all install PREFIX=/usr DESTDIR="$(DEB).tree"
	packaging/make-deb "$(DEB).tree" $(VERSION) "$(DEB)"
	rm -rf "$(DEB).tree"
