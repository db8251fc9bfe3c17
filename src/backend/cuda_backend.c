/* The CUDA back end, on the driver API. */
#include "backend/backend.h"
#include "backend/cuda_driver.h"
#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>

/* The major version of the nvcc that built the library's kernels. The build sets it. */
#ifndef DEVSYM__NVCC_MAJOR
#define DEVSYM__NVCC_MAJOR 12
#endif

#define CALL(action, call) devsym__cuda_explain(devsym__cu.call, action)

typedef struct {
    void *handle;
    /* A reset keeps the primary context's handle and changes its id. */
    unsigned long long id;
    bool retains_primary;
    int device;
    void *owner;     /* of its memory and globals: itself or, if it is green, the primary context */
    uint64_t anchor; /* a small allocation for cuda_synchronize_beside_captures, or 0 */
} cuda_context;

/* The context that owns a context's memory and globals. */
static void *owner_of(void *handle) {
    void *owner = handle, *green = NULL, *primary = NULL, *popped;
    int device = 0;
    if (!devsym__cu.cuStreamGetGreenCtx || devsym__cu.cuCtxPushCurrent(handle) != 0) {
        return owner;
    }
    /* Any other question about the legacy stream would invalidate a capture that it waits for. */
    int state = 0;
    void *const stream = devsym__cu.cuStreamIsCapturing(NULL, &state) == DEVSYM__CU_CAPTURE_IMPLICIT
                             ? DEVSYM__PER_THREAD_STREAM
                             : NULL;
    /* A green context retains the primary one, so this neither creates nor destroys that. */
    if (devsym__cu.cuStreamGetGreenCtx(stream, &green) == 0 && green &&
        devsym__cu.cuCtxGetDevice(&device) == 0 &&
        devsym__cu.cuDevicePrimaryCtxRetain(&primary, device) == 0) {
        devsym__cu.cuDevicePrimaryCtxRelease(device);
        owner = primary;
    }
    devsym__cu.cuCtxPopCurrent(&popped);
    return owner;
}

static bool share_memory(void *first, void *second) {
    return first == second || owner_of(first) == owner_of(second);
}

static devsym_status attach(cuda_context *context) {
    DEVSYM__TRY(CALL("finding the current context", cuCtxGetCurrent(&context->handle)));
    /* After cudaDeviceReset, the destroyed primary context is still the current one. */
    if (context->handle && devsym__cu.cuCtxGetId(context->handle, &context->id) == 0) {
        return DEVSYM_OK;
    }
    void *const destroyed = context->handle;
    DEVSYM__TRY(CALL("finding device 0", cuDeviceGet(&context->device, 0)));
    DEVSYM__TRY(
        CALL("creating a context", cuDevicePrimaryCtxRetain(&context->handle, context->device)));
    context->retains_primary = true;
    if (destroyed && destroyed != context->handle) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE,
                            "the current CUDA context was destroyed; call cudaSetDevice first");
    }
    return CALL("identifying the context", cuCtxGetId(context->handle, &context->id));
}

static devsym_status cuda_enter(void *state, devsym__scope *scope) {
    const cuda_context *context = state;
    unsigned long long id = 0;
    void *current = NULL;
    const int code = devsym__cu.cuCtxGetId(context->handle, &id);
    if (code != DEVSYM__CU_NOT_PERMITTED && (code != 0 || id != context->id)) {
        return DEVSYM_ERROR_DEVICE;
    }
    if (code != 0 || devsym__cu.cuCtxGetCurrent(&current) != 0) {
        return DEVSYM_ERROR_STATE;
    }
    scope->pushed_context = current != context->handle;
    if (scope->pushed_context && devsym__cu.cuCtxPushCurrent(context->handle) != 0) {
        return DEVSYM_ERROR_STATE;
    }
    /* Otherwise allocating or waiting here would invalidate a capture in an unrelated stream. */
    scope->capture_mode = DEVSYM__CU_CAPTURE_MODE_RELAXED;
    devsym__cu.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
    return DEVSYM_OK;
}

