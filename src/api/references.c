/* Retaining and releasing symbols, and giving memory back. */
#include "api/references.h"

#include "api/call.h"
#include "registry/globals.h"

/* The symbols whose last reference a call drops. */
typedef struct {
    devsym__pending pending;
    devsym__symbol_vector dying;
} pending_release;

static uint64_t *references_of(devsym__symbol *symbol) {
    return &((devsym__named *)symbol)->references;
}

static void destroy_symbols(devsym__engine *engine, const devsym__symbol_vector *dying) {
    for (size_t i = 0; i < dying->count; i++) {
        devsym__unclaim_global(engine, dying->items[i]);
    }
    devsym__let_go(engine, DEVSYM__SYMBOLS_IN(dying));
}

static void dispose_release(devsym__pending *pending) {
    pending_release *release = (pending_release *)pending;
    destroy_symbols(pending->owner, &release->dying);
    free(release->dying.items);
}

/* Later uploads reuse the memory that a release or a trim frees, so these take the wait that CUDA
 * guarantees. */
static devsym_status wait_before_freeing(devsym_registry *registry) {
    DEVSYM__TRY(devsym__refuse_capture(&registry->engine.transport, NULL));
    return devsym__wait_for_device(registry, DEVSYM__INVALIDATES_CAPTURES);
}

static void drop_references(devsym_registry *registry, devsym__symbols symbols) {
    for (size_t i = 0; i < symbols.count; i++) {
        if (--*references_of(symbols.items[i]) == 0) {
            devsym__remove_name(registry, symbols.items[i]);
        }
    }
}

static devsym_status release_now(devsym_registry *registry, devsym__symbols symbols,
                                 const devsym__symbol_vector *dying) {
    devsym__engine *engine = &registry->engine;
    DEVSYM__TRY(wait_before_freeing(registry));
    const devsym__symbols last = {dying->items, dying->count};
    DEVSYM__TRY(devsym__check_before(registry, last, DEVSYM__TO_RELEASE, false));
    DEVSYM__TRY(devsym__lend_exchanged(engine, last));
    DEVSYM__TRY(devsym__prepare_release(engine, last));
    DEVSYM__TRY(devsym__zero_roots(engine, last, NULL));
    drop_references(registry, symbols);
    destroy_symbols(engine, dying);
    devsym__slabs_shrink(&engine->pool.slabs, DEVSYM__MAX_SPARE_SLAB_BYTES);
    devsym__staging_free_outgrown(&engine->transport.staging, &engine->device);
    return DEVSYM_OK;
}

/* Takes over `dying` on success. */
static devsym_status release_later(devsym_registry *registry, devsym__symbols symbols,
                                   devsym__symbol_vector *dying, devsym_stream stream) {
    devsym__engine *engine = &registry->engine;
    devsym__pending *pending = NULL;
    DEVSYM__TRY(
        devsym__check_before(registry, DEVSYM__SYMBOLS_IN(dying), DEVSYM__TO_RELEASE, true));
    DEVSYM__TRY(devsym__prepare_release(engine, DEVSYM__SYMBOLS_IN(dying)));
    DEVSYM__TRY(
        devsym__pending_create(&engine->transport, sizeof(pending_release), stream, &pending));
    const devsym_status status = devsym__zero_roots(engine, DEVSYM__SYMBOLS_IN(dying), pending);
    if (status != DEVSYM_OK) {
        devsym__pending_destroy(&engine->transport, pending);
        return status;
    }
    drop_references(registry, symbols);
    pending->dispose = dispose_release;
    pending->owner = engine;
    ((pending_release *)pending)->dying = *dying;
    dying->items = NULL;
    return DEVSYM_OK;
}

/* Sets `*gives_back` if adopted memory is about to return to its owner. */
static devsym_status release(devsym_registry *registry, const char *const *names, size_t count,
                             devsym__timing timing, bool *gives_back) {
    devsym__symbols symbols;
    DEVSYM__SCOPED devsym__symbol_vector dying = {0};
    DEVSYM__TRY(devsym__select_usual(registry, names, count, &symbols));
    if (timing.is_async) {
        DEVSYM__TRY(devsym__refuse_capture(&registry->engine.transport, timing.stream));
    }
    DEVSYM__EACH(symbol, &symbols) {
        if ((*symbol)->awaits_delivery && !timing.is_async) {
            return devsym__check_state(*symbol, false);
        }
        if (*references_of(*symbol) == 1) {
            DEVSYM__TRY(DEVSYM__PUSH(&dying, *symbol));
        }
    }
    if (dying.count == 0) {
        drop_references(registry, symbols);
        return DEVSYM_OK;
    }
    if (timing.is_async) {
        return release_later(registry, symbols, &dying, timing.stream);
    }
    DEVSYM__TRY(release_now(registry, symbols, &dying));
    *gives_back = registry->engine.pool.returned != NULL;
    return DEVSYM_OK;
}

/* An adopted tensor that a release gives back may be one of the registry's own exports. Its payload
 * should be free, or back with its owner, when the release returns. */
