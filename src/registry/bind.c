/* Registers a global that a macro of <devsym/detail/bind.h> names, or replaces its host side. */
#include "registry/bind.h"

#include "registry/globals.h"

#include <stdio.h>

/* The type of a bound value or array, and all that an array has on the host. It is the symbol's
 * own memory. */
typedef struct {
    devsym_type type;
    void *elements; /* an array's host struct */
    const devsym__site *site;
    devsym__extent extent;
} stand_in;

static void describe_value(devsym__tracer *tracer, void *object) {
    (void)tracer;
    (void)object;
}

/* `object` may be a copy of the device's pointer, so the stand-in comes as the context. */
static void describe_array(devsym__tracer *tracer, void *object) {
    const stand_in *own = tracer->context;
    (void)tracer->visit(tracer, own->site, object, &own->extent);
}

bool devsym__is_bound_array(const devsym__symbol *symbol) {
    return symbol->type->describe == describe_array;
}

static stand_in make_stand_in(const devsym__bind_line *binding) {
    stand_in own = {
        .type = {binding->site ? "bound array" : "bound value", binding->size_bytes,
                 binding->alignment, binding->site ? describe_array : describe_value,
                 DEVSYM__TYPE_LOCAL | (binding->site ? 0
                                                     : DEVSYM__TYPE_PARALLEL | DEVSYM__TYPE_RIGID |
                                                           DEVSYM__TYPE_UNIFORM),
                 NULL, binding->layout},
        .site = binding->site};
    if (binding->site) {
        own.elements = binding->host;
        own.extent = *binding->extent;
        /* The elements' descriptions must get DEVSYM_WITH's pointer or NULL, never the stand-in. */
        own.extent.options |= binding->site->type ? DEVSYM__OPTION_CONTEXT : 0;
    }
    return own;
}

static devsym_status locate(const devsym__device *device, const devsym__bind_line *binding,
                            uint64_t *address) {
    if (binding->file->backend != device->backend->id) {
        return DEVSYM__FAIL(DEVSYM_ERROR_NOT_FOUND,
                            "this global was compiled for the %s back end, and the registry uses "
                            "the other",
                            binding->file->backend == DEVSYM_BACKEND_HOST ? "host" : "CUDA");
    }
    enum {
        INVALID_SYMBOL = 13 /* cudaErrorInvalidSymbol */
    };
    void *located = binding->handle;
    const int code = binding->find ? binding->find(&located, binding->handle) : 0;
    *address = (uint64_t)located;
    return code == INVALID_SYMBOL
               ? DEVSYM__FAIL(DEVSYM_ERROR_NOT_FOUND,
                              "CUDA knows no such global; name a whole __device__ or __constant__ "
                              "variable, compiled for this GPU")
               : device->backend->explain(code, "finding the global");
}

static devsym_status check_same_global(const devsym__symbol *symbol,
                                       const devsym__bind_line *binding, uint64_t address) {
    DEVSYM__TRY(devsym__check_state(symbol, false));
    if (!devsym__is_global(symbol) || symbol->root->content.start != address) {
        return DEVSYM__FAIL(DEVSYM_ERROR_EXISTS,
                            "another %s has this name; release it, spell this one with its "
                            "namespace, or give each a registry of its own",
                            devsym__is_global(symbol) ? "global" : "symbol");
    }
    if (symbol->type->size_bytes != binding->size_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "the global has %zu bytes here, and had %zu before",
                            binding->size_bytes, symbol->type->size_bytes);
    }
    return symbol->adopted ? devsym__refuse_adopted(symbol) : DEVSYM_OK;
}

static bool are_alike(const devsym__site *first, const devsym__site *second) {
    return first->is_const == second->is_const && first->element_bytes == second->element_bytes &&
           first->alignment == second->alignment && first->type == second->type &&
           first->flags == second->flags;
}