static void cuda_leave(void *state, const devsym__scope *scope) {
    (void)state;
    int mode = scope->capture_mode;
    devsym__cu.cuThreadExchangeStreamCaptureMode(&mode);
    if (scope->pushed_context) {
        void *popped;
        devsym__cu.cuCtxPopCurrent(&popped);
    }
}

static void cuda_close(void *state, bool is_alive) {
    cuda_context *context = state;
    devsym__scope scope;
    if (context->anchor && is_alive && cuda_enter(context, &scope) == DEVSYM_OK) {
        devsym__cu.cuMemFree(context->anchor);
        cuda_leave(context, &scope);
    }
    if (context->retains_primary && is_alive) {
        devsym__cu.cuDevicePrimaryCtxRelease(context->device);
    }
    free(context);
}

static devsym_status cuda_open(void **state, devsym__identity *identity) {
    DEVSYM__TRY(devsym__cuda_load());
    if (devsym__cuda_explain(devsym__cu.cuInit(0), "starting CUDA") != DEVSYM_OK) {
        return DEVSYM_ERROR_NO_DEVICE;
    }
    cuda_context *context = devsym__allocate_zeroed(1, sizeof *context);
    DEVSYM__TRY(DEVSYM__NEED(context));
    unsigned long long owner_id = 0;
    devsym_status status = attach(context);
    if (status == DEVSYM_OK) {
        context->owner = owner_of(context->handle);
        status = CALL("identifying the context", cuCtxGetId(context->owner, &owner_id));
    }
    if (status != DEVSYM_OK) {
        cuda_close(context, true);
        return status;
    }
    *state = context;
    *identity = (devsym__identity){owner_id + 1, context->id + 1}; /* 0 is the host's */
    return DEVSYM_OK;
}

/* The driver must have been loaded. */
static devsym_status cuda_identify(uint64_t *identity) {
    cuda_context context = {0};
    const devsym_status status = attach(&context);
    if (context.retains_primary) {
        devsym__cu.cuDevicePrimaryCtxRelease(context.device);
    }
    *identity = context.id + 1;
    return status;
}

static devsym_status cuda_run_in_owner(void *state, devsym_status (*run)(void *), void *argument) {
    void *popped;
    DEVSYM__TRY(
        CALL("entering the primary context", cuCtxPushCurrent(((cuda_context *)state)->owner)));
    const devsym_status status = run(argument);
    devsym__cu.cuCtxPopCurrent(&popped);
    return status;
}

static int wait_by_synchronizing(cuda_context *context) {
    (void)context;
    return devsym__cu.cuCtxSynchronize();
}

/* CUDA cannot say whether a non-blocking stream is capturing, and cuCtxSynchronize would invalidate
 * such a capture. cuMemFree also waits for all of the context's work, and leaves captures alone.
 * The anchor keeps a page mapped for these small allocations, which makes them quick. */
static int wait_by_freeing(cuda_context *context) {
    uint64_t address = 0;
    if (!context->anchor && devsym__cu.cuMemAlloc(&address, 1) == 0) {
        context->anchor = address;
    }
    return devsym__cu.cuMemAlloc(&address, 1) == 0 ? devsym__cu.cuMemFree(address)
                                                   : devsym__cu.cuCtxSynchronize();
}

/* A green context waits only for its own work. The primary one waits for its green ones too. */
static devsym_status wait_in_owner(cuda_context *context, int (*wait)(cuda_context *)) {
    const bool is_green = context->owner != context->handle;
    int code = is_green ? devsym__cu.cuCtxPushCurrent(context->owner) : 0;
    if (code == 0) {
        void *popped;
        code = wait(context);
        (void)(is_green ? devsym__cu.cuCtxPopCurrent(&popped) : 0);
    }
    return devsym__cuda_explain(code, "waiting for the device");
}

static devsym_status cuda_synchronize(void *state) {
    return wait_in_owner(state, wait_by_synchronizing);
}

static devsym_status cuda_synchronize_beside_captures(void *state) {
    return wait_in_owner(state, wait_by_freeing);
}

static devsym_status explain_allocation(int code, const char *kind, uint64_t size_bytes) {
    char action[80] = "";
    if (code != 0) {
        (void)snprintf(action, sizeof action, "allocating %" PRIu64 " bytes of %s memory",
                       size_bytes, kind);
    }
    return devsym__cuda_explain(code, action);
}