static void drop_returned_exports(devsym_registry *registry) {
    devsym_status status = DEVSYM_OK;
    while (status == DEVSYM_OK && atomic_load(&registry->deleted)) {
        devsym__access access;
        status = devsym__begin_access(&access, registry);
        status = status == DEVSYM_OK ? wait_before_freeing(registry) : status;
        devsym__end_last_access(&access);
    }
}

static devsym_status release_names(devsym_registry *registry, const char *const *names,
                                   size_t count, devsym__timing timing) {
    devsym__call call;
    bool gives_back = false;
    devsym__begin(&call, registry, "release", names && count == 1 ? names[0] : NULL);
    devsym__announce_list(&call, timing.is_async ? "release_async" : "release", names, count);
    const devsym_status status =
        DEVSYM__END(&call, release(registry, names, count, timing, &gives_back));
    if (gives_back) {
        drop_returned_exports(registry);
    }
    return status;
}

devsym_status devsym_release(devsym_registry *registry, const char *name) {
    return devsym_release_list(registry, &name, 1);
}

devsym_status devsym_release_list(devsym_registry *registry, const char *const *names,
                                  size_t count) {
    return release_names(registry, names, count, (devsym__timing){false, NULL});
}

devsym_status devsym_release_async(devsym_registry *registry, const char *const *names,
                                   size_t count, devsym_stream stream) {
    return release_names(registry, names, count, (devsym__timing){true, stream});
}

static devsym_status release_unloaded(devsym_registry *registry) {
    DEVSYM__SCOPED devsym__symbol_vector dying = {0};
    const uint64_t unloaded_count = devsym__unloaded_count;
    for (devsym__named *named = registry->names; named; named = named->hh.next) {
        if (named->symbol.is_unloaded && named->references == 1 && !named->symbol.awaits_delivery) {
            DEVSYM__TRY(DEVSYM__PUSH(&dying, &named->symbol));
        }
    }
    if (dying.count > 0) {
        DEVSYM__TRY(release_now(registry, DEVSYM__SYMBOLS_IN(&dying), &dying));
    }
    registry->unloaded_count = unloaded_count;
    return DEVSYM_OK;
}

void devsym__release_unloaded(devsym_registry *registry) {
    if (registry->unloaded_count == devsym__unloaded_count) {
        return;
    }
    devsym__access access;
    devsym__hold_cause(true);
    if (devsym__begin_access(&access, registry) == DEVSYM_OK) {
        (void)release_unloaded(registry);
    }
    devsym__hold_cause(false);
    devsym__end_access(&access);
}

devsym_status devsym_retain(devsym_registry *registry, const char *name) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "retain", name);
    return DEVSYM__END(&call, (++*references_of(symbol), DEVSYM_OK));
}

/* A close cannot be tried again, and must not leave globals pointing into freed memory. */
static devsym_status zero_everything(devsym_registry *registry) {
    devsym__symbols symbols;
    DEVSYM__TRY(devsym__wait_for_device(registry, DEVSYM__KEEPS_CAPTURES));
    devsym_status status = devsym__select(registry, NULL, 0, &symbols);
    if (status == DEVSYM_OK) {
        status = devsym__zero_roots(&registry->engine, symbols, NULL);
    }
    if (status != DEVSYM_ERROR_NO_MEMORY) {
        DEVSYM__TRY(status);
    } else {
        for (const devsym__named *named = registry->names; named; named = named->hh.next) {
            DEVSYM__TRY(devsym__zero_root(&registry->engine, &named->symbol));
        }
    }
    return devsym__check_after_waiting(registry);
}

devsym_status devsym__release_everything(devsym_registry *registry, bool has_device) {
    const devsym_status status = has_device ? zero_everything(registry) : DEVSYM_OK;
    devsym__hold_cause(true);
    devsym__drop_unused(registry);
    devsym__drop_pending(&registry->engine.transport);
    while (registry->names) {
        devsym__symbol *symbol = &registry->names->symbol;
        if (symbol->mapping) {
            devsym__leave(&registry->engine, devsym__all_of(symbol->mapping), NULL);
        }
        devsym__remove_symbol(registry, symbol);
    }
    devsym__hold_cause(false);
    return status;
}

static devsym_status trim(devsym_registry *registry) {
    devsym__engine *engine = &registry->engine;
    if (engine->transport.awaited) {
        return DEVSYM__FAIL(DEVSYM_ERROR_STATE, "a download or an operation is pending; call "
                                                "devsym_wait on its stream first");
    }
    devsym__symbols symbols;
    DEVSYM__TRY(wait_before_freeing(registry));
    DEVSYM__TRY(devsym__select(registry, NULL, 0, &symbols));
    devsym__staging_free_outgrown(&engine->transport.staging, &engine->device);
    devsym__free_spare_memory();
    return devsym__trim(engine, symbols);
}

devsym_status devsym_trim(devsym_registry *registry) {
    devsym__call call;
    devsym__begin(&call, registry, "trim", NULL);
    devsym__announce(&call);
    return DEVSYM__END(&call, trim(registry));
}
