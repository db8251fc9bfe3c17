/* The steps of a restore: choosing the symbols, validating what was loaded, and the commit. */
#include "snapshot/restore.h"

#include "snapshot/data.h"
#include "snapshot/snapshot.h"
#include "snapshot/types.h"
#include "sync/mirror.h"

/* ---- Choosing ------------------------------------------------------------------------------- */

static devsym_status choose_symbol(devsym__restorer *self, devsym__symbol *symbol,
                                   devsym__chosen chosen) {
    DEVSYM__TRY(devsym__check_state(symbol, false));
    DEVSYM__TRY(devsym__refuse_adopted(symbol));
    DEVSYM__TRY(devsym__blame(devsym__compare_type(&self->directory,
                                                   &self->directory.symbols.items[chosen.record],
                                                   symbol->type),
                              symbol->name));
    DEVSYM__TRY(DEVSYM__PUSH(&self->symbols, symbol));
    return DEVSYM__PUSH(&self->chosen, chosen);
}

static devsym_status index_symbols(devsym__symbols symbols, devsym__index *index) {
    index->count = 0;
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(devsym__index_add(index, (uint64_t)symbols.items[i], i));
    }
    return DEVSYM__SORT(index);
}

/* No symbol `asked` for means all in the snapshot. The caller frees `index`. */
static devsym_status choose(devsym__restorer *self, const devsym_registry *registry,
                            devsym__symbols asked, devsym__index *index) {
    const char *medium = self->stream->medium->name;
    DEVSYM__TRY(index_symbols(asked, index));
    for (devsym__chosen chosen = {0}; chosen.record < self->directory.symbols.count;
         chosen.record++) {
        const devsym__symbol_record *record = &self->directory.symbols.items[chosen.record];
        const char *name = devsym__name_in(&self->directory, record->name);
        devsym__symbol *symbol = devsym__look_up(registry, name);
        if (!symbol && asked.count == 0) {
            devsym__set_cause("%s holds this symbol, but it is not registered; register it, or "
                              "list the symbols to restore",
                              medium);
            return devsym__blame(DEVSYM_ERROR_NOT_FOUND, name);
        }
        if (symbol && (asked.count == 0 || devsym__index_find(index, (uint64_t)symbol))) {
            DEVSYM__TRY(choose_symbol(self, symbol, chosen));
        }
        chosen.first_field += record->field_count;
        chosen.first_pointer += record->pointer_count;
    }
    DEVSYM__TRY(index_symbols((devsym__symbols){self->symbols.items, self->symbols.count}, index));
    for (size_t i = 1; i < index->count; i++) {
        if (index->items[i].key == index->items[i - 1].key) {
            return DEVSYM__DAMAGED(self->stream, "it holds \"%s\" twice",
                                   self->symbols.items[index->items[i].value]->name);
        }
    }
    for (size_t i = 0; i < asked.count; i++) {
        if (!devsym__index_find(index, (uint64_t)asked.items[i])) {
            devsym__set_cause("%s does not hold this symbol", medium);
            return devsym__blame(DEVSYM_ERROR_NOT_FOUND, asked.items[i]->name);
        }
    }
    return DEVSYM_OK;
}

/* ---- Validating ----------------------------------------------------------------------------- */

static devsym_status route_block(const devsym__layout *layout, devsym__substitute substitute,
                                 devsym__ranges *routed, devsym__segments *segments) {
    const devsym__space *space = &layout->spaces[substitute.id.graph];
    const devsym__segment segment = {
        space->offsets[substitute.id.block], substitute.device,
        devsym__block_at(space->graph, substitute.id.block)->size_bytes, NULL};
    DEVSYM__TRY(DEVSYM__PUSH(segments, segment));
    return devsym__add_range(routed, segment.offset, segment.size_bytes);
}

/* The layout's segments, with the stand-ins and the substitutes in place of their blocks. The
 * caller frees both sets. */
