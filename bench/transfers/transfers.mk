# TRANSFERS_ARGS="table --threads 8" picks sections and options. The OpenACC rival is built where
# Debian's gcc-12-offload-nvptx is installed; OPENACC_CC= (empty) leaves it out.

BENCHMARKS += transfers
TRANSFERS := $(BENCH_BIN)/transfers
TRANSFERS_SIDE_SOURCES := bench/transfers/movers/library.c $(wildcard bench/transfers/shapes/globals_*.cu)
TRANSFERS_SOURCES := $(filter-out %_openacc.c $(TRANSFERS_SIDE_SOURCES), \
    $(wildcard bench/transfers/*.c bench/transfers/*/*.c bench/transfers/*/*.cu))

OPENACC_CC ?= $(if $(wildcard /usr/lib/gcc/*/12/accel/nvptx-none/mkoffload),gcc-12)
OPENACC_FLAGS := -fopenacc -foffload=nvptx-none -no-pie -foffload-options=nvptx-none=-misa=sm_75 \
    -fcf-protection=none -fno-stack-protector
OPENACC_SOURCES := $(wildcard bench/transfers/frame/*.c bench/transfers/shapes/*.c) \
    bench/transfers/movers/contest.c bench/transfers/movers/turn.c

BENCH_PROGRAMS_transfers := $(TRANSFERS) $(if $(OPENACC_CC),$(TRANSFERS)_openacc)

# Filling and checking gigabytes between the timed runs needs vector code.
$(BUILD)/cuda/bench/transfers/shapes/workload.c.o: EXTRA_FLAGS += -O3

$(TRANSFERS): $(call objects_for,cuda,$(TRANSFERS_SOURCES)) $(call both_sides,$(TRANSFERS_SIDE_SOURCES))
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $(LINKED) $(SYSTEM_LIBS) -o $@

# Its runtime goes beside it, so that the folder also works on a machine without that compiler.
$(TRANSFERS)_openacc: bench/transfers/movers/rival_openacc.c $(call objects_for,cuda,$(OPENACC_SOURCES))
	$(call announce,OPENACC)
	$(Q)$(OPENACC_CC) -std=c11 -D_GNU_SOURCE -O2 $(C_WARNINGS) $(INCLUDES) $(BENCH_INCLUDES) \
	    $(OPENACC_FLAGS) $^ $(SYSTEM_LIBS) -Wl,--disable-new-dtags,-rpath,'$$ORIGIN' -o $@
	$(Q)for name in libgomp.so.1 libgomp-plugin-nvptx.so.1; do \
	    cp "$$($(OPENACC_CC) -print-file-name=$$name)" $(@D) || exit; \
	done

bench-run-transfers:
	$(Q)$(TRANSFERS) --output $(BENCH_OUTPUT)/transfers.txt $(TRANSFERS_ARGS)
