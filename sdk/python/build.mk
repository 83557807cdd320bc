# The Python package needs no build. `make wheel` packs it; `make install` leaves it where pip finds it.
PYTHON_MODULES := $(wildcard sdk/python/agentvm/*.py) sdk/python/agentvm/py.typed
PYTHON_METADATA := sdk/python/pyproject.toml sdk/python/README.md
WHEEL := $(B)/agentvm-$(VERSION)-py3-none-any.whl
PYTHON_PACKAGE = $(DESTDIR)$(PREFIX)/share/agentvm-kvm/python

.PHONY: wheel install-python uninstall-python
test-inputs: wheel
wheel: $(WHEEL)
$(WHEEL): $(PYTHON_MODULES) $(PYTHON_METADATA)
	$(call say,PACK)/usr/bin/python3 -m flit_core.wheel --outdir $(@D) sdk/python >/dev/null
	@chmod 644 $@

install: install-python
install-python:
	install -D -m644 -t "$(PYTHON_PACKAGE)" $(PYTHON_METADATA)
	install -D -m644 -t "$(PYTHON_PACKAGE)/agentvm" $(PYTHON_MODULES)

uninstall: uninstall-python
uninstall-python:
	rm -rf "$(PYTHON_PACKAGE)"
