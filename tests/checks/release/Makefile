# Takes the place of the release's Makefile in a copy of its tree. The release's own rules build its
# samples and tests, but link them with the shared libraries that $(BUILD)/lib leads to.
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

include mk/config.mk
include mk/mpi.mk

LIBRARY_DIR := $(realpath $(BUILD)/lib)
SHARED_LIBRARY := $(BUILD)/lib/libdevsym.so.1
# The names have the major version, because a released program looks for no other.
SYSTEM_LIBS := -L$(LIBRARY_DIR) -Xlinker -rpath=$(LIBRARY_DIR) -Xlinker -l:libdevsym.so.1 $(SYSTEM_LIBS)
MPI_LIBS := -Xlinker -l:libdevsym_mpi.so.1 $(MPI_LIBS)
MPI_STATIC_LIBRARY :=
LIBRARY_INCLUDES := -Isrc -I.
NVTX_FLAGS ?= $(if $(CUDA_HOME),-isystem $(CUDA_HOME)/include)
GPU_PROBE := $(BUILD)/gpu_probe

include mk/samples.mk
# The fault sweep and the soak are the programs called `faults`.
override TEST_PROGRAMS = $(BACKENDS:%=$(BUILD)/%/suite) $(if $(SUITES),,$(filter-out %/faults,$(TEST_COMMANDS)) ./run_samples.sh)
BACKENDS := host $(if $(NVCC),cuda)
include mk/tests.mk

export BACKENDS SAMPLES
test-programs: $(if $(SUITES),,samples)

$(GPU_PROBE): $(BUILD)/host/scripts/gpu_probe.c.o
	$(Q)$(LINK_HOST) $^ $(SYSTEM_LIBS) -o $@

.PHONY: FORCE
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
