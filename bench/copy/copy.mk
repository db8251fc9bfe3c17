BENCHMARKS += copy
BENCH_PROGRAMS += $(BUILD)/cuda/bench/copy/copy

$(BUILD)/cuda/bench/copy/copy: $(BUILD)/cuda/bench/copy/copy.cu.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(SYSTEM_LIBS) -o $@

$(BUILD)/bench/copy.txt: $(BUILD)/cuda/bench/copy/copy
	@mkdir -p $(@D)
	$(Q)$< $@