static devsym_status route(const devsym__restorer *self, const devsym__layout *layout,
                           const devsym__substitutes *substitutes, devsym__ranges *routed,
                           devsym__ranges *rest, devsym__segments *segments) {
    for (uint32_t i = 0; i < self->symbols.count; i++) {
        const devsym__substitute root = {{i, 0}, self->chosen.items[i].stand_in};
        DEVSYM__TRY(route_block(layout, root, routed, segments));
    }
    for (size_t i = 0; i < substitutes->count; i++) {
        DEVSYM__TRY(route_block(layout, substitutes->items[i], routed, segments));
    }
    DEVSYM__TRY(devsym__join_ranges(routed, 0));
    const devsym__ranges image = devsym__one_range(&(devsym__range){0, layout->size_bytes});
    DEVSYM__TRY(devsym__difference(&image, routed, rest));
    DEVSYM__TRY(devsym__clip_segments(&layout->segments, rest, segments));
    return DEVSYM__SORT(segments);
}

static devsym_status open_mirror(const devsym__restorer *self, devsym__mirror *mirror,
                                 const devsym__substitutes *substitutes,
                                 devsym__segments *segments) {
    DEVSYM__TRY(devsym__lay_out(mirror->layout, self->engine, mirror->mappings));
    DEVSYM__TRY(devsym__index_layout(mirror->layout, self->engine, mirror->mappings));
    devsym__ranges routed = {0}, rest = {0};
    const devsym_status status = route(self, mirror->layout, substitutes, &routed, &rest, segments);
    free(routed.items);
    free(rest.items);
    DEVSYM__TRY(status);
    DEVSYM__TRY(devsym__choose_eager(mirror->layout, mirror->mappings, mirror->eager));
    return devsym__mirror_open(mirror);
}

devsym_status devsym__validate_loaded(const devsym__restorer *self, devsym__mappings mappings,
                                      const devsym__substitutes *substitutes,
                                      devsym__validation *validation) {
    validation->subjects = devsym__allocate(mappings.count, sizeof *validation->subjects);
    if (!validation->subjects) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < mappings.count; i++) {
        validation->subjects[i] =
            (devsym__subject){.root = devsym__root_of(self->symbols.items[i]),
                              .has_changed = true,
                              .may_lag = mappings.items[i]->may_lag,
                              .was_restored = mappings.items[i]->was_restored};
    }
    devsym__layout layout = {0};
    devsym__segments segments = {0};
    devsym__ranges eager = {0};
    devsym__mirror mirror = {.engine = self->engine,
                             .mappings = mappings,
                             .layout = &layout,
                             .route = {.segments = &segments},
                             .eager = &eager};
    devsym_status status = open_mirror(self, &mirror, substitutes, &segments);
    if (status == DEVSYM_OK) {
        status = devsym__mirror_validate(&mirror, validation);
    }
    devsym__mirror_close(&mirror);
    devsym__layout_destroy(&layout);
    free(segments.items);
    free(eager.items);
    return status;
}

void devsym__end_validation(devsym__validation *validation) {
    devsym__validation_destroy(validation);
    free(validation->subjects);
}

static devsym_status compare_layouts(const devsym__restorer *self,
                                     const devsym__validation *validation) {
    for (size_t i = 0; i < validation->count; i++) {
        const devsym__chosen *chosen = &self->chosen.items[i];
        const devsym__subject *subject = &validation->subjects[i];
        const devsym__graph *graph =
            i == validation->culprit && !subject->graph ? validation->unfinished : subject->graph;
        if (graph) {
            DEVSYM__TRY(devsym__compare_fields(
                &self->directory, chosen->first_field,
                self->directory.symbols.items[chosen->record].field_count, &subject->root, graph));
        }
    }
    return DEVSYM_OK;
}

/* True checksums only show that the bytes are those that were saved. Whether they fit this
 * program's descriptions shows by running those. */
