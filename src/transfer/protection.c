/* Finds out which of the host memory that a download would write is protected now. */
#include "transfer/writes.h"

/* ---- Probes --------------------------------------------------------------------------------- */

/* A host-only field, such as a lock, may be another thread's to write. */
static devsym_status probe_run(const devsym__shape *shape, const devsym__block *run,
                               devsym__probes *probes, uint64_t page_bytes) {
    const uint64_t shift = run->device - run->host, end = run->host + run->size_bytes;
    for (uint64_t at = run->host; at < end;) {
        const uint64_t page = at & -page_bytes;
        if (probes->count > 0 && probes->items[probes->count - 1].key == page) {
            at = page + page_bytes;
            continue;
        }
        const devsym__patched_field field =
            shape->tape.roles & DEVSYM__ROLE_HOST_ONLY
                ? devsym__field_holding(&shape->patches, &shape->tape, at + shift, NULL)
                : (devsym__patched_field){0};
        if (field.is_host_only) {
            at = field.end - shift;
        } else {
            DEVSYM__TRY(devsym__index_add(probes, page, at));
        }
    }
    return DEVSYM_OK;
}

/* So may the gaps of a grid. In the grid types, the shape follows the pointer. */
static devsym_status probe_grid(devsym__step step, devsym__probes *probes, uint64_t page_bytes) {
    devsym__grid_piece grid = {.piece = {step.start, step.start, step.size_bytes},
                               .lowest_offset = step.start,
                               .element_bytes = step.statement->element_bytes};
    memcpy(&grid.shape, (const void *)(step.field + sizeof(void *)), sizeof grid.shape);
    for (uint64_t page = step.start & -page_bytes; page < step.start + step.size_bytes;
         page += page_bytes) {
        const uint64_t byte = devsym__find_element(&grid, page, page + page_bytes);
        if (byte) {
            DEVSYM__TRY(devsym__index_add(probes, page, byte));
        }
    }
    return DEVSYM_OK;
}

static devsym_status list_probes(devsym__engine *engine, const devsym__shapes *shapes,
                                 devsym__probes *probes) {
    const uint64_t page_bytes = devsym__page_bytes();
    DEVSYM__EACH(item, shapes) {
        const devsym__tape *tape = &(*item)->tape;
        DEVSYM__TRY(devsym__list_writable(*item, engine->workers));
        DEVSYM__EACH(run, &(*item)->writable) {
            DEVSYM__TRY(probe_run(*item, run, probes, page_bytes));
        }
        for (size_t i = 0; (tape->roles & DEVSYM__ROLE_STRIDED) && i < tape->entries.count; i++) {
            if (devsym__is_written_grid(tape, i)) {
                DEVSYM__TRY(probe_grid(devsym__step_at(tape, i), probes, page_bytes));
            }
        }
    }
    return devsym__seal_probes(probes, engine->workers);
}

devsym_status devsym__are_writable(devsym__engine *engine, const devsym__piece *pieces,
                                   size_t count, bool *are_writable) {
    DEVSYM__SCOPED devsym__probes probes = {0};
    DEVSYM__SCOPED devsym__ranges unwritable = {0};
    for (size_t i = 0; i < count; i++) {
        DEVSYM__TRY(
            devsym__add_probes(&probes, (devsym__range){pieces[i].host, pieces[i].size_bytes}));
    }
    DEVSYM__TRY(devsym__find_unwritable(&probes, engine->workers, &unwritable));
    *are_writable = unwritable.count == 0;
    return DEVSYM_OK;
}

/* ---- Shapes --------------------------------------------------------------------------------- */

/* The engine keeps the set that was found, so that an equal one has the same number. */
devsym_status devsym__follow_protection(devsym__engine *engine, const devsym__shapes *shapes,
                                        devsym__plan *cache, const devsym__ranges *withheld) {
    DEVSYM__SCOPED devsym__ranges found = {0};
    const devsym_status status =
        cache->probes.count > 0 ? DEVSYM_OK : list_probes(engine, shapes, &cache->probes);
    cache->probes.count = status == DEVSYM_OK ? cache->probes.count : 0;
    DEVSYM__TRY(status);
    DEVSYM__TRY(devsym__find_unwritable(&cache->probes, engine->workers, &found));
    if (withheld && withheld->count > 0) {
        DEVSYM__TRY(DEVSYM__APPEND(&found, withheld->items, withheld->count));
        DEVSYM__TRY(devsym__join_ranges(&found, 0));
    }
    devsym__ranges *known = &engine->unwritable;
    if (found.count > 0 &&
        (found.count != known->count ||
         memcmp(found.items, known->items, found.count * sizeof *found.items) != 0)) {
        known->count = 0;
        DEVSYM__TRY(DEVSYM__APPEND(known, found.items, found.count));
        engine->protection = ++engine->last_id;
    }
    const uint64_t protection = found.count > 0 ? engine->protection : 0;
    DEVSYM__EACH(item, shapes) {
        devsym__shape *shape = *item;
        if (shape->protection != protection) {
            shape->id = ++engine->last_id;
            shape->protection = protection;
            shape->has_writes = cache->writes_once = false;
        }
        if (!shape->has_writes) {
            DEVSYM__TRY(devsym__list_writes(shape, &found, engine->workers));
        }
    }
    return DEVSYM_OK;
}
