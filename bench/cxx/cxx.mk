# Nested vectors, against their described C form and against Thrust, and the header's compile time.

BENCHMARKS += cxx
BENCH_PROGRAMS_cxx := $(BENCH_BIN)/cxx

$(BENCH_BIN)/cxx: $(call objects_for,cuda,bench/cxx/rows.cu) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(SYSTEM_LIBS) -o $@

bench-run-cxx:
	$(Q)$(BENCH_BIN)/cxx $(BENCH_OUTPUT)/cxx.txt
	$(Q)$(PYTHON) bench/cxx/compile_time.py $(BENCH_OUTPUT)/cxx.txt "$(NVCC)" "$(CXX)"
