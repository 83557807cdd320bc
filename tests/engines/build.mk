# The container engines that only the slow tests run.
.PHONY: test-engines
test-slow: test-engines
test-engines:
	tests/engines/fetch $(B)/test-packages/engines
