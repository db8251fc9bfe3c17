/* Lets test_c_interop.py pass NumPy's tensors through <devsym/interop.h>. */
#include <devsym/interop.h>
#include <devsym/kernel.h>
#include <string.h>

#define GLOBALS(X)                  \
    X(devsym_array_f32, float32)    \
    X(devsym_array_f16, float16)    \
    X(devsym_const_array_b8, bool_) \
    X(devsym_array_c64, complex64)  \
    X(devsym_grid_c128, complex128) \
    X(devsym_const_grid_f32, const_grid)

#define DEFINE(T, name) DEVSYM_GLOBAL(T, name);
GLOBALS(DEFINE)

const devsym_type *bridge_type_of(const char *global);

const devsym_type *bridge_type_of(const char *global) {
#define CHOOSE(T, name) strcmp(global, #name) == 0 ? DEVSYM_TYPE_OF(T):
    return GLOBALS(CHOOSE) NULL;
}
