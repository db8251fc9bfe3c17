/* The table of the ready-made array and grid types. */
#include "ops/array_types.h"

#include <string.h>

#define FORM(prefix, is_grid, is_read_only, suffix, T)                                        \
    {prefix #suffix, is_grid, is_read_only, DEVSYM__ELEMENT_##suffix, DEVSYM__NUMBER_KIND(T), \
     sizeof(T),      #T},
#define FORMS(suffix, T)                                \
    FORM("devsym_array_", false, false, suffix, T)      \
    FORM("devsym_const_array_", false, true, suffix, T) \
    FORM("devsym_grid_", true, false, suffix, T)        \
    FORM("devsym_const_grid_", true, true, suffix, T)

static const devsym__array_type array_types[] = {DEVSYM__ELEMENT_TYPES(FORMS)};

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
