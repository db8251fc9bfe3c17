/* Compiles a formula into a kernel at run time. The kernel's source knows nothing of devsym, which
 * finds its globals by name. Usage: jit ["formula in x"] */
#include "sample.h"

#include <cuda.h>
#include <devsym/module.h>
#include <nvrtc.h>

typedef struct {
    float *data;
    int count;
} float_array;

DEVSYM_TYPE(float_array, a) {
    DEVSYM_ARRAY(a->data, a->count);
}

static const char source_format[] = "struct float_array { float *data; int count; };\n"
                                    "namespace plot {\n"
                                    "__constant__ float_array xs;\n"
                                    "__device__ float_array ys;\n"
                                    "}\n"
                                    "extern \"C\" __global__ void evaluate() {\n"
                                    "    const float x = plot::xs.data[threadIdx.x];\n"
                                    "    plot::ys.data[threadIdx.x] = (%s);\n"
                                    "}\n";

/* For driver and NVRTC calls, whose results are 0 on success. */
#define CHECK_CUDA(call)                                              \
    do {                                                              \
        const int code = (int)(call);                                 \
        if (code != 0) {                                              \
            fprintf(stderr, "%s failed with code %d\n", #call, code); \
            exit(EXIT_FAILURE);                                       \
        }                                                             \
    } while (0)

static void print_log(nvrtcProgram program) {
    size_t log_bytes;
    CHECK_CUDA(nvrtcGetProgramLogSize(program, &log_bytes));
    char *log = allocate(log_bytes, 1);
    CHECK_CUDA(nvrtcGetProgramLog(program, log));
    fputs(log, stderr);
    free(log);
}

static CUmodule compile_and_load(const char *formula) {
    char *source;
    CHECK_CUDA(asprintf(&source, source_format, formula) < 0);
    nvrtcProgram program;
    CHECK_CUDA(nvrtcCreateProgram(&program, source, "formula.cu", 0, NULL, NULL));
    if (nvrtcCompileProgram(program, 0, NULL) != NVRTC_SUCCESS) {
        print_log(program);
        exit(EXIT_FAILURE);
    }

    size_t ptx_bytes;
    CHECK_CUDA(nvrtcGetPTXSize(program, &ptx_bytes));
    char *ptx = allocate(ptx_bytes, 1);
    CHECK_CUDA(nvrtcGetPTX(program, ptx));
    CUmodule module;
    CHECK_CUDA(cuModuleLoadData(&module, ptx));

    free(ptx);
    CHECK_CUDA(nvrtcDestroyProgram(&program));
    free(source);
    return module;
}

int main(int argc, char **argv) {
    const char *formula = argc > 1 ? argv[1] : "x * x + 1";
    enum {
        COUNT = 5
    };
    float x[COUNT] = {0, 0.5f, 1, 2, 3}, y[COUNT] = {0};
    float_array xs = {x, COUNT}, ys = {y, COUNT};

    CUdevice device;
    CUcontext context;
    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDeviceGet(&device, 0));
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CHECK_CUDA(cuCtxSetCurrent(context));
    CUmodule module = compile_and_load(formula);
    CUfunction evaluate;
    CHECK_CUDA(cuModuleGetFunction(&evaluate, module, "evaluate"));

    devsym_registry *registry;
    const devsym_type *type = DEVSYM_TYPE_OF(float_array);
    CHECK(devsym_open(&registry, NULL));
    CHECK(devsym_register_in_module(registry, "plot::xs", type, &xs, module));
    CHECK(devsym_register_in_module(registry, "plot::ys", type, &ys, module));

    CHECK(devsym_upload_all(registry));
    CHECK_CUDA(cuLaunchKernel(evaluate, 1, 1, 1, COUNT, 1, 1, 0, NULL, NULL, NULL));
    CHECK(devsym_download(registry, "plot::ys"));

    /* Closing zeroes the globals, so the module must still be loaded. */
    CHECK(devsym_close(registry));
    CHECK_CUDA(cuModuleUnload(module));
    CHECK_CUDA(cuDevicePrimaryCtxRelease(device));

    int wrong = 0;
    for (int i = 0; i < COUNT; i++) {
        printf("at x = %-3g  %s = %g\n", x[i], formula, y[i]);
        wrong += argc == 1 && y[i] != x[i] * x[i] + 1;
    }
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
