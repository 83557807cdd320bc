# The npm packages of the tests and the linters, fetched before anything is isolated, and beside
# them ours, as it is packed.
NODE_TESTS := $(B)/tests/node
NODE_MODULES := $(NODE_TESTS)/node_modules
NODE_FETCHED := $(NODE_MODULES)/.package-lock.json

test-inputs: $(NODE_FETCHED) $(NODE_TESTS)/packed/agentvm-kvm

$(NODE_FETCHED): tests/node/package.json tests/node/package-lock.json
	@install -D -m644 -t $(NODE_TESTS) $^
	$(call say,NPM)cd $(NODE_TESTS) && $(NPM) ci --ignore-scripts >/dev/null

$(NODE_TESTS)/packed/agentvm-kvm: $(NODE_TARBALL)
	@rm -rf $@ && mkdir -p $@
	$(call say,UNPACK)tar -x -f $< -C $@ --strip-components=1

JS_FILES := $(filter %.js,$(NODE_SOURCES)) $(wildcard tests/node/*.js examples/*.js)
NODE_TOOL := NODE_PATH=$(NODE_MODULES) $(NODE_MODULES)/.bin
PRETTIER = $(NODE_TOOL)/prettier --log-level=warn --print-width=100 --single-quote $(JS_FILES) \
	sdk/node/index.d.ts tests/node/*.ts

.PHONY: lint-js format-js
lint: lint-js
lint-js: $(NODE_FETCHED)
	$(call say,LINT)$(PRETTIER) --check
	@$(NODE_TOOL)/eslint --max-warnings=0 --config tests/node/eslint.config.js $(JS_FILES)
	@$(NODE_TOOL)/tsc --noEmit --strict --allowJs --checkJs --skipLibCheck --module node16 \
		--lib es2022 --typeRoots $(NODE_MODULES)/@types --types node sdk/node/index.js

format-js: $(NODE_FETCHED)
	$(PRETTIER) --write
