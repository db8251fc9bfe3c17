/* The table of the ready-made array and grid types. */
#include "base/array_types.h"

#include <devsym/interop.h>
#include <string.h>

#define FORMS(suffix, T, element, kind)                                             \
    {"devsym_array_" #suffix, false, false, element, kind, sizeof(T), #T},          \
        {"devsym_const_array_" #suffix, false, true, element, kind, sizeof(T), #T}, \
        {"devsym_grid_" #suffix, true, false, element, kind, sizeof(T), #T},        \
        {"devsym_const_grid_" #suffix, true, true, element, kind, sizeof(T), #T},
#define NUMBER_FORMS(suffix, T) FORMS(suffix, T, DEVSYM__ELEMENT_##suffix, DEVSYM__NUMBER_KIND(T))
#define TENSOR_FORMS(suffix, T, code) FORMS(suffix, T, DEVSYM__TENSOR_ELEMENT, code)

static const devsym__array_type array_types[] = {DEVSYM__ELEMENT_TYPES(NUMBER_FORMS)
                                                     DEVSYM__TENSOR_ELEMENTS(TENSOR_FORMS)};

/* A descriptor has a different address in each file, so its name and size identify it. */
const devsym__array_type *devsym__array_type_of(const devsym_type *type) {
    for (size_t i = 0; i < sizeof array_types / sizeof *array_types; i++) {
        const devsym__array_type *known = &array_types[i];
        const size_t size_bytes = known->is_grid ? sizeof(devsym_grid_u8) : sizeof(devsym_array_u8);
        if (type->size_bytes == size_bytes && strcmp(type->name, known->name) == 0) {
            return known;
        }
    }
    return NULL;
}
