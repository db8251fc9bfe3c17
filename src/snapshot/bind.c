/* Binds a loaded snapshot to the host memory of the symbols' last transfer.
 *
 * A bound mapping has the old graph, which still matches the host, over the snapshot's memory. An
 * old block that is larger than its saved payload, or has none, gets fresh memory with zeros after
 * the saved bytes. The loaded mappings stay whole until the bound ones have been validated. */
#include "graph/assemble.h"
#include "snapshot/data.h"
#include "snapshot/match.h"
#include "snapshot/restore.h"
#include "sync/layout.h"

typedef struct {
    devsym__restorer *restorer;
    devsym__match match;
    size_t count;
    devsym__mapping *bound;
    devsym__mapping **lists;        /* the old mappings, and then the bound ones */
    DEVSYM__VECTOR(uint32_t) added; /* the old census numbers of blocks that graphs gained */
} binder;

static uint64_t size_in(const devsym__census *census, uint32_t number) {
    return devsym__numbered_block(census, number)->size_bytes;
}

static uint64_t loaded_address(const binder *self, uint32_t saved) {
    return devsym__numbered_place(&self->match.saved, saved)->device;
}

static devsym__place *bound_place(const binder *self, uint32_t old) {
    const devsym__block_id id = self->match.old.originals[old];
    return devsym__true_place(&self->bound[id.graph], id.block);
}

static uint64_t bound_address(const binder *self, uint32_t saved) {
    return bound_place(self, self->match.old_of[saved])->device;
}

/* Where a payload's bytes are until the commit, given its address. */
static uint64_t storage_of(const binder *self, uint32_t saved, uint64_t address) {
    const devsym__block_id id = self->match.saved.originals[saved];
    return id.block == 0 ? self->restorer->chosen.items[id.graph].stand_in : address;
}

/* ---- The bound mappings --------------------------------------------------------------------- */

static devsym_status are_disjoint(const devsym__graph *graph, bool *are) {
    devsym__ranges blocks = {0};
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < devsym__block_count(graph) && status == DEVSYM_OK; i++) {
        const devsym__block *block = devsym__block_at(graph, i);
        const bool may_overlap = block->flags & (DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_UNSHARED);
        status = devsym__add_range(&blocks, block->host, may_overlap ? 0 : block->size_bytes);
    }
    const uint64_t size_bytes = devsym__total_bytes(&blocks);
    status = status == DEVSYM_OK ? devsym__join_ranges(&blocks, 0) : status;
    *are = size_bytes == devsym__total_bytes(&blocks);
    free(blocks.items);
    return status;
}

/* A symbol that reaches another's old payload gains a block for it, so that a release of the other
 * does not free it. It must not have its own copy of that host memory. */
static devsym_status clone_graph(binder *self, uint32_t symbol, bool *fits) {
    devsym__match *match = &self->match;
    const devsym__mapping *old = match->old.mappings.items[symbol];
    devsym__mapping *bound = &self->bound[symbol];
    *bound = (devsym__mapping){.root = old->root,
                               .upload = old->upload,
                               .has_separate_copies = old->has_separate_copies,
                               .may_lag = old->may_lag,
                               .was_restored = true};
    DEVSYM__TRY(devsym__graph_clone(old->graph, &bound->graph));
    for (uint32_t i = 1; i < devsym__block_count(match->saved.mappings.items[symbol]->graph); i++) {
        const uint32_t number = match->old_of[devsym__number_of(&match->saved, symbol, i)];
        if (!devsym__find_old_block(match, symbol, number, &(uint32_t){0})) {
            devsym__block block = *devsym__numbered_block(&match->old, number);
            block.flags &= DEVSYM__BLOCK_ROOT | DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_KEPT |
                           DEVSYM__BLOCK_UNSHARED;
            DEVSYM__TRY(devsym__add_block(bound->graph, block));
            DEVSYM__TRY(DEVSYM__PUSH(&self->added, number));
        }
    }
    const uint32_t block_count = devsym__block_count(bound->graph);
    const bool has_gained = block_count > devsym__block_count(old->graph);
    bound->has_separate_copies |= has_gained;
    bound->places = devsym__allocate_zeroed(block_count, sizeof *bound->places);
    return !bound->places ? DEVSYM_ERROR_NO_MEMORY
           : has_gained   ? are_disjoint(bound->graph, fits)
                          : DEVSYM_OK;
}

