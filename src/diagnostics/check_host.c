/* Traces the host before the upload does, and looks at each pointer before anything follows it. */
#include "base/bytes.h"
#include "diagnostics/checks.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    devsym__engine *engine;
    devsym__ranges readable;
    bool has_found;
} pointer_check;

bool devsym__is_device_address(devsym__engine *engine, uint64_t address) {
    devsym__slabs *slabs = &engine->pool.slabs;
    const devsym__slab *slab = slabs->slabs.count ? devsym__slab_of(slabs, address) : NULL;
    return (slab && address - slab->start < slab->size_bytes) ||
           engine->device.backend->classify(address).kind == DEVSYM__MEMORY_DEVICE;
}

/* A wait of no time reads the word, and gives EFAULT where a load would raise a signal. */
static bool is_readable(uint64_t address) {
    const struct timespec no_time = {0, 0};
    return syscall(SYS_futex, address - address % sizeof(uint32_t), FUTEX_WAIT_PRIVATE, 0x7ed07ed,
                   &no_time, NULL, 0) == 0 ||
           errno != EFAULT;
}

/* How many of the range's first bytes can be read. The map lacks CUDA's own host memory and very
 * large mappings, so what it does not have is tried page by page. */
static uint64_t readable_bytes(const pointer_check *self, devsym__range range) {
    uint64_t at = range.start;
    while (at - range.start < range.size_bytes) {
        const size_t rank = DEVSYM__RANK(&self->readable, at);
        if (rank > 0 && at < devsym__end_of(self->readable.items[rank - 1])) {
            at = devsym__end_of(self->readable.items[rank - 1]);
        } else if (self->engine->device.backend->classify(at).kind != DEVSYM__MEMORY_HOST ||
                   is_readable(at)) {
            at = devsym__align(at + 1, devsym__page_bytes());
        } else {
            return at - range.start;
        }
    }
    return range.size_bytes;
}

static devsym_status require_host_memory(void *argument, devsym__trace *trace, uint64_t field,
                                         const devsym__counts *counts) {
    pointer_check *self = argument;
    const devsym__statement *statement = devsym__latest_statement(trace);
    const bool is_string = statement->kind == DEVSYM__KIND_STRING;
    const uint64_t size_bytes = is_string ? 1 : counts->room_bytes;
    /* The upload refuses what is larger than the device by itself. */
    if (!(statement->target_flags & DEVSYM__BLOCK_OWNED) || devsym__is_scratch(statement) ||
        size_bytes == 0 || size_bytes > trace->options->max_array_bytes) {
        return DEVSYM_OK;
    }
    const uint64_t pointer =
        statement->kind == DEVSYM__KIND_FLEXIBLE ? field : devsym__load_address(field);
    const devsym__range range = {pointer + counts->lead_bytes, size_bytes};
    if (pointer && devsym__is_device_address(self->engine, range.start)) {
        self->has_found = true;
        return DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_DESCRIPTION,
                                      "is described as host memory, but %p is a device address; "
                                      "describe it with DEVSYM_FOREIGN, or use devsym_adopt",
                                      (void *)pointer);
    }
    const uint64_t good_bytes = pointer ? readable_bytes(self, range) : size_bytes;
    self->has_found |= good_bytes < size_bytes;
    return good_bytes == size_bytes ? DEVSYM_OK
           : good_bytes == 0
               ? DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_DESCRIPTION,
                                        "points to %p, which is not mapped; it may be "
                                        "uninitialised, or have been freed",
                                        (void *)range.start)
               : DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_DESCRIPTION,
                                        "has %" PRId64 " elements, which take %" PRIu64
                                        " bytes at %p, and what follows the first %" PRIu64
                                        " is not mapped; check its count, which is in elements",
                                        counts->capacity, size_bytes, (void *)range.start,
                                        good_bytes);
}

static devsym_status check_struct(const pointer_check *self, const devsym__symbol *symbol) {
    const devsym__range host = {devsym__host_of(symbol), symbol->type->size_bytes};
    const char *fault = devsym__is_device_address(self->engine, host.start) ? "a device address"
                        : readable_bytes(self, host) < host.size_bytes      ? "not mapped"
                                                                            : NULL;
    return fault ? devsym__blame(
                       DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                                    "it was registered with %p as its host struct, which is %s",
                                    (void *)host.start, fault),
                       symbol->name)
                 : DEVSYM_OK;
}

static devsym_status check_graphs(const pointer_check *self, devsym__symbols symbols,
                                  const devsym__discovery *discovery) {
    DEVSYM__TRY(devsym__check_element_sizes(symbols, discovery));
    devsym__scan_subject *subjects = devsym__allocate(symbols.count, sizeof *subjects);
    if (!subjects) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < symbols.count; i++) {
        subjects[i] = (devsym__scan_subject){symbols.items[i], discovery->graphs[i]};
    }
    const devsym_status status = devsym__check_undescribed(
        &(devsym__scan){self->engine, &self->readable, subjects, symbols.count, NULL, NULL});
    free(subjects);
    return status;
}

/* A read through a NULL context is caught by its signal, but UBSan ends the program before that. */
static bool can_catch_null(const devsym__engine *engine) {
    return engine->tracing.uses_signals && !dlsym(RTLD_DEFAULT, "__ubsan_handle_type_mismatch_v1");
}

static devsym_status check_roots(pointer_check *self, devsym__symbols symbols,
                                 devsym__root *roots) {
    DEVSYM__TRY(devsym__list_readable(&self->readable));
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(check_struct(self, symbols.items[i]));
        roots[i] = devsym__root_of(symbols.items[i]);
    }
    devsym__discovery discovery = {.roots = roots,
                                   .count = symbols.count,
                                   .options = &self->engine->tracing,
                                   .inspect = require_host_memory,
                                   .inspect_argument = self,
                                   .requires_context = !can_catch_null(self->engine)};
    devsym_status status = devsym__discover(&discovery);
    if (status == DEVSYM_OK) {
        status = check_graphs(self, symbols, &discovery);
    } else if (!self->has_found && !discovery.lacks_context && status != DEVSYM_ERROR_NO_MEMORY) {
        status = DEVSYM_OK;
    }
    devsym__discovery_destroy(&discovery);
    return status;
}

devsym_status devsym__check_host(devsym__engine *engine, devsym__symbols symbols) {
    pointer_check self = {.engine = engine};
    devsym__root *roots = devsym__allocate(symbols.count, sizeof *roots);
    const devsym_status status =
        roots ? check_roots(&self, symbols, roots) : DEVSYM_ERROR_NO_MEMORY;
    free(roots);
    free(self.readable.items);
    return status;
}
