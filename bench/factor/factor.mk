# The factor sample against PyTorch, on one matrix. FACTOR_SIZE="n k" picks another size.

BENCHMARKS += factor
BENCH_PROGRAMS_factor := $(BENCH_BIN)/factor
FACTOR_SIZE ?= 10000 750
FACTOR_ARGS = $(FACTOR_SIZE) $(BENCH_OUTPUT)/factor.txt $(BENCH_OUTPUT)/factor.data

$(BENCH_BIN)/factor: $(call objects_for,cuda,bench/factor/factor.c $(FACTOR_SOURCES)) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(SYSTEM_LIBS) -o $@

bench-run-factor:
	$(Q)trap 'rm -f $(BENCH_OUTPUT)/factor.data' EXIT; $(BENCH_BIN)/factor $(FACTOR_ARGS) && \
	    $(call with_torch,$(PYTHON) bench/factor/factor.py $(FACTOR_ARGS))
	@cat $(BENCH_OUTPUT)/factor.txt
