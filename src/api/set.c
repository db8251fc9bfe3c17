/* DEVSYM_SET and DEVSYM_SET_ARRAY: a binding and an upload, after which the host side is forgotten.
 */
#include "api/call.h"
#include "api/default_registry.h"
#include "registry/bind.h"

#include <inttypes.h>

typedef struct {
    const devsym__bind_line *binding;
    int64_t count;
    size_t element_bytes;
    devsym_registry *registry;
} setting;

static devsym_status send(const void *argument, devsym__symbol *symbol) {
    const setting *self = argument;
    devsym_registry *registry = self->registry;
    if (self->element_bytes) {
        return devsym__move_range(
            &registry->engine, DEVSYM__UP, symbol,
            (devsym__range){symbol->host, (uint64_t)self->count * self->element_bytes});
    }
    const devsym__symbols symbols = {&symbol, 1};
    DEVSYM__TRY(devsym__check_before(registry, symbols, DEVSYM__TO_UPLOAD, false));
    return devsym__upload(&registry->engine, symbols, (devsym__timing){false, NULL});
}

static devsym_status bind_and_send(devsym_registry *registry, const setting *self) {
    DEVSYM__TRY(devsym__refuse_capture(&registry->engine.transport, NULL));
    if (self->element_bytes) {
        const uint64_t room = self->binding->size_bytes / self->element_bytes;
        if ((uint64_t)self->count > room) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                                "the count is %" PRId64 ", and the array has room for %" PRIu64,
                                self->count, room);
        }
        if (self->count == 0) {
            return DEVSYM_OK;
        }
    }
    return devsym__bind_to_send(registry, self->binding, send, self);
}

static devsym_status find_registry(void *argument) {
    setting *self = argument;
    return devsym__default_registry(self->binding->file->backend, &self->registry);
}

/* A global has one registry, so a green context's are its primary one's. That does not follow the
 * green context's default stream by itself. */
static devsym_status find_owner(setting *self) {
    DEVSYM__TRY(find_registry(self));
    const devsym__device *device = &self->registry->engine.device;
    if (device->identity.context == device->identity.owner) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(device->backend->wait_for_stream(NULL));
    return device->backend->run_in_owner(device->context, find_registry, self);
}

devsym_status devsym__set(const devsym__bind_line *binding, int64_t count, size_t element_bytes) {
    setting self = {binding, count, element_bytes, NULL};
    DEVSYM__TRY(devsym__conclude(find_owner(&self), "set", binding->name));
    devsym__call call;
    devsym__begin(&call, self.registry, "set", binding->name);
    devsym__announce(&call);
    return DEVSYM__END(&call, bind_and_send(self.registry, &self));
}