static devsym_status validate(devsym__restorer *self, devsym__validation *validation) {
    const devsym__mappings mappings = self->reservation.mappings;
    const devsym_status status =
        devsym__validate_loaded(self, mappings, &(devsym__substitutes){0}, validation);
    if (status != DEVSYM_ERROR_NO_MEMORY && status != DEVSYM_ERROR_DEVICE) {
        /* Another layout is the better explanation of a refusal. */
        DEVSYM__TRY(compare_layouts(self, validation));
    }
    DEVSYM__TRY(status);
    for (size_t i = 0; i < mappings.count; i++) {
        devsym__graph_destroy(mappings.items[i]->graph);
        mappings.items[i]->graph = validation->subjects[i].graph;
        validation->subjects[i].graph = NULL;
        DEVSYM__TRY(devsym__note_shared_fields(&self->engine->pool, mappings.items[i]));
    }
    return DEVSYM_OK;
}

/* ---- The commit ----------------------------------------------------------------------------- */

/* Each segment's offset is the address of a stand-in. */
static devsym_status list_roots(const devsym__restorer *self, devsym__segments *roots) {
    for (size_t i = 0; i < self->symbols.count; i++) {
        const devsym__mapping *mapping = self->reservation.mappings.items[i];
        const uint64_t stand_in = self->chosen.items[i].stand_in;
        if (stand_in != mapping->places[0].device) {
            DEVSYM__TRY(DEVSYM__PUSH(roots, devsym__segment_of(mapping->root, stand_in,
                                                               devsym__device_range(mapping, 0))));
        }
    }
    return DEVSYM_OK;
}

static devsym_status commit(devsym__restorer *self, const devsym__segments *roots) {
    const devsym_status status = devsym__move_on_device(
        &self->engine->transport, devsym__device_batch(&self->foreign, 0, DEVSYM__DOWN),
        devsym__device_batch(roots, 0, DEVSYM__UP));
    if (status != DEVSYM_OK) {
        devsym__mark_stale(self->reservation.symbols);
        return status;
    }
    devsym__reservation_commit(&self->reservation, self->engine, NULL);
    return DEVSYM_OK;
}

/* The temporary tables of one restore. */
typedef struct {
    devsym__index symbols;
    devsym__validation validation;
    devsym__segments roots;
} tables;

static devsym_status restore(devsym__restorer *self, tables *own, const devsym_registry *registry,
                             devsym__symbols asked) {
    devsym__engine *engine = self->engine;
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, NULL));
    /* Earlier work in the default stream may still be filling the caller's buffer. */
    DEVSYM__TRY(devsym__transport_wait(&engine->transport, NULL));
    DEVSYM__TRY(devsym__directory_read(&self->directory, self->stream, engine->tracing.max_edges));
    DEVSYM__TRY(choose(self, registry, asked, &own->symbols));
    DEVSYM__TRY(devsym__load(self));
    DEVSYM__TRY(validate(self, &own->validation));
    DEVSYM__TRY(devsym__order_after_pending(engine, self->reservation.symbols, NULL));
    DEVSYM__TRY(devsym__bind_restored(self));
    DEVSYM__TRY(list_roots(self, &own->roots));
    DEVSYM__TRY(devsym__byte_stream_finish(self->stream));
    return commit(self, &own->roots);
}

devsym_status devsym__restore(devsym_registry *registry, const char *const *names, size_t count,
                              devsym__byte_stream *stream) {
    devsym__symbols asked = {NULL, 0};
    if (names || count > 0) {
        DEVSYM__TRY(devsym__select(registry, names, count, &asked));
        if (asked.count == 0) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the list names no symbol");
        }
    }
    devsym__restorer self = {.engine = &registry->engine, .stream = stream};
    tables own = {.validation = {.kind = DEVSYM__CHECK_SNAPSHOT, .is_read_only = true}};
    const devsym_status status = restore(&self, &own, registry, asked);
    devsym__slabs *slabs = &self.engine->pool.slabs;
    if (self.stand_ins.size_bytes > 0) {
        devsym__slabs_give(slabs, self.stand_ins.start, self.stand_ins.size_bytes);
    }
    devsym__reservation_destroy(&self.reservation, self.engine, NULL);
    devsym__slabs_shrink(slabs, DEVSYM__MAX_SPARE_SLAB_BYTES);
    devsym__directory_destroy(&self.directory);
    devsym__end_validation(&own.validation);
    free(own.symbols.items);
    free(own.roots.items);
    free(self.foreign.items);
    free(self.chosen.items);
    free(self.symbols.items);
    return status;
}
