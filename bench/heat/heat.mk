# The rival needs a PYTHON that has PyTorch. Without one, heat.over_torch is skipped.

PYTHON ?= python3
BENCHMARKS += heat
BENCH_PROGRAMS += $(BUILD)/cuda/bench/heat/heat
HEAT_BENCH_SOURCES := bench/heat/heat.cu $(addprefix samples/heat/,field.c kernels.cu model.c)

$(BUILD)/cuda/bench/heat/heat: $(call objects_for,cuda,$(HEAT_BENCH_SOURCES)) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(SYSTEM_LIBS) -o $@

$(BUILD)/bench/heat.txt: $(BUILD)/cuda/bench/heat/heat bench/heat/heat.py
	@mkdir -p $(@D)
	$(Q)$< $@
	$(Q)if $(PYTHON) -c 'import importlib.util as u; exit(not u.find_spec("torch"))'; then \
	    $(PYTHON) bench/heat/heat.py $@; \
	else echo "SKIPPED: heat.over_torch, because $(PYTHON) has no PyTorch"; fi
