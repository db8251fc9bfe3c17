# TRANSFERS_ARGS="table --threads 8" picks sections and options. The OpenACC rival is built where
# Debian's gcc-12-offload-nvptx is installed; OPENACC_CC= (empty) leaves it out.

BENCHMARKS += transfers
TRANSFERS := $(BUILD)/cuda/bench/transfers/transfers
TRANSFERS_SOURCES := $(filter-out %_openacc.c,$(wildcard bench/transfers/*.c bench/transfers/*/*.c*))

OPENACC_CC ?= $(if $(wildcard /usr/lib/gcc/*/12/accel/nvptx-none/mkoffload),gcc-12)
OPENACC_FLAGS := -fopenacc -foffload=nvptx-none -no-pie -foffload-options=nvptx-none=-misa=sm_75 \
    -fcf-protection=none -fno-stack-protector
TRANSFERS_OPENACC := $(if $(OPENACC_CC),$(TRANSFERS)_openacc)
OPENACC_SOURCES := $(wildcard bench/transfers/frame/*.c bench/transfers/shapes/*.c)
OPENACC_RESULTS := $(BUILD)/bench/transfers_openacc.txt

BENCH_PROGRAMS += $(TRANSFERS) $(TRANSFERS_OPENACC)

# Filling and checking gigabytes between the timed runs needs vector code.
$(BUILD)/cuda/bench/transfers/shapes/workload.c.o: EXTRA_FLAGS += -O3

$(TRANSFERS): $(call objects_for,cuda,$(TRANSFERS_SOURCES)) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(SYSTEM_LIBS) -o $@

$(TRANSFERS)_openacc: bench/transfers/movers/rival_openacc.c $(call objects_for,cuda,$(OPENACC_SOURCES))
	$(call announce,OPENACC)
	$(Q)$(OPENACC_CC) -std=c11 -D_GNU_SOURCE -O2 $(C_WARNINGS) $(INCLUDES) -Ibench $(OPENACC_FLAGS) $^ \
	    $(SYSTEM_LIBS) -o $@

# A rival that fails says so, and does not stop devsym from being measured.
$(BUILD)/bench/transfers.txt: $(TRANSFERS) $(TRANSFERS_OPENACC)
	@mkdir -p $(@D)
	$(Q)$(if $(OPENACC_CC),$(TRANSFERS_OPENACC) --output $(OPENACC_RESULTS) || true)
	$(Q)$(TRANSFERS) --output $@ $(if $(OPENACC_CC),--include $(OPENACC_RESULTS)) $(TRANSFERS_ARGS)
