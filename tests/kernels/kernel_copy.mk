# DEVSYM_COPY_ASYNC calls the device runtime.
$(BUILD)/cuda/tests/kernels/test_kernel_copy.c.o: EXTRA_NVCC_FLAGS += -rdc=true
TEST_CUDA_LIBS += -lcudadevrt
