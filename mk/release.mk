# The samples and black-box tests of the last release, run against this tree's shared library.
# They are built twice: with the release's headers (the binary promise) and with this tree's (the
# source promise). PROMISES=binary or PROMISES=source runs one. docs/testing.md has the rest.

RELEASE_COMMIT := b3c321dbfd67a109365da076ca51c5c28c7c7d84
RELEASE_TREE ?= .deps/release-1.0.0
PROMISES ?= binary source

.PHONY: release-tree test-release
release-tree:
	@scripts/extract-release.sh $(RELEASE_COMMIT) $(RELEASE_TREE)

# A tarball has no history to take the release from. CI sets RELEASE_REQUIRED=1, to fail instead.
test-release: $(SHARED_LIBRARY) $(if $(MPICC),$(MPI_SHARED_LIBRARY)) $(GPU_PROBE) | test-deps sample-deps
	+@if scripts/extract-release.sh $(RELEASE_COMMIT) $(RELEASE_TREE); then \
	    status=0; \
	    for promise in $(PROMISES); do \
	        BUILD=$(BUILD) NVCC="$(NVCC)" tests/checks/release/run.sh $(RELEASE_TREE) $$promise || status=1; \
	    done; \
	    exit $$status; \
	elif [ -z "$(RELEASE_REQUIRED)" ]; then \
	    echo "SKIPPED: the release's tests, because its files could not be had"; \
	else exit 1; fi
