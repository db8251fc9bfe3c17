/* CUDA's error codes, in words. The runtime's codes mean the same as the driver's. */
#ifndef DEVSYM_BACKEND_CUDA_ERRORS_H
#define DEVSYM_BACKEND_CUDA_ERRORS_H

#define DEVSYM__NO_CODE_BUILT "often no code was built for this GPU: check nvcc's -arch or -gencode"
#define DEVSYM__OLD_DRIVER "the driver is older than the CUDA toolkit that built the program"
#define DEVSYM__RESTART \
    "to go on using CUDA, restart the process (a reset or a new registry does not help)"
#define DEVSYM__KERNEL_FAULT(what)                                       \
    "an earlier kernel " what ", and the context cannot be used again: " \
    "compute-sanitizer or DEVSYM_CHECK=1 may show why; " DEVSYM__RESTART

/* X(code, the runtime's name for it, the likely cause). */
#define DEVSYM__CUDA_CAUSES(X)                                                                  \
    X(2, cudaErrorMemoryAllocation,                                                             \
      "release symbols or call devsym_trim, and check what else uses the memory")               \
    X(3, cudaErrorInitializationError,                                                          \
      "CUDA does not work in a child that was forked after CUDA started")                       \
    X(4, cudaErrorCudartUnloading, "CUDA has shut down, as it does while the program exits")    \
    X(13, cudaErrorInvalidSymbol, "invalid device symbol; " DEVSYM__NO_CODE_BUILT)              \
    X(34, cudaErrorStubLibrary,                                                                 \
      "the toolkit's stub was loaded in place of the driver: take its stubs folder out of the " \
      "library path")                                                                           \
    X(35, cudaErrorInsufficientDriver, DEVSYM__OLD_DRIVER)                                      \
    X(36, cudaErrorCallRequiresNewerDriver, DEVSYM__OLD_DRIVER)                                 \
    X(46, cudaErrorDevicesUnavailable,                                                          \
      "the GPU may be in exclusive mode, and held by another process")                          \
    X(98, cudaErrorInvalidDeviceFunction, DEVSYM__NO_CODE_BUILT)                                \
    X(100, cudaErrorNoDevice, "no GPU is visible: check CUDA_VISIBLE_DEVICES")                  \
    X(200, cudaErrorInvalidKernelImage, "the GPU code is damaged, or " DEVSYM__OLD_DRIVER)      \
    X(201, cudaErrorDeviceUninitialized,                                                        \
      "a stream, module or kernel may belong to another context than the registry's")           \
    X(209, cudaErrorNoKernelImageForDevice, DEVSYM__NO_CODE_BUILT)                              \
    X(214, cudaErrorECCUncorrectable, "the GPU's memory is faulty: see nvidia-smi -q -d ECC")   \
    X(222, cudaErrorUnsupportedPtxVersion,                                                      \
      DEVSYM__OLD_DRIVER ": update it, or build machine code for this GPU")                     \
    X(223, cudaErrorJitCompilationDisabled,                                                     \
      "there is only PTX for this GPU: unset CUDA_DISABLE_PTX_JIT, or check nvcc's -arch or "   \
      "-gencode")                                                                               \
    X(400, cudaErrorInvalidResourceHandle,                                                      \
      "the stream, module or kernel was destroyed, or belongs to another context")              \
    X(500, cudaErrorSymbolNotFound, "the loaded code lacks it; " DEVSYM__NO_CODE_BUILT)         \
    X(700, cudaErrorIllegalAddress,                                                             \
      DEVSYM__KERNEL_FAULT(                                                                     \
          "used a bad address, such as a pointer that was not described or not uploaded"))      \
    X(701, cudaErrorLaunchOutOfResources,                                                       \
      "the kernel needs too many registers for its block size, or its arguments are wrong")     \
    X(702, cudaErrorLaunchTimeout,                                                              \
      "an earlier kernel ran past the time limit of a GPU that drives a "                       \
      "display; " DEVSYM__RESTART)                                                              \
    X(709, cudaErrorContextIsDestroyed,                                                         \
      "the context was destroyed or reset: close the registry and open a new one")              \
    X(710, cudaErrorAssert, DEVSYM__KERNEL_FAULT("failed an assertion"))                        \
    X(714, cudaErrorHardwareStackError, DEVSYM__KERNEL_FAULT("overran its stack"))              \
    X(715, cudaErrorIllegalInstruction, DEVSYM__KERNEL_FAULT("faulted"))                        \
    X(716, cudaErrorMisalignedAddress, DEVSYM__KERNEL_FAULT("used a misaligned address"))       \
    X(717, cudaErrorInvalidAddressSpace, DEVSYM__KERNEL_FAULT("faulted"))                       \
    X(718, cudaErrorInvalidPc,                                                                  \
      DEVSYM__KERNEL_FAULT("made a bad call, perhaps through a host function pointer"))         \
    X(719, cudaErrorLaunchFailure, DEVSYM__KERNEL_FAULT("faulted"))                             \
    X(800, cudaErrorNotPermitted, "CUDA allows no call from a stream's host function")          \
    X(803, cudaErrorSystemDriverMismatch,                                                       \
      "the driver's library and kernel module differ in version, as after an update with no "   \
      "reboot")                                                                                 \
    X(900, cudaErrorStreamCaptureUnsupported,                                                   \
      "a stream of this context is being captured: end the capture first")

#endif