static devsym_status cuda_allocate(uint64_t size_bytes, uint64_t *address) {
    return explain_allocation(devsym__cu.cuMemAlloc(address, size_bytes), "device", size_bytes);
}

static void cuda_free(uint64_t address) {
    devsym__cu.cuMemFree(address);
}

static devsym_status cuda_pin(size_t size_bytes, void **memory) {
    return explain_allocation(
        devsym__cu.cuMemHostAlloc(memory, size_bytes, DEVSYM__CU_HOST_ALLOC_DEVICE_MAP), "pinned",
        size_bytes);
}

static void cuda_unpin(void *memory) {
    devsym__cu.cuMemFreeHost(memory);
}

/* Memory that was registered with cudaHostRegisterReadOnly is not. */
static bool is_writable(uint64_t address) {
    unsigned access = 0;
    return devsym__cu.cuPointerGetAttribute(&access, DEVSYM__CU_POINTER_ACCESS_FLAGS, address) ==
               0 &&
           access == DEVSYM__CU_ACCESS_READ_WRITE;
}

static bool cuda_is_pinned(uint64_t address, uint64_t size_bytes, bool is_written) {
    unsigned type = 0, is_managed = 0;
    uint64_t start = 0;
    size_t range_bytes = 0;
    int attributes[] = {DEVSYM__CU_POINTER_MEMORY_TYPE, DEVSYM__CU_POINTER_IS_MANAGED,
                        DEVSYM__CU_POINTER_RANGE_START, DEVSYM__CU_POINTER_RANGE_SIZE};
    void *values[] = {&type, &is_managed, &start, &range_bytes};
    return devsym__cu.cuPointerGetAttributes(4, attributes, values, address) == 0 &&
           type == DEVSYM__CU_MEMORY_TYPE_HOST && !is_managed && start <= address &&
           address + size_bytes <= start + range_bytes && (!is_written || is_writable(address));
}

static devsym__memory cuda_classify(uint64_t address) {
    unsigned type = 0, is_managed = 0;
    devsym__memory memory = {DEVSYM__MEMORY_HOST, 0};
    int attributes[] = {DEVSYM__CU_POINTER_MEMORY_TYPE, DEVSYM__CU_POINTER_IS_MANAGED,
                        DEVSYM__CU_POINTER_DEVICE_ORDINAL};
    void *values[] = {&type, &is_managed, &memory.ordinal};
    if (devsym__cu.cuPointerGetAttributes(3, attributes, values, address) == 0 && type != 0) {
        memory.kind = is_managed                            ? DEVSYM__MEMORY_MANAGED
                      : type == DEVSYM__CU_MEMORY_TYPE_HOST ? DEVSYM__MEMORY_PINNED
                                                            : DEVSYM__MEMORY_DEVICE;
    }
    return memory;
}

static int cuda_ordinal(void) {
    int device = -1;
    devsym__cu.cuCtxGetDevice(&device);
    return device;
}

static uint64_t cuda_total_bytes(void) {
    size_t size_bytes = 0;
    return devsym__cu.cuDeviceTotalMem(&size_bytes, cuda_ordinal()) == 0 ? size_bytes : UINT64_MAX;
}

static devsym_status cuda_copy(devsym__direction direction, uint64_t to, uint64_t from,
                               uint64_t size_bytes, devsym_stream stream) {
    switch (direction) {
    case DEVSYM__TO_DEVICE:
        return CALL("a copy to the device",
                    cuMemcpyHtoDAsync(to, (const void *)from, size_bytes, stream));
    case DEVSYM__TO_HOST:
        return CALL("a copy from the device",
                    cuMemcpyDtoHAsync((void *)to, from, size_bytes, stream));
    default:
        return CALL("a copy on the device", cuMemcpyDtoDAsync(to, from, size_bytes, stream));
    }
}

static devsym_status cuda_zero(uint64_t to, uint64_t size_bytes, devsym_stream stream) {
    return CALL("zeroing device memory", cuMemsetD8Async(to, 0, size_bytes, stream));
}

