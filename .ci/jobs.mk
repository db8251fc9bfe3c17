# CI's jobs. They run side by side, each in a build folder of its own, and share the -j of the make
# that reads this file: tests run one at a time, so the other core compiles meanwhile.
JOBS := plain thread address arm release check lint planted fuzz

# Longest first. The sanitized builds are also the ones without CUDA; -O1 halves their compile time.
plain: GOALS := BUILD=build all samples bench-programs test
thread: GOALS := BUILD=build-thread SANITIZE=thread CFLAGS="-O1 -g" test
address: GOALS := BUILD=build-address SANITIZE=address,undefined CFLAGS="-O1 -g" test
arm: GOALS := BUILD=build-arm CFLAGS=-O1 CXXFLAGS=-O1 test-arm
release: GOALS := BUILD=build-release NVCC= CFLAGS=-O1 RELEASE_REQUIRED=1 test-release
check: GOALS := BUILD=build-check CFLAGS=-O0 LIBRARY_ARCHS= check
fuzz: GOALS := BUILD=build-fuzz fuzz
planted: GOALS := BUILD=build-planted planted-faults
lint: GOALS := BUILD=build-lint lint

# These would take ThreadSanitizer over three minutes. They test size, not threads.
thread: export TEST_SKIP := ten_million_nodes_on_a_small_stack \
    factor_is_right_across_groups_of_panels \
    factor_solves_a_system_with_more_rows_than_a_block_has_threads \
    memory_comes_back_after_100000_random_releases

.PHONY: all $(JOBS)
all: $(JOBS)

$(JOBS):
	@echo "== $@" && $(MAKE) WERROR=1 $(GOALS) && echo "== $@ passed" || \
	    { echo "== $@ FAILED"; exit 1; }
