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

} pointer_check;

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

static devsym_status require_host_memory(void *argument, const devsym__tape *tape,
                                         const devsym__step *step) {
    const pointer_check *self = argument;
    const uint32_t roles = step->statement->roles;
    const uint64_t size_bytes = roles & DEVSYM__ROLE_STRING ? 1 : step->room_bytes;
    (void)tape;
    /* The trace refuses what is larger than the device by itself. */
    if ((roles & (DEVSYM__ROLE_OWNS | DEVSYM__ROLE_SCRATCH)) != DEVSYM__ROLE_OWNS ||
        size_bytes == 0 || size_bytes > self->engine->tracing.device_bytes) {
        return DEVSYM_OK;
    }
    const uint64_t pointer =
        roles & DEVSYM__ROLE_FLEXIBLE ? step->field : devsym__load_address(step->field);
    const devsym__range range = {pointer + step->lead_bytes, size_bytes};
    if (pointer && devsym__is_device_address(self->engine, range.start)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                            "is described as host memory, but %p is a device address; "
                            "describe it with DEVSYM_FOREIGN, or use devsym_adopt",
                            (void *)pointer);
    }
    const uint64_t good_bytes = pointer ? readable_bytes(self, range) : size_bytes;
    return good_bytes == size_bytes ? DEVSYM_OK
           : good_bytes == 0        ? DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                                                   "points to %p, which is not mapped; it may be "
                                                          "uninitialised, or have been freed",
                                                   (void *)range.start)
                                    : DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                                                   "has %" PRIu64 " elements, which take %" PRIu64
                                                   " bytes at %p, and what follows the first %" PRIu64
                                                   " is not mapped; check its count, which is in elements",
                                                   size_bytes / step->statement->element_bytes, size_bytes,
                                                   (void *)range.start, good_bytes);
}

static devsym_status check_struct(const pointer_check *self, const devsym__symbol *symbol) {
    const devsym__range host = {symbol->host, symbol->type->size_bytes};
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

/* A read through a NULL context is caught by its signal, but UBSan ends the program before that. */
static bool can_catch_null(const devsym__engine *engine) {
    return engine->tracing.uses_signals && !dlsym(RTLD_DEFAULT, "__ubsan_handle_type_mismatch_v1");
}

devsym_status devsym__check_host(devsym__engine *engine, devsym__symbols symbols) {
    pointer_check self = {.engine = engine};
    DEVSYM__SCOPE(&self.readable);
    DEVSYM__SCOPED devsym__ranges structs = {0};
    DEVSYM__SCOPED devsym__roots roots = {0};
    DEVSYM__SCOPED_TAPE tape = {0};
    DEVSYM__TRY(devsym__list_readable(&self.readable));
    DEVSYM__EACH(symbol, &symbols) {
        DEVSYM__TRY(check_struct(&self, *symbol));
        DEVSYM__TRY(devsym__add_range(&structs, (*symbol)->host, (*symbol)->type->size_bytes));
    }
    DEVSYM__TRY(devsym__join_ranges(&structs, 0));
    DEVSYM__TRY(devsym__add_roots(&roots, symbols));
    const devsym__tracing tracing = {.options = &engine->tracing,
                                     .structs = &structs,
                                     .inspect = require_host_memory,
                                     .argument = &self,
                                     .refuses_null_context = !can_catch_null(engine)};
    DEVSYM__TRY(devsym__trace(&tracing, roots.items, roots.count, &tape));
    DEVSYM__TRY(devsym__check_element_sizes(symbols, tracing));
    const devsym__scan scan = {engine, &self.readable, &tape, NULL, NULL};
    DEVSYM__TRY(devsym__check_presumed(&scan));
    return devsym__check_undescribed(&scan);
}
