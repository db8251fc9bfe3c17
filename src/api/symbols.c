/* The calls that make symbols. */
#include "api/call.h"
#include "registry/bind.h"

#include <devsym/module.h>

devsym_status devsym_register(devsym_registry *registry, const char *name, const devsym_type *type,
                              void *host) {
    devsym__call call;
    devsym__begin(&call, registry, "register", name);
    return DEVSYM__END(&call, devsym__register_global(registry, name, type, host));
}

devsym_status devsym_register_object(devsym_registry *registry, const char *name,
                                     const devsym_type *type, void *host) {
    devsym__call call;
    devsym__begin(&call, registry, "register", name);
    return DEVSYM__END(&call, devsym__register_object(registry, name, type, host));
}

static devsym_status set_context(devsym__engine *engine, devsym__symbol *symbol,
                                 const void *context) {
    if (devsym__is_bound_array(symbol)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "it is a bound array; give DEVSYM_WITH to DEVSYM_BIND_ARRAY");
    }
    devsym__set_context(engine, symbol, context);
    return DEVSYM_OK;
}

devsym_status devsym_set_context(devsym_registry *registry, const char *name, const void *context) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "set_context", name);
    return DEVSYM__END(&call, set_context(&registry->engine, symbol, context));
}

static devsym_status register_in(devsym_registry *registry, const char *name,
                                 const devsym_type *type, void *host, devsym__code code) {
    devsym__call call;
    devsym__begin(&call, registry, "register", name);
    return DEVSYM__END(&call, devsym__register_variable(registry, name, type, host, code));
}

devsym_status devsym_register_in_module(devsym_registry *registry, const char *name,
                                        const devsym_type *type, void *host,
                                        struct CUmod_st *module) {
    return register_in(registry, name, type, host, (devsym__code){DEVSYM__CODE_MODULE, module});
}

devsym_status devsym_register_in_library(devsym_registry *registry, const char *name,
                                         const devsym_type *type, void *host,
                                         struct CUlib_st *library) {
    return register_in(registry, name, type, host, (devsym__code){DEVSYM__CODE_LIBRARY, library});
}

devsym_status devsym_register_beside(devsym_registry *registry, const char *name,
                                     const devsym_type *type, void *host,
                                     struct CUfunc_st *kernel) {
    return register_in(registry, name, type, host, (devsym__code){DEVSYM__CODE_KERNEL, kernel});
}

devsym_status devsym__bind(devsym_registry *registry, const devsym__bind_line *binding) {
    devsym__call call;
    devsym__begin(&call, registry, "bind", binding->name);
    return DEVSYM__END(&call, devsym__bind_global(registry, binding));
}
