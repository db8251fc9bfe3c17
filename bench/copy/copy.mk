# Copies inside a kernel and the operations by name, against cudaMemcpy and the release.

BENCHMARKS += copy
BENCH_PROGRAMS_copy := $(BENCH_BIN)/copy

# Checking gigabytes after each operation needs vector code.
%/bench/copy/operations.cu.o: EXTRA_NVCC_FLAGS += -Xcompiler -ftree-vectorize

$(BENCH_BIN)/copy: $(call objects_for,cuda,bench/copy/copy.c) $(call both_sides,bench/copy/operations.cu)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $(LINKED) $(SYSTEM_LIBS) -o $@

bench-run-copy:
	$(Q)$(BENCH_BIN)/copy $(BENCH_OUTPUT)/copy.txt
