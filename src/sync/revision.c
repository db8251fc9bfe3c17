/* Moves the blocks that kernels passed between symbols to their new mappings. */
#include "sync/revision.h"

#include "sync/host_shape.h"

/* Marks the blocks that must stay: all but those that another symbol took and this one has left. */
static void choose_kept(const devsym__graph *graph, const devsym__index *lost, size_t number,
                        bool *is_kept) {
    memset(is_kept, true, devsym__block_count(graph));
    for (size_t rank = DEVSYM__RANK(lost, number); rank > 0 && lost->items[rank - 1].key == number;
         rank--) {
        is_kept[lost->items[rank - 1].value] = false;
    }
    is_kept[0] = true;
    for (size_t i = 0; i < graph->live_edge_count; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        is_kept[field.holder] = true;
        is_kept[devsym__has_target(&field) ? field.target : 0] = true;
    }
}

/* `taken` are this mapping's aliases, one for each block after those that it had. */
static devsym_status renumber(devsym__revision *self, devsym__engine *engine, size_t number,
                              const devsym__alias *taken, const devsym__index *lost) {
    const devsym__mapping *old = self->mappings.items[number];
    devsym__mapping *revised = &self->revised[number];
    const size_t old_count = devsym__block_count(old->graph);
    const size_t count = devsym__block_count(revised->graph);
    revised->places = devsym__allocate(count, sizeof *revised->places);
    revised->records = devsym__allocate(count, sizeof *revised->records);
    bool *is_kept = devsym__allocate(count, sizeof *is_kept);
    devsym_status status = DEVSYM_ERROR_NO_MEMORY;
    if (revised->places && revised->records && is_kept) {
        choose_kept(revised->graph, lost, number, is_kept);
        for (size_t i = 0, kept = 0; i < count; kept += is_kept[i++]) {
            if (i < old_count) {
                revised->places[kept] = old->places[i];
                revised->records[kept] = old->records ? old->records[i] : NULL;
                continue;
            }
            const devsym__block_id id = taken[i - old_count].original;
            revised->records[kept] = devsym__record_of(self->mappings.items[id.graph], id.block);
            revised->places[kept] =
                (devsym__place){revised->records[kept]->place.device, 0, 0, DEVSYM__PLACE_SHARED};
        }
        status = devsym__remove_blocks(revised->graph, is_kept, engine->workers);
    }
    devsym__discard(is_kept);
    return status;
}

/* `lost` gets a mapping's number -> each of its blocks that another has taken. */
static devsym_status revise(devsym__revision *self, devsym__engine *engine,
                            devsym__validation *validation, devsym__index *lost) {
    const devsym__aliases *taken = &validation->taken;
    for (size_t i = 0; i < taken->count; i++) {
        const devsym__block_id id = taken->items[i].original;
        DEVSYM__TRY(devsym__share_block(&engine->pool, self->mappings.items[id.graph], id.block));
        DEVSYM__TRY(devsym__index_add(lost, id.graph, id.block));
    }
    DEVSYM__TRY(DEVSYM__SORT(lost));
    for (size_t i = 0, next = 0; i < self->mappings.count; i++) {
        devsym__mapping mapping = *self->mappings.items[i];
        const bool has_lost = devsym__index_find(lost, i) != NULL;
        devsym__mapping *revised = &self->revised[i];
        revised->graph = validation->subjects[i].graph;
        validation->subjects[i].graph = NULL;
        if (!revised->graph) {
            DEVSYM__TRY(has_lost ? devsym__note_shared_fields(&engine->pool, &mapping) : DEVSYM_OK);
            continue;
        }
        const size_t taken_count =
            devsym__block_count(revised->graph) - devsym__block_count(mapping.graph);
        if (has_lost || taken_count > 0) {
            DEVSYM__TRY(renumber(self, engine, i, taken->items + next, lost));
            mapping.records = revised->records;
            next += taken_count;
        }
        mapping.graph = revised->graph;
        DEVSYM__TRY(devsym__note_shared_fields(&engine->pool, &mapping));
    }
    return DEVSYM_OK;
}

devsym_status devsym__revise(devsym__revision *revision, devsym__engine *engine,
                             devsym__mappings mappings, devsym__validation *validation) {
    *revision = (devsym__revision){
        mappings, devsym__allocate_zeroed(mappings.count, sizeof *revision->revised)};
    devsym__index lost = {0};
    const devsym_status status =
        revision->revised ? revise(revision, engine, validation, &lost) : DEVSYM_ERROR_NO_MEMORY;
    free(lost.items);
    return status;
}

void devsym__revision_commit(devsym__revision *revision, devsym__engine *engine) {
    /* All new references come first, so that no record dies on its way between two mappings. */
    for (size_t i = 0; i < revision->mappings.count; i++) {
        const devsym__mapping *revised = &revision->revised[i];
        for (size_t j = 0; revised->records && j < devsym__block_count(revised->graph); j++) {
            if (revised->records[j]) {
                revised->records[j]->references++;
            }
        }
    }
    for (size_t i = 0; i < revision->mappings.count; i++) {
        devsym__mapping *mapping = revision->mappings.items[i], *revised = &revision->revised[i];
        const devsym__mapping old = *mapping;
        if (revised->places) {
            for (size_t j = 0; old.records && j < devsym__block_count(old.graph); j++) {
                if (old.records[j]) {
                    devsym__drop_payload(&engine->pool, old.records[j]);
                }
            }
            mapping->places = revised->places;
            mapping->records = revised->records;
            revised->places = old.places;
            revised->records = old.records;
            /* It may now have a block of another upload. */
            mapping->has_separate_copies = true;
        }
        if (revised->graph) {
            revised->graph = devsym__replace_graph(engine, mapping, revised->graph);
        }
    }
}

void devsym__revision_destroy(devsym__revision *revision) {
    for (size_t i = 0; revision->revised && i < revision->mappings.count; i++) {
        devsym__graph_destroy(revision->revised[i].graph);
        devsym__recycle(revision->revised[i].places);
        devsym__recycle(revision->revised[i].records);
    }
    devsym__discard(revision->revised);
    revision->revised = NULL;
}
