/* Adoption of another framework's memory.
 *
 * An adopted symbol has a host struct and a description of the library's own, in which `data` is
 * foreign. It borrows a payload that stands for the owner's memory, so the owner gets that
 * back exactly when devsym would have freed memory of its own. */
#include "api/call.h"
#include "interop/tensor.h"

#include <devsym/interop.h>

typedef struct {
    devsym__array_struct host;
    devsym_type type; /* the ready-made type's name and size, by which operations know it */
} stand_in;

/* What the caller offers. */
typedef struct offer {
    /* Fills in the elements, once they have their type. */
    devsym_status (*read)(struct offer *, const devsym__device *);
    const devsym_shape *shape; /* unless the owner is a tensor */
    void (*release)(void *owner);
    void *owner;
    devsym__elements elements;
    bool is_read_only;
} offer;

/* `data` comes first in arrays and grids alike. */
DEVSYM_TYPE(devsym__array_struct, value) {
    const devsym_array_u8 *array = &value->array;
    DEVSYM_FOREIGN(array->data);
}

static devsym_status check_address(const devsym__backend *backend, uint64_t address) {
    const devsym__memory memory = backend->classify(address);
    if (memory.kind != DEVSYM__MEMORY_DEVICE && memory.kind != DEVSYM__MEMORY_MANAGED) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "the elements reach %p, which is not device memory; check the shape, "
                            "and use devsym_register for host memory",
                            (void *)address);
    }
    if (memory.kind == DEVSYM__MEMORY_DEVICE && memory.ordinal != backend->ordinal()) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_ARGUMENT,
            "the elements are on CUDA device %d, but the registry is on CUDA device %d",
            memory.ordinal, backend->ordinal());
    }
    return DEVSYM_OK;
}

/* The payload has one reference, and no owner yet. */
static devsym_status create_payload(const devsym__backend *backend, const offer *offered,
                                    devsym__payload **payload) {
    devsym__range range;
    DEVSYM__TRY(devsym__range_of(&offered->elements, DEVSYM_ERROR_ARGUMENT, &range));
    if (range.size_bytes > 0 && backend->id != DEVSYM_BACKEND_HOST) {
        DEVSYM__TRY(check_address(backend, range.start));
        DEVSYM__TRY(check_address(backend, range.start + range.size_bytes - 1));
    }
    *payload = devsym__payload_create(range, (uint32_t)offered->elements.type->element_bytes);
    if (!*payload) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    (*payload)->is_read_only = offered->is_read_only;
    return DEVSYM_OK;
}

static devsym_status send_struct(devsym__engine *engine, devsym__symbol *symbol,
                                 const offer *offered, devsym__payload *payload,
                                 devsym_stream stream) {
    stand_in *own = symbol->own_memory;
    const devsym__array_struct previous_host = own->host;
    devsym__payload *const previous_payload = symbol->adopted;
    own->host = devsym__struct_of(&offered->elements);
    symbol->adopted = payload;
    const devsym_status status = devsym__upload(engine, (devsym__symbols){&symbol, 1},
                                                (devsym__timing){stream != NULL, stream});
    if (status != DEVSYM_OK) {
        own->host = previous_host;
        symbol->adopted = previous_payload;
    }
    return status;
}

static devsym_status adopt_first(devsym_registry *registry, const char *name,
                                 const devsym_type *type, const offer *offered,
                                 devsym__payload *payload, devsym_stream stream) {
    stand_in *own = devsym__allocate_zeroed(1, sizeof *own);
    DEVSYM__TRY(DEVSYM__NEED(own));
    own->type = *DEVSYM_TYPE_OF(devsym__array_struct);
    own->type.name = offered->elements.type->name;
    own->type.size_bytes = type->size_bytes;
    devsym_status status = devsym__register_global(registry, name, &own->type, &own->host);
    if (status != DEVSYM_OK) {
        free(own);
        return status;
    }
    devsym__symbol *symbol = devsym__look_up(registry, name);
    symbol->own_memory = own;
    status = send_struct(&registry->engine, symbol, offered, payload, stream);
    if (status != DEVSYM_OK) {
        devsym__remove_symbol(registry, symbol);
    }
    return status;
}

static devsym_status adopt_again(devsym_registry *registry, devsym__symbol *symbol,
                                 const offer *offered, devsym__payload *payload,
                                 devsym_stream stream) {
    if (!symbol->adopted) {
        return DEVSYM__FAIL(DEVSYM_ERROR_EXISTS,
                            "it is registered with a host struct; release it first");
    }
    if (devsym__array_type_of(symbol->type) != offered->elements.type) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "the global's type is %s, not %s",
                            symbol->type->name, offered->elements.type->name);
    }
    DEVSYM__TRY(devsym__check_state(symbol, false));
    /* Kernels in any stream may still be using the memory that is about to go back. */
    if (!stream) {
        DEVSYM__TRY(devsym__wait_for_device(registry, symbol->adopted->give_back
                                                          ? DEVSYM__INVALIDATES_CAPTURES
                                                          : DEVSYM__KEEPS_CAPTURES));
    }
    return send_struct(&registry->engine, symbol, offered, payload, stream);
}

