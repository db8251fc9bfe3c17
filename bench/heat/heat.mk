# The heat sample's kernels, against a copy and against torch.compile.

BENCHMARKS += heat
BENCH_PROGRAMS_heat := $(BENCH_BIN)/heat
HEAT_BENCH_SOURCES := bench/heat/heat.cu $(addprefix samples/heat/,field.c kernels.cu model.c)

$(BENCH_BIN)/heat: $(call objects_for,cuda,$(HEAT_BENCH_SOURCES)) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(SYSTEM_LIBS) -o $@

bench-run-heat:
	$(Q)$(BENCH_BIN)/heat $(BENCH_OUTPUT)/heat.txt
	$(Q)$(call with_torch,$(PYTHON) bench/heat/heat.py $(BENCH_OUTPUT)/heat.txt)