/* Cannot fail. */
static void set_host_side(devsym__engine *engine, devsym__symbol *symbol,
                          const devsym__bind_line *binding, const stand_in *wanted, bool is_new) {
    stand_in *own = symbol->own_memory;
    const void *users_context = devsym__is_bound_array(symbol) ? NULL : symbol->context;
    /* A download compares sites, and must not mind which line bound the same array. */
    const devsym__site *site = devsym__is_bound_array(symbol) && binding->site &&
                                       symbol->root->variable.global == binding->file &&
                                       are_alike(own->site, binding->site)
                                   ? own->site
                                   : binding->site;
    *own = *wanted;
    own->site = site;
    symbol->context = binding->site ? own : users_context;
    symbol->is_input = binding->is_const && !binding->site;
    if (!is_new) {
        symbol->type = binding->type ? binding->type : &own->type;
        /* The symbol now uses this file's code, and must know when that is unloaded. */
        symbol->root->variable.global = binding->file;
        (void)devsym__claim_global(engine, symbol);
    }
}

/* A value has no shape to record, so it needs no upload first. */
static devsym_status allow_download(devsym__engine *engine, devsym__symbol *symbol,
                                    const devsym__bind_line *binding) {
    return binding->type || binding->site || symbol->mapping
               ? DEVSYM_OK
               : devsym__assume_uploaded(engine, symbol);
}

static devsym_status add_symbol(devsym_registry *registry, const devsym__bind_line *binding,
                                stand_in *own, uint64_t address) {
    const devsym_type *type = binding->type ? binding->type : &own->type;
    void *host = binding->site ? &own->elements : binding->host;
    DEVSYM__TRY(devsym__check_newcomer(registry, binding->name, type, host));
    return devsym__add_symbol_at(registry, binding->name, type, host, binding->file, address);
}

static devsym_status bind_anew(devsym_registry *registry, const devsym__bind_line *binding,
                               const stand_in *wanted, uint64_t address) {
    stand_in *own = devsym__allocate(1, sizeof *own);
    DEVSYM__TRY(DEVSYM__NEED(own));
    *own = *wanted;
    devsym_status status = add_symbol(registry, binding, own, address);
    if (status != DEVSYM_OK) {
        free(own);
        return status;
    }
    devsym__engine *engine = &registry->engine;
    devsym__symbol *symbol = devsym__look_up(registry, binding->name);
    symbol->own_memory = own;
    set_host_side(engine, symbol, binding, wanted, true);
    status = allow_download(engine, symbol, binding);
    if (status != DEVSYM_OK) {
        devsym__remove_symbol(registry, symbol);
    }
    return status;
}

static devsym_status bind_again(devsym__engine *engine, devsym__symbol *symbol,
                                const devsym__bind_line *binding, const stand_in *wanted) {
    DEVSYM__TRY(devsym__check_host_side(binding->name,
                                        binding->type ? binding->type : &wanted->type,
                                        binding->site ? &wanted->elements : binding->host));
    if (!symbol->own_memory) {
        symbol->own_memory = devsym__allocate_zeroed(1, sizeof *wanted);
    }
    DEVSYM__TRY(DEVSYM__NEED(symbol->own_memory));
    const stand_in *own = symbol->own_memory;
    /* A tape knows a stand-in by its address, which does not tell that it has become another kind.
     */
    const bool is_other_kind = own->type.describe != wanted->type.describe;
    DEVSYM__TRY(devsym__rebind(
        engine, symbol, (uint64_t)(binding->site ? &own->elements : binding->host), is_other_kind));
    set_host_side(engine, symbol, binding, wanted, false);
    return allow_download(engine, symbol, binding);
}

/* For a global whose spelling is another's name. Gives it the first free one of "name#2" and so on.
 */
static devsym_status bind_namesake(devsym_registry *registry, devsym__bind_line binding,
                                   const stand_in *wanted, uint64_t address) {
    char name[DEVSYM__MAX_NAME_BYTES + 32];
    for (unsigned number = 2; number == 2 || devsym__look_up(registry, name); number++) {
        (void)snprintf(name, sizeof name, "%.*s#%u", DEVSYM__MAX_NAME_BYTES, binding.name, number);
    }
    binding.name = name;
    return bind_anew(registry, &binding, wanted, address);
}

