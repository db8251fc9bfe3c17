# One Check suite, built twice: as C for the host back end, and by nvcc for CUDA.
# Each tests/SUBJECT/test_NAME.* is part of it, and SUITES picks files by NAME.
# A tests/SUBJECT/*.mk may add sources, libraries, or programs that check what the suite cannot:
# scripts/run-tests.sh runs each of TEST_COMMANDS (a path, built first if it has a rule).

suite_files = $(wildcard $(addprefix tests/*/test_$1.,c cc cu))
TEST_SOURCES := $(foreach s,$(or $(SUITES),*),$(or $(call suite_files,$s),$(error No suite "$s": there is no tests/*/test_$s.c)))
TEST_SOURCES += $(wildcard tests/support/*.c)
TEST_COMMANDS :=
TEST_HOST_LIBS :=
TEST_CUDA_LIBS :=
include $(wildcard tests/*/*.mk)

# Expanded when linking, after test-deps may have filled .deps.
CHECK_LIBS = $(or $(shell ls .deps/usr/lib/*/libcheck_pic.a .deps/usr/lib/*/libsubunit.a 2>/dev/null),$(filter-out -pthread,$(shell pkg-config --libs check 2>/dev/null)),-lcheck) -lrt
HOST_TEST_OBJECTS := $(call objects_for,host,$(TEST_SOURCES))
# The unit tests in C include the library's inner headers, which are not C++.
CUDA_TEST_OBJECTS := $(call objects_for,cuda,$(filter-out tests/unit/%.c,$(TEST_SOURCES)))

$(HOST_TEST_OBJECTS) $(CUDA_TEST_OBJECTS): INCLUDES += -Itests $(LIBRARY_INCLUDES)
$(HOST_TEST_OBJECTS) $(CUDA_TEST_OBJECTS): | test-deps

$(BUILD)/cuda/tests/%.c.o: tests/%.c
	$(call announce,NVCC)
	$(Q)$(COMPILE_CUDA) $(call gencode,$(PROGRAM_ARCHS)) -x cu -c $< -o $@

$(BUILD)/test-objects: FORCE
	@mkdir -p $(@D) && echo $(TEST_SOURCES) | cmp -s - $@ || echo $(TEST_SOURCES) >$@

$(BUILD)/host/suite: $(HOST_TEST_OBJECTS) $(STATIC_LIBRARY) $(BUILD)/test-objects
	$(call announce,LINK)
	$(Q)$(CXX) $(SANITIZE_FLAGS) $(LDFLAGS) $(filter %.o %.a,$^) $(CHECK_LIBS) $(TEST_HOST_LIBS) $(SYSTEM_LIBS) -o $@

$(BUILD)/cuda/suite: $(CUDA_TEST_OBJECTS) $(STATIC_LIBRARY) $(BUILD)/test-objects
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $(filter %.o %.a,$^) $(CHECK_LIBS) $(TEST_CUDA_LIBS) $(SYSTEM_LIBS) -o $@

TEST_PROGRAMS := $(BUILD)/host/suite $(if $(NVCC),$(BUILD)/cuda/suite) $(if $(SUITES),,$(TEST_COMMANDS))

.PHONY: test test-programs
test-programs: $(TEST_PROGRAMS)
test: test-programs
	@$(if $(NVCC)$(SANITIZE),,echo "SKIPPED: every CUDA case, because nvcc was not found")
	@BUILD=$(BUILD) NVCC="$(NVCC)" scripts/run-tests.sh $(TEST_PROGRAMS)