static bool keeps_memory(const binder *self, uint32_t old) {
    const uint32_t saved = self->match.saved_of[old];
    const devsym__block *block = devsym__numbered_block(&self->match.old, old);
    return saved != DEVSYM__NO_NUMBER && !(block->flags & DEVSYM__BLOCK_ROOT) &&
           size_in(&self->match.saved, saved) == block->size_bytes &&
           devsym__suits_address(block, loaded_address(self, saved));
}

/* Whether the number is that of a block which has memory of its own in a bound mapping. */
static bool is_original(const binder *self, uint32_t old) {
    const devsym__block_id id = self->match.old.originals[old];
    return self->match.old.firsts[id.graph] + id.block == old &&
           !(devsym__numbered_block(&self->match.old, old)->flags & DEVSYM__BLOCK_ROOT);
}

static devsym_status place_blocks(binder *self) {
    const devsym__census *old = &self->match.old;
    devsym__placing *placings = devsym__allocate(self->count, sizeof *placings);
    if (!placings) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < self->count; i++) {
        const devsym__mapping *mapping = old->mappings.items[i];
        placings[i] = devsym__placing_of(&self->bound[i]);
        placings[i].count = devsym__block_count(mapping->graph) - 1;
        for (uint32_t j = 0, number = old->firsts[i]; j <= placings[i].count; j++, number++) {
            devsym__place *place = &self->bound[i].places[j];
            if (!is_original(self, number)) {
                *place = mapping->places[j];
                place->flags &= DEVSYM__PLACE_SHARED;
            } else if (keeps_memory(self, number)) {
                *place = *devsym__numbered_place(&self->match.saved, self->match.saved_of[number]);
                place->flags |= DEVSYM__PLACE_REUSED;
            }
        }
    }
    const devsym_status status =
        devsym__place_blocks(&self->restorer->engine->pool, placings, self->count,
                             (devsym__place_options){.tail_bytes = 1, .has_placed = true});
    free(placings);
    return status;
}

/* Makes a block stand for an old payload that other blocks may stand for too. */
static devsym_status share(binder *self, devsym__block_id id, uint32_t old) {
    const devsym__block_id original = self->match.old.originals[old];
    devsym__payload *was = devsym__numbered_record(&self->match.old, old);
    if (was && (was->block.flags & DEVSYM__BLOCK_ROOT)) {
        return devsym__set_record(&self->bound[id.graph], id.block, was);
    }
    DEVSYM__TRY(devsym__share_block(&self->restorer->engine->pool, &self->bound[original.graph],
                                    original.block));
    devsym__payload *record = devsym__record_of(&self->bound[original.graph], original.block);
    /* The host's memory still has the pointers that symbols outside the call describe there. */
    for (size_t i = record->opaque.count; was && i < was->opaque.count; i++) {
        DEVSYM__TRY(DEVSYM__PUSH(&record->opaque, was->opaque.items[i]));
    }
    return id.graph == original.graph
               ? DEVSYM_OK
               : devsym__set_record(&self->bound[id.graph], id.block, record);
}

static devsym_status share_blocks(binder *self) {
    const devsym__census *old = &self->match.old;
    for (uint32_t i = 0, added = 0; i < self->count; i++) {
        const devsym__mapping *mapping = old->mappings.items[i];
        for (uint32_t j = 1; j < devsym__block_count(self->bound[i].graph); j++) {
            if (j >= devsym__block_count(mapping->graph)) {
                DEVSYM__TRY(share(self, (devsym__block_id){i, j}, self->added.items[added++]));
            } else if (devsym__record_of(mapping, j)) {
                DEVSYM__TRY(share(self, (devsym__block_id){i, j}, devsym__number_of(old, i, j)));
            }
        }
    }
    return DEVSYM_OK;
}

/* ---- Their device memory -------------------------------------------------------------------- */

