/* Counts a back end's calls, injects faults into them, and keeps loaded kernels and spare events.
 */
#include "backend/device.h"

#include "base/fault.h"
#include "base/locks.h"
#include "base/thread.h"

/* A child of fork has copies of the globals, and so other identities. */
#define FORK_MARK ((uint64_t)devsym__fork_depth << 48)

static devsym_status count_call(devsym__device *device, devsym__fault_kind kind) {
    if (DEVSYM__FAULT(kind)) {
        const bool is_memory =
            kind == DEVSYM__FAULT_DEVICE_ALLOCATION || kind == DEVSYM__FAULT_PINNING;
        return DEVSYM__FAIL(is_memory ? DEVSYM_ERROR_NO_MEMORY : DEVSYM_ERROR_DEVICE,
                            "an injected fault");
    }
    device->calls++;
    return DEVSYM_OK;
}

devsym_status devsym__device_open(devsym__device *device, devsym_backend id) {
    *device = (devsym__device){.backend = devsym__backend_of(id)};
    DEVSYM__TRY(device->backend->open(&device->context, &device->identity));
    device->identity.owner += FORK_MARK;
    device->identity.context += FORK_MARK;
    return DEVSYM_OK;
}

devsym_status devsym__current_context(const devsym__backend *backend, uint64_t *context) {
    DEVSYM__TRY(backend->identify(context));
    *context += FORK_MARK;
    return DEVSYM_OK;
}

devsym_status devsym__current_identity(devsym_backend id, devsym__identity *identity) {
    devsym__device device;
    DEVSYM__TRY(devsym__device_open(&device, id));
    *identity = device.identity;
    device.backend->close(device.context, true);
    return DEVSYM_OK;
}

void devsym__device_close(devsym__device *device) {
    devsym__scope scope;
    devsym__hold_cause(true);
    if (devsym__device_enter(device, &scope) == DEVSYM_OK) {
        for (size_t i = 0; i < device->kernels.count; i++) {
            if (device->kernels.items[i].owns_module) {
                device->backend->unload_module(device->kernels.items[i].module);
            }
        }
        for (size_t i = 0; i < device->spare_events.count; i++) {
            device->backend->destroy_event(device->spare_events.items[i]);
        }
        devsym__device_leave(device, &scope);
    }
    devsym__hold_cause(false);
    free(device->kernels.items);
    free(device->spare_events.items);
    device->backend->close(device->context, !device->is_lost);
}

devsym_status devsym__device_enter(devsym__device *device, devsym__scope *scope) {
    const devsym_status status =
        device->is_lost ? DEVSYM_ERROR_DEVICE : device->backend->enter(device->context, scope);
    if (status == DEVSYM_OK) {
        return DEVSYM_OK;
    }
    if (status == DEVSYM_ERROR_STATE) {
        return DEVSYM__FAIL(
            status,
            "the device refuses calls from this thread, as it does in a stream's host function; "
            "make the call from another thread");
    }
    device->is_lost = true;
    return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE,
                        "the registry's CUDA context is gone (reset, destroyed or shut down), and "
                        "its data with it; close the registry and open a new one (after a kernel's "
                        "fault, only a new process can use CUDA)");
}

void devsym__device_leave(devsym__device *device, const devsym__scope *scope) {
    device->backend->leave(device->context, scope);
}

devsym_status devsym__device_allocate(devsym__device *device, uint64_t size_bytes,
                                      uint64_t *address) {
    DEVSYM__TRY(count_call(device, DEVSYM__FAULT_DEVICE_ALLOCATION));
    return device->backend->allocate(size_bytes, address);
}

void devsym__device_free(devsym__device *device, uint64_t address) {
    if (!device->is_lost) {
        device->backend->free(address);
    }
}

devsym_status devsym__device_pin(devsym__device *device, size_t size_bytes, void **memory) {
    DEVSYM__TRY(count_call(device, DEVSYM__FAULT_PINNING));
    return device->backend->pin(size_bytes, memory);
}

void devsym__device_unpin(devsym__device *device, void *memory) {
    if (memory && !device->is_lost) {
        device->backend->unpin(memory);
    }
}

devsym_status devsym__device_copy(devsym__device *device, devsym__direction direction, uint64_t to,
                                  uint64_t from, uint64_t size_bytes, devsym_stream stream) {
    DEVSYM__TRY(count_call(device, DEVSYM__FAULT_COPY));
    return device->backend->copy(direction, to, from, size_bytes, stream);
}

