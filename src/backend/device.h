/* One opened back end. Allocations, copies and launches go through here, where they are counted
 * and where the tests inject faults; streams and events use `backend` directly. Everything but
 * open and close must be called between enter and leave. */
#ifndef DEVSYM_BACKEND_DEVICE_H
#define DEVSYM_BACKEND_DEVICE_H

#include "backend/backend.h"
#include "base/memory.h"

#include <devsym/detail/global_record.h>

/* A global in the device's context. */
typedef struct {
    const devsym__global *global;
    uint64_t address;
} devsym__variable;

typedef struct {
    const devsym__kernel *kernel;
    void *module, *function;
    bool owns_module;
} devsym__loaded_kernel;

typedef struct {
    const devsym__backend *backend;
    void *context;
    devsym__identity identity;
    /* The context was reset or shut down. Its addresses may be someone else's by now, so nothing
     * is freed through the back end any more. */
    _Atomic bool is_lost;
    uint64_t calls, uploaded_bytes, downloaded_bytes;
    DEVSYM__VECTOR(devsym__loaded_kernel) kernels;
    DEVSYM__VECTOR(devsym__event) spare_events;
} devsym__device;

/* Until the end of the enclosing block, what is fetched is for the library itself. The statistics
 * and the log count the user's data only. */
#define DEVSYM__UNCOUNTED(device)          \
    DEVSYM__SCOPED_BY(devsym__reset_tally) \
    const devsym__tally devsym__before = {device, (device)->downloaded_bytes}

typedef struct {
    devsym__device *device;
    uint64_t downloaded_bytes;
} devsym__tally;

static inline void devsym__reset_tally(const devsym__tally *before) {
    before->device->downloaded_bytes = before->downloaded_bytes;
}

devsym_status devsym__device_open(devsym__device *device, devsym_backend id);
void devsym__device_close(devsym__device *device);

/* The identity that a device would have if it were opened now. */
devsym_status devsym__current_identity(devsym_backend id, devsym__identity *identity);

/* Just its `context`, which is quicker. A device of this back end must have been opened before. */
devsym_status devsym__current_context(const devsym__backend *backend, uint64_t *context);

/* Makes the device's context current. Fails with DEVSYM_ERROR_STATE in a stream's host function,
 * which costs the device nothing. Needs no lock. Call leave only after a successful enter. */
devsym_status devsym__device_enter(devsym__device *device, devsym__scope *scope);
void devsym__device_leave(devsym__device *device, const devsym__scope *scope);

devsym_status devsym__device_allocate(devsym__device *device, uint64_t size_bytes,
                                      uint64_t *address);
/* May wait for all running kernels, as may unpin. */
void devsym__device_free(devsym__device *device, uint64_t address);
devsym_status devsym__device_pin(devsym__device *device, size_t size_bytes, void **memory);
void devsym__device_unpin(devsym__device *device, void *memory);

devsym_status devsym__device_copy(devsym__device *device, devsym__direction direction, uint64_t to,
                                  uint64_t from, uint64_t size_bytes, devsym_stream stream);
devsym_status devsym__device_copy_batch(devsym__device *device, devsym__copies *copies);
devsym_status devsym__device_zero(devsym__device *device, uint64_t to, uint64_t size_bytes,
                                  devsym_stream stream);

devsym_status devsym__device_locate(devsym__device *device, const devsym__global *global,
                                    uint64_t *address);
/* While the program exits, the runtime unloads its globals, although the context may live on. */
bool devsym__has_shut_down(const devsym__global *global);
/* Writes through the global's own cudaMemcpyToSymbolAsync, which it must have. */
devsym_status devsym__device_write_global(devsym__device *device, const devsym__global *global,
                                          uint64_t offset, uint64_t from, uint64_t size_bytes,
                                          devsym_stream stream);

/* Whether the library was built with this kernel for this back end. */
bool devsym__device_has_kernel(const devsym__device *device, const devsym__kernel *kernel);
/* Loading may wait for running kernels. A launch loads the kernel if need be. */
devsym_status devsym__device_load(devsym__device *device, const devsym__kernel *kernel);
devsym_status devsym__device_launch(devsym__device *device, const devsym__kernel *kernel,
                                    unsigned blocks, unsigned threads, const void *arguments,
                                    devsym_stream stream);

/* Events are pooled. Giving back NULL is allowed. */
devsym_status devsym__device_take_event(devsym__device *device, devsym__event *event);
void devsym__device_give_event(devsym__device *device, devsym__event event);

#endif
