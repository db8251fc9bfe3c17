/* Turns one of CUDA's error codes into a status and a cause. */
#include "backend/cuda_errors.h"

#include "backend/cuda_driver.h"

#include <stdio.h>

typedef struct {
    int code;
    const char *runtime_name, *cause;
} known_error;

static const known_error *look_up(int code) {
    static const known_error errors[] = {
#define ENTRY(code, name, cause) {code, #name, cause},
        DEVSYM__CUDA_CAUSES(ENTRY)
#undef ENTRY
    };
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        if (errors[i].code == code) {
            return &errors[i];
        }
    }
    return NULL;
}

devsym_status devsym__cuda_explain_further(int code, const char *action, const char *remark) {
    if (code == 0) {
        return DEVSYM_OK;
    }
    const known_error *known = look_up(code);
    const char *name = NULL, *text = NULL;
    char words[256];
    /* The driver has no words for the codes that only the runtime returns. */
    if (devsym__cu.cuGetErrorString && devsym__cu.cuGetErrorName(code, &name) == 0 &&
        devsym__cu.cuGetErrorString(code, &text) == 0) {
        (void)snprintf(words, sizeof words, "%s: %s", name, text);
    } else {
        (void)snprintf(words, sizeof words, "%s",
                       known ? known->runtime_name : "see cudaGetErrorString");
    }
    return DEVSYM__FAIL(code == DEVSYM__CU_OUT_OF_MEMORY ? DEVSYM_ERROR_NO_MEMORY
                                                         : DEVSYM_ERROR_DEVICE,
                        "%s failed with CUDA error %d (%s)%s%s%s", action, code, words,
                        known ? "; " : "", known ? known->cause : "", remark);
}

devsym_status devsym__cuda_explain(int code, const char *action) {
    return devsym__cuda_explain_further(code, action, "");
}