/* A green context refuses the per-thread stream. */
static bool cuda_can_batch(void *state) {
    const cuda_context *context = state;
    return devsym__cu.cuMemcpyBatchAsync && context->owner == context->handle;
}

/* CUDA takes no batch in the legacy stream. */
static devsym_status cuda_copy_batch(devsym__copies *copies) {
    devsym__cu_copy_attributes attributes = {.source_order = DEVSYM__CU_SOURCE_IN_STREAM_ORDER};
    size_t first = 0;
    return CALL("a batch of copies",
                cuMemcpyBatchAsync(copies->to, copies->from, copies->sizes_bytes, copies->count,
                                   &attributes, &first, 1, DEVSYM__PER_THREAD_STREAM));
}

/* A driver runs code from any toolkit of its own major version or an earlier one. */
static devsym_status explain_loading(int code, const char *action) {
    char remark[192] = "";
    int version = 0;
    if (code != 0 && code != DEVSYM__CU_OUT_OF_MEMORY &&
        devsym__cu.cuDriverGetVersion(&version) == 0) {
        (void)snprintf(remark, sizeof remark,
                       "; devsym's kernels were built with nvcc %d and need a driver for CUDA %d.0 "
                       "or later%s, "
                       "and this driver is for CUDA %d.%d",
                       DEVSYM__NVCC_MAJOR, DEVSYM__NVCC_MAJOR,
                       DEVSYM__NVCC_MAJOR == 12   ? " (525 or later)"
                       : DEVSYM__NVCC_MAJOR == 13 ? " (580 or later)"
                                                  : "",
                       version / 1000, version % 1000 / 10);
    }
    return devsym__cuda_explain_further(code, action, remark);
}

static devsym_status cuda_load_module(const unsigned char *image, void **module) {
    return explain_loading(devsym__cu.cuModuleLoadData(module, image), "loading devsym's kernels");
}

static void cuda_unload_module(void *module) {
    devsym__cu.cuModuleUnload(module);
}

static devsym_status cuda_find_function(void *module, const devsym__kernel *kernel,
                                        void **function) {
    return explain_loading(devsym__cu.cuModuleGetFunction(function, module, kernel->name),
                           "finding one of devsym's kernels");
}

static int get_global(devsym__code code, const char *name, uint64_t *address, size_t *size_bytes) {
    if (code.kind == DEVSYM__CODE_LIBRARY) {
        return devsym__cu.cuLibraryGetGlobal(address, size_bytes, code.handle, name);
    }
    void *module = code.handle;
    const int result =
        code.kind == DEVSYM__CODE_KERNEL ? devsym__cu.cuFuncGetModule(&module, code.handle) : 0;
    return result ? result : devsym__cu.cuModuleGetGlobal(address, size_bytes, module, name);
}

static devsym_status cuda_find_variable(void *state, devsym__code code, const char *mangled_name,
                                        uint64_t *address, size_t *size_bytes) {
    const cuda_context *context = state;
    const int result = get_global(code, mangled_name, address, size_bytes);
    if (result == DEVSYM__CU_NOT_FOUND) {
        *address = 0;
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__cuda_explain(result, "finding the variable"));
    int attribute = DEVSYM__CU_POINTER_CONTEXT;
    void *owner = NULL, *value = &owner;
    DEVSYM__TRY(
        CALL("examining the variable", cuPointerGetAttributes(1, &attribute, &value, *address)));
    return owner && !share_memory(owner, context->handle)
               ? DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                              "this code was loaded in another context than the registry's")
               : DEVSYM_OK;
}

static devsym_status cuda_launch(void *function, unsigned blocks, unsigned threads,
                                 const void *arguments, devsym_stream stream) {
    void *parameters[] = {(void *)arguments};
    return CALL("launching a kernel",
                cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, NULL));
}

static devsym_status cuda_create_stream(devsym_stream *stream) {
    return CALL("creating a stream", cuStreamCreate(stream, DEVSYM__CU_STREAM_NON_BLOCKING));
}

static void cuda_destroy_stream(devsym_stream stream) {
    devsym__cu.cuStreamDestroy(stream);
}

static devsym_status cuda_wait_for_stream(devsym_stream stream) {
    return CALL("waiting for the stream", cuStreamSynchronize(stream));
}

