/* Checks a tensor's extents and strides, and converts them to and from the structs of
 * <devsym/array.h> and <devsym/grid.h>. */
#include "interop/elements.h"

#include <inttypes.h>
#include <string.h>

devsym_status devsym__require_array_type(const devsym_type *type,
                                         const devsym__array_type **found) {
    *found = devsym__array_type_of(type);
    return *found ? DEVSYM_OK
                  : DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                                 "%s is not one of the types of <devsym/array.h> and "
                                 "<devsym/grid.h>, so its element type is unknown",
                                 type->name);
}

static devsym_status count_elements(int64_t rank, const int64_t *extents, int64_t *count) {
    *count = 1;
    for (int64_t d = 0; d < rank; d++) {
        if (extents[d] < 0) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                                "dimension %" PRId64 " has a negative extent, %" PRId64, d,
                                extents[d]);
        }
        *count = devsym__product(*count, extents[d]);
    }
    return *count >= 0 ? DEVSYM_OK
                       : DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the number of elements overflows");
}

devsym_status devsym__set_dimensions(devsym__elements *elements, int64_t rank,
                                     const int64_t *extents, const int64_t *strides) {
    const devsym__array_type *type = elements->type;
    if (type->is_grid && rank > DEVSYM_MAX_RANK) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT,
                            "the rank is %" PRId64 ", and a grid has at most %d dimensions", rank,
                            DEVSYM_MAX_RANK);
    }
    int64_t count = 0;
    DEVSYM__TRY(count_elements(rank, extents, &count));
    devsym_shape shape = {
        .rank = type->is_grid && rank > 0 ? rank : 1, .extent = {count}, .stride = {1}};
    int64_t dense_stride = 1;
    for (int64_t d = rank - 1; d >= 0; d--) {
        const int64_t stride = strides ? strides[d] : dense_stride;
        if (type->is_grid) {
            shape.extent[d] = extents[d];
            shape.stride[d] = stride;
        } else if (stride != dense_stride && extents[d] > 1 && count > 0) {
            return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                                "dimension %" PRId64 " has a stride of %" PRId64 ", not %" PRId64
                                ", but %s is contiguous; use a grid type",
                                d, stride, dense_stride, type->name);
        }
        /* It can wrap only if there are no elements. */
        dense_stride = (int64_t)((uint64_t)dense_stride * (uint64_t)extents[d]);
    }
    elements->shape = shape;
    return DEVSYM_OK;
}

devsym_status devsym__range_of(const devsym__elements *elements, devsym_status fault,
                               devsym__range *range) {
    const int64_t element_bytes = (int64_t)elements->type->element_bytes;
    const devsym__span span = devsym__span_of(&elements->shape);
    int64_t size_bytes = 0;
    *range = (devsym__range){0, 0};
    if (span.count < 0 || __builtin_mul_overflow(span.count, element_bytes, &size_bytes)) {
        return DEVSYM__FAIL(
            fault, "the shape has a bad rank, a negative extent, or strides that overflow");
    }
    if (size_bytes == 0) {
        return DEVSYM_OK;
    }
    if (!elements->data) {
        return DEVSYM__FAIL(fault, "data is NULL but there are %" PRId64 " elements",
                            devsym_shape_count(&elements->shape));
    }
    if (elements->data % (uint64_t)element_bytes != 0) {
        return DEVSYM__FAIL(fault, "the elements at %p are not aligned for %s",
                            (void *)elements->data, elements->type->element_name);
    }
    const uint64_t start = elements->data + (uint64_t)(span.first * element_bytes);
    if (start == 0 || start > elements->data || start + (uint64_t)size_bytes < start) {
        return DEVSYM__FAIL(fault, "the strides reach outside the address space");
    }
    *range = (devsym__range){start, (uint64_t)size_bytes};
    return DEVSYM_OK;
}

devsym__array_struct devsym__struct_of(const devsym__elements *elements) {
    const int64_t count = devsym_shape_count(&elements->shape);
    uint8_t *const data = count > 0 ? (uint8_t *)elements->data : NULL;
    devsym__array_struct value;
    memset(&value, 0, sizeof value);
    if (elements->type->is_grid) {
        value.grid = (devsym_grid_u8){data, elements->shape};
    } else {
        value.array = (devsym_array_u8){data, count};
    }
    return value;
}

devsym__elements devsym__elements_of(const devsym__array_type *type,
                                     const devsym__array_struct *value) {
    if (type->is_grid) {
        return (devsym__elements){type, (uint64_t)value->grid.data, value->grid.shape};
    }
    return (devsym__elements){type,
                              (uint64_t)value->array.data,
                              {.rank = 1, .extent = {value->array.count}, .stride = {1}}};
}
