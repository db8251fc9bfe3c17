# The C++ layer's tests need C++17, and nvcc compiles them for CUDA.
$(BUILD)/host/tests/cxx/%.cc.o: EXTRA_FLAGS += -std=c++17
$(BUILD)/cuda/tests/cxx/%.cc.o: tests/cxx/%.cc
	$(call announce,NVCC)
	$(Q)$(COMPILE_CUDA) $(call gencode,$(PROGRAM_ARCHS)) -x cu -c $< -o $@

# The same tests with the other compiler, the other standard library and the later standard.
LIBCXX_COMPILER := clang++ -stdlib=libc++ -std=c++20
LIBCXX_OBJECTS := $(patsubst %,$(BUILD)/libcxx/%.o,$(wildcard tests/cxx/test_*.cc))
$(BUILD)/libcxx/%.cc.o: %.cc | test-deps
	$(call announce,CXX)
	$(Q)$(LIBCXX_COMPILER) $(WARNINGS) $(INCLUDES) -Itests -DDEVSYM_HOST -MMD -MP -c $< -o $@
$(BUILD)/libcxx/suite: $(LIBCXX_OBJECTS) $(call objects_for,host,$(wildcard tests/support/*.c)) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LIBCXX_COMPILER) $(LDFLAGS) $^ $(CHECK_LIBS) $(SYSTEM_LIBS) -o $@

TEST_COMMANDS += tests/cxx/raytrace.sh
test-programs: $(if $(SUITES),,$(GPU_PROBE) sample-raytrace-host $(if $(NVCC),sample-raytrace-cuda))

# These call other compilers, and so take no sanitizers.
ifeq ($(SANITIZE),)
TEST_COMMANDS += tests/cxx/refusals.sh
ifneq ($(wildcard /usr/include/c++/v1/span),)
TEST_COMMANDS += $(BUILD)/libcxx/suite
else
.PHONY: libcxx-skipped
test: $(if $(SUITES),,libcxx-skipped)
libcxx-skipped:
	@echo "SKIPPED: the C++ tests under libc++, because it was not found"
endif
endif
