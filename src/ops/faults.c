/* Collects what checked indices and checked copies reported, for devsym_check_kernels. */
#include "base/locks.h"
#include "ops/ops.h"

#include <devsym/array.h>
#include <devsym/detail/fault_record.h>
#include <inttypes.h>
#include <stdio.h>

/* Their lock is held while one is in use, so that its file cannot be unloaded meanwhile. */
static devsym__fault_source *sources;
static devsym__fault host_fault; /* under DEVSYM__HOST_FAULT_LOCK */

void devsym__link_fault_source(devsym__fault_source *source) {
    DEVSYM__HOLD(DEVSYM__FAULT_SOURCES_LOCK);
    source->next = sources;
    sources = source;
}

void devsym__unlink_fault_source(devsym__fault_source *source) {
    DEVSYM__HOLD(DEVSYM__FAULT_SOURCES_LOCK);
    for (devsym__fault_source **link = &sources; *link; link = &(*link)->next) {
        if (*link == source) {
            *link = source->next;
            break;
        }
    }
}

static void merge(devsym__fault *total, const devsym__fault *more) {
    if (total->count == 0) {
        *total = *more;
    } else {
        total->count += more->count;
    }
}

void devsym__report_host_fault(const devsym__fault *fault) {
    DEVSYM__HOLD(DEVSYM__HOST_FAULT_LOCK);
    merge(&host_fault, fault);
}

static void take_host_faults(devsym__fault *total) {
    DEVSYM__HOLD(DEVSYM__HOST_FAULT_LOCK);
    merge(total, &host_fault);
    host_fault.count = 0;
}

static devsym_status take_file_faults(devsym__device *device, const devsym__fault_source *source,
                                      devsym__fault *total) {
    void *address = NULL;
    devsym__fault fault;
    DEVSYM__TRY(device->backend->explain(source->locate(&address), "finding a file's faults"));
    DEVSYM__TRY(devsym__device_copy(device, DEVSYM__TO_HOST, (uint64_t)&fault, (uint64_t)address,
                                    sizeof fault, NULL));
    DEVSYM__TRY(device->backend->wait_for_stream(NULL));
    if (fault.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__device_zero(device, (uint64_t)address, sizeof fault, NULL));
    merge(total, &fault);
    return device->backend->wait_for_stream(NULL);
}

static devsym_status take_device_faults(devsym__device *device, devsym__fault *total) {
    DEVSYM__HOLD(DEVSYM__FAULT_SOURCES_LOCK);
    for (const devsym__fault_source *source = sources; source; source = source->next) {
        DEVSYM__TRY(take_file_faults(device, source, total));
    }
    return DEVSYM_OK;
}

static void describe_index(const devsym__fault *fault, char *text, size_t size_bytes) {
    char dimension[48] = "";
    if (fault->kind == DEVSYM__FAULT_GRID_INDEX) {
        (void)snprintf(dimension, sizeof dimension, " in dimension %" PRId64, fault->detail);
    }
    if (fault->extent <= 0) {
        (void)snprintf(text, size_bytes, "index %" PRId64 " of %s, which is empty%s", fault->value,
                       fault->expression, dimension);
        return;
    }
    const int64_t last = (int64_t)((uint64_t)fault->lower + (uint64_t)fault->extent - 1);
    (void)snprintf(text, size_bytes,
                   "index %" PRId64 " of %s is outside %" PRId64 "..%" PRId64 "%s", fault->value,
                   fault->expression, fault->lower, last, dimension);
}

static void describe(const devsym__fault *fault, char *text, size_t size_bytes) {
    switch (fault->kind) {
    case DEVSYM__FAULT_INDEX:
    case DEVSYM__FAULT_GRID_INDEX:
        describe_index(fault, text, size_bytes);
        break;
    case DEVSYM__FAULT_RANK:
        (void)snprintf(text, size_bytes, "%s has rank %" PRId64 " but is given %" PRId64 " %s",
                       fault->expression, fault->detail, fault->value,
                       fault->value == 1 ? "index" : "indices");
        break;
    case DEVSYM__FAULT_COPY_RANGE:
        (void)snprintf(text, size_bytes,
                       "a copy of %" PRId64 " elements at index %" PRId64
                       " of %s, which has %" PRId64 "%s",
                       fault->detail, fault->value, fault->expression, fault->extent,
                       fault->detail > fault->extent ? "; copies count elements, not bytes" : "");
        break;
    case DEVSYM__FAULT_COPY_OVERLAP:
        (void)snprintf(text, size_bytes, "a copy of %" PRId64 " elements to %s overlaps its source",
                       fault->detail, fault->expression);
        break;
    case DEVSYM__FAULT_COPY_THREAD:
        (void)snprintf(text, size_bytes,
                       "a copy to %s by thread %" PRId64 " of %" PRId64 "; threads count from 0",
                       fault->expression, fault->value, fault->detail);
        break;
    case DEVSYM__FAULT_COPY_RUNTIME:
        (void)snprintf(text, size_bytes,
                       "cudaMemcpyAsync to %s failed in the kernel with CUDA error %" PRId64,
                       fault->expression, fault->value);
        break;
    default:
        (void)snprintf(text, size_bytes, "a fault in %s", fault->expression);
    }
}

static devsym_status report(devsym__fault *fault) {
    /* A stray write may have reached the record. */
    fault->expression[sizeof fault->expression - 1] = fault->file[sizeof fault->file - 1] = 0;
    char text[256], others[64] = "";
    describe(fault, text, sizeof text);
    if (fault->count > 1) {
        (void)snprintf(others, sizeof others, " (the first of %llu faults)", fault->count);
    }
    return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA, "%s:%d: %s%s", fault->file, fault->line, text,
                        others);
}

devsym_status devsym__check_kernels(devsym_registry *registry) {
    devsym__device *device = &registry->engine.device;
    DEVSYM__TRY(devsym__refuse_capture(&registry->engine.transport, NULL));
    DEVSYM__TRY(devsym__wait_for_device(registry, DEVSYM__KEEPS_CAPTURES));
    DEVSYM__TRY(devsym__check_launches(registry));
    devsym__fault total = {0};
    const devsym_status status =
        device->backend->id == DEVSYM_BACKEND_CUDA ? take_device_faults(device, &total) : DEVSYM_OK;
    take_host_faults(&total);
    /* What was taken is reported even after a failure. The rest waits for the next call. */
    return total.count > 0 ? report(&total) : status;
}