static devsym_status adopt(devsym_registry *registry, const char *name, const devsym_type *type,
                           offer *offered, devsym_stream stream) {
    devsym__engine *engine = &registry->engine;
    DEVSYM__TRY(DEVSYM__REQUIRE(name));
    DEVSYM__TRY(DEVSYM__REQUIRE(type));
    DEVSYM__TRY(devsym__require_array_type(type, &offered->elements.type));
    DEVSYM__TRY(offered->read(offered, &engine->device));
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, stream));
    devsym__payload *payload = NULL;
    DEVSYM__TRY(create_payload(engine->device.backend, offered, &payload));
    devsym__symbol *symbol = devsym__look_up(registry, name);
    const devsym_status status = symbol
                                     ? adopt_again(registry, symbol, offered, payload, stream)
                                     : adopt_first(registry, name, type, offered, payload, stream);
    if (status == DEVSYM_OK) {
        payload->give_back = offered->release;
        payload->owner = offered->owner;
    }
    devsym__drop_payload(&engine->pool, payload);
    return status;
}

static void delete_versioned(void *owner) {
    struct DLManagedTensorVersioned *tensor = owner;
    if (tensor->deleter) {
        tensor->deleter(tensor);
    }
}

static void delete_legacy(void *owner) {
    struct DLManagedTensor *tensor = owner;
    if (tensor->deleter) {
        tensor->deleter(tensor);
    }
}

static devsym_status read_shape(offer *self, const devsym__device *device) {
    (void)device;
    const devsym_shape *shape = self->shape;
    devsym__elements *elements = &self->elements;
    DEVSYM__TRY(DEVSYM__REQUIRE(shape));
    if (shape->rank < 0 || shape->rank > DEVSYM_MAX_RANK) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the shape has a rank of %lld",
                            (long long)shape->rank);
    }
    if (elements->type->is_grid || shape->rank == 0) {
        elements->shape = *shape;
        return DEVSYM_OK;
    }
    return devsym__set_dimensions(elements, shape->rank, shape->extent, shape->stride);
}

static devsym_status read_legacy(offer *self, const devsym__device *device) {
    const struct DLManagedTensor *tensor = self->owner;
    DEVSYM__TRY(DEVSYM__REQUIRE(tensor));
    return devsym__read_tensor(&tensor->dl_tensor, false, device, &self->elements);
}

/* Of another major version, nothing past the deleter may be read. */
static devsym_status read_versioned(offer *self, const devsym__device *device) {
    const struct DLManagedTensorVersioned *tensor = self->owner;
    DEVSYM__TRY(DEVSYM__REQUIRE(tensor));
    if (tensor->version.major != 1) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "the tensor has DLPack version %u.%u, not 1.x; one with no version "
                            "needs devsym_adopt_dlpack_legacy",
                            tensor->version.major, tensor->version.minor);
    }
    self->is_read_only = tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
    return devsym__read_tensor(&tensor->dl_tensor, self->is_read_only, device, &self->elements);
}

static devsym_status adopt_call(devsym_registry *registry, const char *name,
                                const devsym_type *type, offer offered, devsym_stream stream) {
    devsym__call call;
    devsym__begin(&call, registry, "adopt", name);
    devsym__announce(&call);
    return DEVSYM__END(&call, adopt(registry, name, type, &offered, stream));
}

devsym_status devsym_adopt(devsym_registry *registry, const char *name, const devsym_type *type,
                           const void *data, const devsym_shape *shape,
                           void (*release)(void *owner), void *owner, devsym_stream stream) {
    const offer offered = {.read = read_shape,
                           .shape = shape,
                           .release = release,
                           .owner = owner,
                           .elements.data = (uint64_t)data};
    return adopt_call(registry, name, type, offered, stream);
}

devsym_status devsym_adopt_dlpack(devsym_registry *registry, const char *name,
                                  const devsym_type *type, struct DLManagedTensorVersioned *tensor,
                                  devsym_stream stream) {
    const offer offered = {.read = read_versioned, .release = delete_versioned, .owner = tensor};
    return adopt_call(registry, name, type, offered, stream);
}

devsym_status devsym_adopt_dlpack_legacy(devsym_registry *registry, const char *name,
                                         const devsym_type *type, struct DLManagedTensor *tensor,
                                         devsym_stream stream) {
    const offer offered = {.read = read_legacy, .release = delete_legacy, .owner = tensor};
    return adopt_call(registry, name, type, offered, stream);
}