static devsym_status bind_at(devsym_registry *registry, const devsym__bind_line *binding,
                             bool is_set, uint64_t address) {
    devsym__engine *engine = &registry->engine;
    const stand_in wanted = make_stand_in(binding);
    /* In a function template, `taps<T>` is the spelling of every instance. */
    const bool is_instance = strchr(binding->name, '<');
    devsym__symbol *named = devsym__look_up(registry, binding->name);
    devsym__symbol *symbol = is_set || is_instance ? devsym__claimant(engine, address) : named;
    if (symbol) {
        DEVSYM__TRY(check_same_global(symbol, binding, address));
        return bind_again(engine, symbol, binding, &wanted);
    }
    if (!named) {
        return bind_anew(registry, binding, &wanted, address);
    }
    DEVSYM__TRY(bind_namesake(registry, *binding, &wanted, address));
    ((devsym__named *)named)->has_namesakes |= is_instance;
    return DEVSYM_OK;
}

static void set_has_no_host(devsym_registry *registry, devsym__symbol *symbol, bool has_no_host) {
    if (symbol->has_no_host != has_no_host) {
        symbol->has_no_host = has_no_host;
        registry->usual.count = 0;
    }
}

devsym_status devsym__bind_global(devsym_registry *registry, const devsym__bind_line *binding) {
    uint64_t address = 0;
    DEVSYM__TRY(locate(&registry->engine.device, binding, &address));
    DEVSYM__TRY(bind_at(registry, binding, false, address));
    set_has_no_host(registry, devsym__claimant(&registry->engine, address), false);
    return DEVSYM_OK;
}

/* All that binding a symbol again replaces. */
typedef struct {
    stand_in own;
    const devsym_type *type;
    const void *context;
    const devsym__global *file;
    uint64_t host;
    bool is_input;
} host_side;

static host_side host_side_of(const devsym__symbol *symbol) {
    const stand_in *own = symbol->adopted ? NULL : symbol->own_memory;
    return (host_side){own ? *own : (stand_in){.site = NULL}, symbol->type, symbol->context,
                       symbol->root->variable.global,         symbol->host, symbol->is_input};
}

static void put_back(devsym__engine *engine, devsym__symbol *symbol, const host_side *former) {
    stand_in *own = symbol->own_memory;
    const bool is_other_kind = own->type.describe != former->own.type.describe;
    devsym_status status = DEVSYM_OK;
    DEVSYM__QUIETLY(status = devsym__rebind(engine, symbol, former->host, is_other_kind));
    if (status != DEVSYM_OK) {
        devsym__mark_stale((devsym__symbols){&symbol, 1});
        symbol->host = former->host;
    }
    *own = former->own;
    symbol->type = former->type;
    symbol->context = former->context;
    symbol->is_input = former->is_input;
    symbol->root->variable.global = former->file;
    (void)devsym__claim_global(engine, symbol);
}

devsym_status devsym__bind_to_send(devsym_registry *registry, const devsym__bind_line *binding,
                                   devsym_status (*send)(const void *argument, devsym__symbol *),
                                   const void *argument) {
    devsym__engine *engine = &registry->engine;
    uint64_t address = 0;
    DEVSYM__TRY(locate(&engine->device, binding, &address));
    const devsym__symbol *known = devsym__claimant(engine, address);
    const host_side former = known ? host_side_of(known) : (host_side){.host = 0};
    DEVSYM__TRY(bind_at(registry, binding, true, address));
    devsym__symbol *symbol = devsym__claimant(engine, address);
    const devsym_status status = send(argument, symbol);
    if (status == DEVSYM_OK) {
        set_has_no_host(registry, symbol, true);
    } else if (known) {
        put_back(engine, symbol, &former);
    } else {
        devsym__remove_symbol(registry, symbol);
    }
    return status;
}
