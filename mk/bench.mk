# make bench builds and runs the benchmarks, and ends with a table of their targets.
# bench/README.md has the options, and says what a benchmark's folder must provide.

# BENCH="a b" runs only those. The programs read the other three from their environment.
export BENCH_ALONE := $(ALONE)
export BENCH_FULL := $(FULL)
export BENCH_ROUNDS := $(ROUNDS)

PYTHON ?= python3
BENCH_OUTPUT := $(BUILD)/bench
BENCH_BIN := $(BENCH_OUTPUT)/bin
BENCH_INCLUDES := -Ibench -Isamples

# PyTorch takes most of a minute to load and compile, so a run of everything leaves it out.
# $(call with_torch,COMMAND) runs a rival that needs it, or says why it does not.
with_torch = \
    if [ -z "$(if $(ALONE),,$(FULL)$(BENCH))" ]; then \
        echo "SKIPPED: PyTorch, which runs with FULL=1 or for a benchmark named in BENCH"; \
    elif $(PYTHON) -c 'import importlib.util as u; exit(not u.find_spec("torch"))'; then $1; \
    else echo "SKIPPED: PyTorch, because $(PYTHON) does not have it"; fi

include bench/common/release.mk

BENCHMARKS :=
include $(filter-out bench/common/%,$(wildcard bench/*/*.mk))
CHOSEN_BENCHMARKS := $(or $(BENCH),$(BENCHMARKS))

$(BUILD)/cuda/bench/%.o: INCLUDES += $(BENCH_INCLUDES)

.PHONY: bench bench-programs bench-run $(BENCHMARKS:%=bench-run-%)
bench-programs: $(foreach b,$(CHOSEN_BENCHMARKS),$(BENCH_PROGRAMS_$b))

bench: $(GPU_PROBE)
	@test -n "$(NVCC)" && $(GPU_PROBE) || { echo "make bench needs nvcc and a GPU"; exit 1; }
	@$(MAKE) bench-programs
	@$(MAKE) bench-run

# Builds nothing. One benchmark at a time, so that none competes with another.
bench-run:
	@$(if $(filter-out $(BENCHMARKS),$(BENCH)),$(error No benchmark "$(BENCH)". There are: $(BENCHMARKS)))
	@mkdir -p $(BENCH_OUTPUT) && for name in $(CHOSEN_BENCHMARKS); do \
	    started=$$(date +%s); \
	    : >$(BENCH_OUTPUT)/$$name.txt; \
	    { echo "==== $$name"; $(MAKE) bench-run-$$name 2>&1 || echo "FAILED: $$name"; \
	      echo "($$name took $$(($$(date +%s) - started)) s)"; } | tee $(BENCH_OUTPUT)/$$name.log; \
	done
	@$(PYTHON) bench/common/summary.py $(BENCH_OUTPUT) $(BUILD)/bench.txt $(CHOSEN_BENCHMARKS)
