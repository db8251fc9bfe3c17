jit_CUDA_LIBS := -lnvrtc -L$(CUDA_HOME)/lib64/stubs -L$(CUDA_HOME)/lib/stubs -lcuda
