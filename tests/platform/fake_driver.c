/* The functions of the stand-in driver. Those that are not listed succeed and do nothing. */
#include "platform/fake_driver.h"

#include "backend/cuda_driver.h"

#include <stdlib.h>
#include <string.h>

enum {
    INVALID_VALUE = 1,
    UNSUPPORTED_PTX_VERSION = 222
};

struct fake_driver fake = {
    .primary = {.id = 1}, .green = {.id = 2}, .other = {.id = 3}, .stack = {&fake.primary}};

#define CURRENT (fake.stack[fake.depth])

/* X(function, parameters, what it does, its result) */
#define FUNCTIONS(X)                                                                               \
    X(cuGetErrorName, (void), (void)0, INVALID_VALUE)                                              \
    X(cuDriverGetVersion, (int *version), *version = 12040, 0)                                     \
    X(cuDeviceTotalMem, (size_t * size_bytes), *size_bytes = (size_t)1 << 32, 0)                   \
    X(cuDevicePrimaryCtxRetain, (void **context), *context = &fake.primary, 0)                     \
    X(cuCtxGetCurrent, (void **context), *context = CURRENT, 0)                                    \
    X(cuCtxGetDevice, (int *device), *device = 0, 0)                                               \
    X(cuCtxGetFlags, (unsigned *flags), *flags = CURRENT->flags, 0)                                \
    X(cuCtxGetId, (fake_context * context, unsigned long long *id), *id = context->id, 0)          \
    X(cuCtxPushCurrent, (void *context), fake.stack[++fake.depth] = context, 0)                    \
    X(cuCtxPopCurrent, (void **context), *context = fake.stack[fake.depth--], 0)                   \
    X(cuCtxSynchronize, (void), CURRENT->synchronizations++, 0)                                    \
    X(cuMemAlloc, (void **memory, size_t size_bytes), fake.allocations++,                          \
      posix_memalign(memory, 256, size_bytes))                                                     \
    X(cuMemFree, (void *memory), (free(memory), fake.allocations--, CURRENT->frees++), 0)          \
    X(cuMemHostAlloc, (void **memory, size_t size_bytes), (void)0,                                 \
      posix_memalign(memory, 4096, size_bytes))                                                    \
    X(cuMemFreeHost, (void *memory), free(memory), 0)                                              \
    X(cuPointerGetAttribute, (void *value, int attribute, uint64_t address),                       \
      describe(1, &attribute, &value, address), 0)                                                 \
    X(cuPointerGetAttributes, (unsigned count, int *attributes, void **values, uint64_t address),  \
      describe(count, attributes, values, address), 0)                                             \
    X(cuMemcpyHtoDAsync, (void *to, void *from, size_t size_bytes), (void)0,                       \
      copy(to, from, size_bytes))                                                                  \
    X(cuMemcpyDtoHAsync, (void *to, void *from, size_t size_bytes), (void)0,                       \
      copy(to, from, size_bytes))                                                                  \
    X(cuMemcpyDtoDAsync, (void *to, void *from, size_t size_bytes), (void)0,                       \
      copy(to, from, size_bytes))                                                                  \
    X(cuMemsetD8Async, (void *to, unsigned char value, size_t size_bytes),                         \
      memset(to, value, size_bytes), 0)                                                            \
    X(cuModuleLoadData, (void), (void)0, UNSUPPORTED_PTX_VERSION)                                  \
    X(cuModuleGetGlobal, (void **address, size_t *size_bytes),                                     \
      (*address = variable, *size_bytes = sizeof variable), 0)                                     \
    X(cuStreamCreate, (void **stream), *stream = CURRENT, 0)                                       \
    X(cuStreamGetCtx, (void *stream, void **context), *context = stream, 0)                        \
    X(cuStreamGetGreenCtx, (void *stream, void **green),                                           \
      *green = (stream ? stream : CURRENT) == &fake.green ? &fake.green : NULL, 0)                 \
    X(cuStreamIsCapturing, (void *stream, int *status), *status = 0,                               \
      !stream && fake.is_blocking_stream_capturing ? DEVSYM__CU_CAPTURE_IMPLICIT : 0)              \
    X(cuEventCreate, (void **event, unsigned flags), (*event = CURRENT, fake.event_flags = flags), \
      0)

/* The one variable of every module, which belongs to the primary context. */
static uint64_t variable[2];

static bool is_pinned(uint64_t address) {
    return address - fake.pinned_start < fake.pinned_bytes;
}

static int copy(void *to, const void *from, size_t size_bytes) {
    if (is_pinned((uint64_t)to) && fake.is_pinned_read_only) {
        return INVALID_VALUE;
    }
    memmove(to, from, size_bytes);
    fake.copies++;
    return 0;
}

static void describe(unsigned count, const int *attributes, void **values, uint64_t address) {
    for (unsigned i = 0; i < count; i++) {
        switch (attributes[i]) {
        case DEVSYM__CU_POINTER_CONTEXT:
            *(void **)values[i] = &fake.primary;
            break;
        case DEVSYM__CU_POINTER_MEMORY_TYPE:
            *(unsigned *)values[i] = is_pinned(address) ? DEVSYM__CU_MEMORY_TYPE_HOST : 0;
            break;
        case DEVSYM__CU_POINTER_RANGE_START:
            *(uint64_t *)values[i] = fake.pinned_start;
            break;
        case DEVSYM__CU_POINTER_RANGE_SIZE:
            *(uint64_t *)values[i] = fake.pinned_bytes;
            break;
        case DEVSYM__CU_POINTER_ACCESS_FLAGS:
            *(unsigned *)values[i] = fake.is_pinned_read_only ? 1 : DEVSYM__CU_ACCESS_READ_WRITE;
            break;
        default:
            break;
        }
    }
}

#define DEFINE(name, parameters, effect, result) \
    static int name parameters {                 \
        if (fake.is_in_host_function) {          \
            return DEVSYM__CU_NOT_PERMITTED;     \
        }                                        \
        effect;                                  \
        return result;                           \
    }
FUNCTIONS(DEFINE)
DEFINE(do_nothing, (void), (void)0, 0)

int cuGetProcAddress_v2(const char *name, void (**function)(void)) {
    *function = (void (*)(void))do_nothing;
#define FIND(known, parameters, effect, result) \
    *function = strcmp(name, #known) == 0 ? (void (*)(void))known : *function;
    FUNCTIONS(FIND)
    return 0;
}
