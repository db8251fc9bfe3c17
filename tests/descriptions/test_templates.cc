/* A template's descriptions, used from a .cc file. On CUDA, the globals are in a .cu file. */
#include "descriptions/template_array.h"

#ifdef DEVSYM_HOST
#include "descriptions/template_cases.h"
#endif

devsym_status register_template_arrays(devsym_registry *in, short_array *shorts,
                                       double_array *doubles) {
    const devsym_status status =
        devsym_register(in, "templates_shorts", DEVSYM_TYPE_OF(short_array), shorts);
    if (status != DEVSYM_OK) {
        return status;
    }
    return devsym_register(in, "templates_doubles", DEVSYM_TYPE_OF(double_array), doubles);
}
