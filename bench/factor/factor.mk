# The factor sample against PyTorch, on one matrix. FACTOR_SIZE="n k" picks another size.

BENCHMARKS += factor
FACTOR_SIZE ?= 10000 750
PYTHON ?= python3
FACTOR_BENCH := $(BUILD)/cuda/bench/factor/factor
BENCH_PROGRAMS += $(FACTOR_BENCH)

$(FACTOR_BENCH): $(call objects_for,cuda,bench/factor/factor.c $(FACTOR_SOURCES)) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(SYSTEM_LIBS) -o $@

$(BUILD)/bench/factor.txt: $(FACTOR_BENCH) bench/factor/factor.py
	@mkdir -p $(@D)
	$(Q)trap 'rm -f $@.data' EXIT; $(FACTOR_BENCH) $(FACTOR_SIZE) $@ $@.data && \
	    $(PYTHON) bench/factor/factor.py $(FACTOR_SIZE) $@ $@.data
	@cat $@