devsym_status devsym__device_copy_batch(devsym__device *device, devsym__copies *copies) {
    DEVSYM__TRY(count_call(device, DEVSYM__FAULT_COPY));
    return device->backend->copy_batch(copies);
}

devsym_status devsym__device_zero(devsym__device *device, uint64_t to, uint64_t size_bytes,
                                  devsym_stream stream) {
    DEVSYM__TRY(count_call(device, DEVSYM__FAULT_COPY));
    return device->backend->zero(to, size_bytes, stream);
}

devsym_status devsym__device_locate(devsym__device *device, const devsym__global *global,
                                    uint64_t *address) {
    void *located = NULL;
    DEVSYM__TRY(device->backend->explain(global->locate(&located), "finding the global"));
    *address = (uint64_t)located;
    return DEVSYM_OK;
}

bool devsym__has_shut_down(const devsym__global *global) {
    enum {
        RUNTIME_UNLOADING = 4 /* cudaErrorCudartUnloading */
    };
    void *address = NULL;
    return global->locate && global->locate(&address) == RUNTIME_UNLOADING;
}

devsym_status devsym__device_write_global(devsym__device *device, const devsym__global *global,
                                          uint64_t offset, uint64_t from, uint64_t size_bytes,
                                          devsym_stream stream) {
    DEVSYM__TRY(count_call(device, DEVSYM__FAULT_COPY));
    /* The user's file may give stream 0 another meaning. This is cudaStreamLegacy. */
    void *const explicit_stream = stream ? stream : (void *)1;
    return device->backend->explain(
        global->write(offset, (const void *)from, size_bytes, explicit_stream),
        "writing the global");
}

bool devsym__device_has_kernel(const devsym__device *device, const devsym__kernel *kernel) {
    return device->backend->id == DEVSYM_BACKEND_HOST || *kernel->image;
}

static devsym_status find_loaded(devsym__device *device, const devsym__kernel *kernel,
                                 void **function) {
    devsym__loaded_kernel loaded = {kernel, NULL, NULL, true};
    for (size_t i = 0; i < device->kernels.count; i++) {
        const devsym__loaded_kernel *other = &device->kernels.items[i];
        if (other->kernel == kernel) {
            *function = other->function;
            return DEVSYM_OK;
        }
        if (other->kernel->image == kernel->image) {
            loaded.module = other->module;
            loaded.owns_module = false;
        }
    }
    if (!devsym__device_has_kernel(device, kernel)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE,
                            "this libdevsym was built without nvcc and has no GPU kernels");
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&device->kernels, 1));
    if (loaded.owns_module) {
        DEVSYM__TRY(device->backend->load_module(*kernel->image, &loaded.module));
    }
    const devsym_status status =
        device->backend->find_function(loaded.module, kernel, &loaded.function);
    if (status == DEVSYM_OK) {
        device->kernels.items[device->kernels.count++] = loaded;
        *function = loaded.function;
    } else if (loaded.owns_module) {
        device->backend->unload_module(loaded.module);
    }
    return status;
}

devsym_status devsym__device_load(devsym__device *device, const devsym__kernel *kernel) {
    void *function;
    return find_loaded(device, kernel, &function);
}

devsym_status devsym__device_launch(devsym__device *device, const devsym__kernel *kernel,
                                    unsigned blocks, unsigned threads, const void *arguments,
                                    devsym_stream stream) {
    void *function = NULL;
    DEVSYM__TRY(find_loaded(device, kernel, &function));
    DEVSYM__TRY(count_call(device, DEVSYM__FAULT_LAUNCH));
    return device->backend->launch(function, blocks, threads, arguments, stream);
}

devsym_status devsym__device_take_event(devsym__device *device, devsym__event *event) {
    if (device->spare_events.count == 0) {
        return device->backend->create_event(event);
    }
    *event = device->spare_events.items[--device->spare_events.count];
    return DEVSYM_OK;
}

void devsym__device_give_event(devsym__device *device, devsym__event event) {
    if (!event || device->is_lost) {
        return;
    }
    devsym__hold_cause(true);
    if (DEVSYM__PUSH(&device->spare_events, event) != DEVSYM_OK) {
        device->backend->destroy_event(event);
    }
    devsym__hold_cause(false);
}
