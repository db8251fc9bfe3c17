# cudaMemcpyAsync inside a kernel belongs to the device runtime, which needs relocatable code.
$(BUILD)/cuda/samples/copy/kernels.cu.o: EXTRA_NVCC_FLAGS += -rdc=true
copy_CUDA_LIBS := -lcudadevrt
