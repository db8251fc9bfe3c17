# Each bench/NAME/NAME.mk builds a benchmark, adds NAME to BENCHMARKS, adds its programs to
# BENCH_PROGRAMS, and gives a rule for $(BUILD)/bench/NAME.txt, which holds `name value` lines.
# BENCH="a b" runs only those.

BENCHMARKS :=
BENCH_PROGRAMS :=
include $(wildcard bench/*/*.mk)

$(BUILD)/cuda/bench/%.o: INCLUDES += -Ibench -Isamples

.PHONY: bench bench-programs
bench-programs: $(BENCH_PROGRAMS)

# One at a time, so that no benchmark competes with another or with the compiler.
bench: $(GPU_PROBE)
	@test -n "$(NVCC)" && $(GPU_PROBE) || { echo "make bench needs nvcc and a GPU"; exit 1; }
	@$(MAKE) bench-programs
	@rm -f $(BUILD)/bench.txt && mkdir -p $(BUILD)/bench
	@for name in $(or $(BENCH),$(BENCHMARKS)); do \
	    rm -f $(BUILD)/bench/$$name.txt && $(MAKE) $(BUILD)/bench/$$name.txt && \
	    cat $(BUILD)/bench/$$name.txt >>$(BUILD)/bench.txt || exit; \
	done
	@echo "wrote $(BUILD)/bench.txt"
