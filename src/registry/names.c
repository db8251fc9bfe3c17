/* The table of names: registering and looking up. */
#include "registry/globals.h"
#include "registry/nearest.h"
#include "registry/registry.h"

static devsym__named *look_up(const devsym_registry *registry, const char *name) {
    const size_t length = strnlen(name, DEVSYM__MAX_NAME_BYTES + 1);
    devsym__named *named = NULL;
    HASH_FIND(hh, registry->names, name, length, named);
    return named;
}

devsym__symbol *devsym__look_up(const devsym_registry *registry, const char *name) {
    devsym__named *named = look_up(registry, name);
    return named ? &named->symbol : NULL;
}

/* The first instance of a variable template is listed under its spelling, and known by "#1". */
static devsym__named *look_up_first_instance(const devsym_registry *registry, const char *name) {
    const char *number = strrchr(name, '#');
    devsym__named *named = NULL;
    if (number && strcmp(number, "#1") == 0) {
        HASH_FIND(hh, registry->names, name, (size_t)(number - name), named);
    }
    return named && named->has_namesakes ? named : NULL;
}

devsym_status devsym__find(devsym_registry *registry, const char *name, devsym__symbol **symbol) {
    DEVSYM__TRY(DEVSYM__REQUIRE(name));
    devsym__named *named = look_up(registry, name);
    if (named && named->has_namesakes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "several instances of this variable template are bound; name them "
                            "\"%s#1\", \"%s#2\" and so on, in the order of their first binding",
                            name, name);
    }
    named = named ? named : look_up_first_instance(registry, name);
    if (named) {
        *symbol = &named->symbol;
        return DEVSYM_OK;
    }
    devsym__guess guess = {.typed = name};
    for (named = registry->names; named; named = named->hh.next) {
        devsym__consider(&guess, named->name);
    }
    devsym__set_unknown_name(&guess,
                             "no symbol of this name is registered (it never was, or it has "
                             "been released)");
    return DEVSYM_ERROR_NOT_FOUND;
}

static devsym_status select_all(devsym_registry *registry, devsym__symbol_vector *all,
                                devsym__symbols *symbols) {
    if (all->count == 0) {
        DEVSYM__TRY(DEVSYM__RESERVE(all, HASH_COUNT(registry->names)));
        for (devsym__named *named = registry->names; named; named = named->hh.next) {
            const devsym__symbol *symbol = &named->symbol;
            if (all == &registry->all || !(symbol->has_fixed_address || symbol->has_no_host)) {
                all->items[all->count++] = &named->symbol;
            }
        }
    }
    *symbols = DEVSYM__SYMBOLS_IN(all);
    return DEVSYM_OK;
}

devsym_status devsym__select_usual(devsym_registry *registry, const char *const *names,
                                   size_t count, devsym__symbols *symbols) {
    return !names && count == 0 ? select_all(registry, &registry->usual, symbols)
                                : devsym__select(registry, names, count, symbols);
}

devsym_status devsym__select(devsym_registry *registry, const char *const *names, size_t count,
                             devsym__symbols *symbols) {
    if (!names) {
        return count == 0 ? select_all(registry, &registry->all, symbols) : DEVSYM__REQUIRE(names);
    }
    devsym__symbol_vector *selection = &registry->selection;
    const uint64_t number = ++registry->selection_count;
    selection->count = 0;
    for (size_t i = 0; i < count; i++) {
        devsym__symbol *symbol = NULL;
        if (!names[i] && count > 1) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "`names[%zu]` is NULL", i);
        }
        DEVSYM__TRY(devsym__find(registry, names[i], &symbol));
        devsym__named *named = (devsym__named *)symbol;
        if (named->selected_in == number) {
            return devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "it is in the list twice"),
                                 named->name);
        }
        named->selected_in = number;
        DEVSYM__TRY(DEVSYM__PUSH(selection, symbol));
    }
    *symbols = DEVSYM__SYMBOLS_IN(selection);
    return DEVSYM_OK;
}

devsym_status devsym__check_host_side(const char *name, const devsym_type *type, const void *host) {
    DEVSYM__TRY(DEVSYM__REQUIRE(name));
    DEVSYM__TRY(DEVSYM__REQUIRE(type));
    DEVSYM__TRY(DEVSYM__REQUIRE(host));
    if (name[0] == '\0') {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the name is empty");
    }
    if (strnlen(name, DEVSYM__MAX_NAME_BYTES + 1) > DEVSYM__MAX_NAME_BYTES) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT, "the name is longer than the limit of %d bytes",
                            DEVSYM__MAX_NAME_BYTES);
    }
    if (!type->name || !type->describe || type->size_bytes == 0 || type->alignment == 0 ||
        (type->alignment & (type->alignment - 1))) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "`type` must come from DEVSYM_TYPE_OF, of a struct that is not empty");
    }
    if (type->alignment > DEVSYM__MAX_ALIGNMENT) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT, "%s is aligned to %zu bytes; the limit is %d",
                            type->name, type->alignment, DEVSYM__MAX_ALIGNMENT);
    }
    if ((uint64_t)host % type->alignment != 0) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "`host` is not aligned to %zu bytes, as %s needs", type->alignment,
                            type->name);
    }
    return DEVSYM_OK;
}

