/* One array through the C library alone, which main.py loads so that both move the same memory. */
#include <devsym/array.h>

devsym_status array_open(devsym_registry **registry, float *data, int64_t count);

/* Registers the array as "array". The caller makes the transfers, and closes the registry. */
devsym_status array_open(devsym_registry **registry, float *data, int64_t count) {
    static devsym_array_f32 array;
    array = (devsym_array_f32){data, count};
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.backend = DEVSYM_BACKEND_CUDA;
    const devsym_status status = devsym_open(registry, &options);
    return status ? status
                  : devsym_register_object(*registry, "array", DEVSYM_TYPE_OF(devsym_array_f32),
                                           &array);
}