static devsym_status list_fillings(const binder *self, devsym__data *zeros,
                                   devsym__segments *copies) {
    const devsym__match *match = &self->match;
    for (size_t i = 0; i < self->count; i++) {
        const uint64_t saved_bytes = size_in(&match->saved, match->saved.firsts[i]);
        const uint64_t old_bytes = size_in(&match->old, match->old.firsts[i]);
        const devsym__place rest = {.device =
                                        self->restorer->chosen.items[i].stand_in + saved_bytes};
        DEVSYM__TRY(old_bytes > saved_bytes ? devsym__add_part(zeros, rest, old_bytes - saved_bytes)
                                            : DEVSYM_OK);
    }
    for (uint32_t old = 0; old < match->old.count; old++) {
        if (!is_original(self, old) || keeps_memory(self, old)) {
            continue;
        }
        DEVSYM__TRY(devsym__add_part(zeros, *bound_place(self, old), size_in(&match->old, old)));
        const uint32_t saved = match->saved_of[old];
        if (saved != DEVSYM__NO_NUMBER) {
            DEVSYM__TRY(DEVSYM__PUSH(
                copies, (devsym__segment){loaded_address(self, saved), bound_address(self, saved),
                                          size_in(&match->saved, saved), NULL}));
        }
    }
    for (size_t i = 0; i < zeros->segments.count; i++) {
        zeros->segments.items[i].offset = 0;
    }
    return DEVSYM_OK;
}

static devsym_status fill_fresh_memory(const binder *self) {
    devsym__data zeros = {0};
    devsym__segments copies = {0};
    devsym_status status = list_fillings(self, &zeros, &copies);
    if (status == DEVSYM_OK && zeros.segments.count > 0) {
        status = devsym__move_on_device(&self->restorer->engine->transport,
                                        devsym__device_batch(&zeros.segments, 0, DEVSYM__UP),
                                        devsym__device_batch(&copies, 0, DEVSYM__UP));
    }
    devsym__data_destroy(&zeros);
    free(copies.items);
    return status;
}

typedef uint64_t (*address_getter)(const binder *, uint32_t saved);

static devsym_status list_moved_pointers(const binder *self, address_getter address_of,
                                         devsym__data *data) {
    const devsym__census *saved = &self->match.saved;
    for (size_t i = 0; i < self->count; i++) {
        const devsym__graph *graph = saved->mappings.items[i]->graph;
        for (size_t j = 0; j < graph->live_edge_count; j++) {
            const devsym__field field = devsym__field_at(graph, j);
            if (!devsym__is_relocated(field.statement) || !devsym__has_target(&field)) {
                continue;
            }
            const uint32_t holder = devsym__number_of(saved, i, field.holder);
            const uint32_t target = devsym__number_of(saved, i, field.target);
            if (bound_address(self, target) != loaded_address(self, target)) {
                const devsym__place place = {
                    .device = storage_of(self, holder, address_of(self, holder)) + field.offset};
                DEVSYM__TRY(devsym__add_part(data, place, sizeof(void *)));
                DEVSYM__TRY(devsym__index_add(&data->pointers,
                                              data->parts.items[data->parts.count - 1].start,
                                              address_of(self, target) + field.pointer));
            }
        }
    }
    return DEVSYM_OK;
}

/* Rewrites the pointers to payloads that have two addresses, for the bound or the loaded ones. */
static devsym_status relocate(const binder *self, address_getter address_of) {
    devsym__data data = {0};
    devsym_status status = list_moved_pointers(self, address_of, &data);
    if (status == DEVSYM_OK) {
        status =
            devsym__move_data(&self->restorer->engine->transport, DEVSYM__UP, &data, NULL, NULL);
    }
    devsym__data_destroy(&data);
    return status;
}

/* A download would write a NULL over the host's foreign pointer, and lose what it points to. */
static devsym_status keep_foreign_pointers(binder *self, uint32_t symbol) {
    devsym__match *match = &self->match;
    const devsym__graph *graph = match->saved.mappings.items[symbol]->graph;
    for (size_t i = 0; i < graph->live_edge_count; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        devsym__field was;
        const uint32_t owner = field.statement->kind == DEVSYM__KIND_FOREIGN
                                   ? devsym__find_counterpart(match, symbol, &field, &was)
                                   : DEVSYM__NO_NUMBER;
        if (owner == DEVSYM__NO_NUMBER || self->restorer->symbols.items[owner]->is_stale) {
            continue;
        }
        const devsym__mapping *old = match->old.mappings.items[owner];
        const uint32_t holder = devsym__number_of(&match->saved, symbol, field.holder);
        DEVSYM__TRY(DEVSYM__PUSH(
            &self->restorer->foreign,
            devsym__segment_of(
                devsym__record_of(old, was.holder),
                storage_of(self, holder, bound_address(self, holder)) + field.offset,
                (devsym__range){old->places[was.holder].device + was.offset, sizeof(void *)})));
    }
    return DEVSYM_OK;
}

