# The Python package, against what CuPy users write by hand and against the C library.

BENCHMARKS += python
BENCH_PROGRAMS_python := $(PYTHON_PACKAGE) $(BENCH_BIN)/libarray_in_c.so

$(BUILD)/host/bench/python/array_in_c.c.o: EXTRA_FLAGS += -fPIC
$(BENCH_BIN)/libarray_in_c.so: $(BUILD)/host/bench/python/array_in_c.c.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) -shared -Wl,--whole-archive $^ -Wl,--no-whole-archive $(SYSTEM_LIBS) -o $@

bench-run-python:
	$(Q)$(call with_modules,cupy,$(PYTHON) -B bench/python/main.py $(BENCH_BIN)/libarray_in_c.so $(BENCH_OUTPUT)/python.txt)
