/* Recognises the ready-made types of <devsym/array.h>, <devsym/grid.h> and <devsym/interop.h>. */
#ifndef DEVSYM_BASE_ARRAY_TYPES_H
#define DEVSYM_BASE_ARRAY_TYPES_H

#include <devsym/grid.h>
#include <stdbool.h>

/* DEVSYM__ELEMENT_f32, DEVSYM__ELEMENT_u8 and so on. */
typedef enum devsym__number_type {
#define DEVSYM__ELEMENT_ENUMERATOR(suffix, T) DEVSYM__ELEMENT_##suffix,
    DEVSYM__ELEMENT_TYPES(DEVSYM__ELEMENT_ENUMERATOR)
#undef DEVSYM__ELEMENT_ENUMERATOR
    DEVSYM__TENSOR_ELEMENT /* one that only tensors have, and no operation takes */
} devsym__number_type;

/* These are DLPack's codes. */
typedef enum devsym__number_kind {
    DEVSYM__NUMBER_SIGNED,
    DEVSYM__NUMBER_UNSIGNED,
    DEVSYM__NUMBER_REAL
} devsym__number_kind;

#define DEVSYM__NUMBER_KIND(T) \
    ((T)0.5 > 0 ? DEVSYM__NUMBER_REAL : (T)-1 > 0 ? DEVSYM__NUMBER_UNSIGNED : DEVSYM__NUMBER_SIGNED)

/* Every array has the layout of devsym_array_u8, and every grid that of devsym_grid_u8. */
typedef struct devsym__array_type {
    const char *name;
    bool is_grid;
    bool is_read_only;
    devsym__number_type element;
    unsigned number_kind; /* a devsym__number_kind, or another of DLPack's codes */
    size_t element_bytes;
    const char *element_name; /* as in C: "float", "int32_t" */
} devsym__array_type;

/* NULL for any other type. The result has static storage. */
const devsym__array_type *devsym__array_type_of(const devsym_type *type);

#endif
