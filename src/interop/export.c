/* Exports of payloads as DLPack tensors. A tensor holds a reference to its payload, and keeps
 * enough of the registry alive to give that back. */
#include "interop/tensor.h"
#include "registry/monitor.h"
#include "transport/pipe.h"

#include <devsym/interop.h>

typedef struct {
    devsym__export held; /* first, so that the registry can free this; no payload if it is empty */
    union {
        struct DLManagedTensorVersioned versioned;
        struct DLManagedTensor legacy;
    };
    devsym__elements elements; /* holds the tensor's extents and strides */
} exported;

static void delete_exported(exported *self) {
    if (self->held.payload) {
        devsym__delete_export(&self->held);
    } else {
        free(self);
    }
}

static void delete_versioned(struct DLManagedTensorVersioned *tensor) {
    delete_exported(tensor->manager_ctx);
}

static void delete_legacy(struct DLManagedTensor *tensor) {
    delete_exported(tensor->manager_ctx);
}

/* Gives up the lock while the stream's earlier work runs, and so looks the name up afterwards. */
static devsym_status find_when_ready(devsym_registry *registry, const char *name,
                                     devsym_stream stream, devsym__symbol **symbol) {
    devsym__engine *engine = &registry->engine;
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, stream));
    DEVSYM__TRY(devsym__check_launches(registry));
    /* A program that makes no blocking call but this one must not pile up deleted tensors. */
    if (registry->unused_bytes > DEVSYM__MAX_SPARE_SLAB_BYTES) {
        DEVSYM__TRY(devsym__wait_for_device(registry, DEVSYM__KEEPS_CAPTURES));
    }
    DEVSYM__TRY(devsym__reach_stream_end(registry, stream));
    DEVSYM__TRY(devsym__find(registry, name, symbol));
    DEVSYM__TRY(devsym__check_state(*symbol, true));
    return devsym__order_after_pending(engine, (devsym__symbols){symbol, 1}, stream);
}

/* From the device, because a kernel may have changed the struct and the host's may be gone. */
static devsym_status read_elements(devsym__engine *engine, const devsym__symbol *symbol,
                                   devsym_stream stream, devsym__elements *elements) {
    const devsym__tensor_type *type = NULL;
    DEVSYM__TRY(devsym__require_array_type(symbol->type, &type));
    devsym__array_struct value;
    devsym__range whole = {0, symbol->type->size_bytes};
    devsym__segment segment = {.device = symbol->root->place.device,
                               .size_bytes = whole.size_bytes};
    const devsym__ranges windows = devsym__one_range(&whole);
    DEVSYM__TRY(devsym__pipe_image(
        &engine->transport, DEVSYM__DOWN,
        (devsym__route){.segments = &(devsym__segments){&segment, 1, 1}, .stream = stream},
        &windows, &value));
    *elements = devsym__elements_of(type, &value);
    /* To DLPack, a rank of 0 means one element. */
    if (elements->shape.rank == 0) {
        elements->shape = DEVSYM_SHAPE(0, -1);
    }
    return DEVSYM_OK;
}

static bool holds(devsym__range outer, devsym__range inner) {
    return inner.size_bytes <= outer.size_bytes &&
           inner.start - outer.start <= outer.size_bytes - inner.size_bytes;
}

/* The record of the symbol's memory that holds `range`, which this creates if there is none. */
static devsym_status find_payload(devsym__pool *pool, devsym__mapping *mapping, devsym__range range,
                                  devsym__payload **found) {
    devsym__payload *adopted = mapping->adopted;
    if (adopted &&
        holds((devsym__range){adopted->place.device, adopted->block.size_bytes}, range)) {
        *found = adopted;
        return DEVSYM_OK;
    }
    for (uint32_t block = 1; block < devsym__block_count(mapping->graph); block++) {
        if (!holds(devsym__device_range(mapping, block), range)) {
            continue;
        }
        if (devsym__is_other_root(mapping->graph, block)) {
            return DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                                "its elements lie inside another symbol's struct, which a tensor "
                                "cannot keep; upload it by itself");
        }
        DEVSYM__TRY(devsym__share_block(pool, mapping, block));
        *found = devsym__record_of(mapping, block);
        return DEVSYM_OK;
    }
    return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                        "on the device, its `data` and its shape reach outside its memory");
}

static devsym_status export_symbol(devsym_registry *registry, const char *name,
                                   devsym_stream stream, bool is_versioned, exported **result) {
    devsym__engine *engine = &registry->engine;
    exported made = {.held.registry = registry};
    devsym__symbol *symbol = NULL;
    devsym__range range;
    DEVSYM__TRY(find_when_ready(registry, name, stream, &symbol));
    DEVSYM__TRY(read_elements(engine, symbol, stream, &made.elements));
    const bool is_read_only = made.elements.type->is_read_only;
    if (is_read_only && !is_versioned) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "%s is read-only, which a tensor of the older form cannot say; use "
                            "devsym_export_dlpack",
                            symbol->type->name);
    }
    DEVSYM__TRY(devsym__range_of(&made.elements, DEVSYM_ERROR_DEVICE_DATA, &range));
    DEVSYM__TRY(range.size_bytes
                    ? find_payload(&engine->pool, &symbol->mapping, range, &made.held.payload)
                    : DEVSYM_OK);
    DEVSYM__TRY(devsym__check_before(registry, (devsym__symbols){&symbol, 1}, false, true));
    exported *self = devsym__allocate(1, sizeof *self);
    if (!self) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    *self = made;
    if (self->held.payload) {
        self->held.payload->references++;
        self->held.payload->exports++;
        registry->export_count++;
        /* The plan that was kept for the next upload would write over the payload. */
        devsym__mapping_touch(&engine->pool, &symbol->mapping);
    } else {
        self->elements.data = 0;
    }
    const DLTensor tensor = devsym__tensor_of(&self->elements, &engine->device);
    if (is_versioned) {
        self->versioned =
            (struct DLManagedTensorVersioned){{1, 0},
                                              self,
                                              delete_versioned,
                                              is_read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
                                              tensor};
    } else {
        self->legacy = (struct DLManagedTensor){tensor, self, delete_legacy};
    }
    *result = self;
    return DEVSYM_OK;
}

static devsym_status export_call(devsym_registry *registry, const char *name, devsym_stream stream,
                                 const void *tensor, bool is_versioned, exported **result) {
    devsym__call call;
    devsym_status status = devsym__begin(&call, registry);
    devsym__announce(&call, "export", name);
    if (status == DEVSYM_OK) {
        status = tensor ? export_symbol(registry, name, stream, is_versioned, result)
                        : DEVSYM__REQUIRE(tensor);
    }
    return devsym__end(&call, status, "export", name);
}

devsym_status devsym_export_dlpack(devsym_registry *registry, const char *name,
                                   struct DLManagedTensorVersioned **tensor, devsym_stream stream) {
    exported *result = NULL;
    const devsym_status status = export_call(registry, name, stream, tensor, true, &result);
    if (result) {
        *tensor = &result->versioned;
    }
    return status;
}

devsym_status devsym_export_dlpack_legacy(devsym_registry *registry, const char *name,
                                          struct DLManagedTensor **tensor, devsym_stream stream) {
    exported *result = NULL;
    const devsym_status status = export_call(registry, name, stream, tensor, false, &result);
    if (result) {
        *tensor = &result->legacy;
    }
    return status;
}
