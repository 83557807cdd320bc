# The Node package needs no build. `make npm` packs it; `make install` leaves it where npm finds it.
NODE_SOURCES := $(wildcard $(addprefix sdk/node/,*.js *.ts *.json *.md lib/*.js))
NODE_TARBALL := $(B)/agentvm-kvm-$(VERSION).tgz
NODE_PACKAGE = $(DESTDIR)$(PREFIX)/share/agentvm-kvm/node
NPM := npm --loglevel=error --no-audit --no-fund --no-update-notifier

.PHONY: npm install-node uninstall-node
npm: $(NODE_TARBALL)
$(NODE_TARBALL): $(NODE_SOURCES)
	@mkdir -p $(@D)
	$(call say,PACK)$(NPM) pack --pack-destination $(@D) ./sdk/node >/dev/null

install: install-node
install-node:
	install -D -m644 -t "$(NODE_PACKAGE)" $(filter-out sdk/node/lib/%,$(NODE_SOURCES))
	install -D -m644 -t "$(NODE_PACKAGE)/lib" $(filter sdk/node/lib/%,$(NODE_SOURCES))

uninstall: uninstall-node
uninstall-node:
	rm -rf "$(DESTDIR)$(PREFIX)/share/agentvm-kvm"
