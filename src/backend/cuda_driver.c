#include "backend/cuda_driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

devsym__cuda_driver devsym__cu;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static char load_failure[256];

static void load_driver(void) {
    /* Never closed: the driver's own threads outlive any registry. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
        (void)snprintf(load_failure, sizeof load_failure, "no CUDA driver is installed (%s)",
                       dlerror());
        return;
    }
    int (*find)(const char *name, void **function, int version, uint64_t flags, int *result);
    void *symbol = dlsym(library, "cuGetProcAddress_v2");
    memcpy(&find, &symbol, sizeof find);
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {
#define ENTRY(name, parameters) {#name, offsetof(devsym__cuda_driver, name)},
        DEVSYM__CU_FUNCTIONS(ENTRY)
#undef ENTRY
    };
    const uint64_t legacy_stream_flag = 1;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        symbol = NULL;
        if (!find ||
            find(functions[i].name, &symbol, DEVSYM__CU_VERSION, legacy_stream_flag, NULL) != 0 ||
            !symbol) {
            (void)snprintf(load_failure, sizeof load_failure,
                           "the CUDA driver lacks %s; devsym needs one for CUDA 12.0 or later",
                           functions[i].name);
            return;
        }
        memcpy((char *)&devsym__cu + functions[i].offset, &symbol, sizeof symbol);
    }
}

devsym_status devsym__cuda_start(void) {
    pthread_once(&load_once, load_driver);
    if (load_failure[0] != '\0') {
        return DEVSYM__FAIL(DEVSYM_ERROR_NO_DEVICE, "%s", load_failure);
    }
    const devsym_status status = devsym__cuda_explain(devsym__cu.cuInit(0), "starting CUDA");
    return status == DEVSYM_OK ? DEVSYM_OK : DEVSYM_ERROR_NO_DEVICE;
}

static const char *likely_cause(int code) {
    switch (code) {
    case 2:
        return "; release symbols or call devsym_trim, and check what else uses the memory";
    case 4:
        return "; CUDA has shut down, as it does while the program exits";
    case 13:  /* invalid device symbol */
    case 98:  /* invalid device function */
    case 209: /* no kernel image */
        return "; often no code was built for this GPU: check nvcc's -arch or -gencode";
    case 35:
    case 222:
    case 803:
        return "; the driver is older than the CUDA toolkit that built the program";
    case 100:
        return "; no GPU is visible: check CUDA_VISIBLE_DEVICES";
    case 400:
        return "; the stream was destroyed, or belongs to another context";
    case 700:
    case 710:
    case 714:
    case 715:
    case 716:
    case 717:
    case 718:
    case 719:
        return "; an earlier kernel faulted and the context cannot be used again: "
               "compute-sanitizer or DEVSYM_CHECK=1 may show why";
    default:
        return "";
    }
}

devsym_status devsym__cuda_explain(int code, const char *action) {
    if (code == 0) {
        return DEVSYM_OK;
    }
    const char *name = NULL, *text = NULL;
    if (devsym__cu.cuGetErrorName(code, &name) != 0 ||
        devsym__cu.cuGetErrorString(code, &text) != 0) {
        name = "runtime error";
        text = code == 13 ? "invalid device symbol" : "see cudaGetErrorString";
    }
    return DEVSYM__FAIL(
        code == DEVSYM__CU_OUT_OF_MEMORY ? DEVSYM_ERROR_NO_MEMORY : DEVSYM_ERROR_DEVICE,
        "%s failed with CUDA error %d (%s: %s)%s", action, code, name, text, likely_cause(code));
}