/* CUDA takes copies in a stream of another context, and refuses only the event after them. */
static devsym_status check_context_of(devsym_stream stream) {
    void *its = NULL, *own = NULL;
    const int code = devsym__cu.cuStreamGetCtx(stream, &its);
    /* That is how drivers for CUDA 12 answer for a stream of a green context. */
    if (code == DEVSYM__CU_NOT_SUPPORTED) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__cuda_explain(code, "examining the stream"));
    DEVSYM__TRY(CALL("finding the current context", cuCtxGetCurrent(&own)));
    return share_memory(its, own)
               ? DEVSYM_OK
               : DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                              "the stream belongs to another context than the registry's; each "
                              "GPU needs a registry of its own");
}

static devsym_status cuda_is_capturing(devsym_stream stream, bool *capturing) {
    int state = 0;
    const int code = devsym__cu.cuStreamIsCapturing(stream, &state);
    /* The legacy stream gives this code while a stream that synchronises with it captures. */
    *capturing = code == DEVSYM__CU_CAPTURE_IMPLICIT || state != 0;
    if (*capturing) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__cuda_explain(code, "examining the stream"));
    return stream ? check_context_of(stream) : DEVSYM_OK;
}

/* A wait for a stream follows the context's scheduling flags, but one for an event its own. */
static devsym_status cuda_create_event(devsym__event *event) {
    unsigned flags = 0;
    const bool sleeps =
        devsym__cu.cuCtxGetFlags(&flags) == 0 && (flags & DEVSYM__CU_SCHEDULE_BLOCKING_SYNC);
    return CALL("creating an event",
                cuEventCreate(event, DEVSYM__CU_EVENT_DISABLE_TIMING |
                                         (sleeps ? DEVSYM__CU_EVENT_BLOCKING_SYNC : 0)));
}

static void cuda_destroy_event(devsym__event event) {
    devsym__cu.cuEventDestroy(event);
}

static devsym_status cuda_record_event(devsym__event event, devsym_stream stream) {
    return CALL("recording an event", cuEventRecord(event, stream));
}

static devsym_status cuda_order_after_event(devsym_stream stream, devsym__event event) {
    return CALL("ordering a stream", cuStreamWaitEvent(stream, event, 0));
}

static devsym_status cuda_wait_for_event(devsym__event event) {
    return CALL("waiting for the stream", cuEventSynchronize(event));
}

static bool cuda_has_happened(devsym__event event) {
    return devsym__cu.cuEventQuery(event) == 0;
}

const devsym__backend devsym__cuda_backend = {
    .id = DEVSYM_BACKEND_CUDA,
    .open = cuda_open,
    .identify = cuda_identify,
    .run_in_owner = cuda_run_in_owner,
    .close = cuda_close,
    .enter = cuda_enter,
    .leave = cuda_leave,
    .synchronize = cuda_synchronize,
    .synchronize_beside_captures = cuda_synchronize_beside_captures,
    .explain = devsym__cuda_explain,
    .allocate = cuda_allocate,
    .free = cuda_free,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .is_pinned = cuda_is_pinned,
    .classify = cuda_classify,
    .ordinal = cuda_ordinal,
    .total_bytes = cuda_total_bytes,
    .copy = cuda_copy,
    .zero = cuda_zero,
    .can_batch = cuda_can_batch,
    .copy_batch = cuda_copy_batch,
    .batch_stream = DEVSYM__PER_THREAD_STREAM,
    .load_module = cuda_load_module,
    .unload_module = cuda_unload_module,
    .find_function = cuda_find_function,
    .find_variable = cuda_find_variable,
    .launch = cuda_launch,
    .create_stream = cuda_create_stream,
    .destroy_stream = cuda_destroy_stream,
    .wait_for_stream = cuda_wait_for_stream,
    .is_capturing = cuda_is_capturing,
    .create_event = cuda_create_event,
    .destroy_event = cuda_destroy_event,
    .record_event = cuda_record_event,
    .order_after_event = cuda_order_after_event,
    .wait_for_event = cuda_wait_for_event,
    .has_happened = cuda_has_happened,
};
