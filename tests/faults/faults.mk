# The fault sweep, the soak, and the failures that need a process of their own.
# make soak: a million random operations from 8 threads (SOAK_OPERATIONS=n for another number).

SOAK_OPERATIONS ?= 1000000

# The sweep has one thread, so ThreadSanitizer leaves it out.
SWEEP_SOURCES := $(if $(filter thread,$(SANITIZE)),,$(addprefix tests/faults/,scene.c sweep.c swept_calls.c))
FAULTS_SOURCES := $(SWEEP_SOURCES) tests/faults/soak.c tests/support/harness.c tests/support/runner.c
LEDGER := $(BUILD)/host/tests/faults/ledger.c.o $(BUILD)/host/libdevsym_ledger.a
LEDGER_FUNCTIONS := malloc calloc realloc posix_memalign free mmap munmap pthread_create pthread_join
FAULTS_OBJECTS := $(foreach b,host cuda,$(call objects_for,$b,$(FAULTS_SOURCES))) $(filter %.o,$(LEDGER))

TEST_COMMANDS += $(BUILD)/host/faults $(if $(NVCC),$(BUILD)/cuda/faults) tests/faults/gpu_failures.sh
test-programs: $(if $(SUITES),,$(GPU_PROBE) $(if $(NVCC),$(BUILD)/cuda/gpu_failures))

$(FAULTS_OBJECTS): INCLUDES += -Itests $(LIBRARY_INCLUDES)
$(FAULTS_OBJECTS): | test-deps

$(BUILD)/host/libdevsym_ledger.a: $(STATIC_LIBRARY)
	$(call announce,OBJCOPY)
	$(Q)objcopy $(foreach f,$(LEDGER_FUNCTIONS),--redefine-sym $f=ledger_$f) $< $@

$(BUILD)/host/faults: $(call objects_for,host,$(FAULTS_SOURCES)) $(LEDGER)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) $^ $(CHECK_LIBS) $(SYSTEM_LIBS) -o $@

$(BUILD)/cuda/faults: $(call objects_for,cuda,$(FAULTS_SOURCES)) $(LEDGER)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(CHECK_LIBS) $(SYSTEM_LIBS) -o $@

$(BUILD)/cuda/gpu_failures: $(BUILD)/cuda/tests/faults/failures_gpu.cu.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(SYSTEM_LIBS) -o $@

.PHONY: soak
soak: $(BUILD)/host/faults $(if $(NVCC),$(BUILD)/cuda/faults)
	@CK_RUN_SUITE=tests/faults/soak.c SOAK_OPERATIONS=$(SOAK_OPERATIONS) scripts/run-tests.sh $^
