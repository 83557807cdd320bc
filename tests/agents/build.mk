# What the slow tests install in guests. It is fetched here, since they have no network.
.PHONY: test-packages
test-slow: test-packages
test-packages: images
	tests/agents/fetch $(B)/test-packages
