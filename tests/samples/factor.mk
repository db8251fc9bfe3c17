# The factor suite links the sample's sources, and LAPACK if LAPACK_LIBS finds it.

ifneq ($(filter tests/samples/test_factor.c,$(TEST_SOURCES)),)
TEST_SOURCES += $(FACTOR_SOURCES)
TEST_COMMANDS += tests/samples/factor.sh

LAPACK_LIBS ?= -llapack
export HAVE_LAPACK := $(shell echo 'void dgesv_(void); int main(void) { dgesv_(); }' | \
    $(CC) $(LDFLAGS) -x c - -x none $(LAPACK_LIBS) -o /dev/null 2>/dev/null && echo 1)
TEST_HOST_LIBS += $(if $(HAVE_LAPACK),$(LAPACK_LIBS))
TEST_CUDA_LIBS += $(if $(HAVE_LAPACK),$(LAPACK_LIBS))

FACTOR_TEST_OBJECTS := $(foreach b,host cuda,$(call objects_for,$b,tests/samples/test_factor.c))
$(FACTOR_TEST_OBJECTS): EXTRA_FLAGS += $(if $(HAVE_LAPACK),-DHAVE_LAPACK)
$(FACTOR_TEST_OBJECTS): $(BUILD)/have-lapack
$(BUILD)/have-lapack: FORCE
	@mkdir -p $(@D) && echo $(HAVE_LAPACK) | cmp -s - $@ || echo $(HAVE_LAPACK) >$@
	@$(if $(HAVE_LAPACK),,echo "SKIPPED: the factor suite's LAPACK cases, because $(LAPACK_LIBS) does not link")

test-programs: $(if $(SUITES),,sample-factor-host)
endif
TIDY_FLAGS += -DHAVE_LAPACK
