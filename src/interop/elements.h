/* Where the elements of an array or grid are, whichever side they come from. */
#ifndef DEVSYM_INTEROP_ELEMENTS_H
#define DEVSYM_INTEROP_ELEMENTS_H

#include "base/array_types.h"
#include "base/ranges.h"

#include <devsym/interop.h>

typedef struct {
    const devsym__array_type *type;
    uint64_t data; /* the element at the lower bounds */
    devsym_shape shape;
} devsym__elements;

/* Has room for the struct of any array or grid type. */
typedef union {
    devsym_array_u8 array;
    devsym_grid_u8 grid;
} devsym__array_struct;

/* Refuses any type but a ready-made one. */
devsym_status devsym__require_array_type(const devsym_type *type, const devsym__array_type **found);

/* Sets the shape, with lower bounds of 0. NULL `strides` are dense and row-major. An array type
 * gets rank 1, and refuses any other strides. */
devsym_status devsym__set_dimensions(devsym__elements *elements, int64_t rank,
                                     const int64_t *extents, const int64_t *strides);

/* The memory from the lowest element to the highest; all zero if there are none. Fails with
 * `fault` if the shape or the pointer is senseless. */
devsym_status devsym__range_of(const devsym__elements *elements, devsym_status fault,
                               devsym__range *range);

devsym__array_struct devsym__struct_of(const devsym__elements *elements);
devsym__elements devsym__elements_of(const devsym__array_type *type,
                                     const devsym__array_struct *value);

#endif