/* ---- Checking and accepting ----------------------------------------------------------------- */

/* A snapshot with smaller arrays may be of another problem, whose counts may lie in inputs. The
 * host would then keep counts that do not go with the downloaded arrays. */
static devsym_status check_inputs(binder *self, bool *fits) {
    const devsym__match *match = &self->match;
    for (uint32_t i = 0; i < match->saved.count; i++) {
        if (match->old_of[i] != DEVSYM__NO_NUMBER &&
            size_in(&match->saved, i) != size_in(&match->old, match->old_of[i])) {
            return devsym__compare_inputs(&self->restorer->engine->transport, &match->saved,
                                          &match->old, match->old_of, fits);
        }
    }
    return DEVSYM_OK;
}

/* Lists the uploaded contents of the inputs that hold no field. */
static devsym_status list_old_inputs(const binder *self, devsym__substitutes *inputs, bool *fits) {
    const devsym__census *old = &self->match.old;
    for (uint32_t i = 0; i < old->count; i++) {
        const devsym__block_id id = old->originals[i];
        const devsym__graph *graph = old->mappings.items[id.graph]->graph;
        if (!is_original(self, i) || !devsym__is_input(devsym__block_at(graph, id.block))) {
            continue;
        }
        *fits &= !self->restorer->symbols.items[id.graph]->is_stale;
        if (devsym__seek_field(graph, 0, id.block, 0) ==
            devsym__seek_field(graph, 0, id.block + 1, 0)) {
            DEVSYM__TRY(DEVSYM__PUSH(
                inputs, (devsym__substitute){id, devsym__numbered_place(old, i)->device}));
        }
    }
    return DEVSYM_OK;
}

static bool has_saved_counts(const binder *self, const devsym__validation *validation) {
    for (size_t i = 0; i < self->count; i++) {
        const devsym__graph *saved = self->match.saved.mappings.items[i]->graph;
        const devsym__graph *graph = validation->subjects[i].graph;
        if (graph->live_edge_count != saved->live_edge_count) {
            return false;
        }
        for (size_t j = 0; j < graph->live_edge_count; j++) {
            const devsym__field field = devsym__field_at(graph, j);
            if (field.statement->kind != DEVSYM__KIND_STRING &&
                field.used_bytes != devsym__field_at(saved, j).used_bytes) {
                return false;
            }
        }
    }
    return true;
}

/* Whether a download would accept the bound mappings. Where it would move arrays of different
 * sizes, their counts must move too, so descriptions run on what the host would then hold: the
 * snapshot with the host's own inputs. */
static devsym_status check_bound(binder *self, bool *fits) {
    devsym__validation validation = {
        .kind = DEVSYM__CHECK_DEVICE, .is_read_only = true, .needs_scratch = true};
    devsym__substitutes inputs = {0};
    devsym_status status =
        self->match.changes_sizes ? list_old_inputs(self, &inputs, fits) : DEVSYM_OK;
    if (status == DEVSYM_OK && *fits) {
        status = devsym__validate_loaded(self->restorer,
                                         (devsym__mappings){self->lists + self->count, self->count},
                                         &inputs, &validation);
        *fits = status == DEVSYM_OK && (inputs.count == 0 || has_saved_counts(self, &validation));
    }
    devsym__end_validation(&validation);
    free(inputs.items);
    if (*fits || status == DEVSYM_ERROR_NO_MEMORY || status == DEVSYM_ERROR_DEVICE) {
        return status;
    }
    return relocate(self, loaded_address);
}

