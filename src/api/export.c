/* Exports of payloads as DLPack tensors. A tensor holds a reference to its payload, and keeps
 * enough of the registry alive to give that back. */
#include "api/call.h"
#include "base/thread.h"
#include "interop/tensor.h"

#include <devsym/interop.h>

typedef struct {
    devsym__export held; /* first, so that the registry can free this; no payload if it is empty */
    union {
        struct DLManagedTensorVersioned versioned;
        struct DLManagedTensor legacy;
    };
    devsym__elements elements; /* holds the tensor's extents and strides */
} exported;

/* A closed registry has no later call, so the deleter waits for the device itself. Returns false if
 * this thread may not. Any other failure has nobody to go to. */
static bool delete_after_close(devsym__export *tensor) {
    devsym_registry *registry = tensor->registry;
    devsym__access access;
    devsym__hold_cause(true);
    const devsym_status status = devsym__begin_access(&access, registry);
    if (status == DEVSYM_OK) {
        (void)devsym__wait_for_device(registry, DEVSYM__KEEPS_CAPTURES);
    }
    devsym__hold_cause(false);
    if (status != DEVSYM_ERROR_STATE) {
        devsym__drop_export(tensor);
        devsym__slabs_shrink(&registry->engine.pool.slabs, 0);
    }
    devsym__end_last_access(&access);
    return status != DEVSYM_ERROR_STATE;
}

static void *delete_in_thread(void *argument) {
    (void)delete_after_close(argument);
    return NULL;
}

/* For any thread at any time. */
static void delete_export(devsym__export *tensor) {
    devsym_registry *registry = tensor->registry;
    if (devsym__is_inherited(registry)) {
        free(tensor);
        return;
    }
    /* Once the tensor is in the list, another thread may free both it and the registry. */
    for (devsym__export *head = atomic_load(&registry->deleted); head != &devsym__closed_list;) {
        tensor->next = head;
        if (atomic_compare_exchange_weak(&registry->deleted, &head, tensor)) {
            return;
        }
    }
    /* If no thread starts, the memory stays until the process ends. */
    pthread_t thread;
    if (!delete_after_close(tensor) && devsym__thread_start(&thread, delete_in_thread, tensor)) {
        pthread_detach(thread);
    }
}

static void delete_exported(exported *self) {
    if (self->held.payload) {
        delete_export(&self->held);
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
        DEVSYM__TRY(devsym__wait_for_device(registry, DEVSYM__INVALIDATES_CAPTURES));
    }
    DEVSYM__TRY(devsym__reach_stream_end(registry, stream));
    DEVSYM__TRY(devsym__find(registry, name, symbol));
    DEVSYM__TRY(devsym__check_state(*symbol, true));
    return devsym__order_after_pending(engine, (devsym__symbols){symbol, 1}, stream);
}

/* From the device, because a kernel may have changed the struct and the host's may be gone. */
static devsym_status read_elements(devsym__engine *engine, const devsym__symbol *symbol,
                                   devsym_stream stream, devsym__elements *elements) {
    const devsym__array_type *type = NULL;
    DEVSYM__TRY(devsym__require_array_type(symbol->type, &type));
    devsym__array_struct value;
    DEVSYM__TRY(devsym__move_bytes(
        engine, DEVSYM__DOWN, NULL,
        (devsym__range){symbol->root->content.start, symbol->type->size_bytes}, &value, stream));
    *elements = devsym__elements_of(type, &value);
    /* To DLPack, a rank of 0 means one element. */
    if (elements->shape.rank == 0) {
        elements->shape = DEVSYM_SHAPE(0, -1);
    }
    return DEVSYM_OK;
}

/* The payload of the symbol's memory that holds `range`. */
static devsym_status find_payload(const devsym__symbol *symbol, devsym__range range,
                                  devsym__payload **found) {
    if (symbol->adopted && devsym__range_holds(symbol->adopted->content, range)) {
        *found = symbol->adopted;
        return DEVSYM_OK;
    }
    const devsym__table *table = &symbol->mapping->table;
    const devsym__block *block = devsym__block_at(&table->blocks, range.start, NULL);
    if (!block || !devsym__range_holds(devsym__range_of_block(block), range) ||
        block->device == symbol->root->content.start) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "on the device, its `data` and its shape reach outside its memory");
    }
    if (block->flags & DEVSYM__BLOCK_ROOT) {
        return DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                            "its elements lie inside another symbol's struct, which a tensor "
                            "cannot keep; upload it by itself");
    }
    *found = devsym__payload_at(table, block->device);
    if (!(*found)->is_counted) {
        (*found)->tensor_bytes = block->size_bytes;
    }
    return DEVSYM_OK;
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
    if (range.size_bytes) {
        DEVSYM__TRY(find_payload(symbol, range, &made.held.payload));
    }
    DEVSYM__TRY(
        devsym__check_before(registry, (devsym__symbols){&symbol, 1}, DEVSYM__TO_USE, true));
    exported *self = devsym__allocate(1, sizeof *self);
    DEVSYM__TRY(DEVSYM__NEED(self));
    *self = made;
    if (self->held.payload) {
        self->held.payload->references++;
        self->held.payload->exports++;
        registry->export_count++;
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
    devsym__begin(&call, registry, "export", name);
    devsym__announce(&call);
    return DEVSYM__END(&call, tensor ? export_symbol(registry, name, stream, is_versioned, result)
                                     : DEVSYM__REQUIRE(tensor));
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
