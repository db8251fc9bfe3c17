/* The calls that only the Python package makes. */
#include "api/python.h"

#include "api/call.h"

#include <inttypes.h>

devsym_status devsym__run_in_context(devsym_registry *registry, void (*run)(void *),
                                     void *argument) {
    devsym__scope scope;
    const devsym_status status = devsym__device_enter(&registry->engine.device, &scope);
    if (status == DEVSYM_OK) {
        run(argument);
        devsym__device_leave(&registry->engine.device, &scope);
    }
    return devsym__conclude(status, "enter", NULL);
}

/* ---- Streams -------------------------------------------------------------------------------- */

static devsym_status finish_stream(devsym_registry *registry, devsym_stream stream) {
    devsym__engine *engine = &registry->engine;
    if (stream == DEVSYM__EVERY_STREAM) {
        return devsym__wait_for_device(registry, DEVSYM__KEEPS_CAPTURES);
    }
    const devsym_status status = devsym__refuse_capture(&engine->transport, stream);
    return status == DEVSYM_OK               ? devsym__reach_stream_end(registry, stream)
           : status == DEVSYM_ERROR_ARGUMENT ? DEVSYM_OK
                                             : status;
}

devsym_status devsym__finish_stream(devsym_registry *registry, devsym_stream stream) {
    devsym__call call;
    devsym__begin(&call, registry, "wait", NULL);
    return DEVSYM__END(&call, finish_stream(registry, stream));
}

static devsym_status order_streams(devsym_registry *registry, devsym_stream earlier,
                                   devsym_stream later) {
    devsym__device *device = &registry->engine.device;
    bool is_capturing = false;
    DEVSYM__TRY(device->backend->is_capturing(later, &is_capturing));
    if (is_capturing || earlier == DEVSYM__EVERY_STREAM) {
        return is_capturing ? DEVSYM_OK : finish_stream(registry, earlier);
    }
    devsym_status status = device->backend->is_capturing(earlier, &is_capturing);
    if (status != DEVSYM_OK || is_capturing) {
        return status == DEVSYM_ERROR_ARGUMENT ? DEVSYM_OK : status;
    }
    devsym__event event = NULL;
    DEVSYM__TRY(devsym__device_take_event(device, &event));
    status = device->backend->record_event(event, earlier);
    status = status == DEVSYM_OK ? device->backend->order_after_event(later, event) : status;
    devsym__device_give_event(device, event);
    return status;
}

devsym_status devsym__order_streams(devsym_registry *registry, devsym_stream earlier,
                                    devsym_stream later) {
    devsym__call call;
    devsym__begin(&call, registry, "order streams", NULL);
    return DEVSYM__END(&call, order_streams(registry, earlier, later));
}

/* ---- Device memory -------------------------------------------------------------------------- */

static devsym_status find_block(const devsym__symbol *symbol, devsym__range range,
                                const devsym__block **block) {
    DEVSYM__TRY(devsym__check_state(symbol, true));
    *block = devsym__block_at(&symbol->mapping->table.blocks, range.start, NULL);
    if (!*block || !devsym__range_holds(devsym__range_of_block(*block), range)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "a pointer or a count on the device leads outside its memory, to the "
                            "%" PRIu64 " bytes at %p",
                            range.size_bytes, (void *)range.start);
    }
    return DEVSYM_OK;
}

static devsym_status read_at(devsym__engine *engine, devsym__symbol *symbol, devsym__range range,
                             void *out) {
    const devsym__block *block;
    DEVSYM__TRY(find_block(symbol, range, &block));
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, NULL));
    DEVSYM__TRY(devsym__order_after_pending(engine, (devsym__symbols){&symbol, 1}, NULL));
    return devsym__move_bytes(engine, DEVSYM__DOWN,
                              devsym__payload_at(&symbol->mapping->table, range.start), range, out,
                              NULL);
}

devsym_status devsym__read_at(devsym_registry *registry, const char *name, uint64_t address,
                              void *out, size_t size_bytes) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "read", name);
    return DEVSYM__END(
        &call, read_at(&registry->engine, symbol, (devsym__range){address, size_bytes}, out));
}

static devsym_status host_at(const devsym__symbol *symbol, uint64_t address, uint64_t *host) {
    DEVSYM__TRY(devsym__check_state(symbol, true));
    const devsym__block *block = devsym__block_at(&symbol->mapping->table.blocks, address, NULL);
    *host = block && block->host ? devsym__host_in(block, address) : 0;
    return DEVSYM_OK;
}

devsym_status devsym__host_at(devsym_registry *registry, const char *name, uint64_t address,
                              uint64_t *host) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "read", name);
    return DEVSYM__END(&call, host_at(symbol, address, host));
}

static devsym_status hold_at(devsym_registry *registry, const devsym__symbol *symbol,
                             devsym__range range, devsym__export **hold) {
    const devsym__block *block;
    DEVSYM__TRY(find_block(symbol, range, &block));
    *hold = NULL;
    if (block->flags & DEVSYM__BLOCK_ROOT) {
        return DEVSYM_OK;
    }
    if (!(*hold = devsym__allocate(1, sizeof **hold))) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    devsym__payload *payload = devsym__payload_at(&symbol->mapping->table, block->device);
    if (!payload->is_counted) {
        payload->tensor_bytes = block->size_bytes;
    }
    payload->references++;
    payload->exports++;
    registry->export_count++;
    **hold = (devsym__export){registry, payload, NULL};
    return DEVSYM_OK;
}

devsym_status devsym__hold_at(devsym_registry *registry, const char *name, uint64_t address,
                              size_t size_bytes, devsym__export **hold) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "view", name);
    return DEVSYM__END(&call,
                       hold_at(registry, symbol, (devsym__range){address, size_bytes}, hold));
}

devsym_status devsym__drop_hold(devsym__export *hold) {
    devsym__call call;
    devsym__begin(&call, hold->registry, "view", NULL);
    return DEVSYM__END(&call, (devsym__drop_export(hold), DEVSYM_OK));
}

static devsym_status reclaim(devsym_registry *registry) {
    devsym__engine *engine = &registry->engine;
    DEVSYM__TRY(devsym__transport_wait(&engine->transport, NULL));
    devsym__retire_finished(&engine->transport);
    devsym__slabs_shrink(&engine->pool.slabs, DEVSYM__MAX_SPARE_SLAB_BYTES);
    return DEVSYM_OK;
}

devsym_status devsym__reclaim(devsym_registry *registry) {
    devsym__call call;
    devsym__begin(&call, registry, "release", NULL);
    return DEVSYM__END(&call, reclaim(registry));
}