/* Hands the kept memory to the bound mappings, and exchanges those with the loaded ones. */
static void keep_bound(binder *self) {
    for (uint32_t old = 0; old < self->match.old.count; old++) {
        if (is_original(self, old) && keeps_memory(self, old)) {
            bound_place(self, old)->flags &= (uint8_t)~DEVSYM__PLACE_REUSED;
            devsym__numbered_place(&self->match.saved, self->match.saved_of[old])->flags |=
                DEVSYM__PLACE_REUSED;
        }
    }
    for (size_t i = 0; i < self->count; i++) {
        const devsym__mapping loaded = self->restorer->reservation.storage[i];
        self->restorer->reservation.storage[i] = self->bound[i];
        self->bound[i] = loaded;
    }
}

static devsym_status try_rule(binder *self, devsym__match_rule rule, bool *fits) {
    DEVSYM__TRY(devsym__find_match(&self->match, rule, fits));
    DEVSYM__TRY(*fits ? check_inputs(self, fits) : DEVSYM_OK);
    self->added.count = 0;
    for (uint32_t i = 0; i < self->count && *fits; i++) {
        DEVSYM__TRY(clone_graph(self, i, fits));
    }
    if (!*fits) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(place_blocks(self));
    DEVSYM__TRY(share_blocks(self));
    DEVSYM__TRY(fill_fresh_memory(self));
    DEVSYM__TRY(relocate(self, bound_address));
    DEVSYM__TRY(devsym__has_same_edges(&self->match) ? DEVSYM_OK : check_bound(self, fits));
    for (uint32_t i = 0; i < self->count && *fits; i++) {
        DEVSYM__TRY(keep_foreign_pointers(self, i));
    }
    if (*fits) {
        keep_bound(self);
    }
    return DEVSYM_OK;
}

static void drop_unused(binder *self) {
    devsym__pool *pool = &self->restorer->engine->pool;
    for (size_t i = 0; i < self->count; i++) {
        devsym__payload *root = self->bound[i].root;
        devsym__mapping_drop(pool, &self->bound[i]);
        if (root && root != self->restorer->symbols.items[i]->root) {
            devsym__drop_payload(pool, root);
        }
    }
}

static devsym_status bind_all(binder *self) {
    devsym__restorer *restorer = self->restorer;
    for (size_t i = 0; i < self->count; i++) {
        self->lists[i] = &restorer->symbols.items[i]->mapping;
        self->lists[self->count + i] = &self->bound[i];
    }
    DEVSYM__TRY(devsym__start_match(&self->match, restorer->reservation.mappings,
                                    (devsym__mappings){self->lists, self->count},
                                    &restorer->engine->transport));
    bool fits = false;
    for (int rule = 0; rule < DEVSYM__MATCH_RULES && !fits; rule++) {
        const devsym_status status = try_rule(self, (devsym__match_rule)rule, &fits);
        drop_unused(self);
        DEVSYM__TRY(status);
    }
    return DEVSYM_OK;
}

/* Whether the symbol has host memory that its saved struct could fit. */
static bool has_host(const devsym__symbol *symbol, const devsym__mapping *loaded) {
    if (!symbol->mapping.id || loaded->root->block.size_bytes > symbol->root->block.size_bytes) {
        return false;
    }
    for (size_t i = 1; i < devsym__block_count(symbol->mapping.graph); i++) {
        if (devsym__block_at(symbol->mapping.graph, i)->host >= DEVSYM__NO_HOST) {
            return false;
        }
    }
    return true;
}

devsym_status devsym__bind_restored(devsym__restorer *restorer) {
    binder self = {.restorer = restorer, .count = restorer->symbols.count};
    for (size_t i = 0; i < self.count; i++) {
        if (!has_host(restorer->symbols.items[i], &restorer->reservation.storage[i])) {
            return DEVSYM_OK;
        }
    }
    self.bound = devsym__allocate_zeroed(self.count, sizeof *self.bound);
    self.lists = devsym__allocate(2 * self.count, sizeof *self.lists);
    const devsym_status status =
        self.bound && self.lists ? bind_all(&self) : DEVSYM_ERROR_NO_MEMORY;
    devsym__match_destroy(&self.match);
    free(self.bound);
    free(self.lists);
    free(self.added.items);
    return status;
}