devsym_status devsym__check_newcomer(const devsym_registry *registry, const char *name,
                                     const devsym_type *type, const void *host) {
    DEVSYM__TRY(devsym__check_host_side(name, type, host));
    if (look_up(registry, name)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_EXISTS,
                            "this name is already registered; to share it, use devsym_retain");
    }
    if (HASH_COUNT(registry->names) >= DEVSYM__MAX_SYMBOLS) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT, "the registry is at its limit of %d symbols",
                            DEVSYM__MAX_SYMBOLS);
    }
    return DEVSYM_OK;
}

/* A descriptor has no keyword or namespace in its name, as in `struct a` and `space::a`. */
static const char *last_word(const char *type_name) {
    const char *word = type_name + strlen(type_name);
    while (word > type_name && word[-1] != ' ' && word[-1] != ':') {
        word--;
    }
    return word;
}

static devsym_status check_global_type(const devsym__global *global, const devsym_type *type) {
    if (strcmp(last_word(global->type_name), last_word(type->name)) != 0) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "the global's type is %s, not %s", global->type_name,
                            type->name);
    }
    if (global->size_bytes != type->size_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "the size of %s is %zu bytes here and %zu in the global's file; build "
                            "both from the same header, with the same flags",
                            type->name, type->size_bytes, global->size_bytes);
    }
    return DEVSYM_OK;
}

static devsym_status publish(devsym_registry *registry, devsym__named *named) {
    HASH_ADD_KEYPTR(hh, registry->names, named->name, strlen(named->name), named);
    DEVSYM__TRY(DEVSYM__NEED(named->hh.tbl));
    registry->all.count = registry->usual.count = 0;
    const devsym_status status = named->symbol.root->variable.global
                                     ? devsym__claim_global(&registry->engine, &named->symbol)
                                     : DEVSYM_OK;
    if (status != DEVSYM_OK) {
        devsym__remove_name(registry, &named->symbol);
        return status;
    }
    devsym__transport *transport = &registry->engine.transport;
    const devsym__global *global = named->symbol.root->variable.global;
    if (global && !(global->flags & DEVSYM__GLOBAL_COPY_ONLY) &&
        ++transport->kernel_globals >= DEVSYM__MIN_KERNEL_GLOBALS) {
        devsym__want_kernels(transport);
    }
    return DEVSYM_OK;
}

devsym_status devsym__add_symbol_at(devsym_registry *registry, const char *name,
                                    const devsym_type *type, void *host,
                                    const devsym__global *global, uint64_t address) {
    devsym__engine *engine = &registry->engine;
    devsym__named *named = devsym__allocate_zeroed(1, sizeof *named + strlen(name) + 1);
    DEVSYM__TRY(DEVSYM__NEED(named));
    devsym__symbol *symbol = &named->symbol;
    /* An object's struct gets its memory in its first upload. */
    symbol->root = devsym__payload_create((devsym__range){address, address ? type->size_bytes : 0},
                                          (uint32_t)type->alignment);
    if (!symbol->root) {
        free(named);
        return DEVSYM_ERROR_NO_MEMORY;
    }
    memcpy(named->name, name, strlen(name) + 1);
    named->references = 1;
    symbol->name = named->name;
    symbol->type = type;
    symbol->is_input = type->flags & DEVSYM__TYPE_CONST;
    symbol->holds = 1;
    symbol->host = (uint64_t)host;
    symbol->root->is_struct = true;
    symbol->root->variable = (devsym__variable){.global = global, .address = address};
    symbol->root->symbol = symbol;
    const devsym_status status = publish(registry, named);
    if (status != DEVSYM_OK) {
        devsym__let_go(engine, (devsym__symbols){&symbol, 1});
    }
    return status;
}

void devsym__remove_name(devsym_registry *registry, devsym__symbol *symbol) {
    devsym__named *named = (devsym__named *)symbol;
    HASH_DEL(registry->names, named); // NOLINT(clang-analyzer-core.NullDereference): it is there
    registry->all.count = registry->usual.count = 0;
    symbol->root->symbol = NULL;
}

void devsym__remove_symbol(devsym_registry *registry, devsym__symbol *symbol) {
    devsym__remove_name(registry, symbol);
    devsym__unclaim_global(&registry->engine, symbol);
    devsym__let_go(&registry->engine, (devsym__symbols){&symbol, 1});
}

devsym_status devsym__register_global(devsym_registry *registry, const char *name,
                                      const devsym_type *type, void *host) {
    devsym__variable variable;
    DEVSYM__TRY(devsym__check_newcomer(registry, name, type, host));
    DEVSYM__TRY(devsym__find_global(&registry->engine.device, name, &variable));
    DEVSYM__TRY(check_global_type(variable.global, type));
    return devsym__add_symbol_at(registry, name, type, host, variable.global, variable.address);
}

devsym_status devsym__register_object(devsym_registry *registry, const char *name,
                                      const devsym_type *type, void *host) {
    DEVSYM__TRY(devsym__check_newcomer(registry, name, type, host));
    return devsym__add_symbol_at(registry, name, type, host, NULL, 0);
}
