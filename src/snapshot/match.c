/* Matches payloads in the order in which descriptions reach them. One that cannot stay with its
 * field takes the smallest free payload that fits, so it never takes the only one that a later
 * payload could have had. */
#include "snapshot/match.h"

#include "sync/symbol.h"

#include <string.h>

devsym_status devsym__start_match(devsym__match *match, devsym__mappings saved,
                                  devsym__mappings old, devsym__transport *transport) {
    *match = (devsym__match){.indexed_symbol = DEVSYM__NO_NUMBER};
    DEVSYM__TRY(devsym__take_census(&match->saved, saved));
    DEVSYM__TRY(devsym__take_census(&match->old, old));
    match->old_of = devsym__allocate(match->saved.count, sizeof *match->old_of);
    match->saved_of = devsym__allocate(match->old.count, sizeof *match->saved_of);
    match->old_blocks = devsym__allocate(match->old.count, sizeof *match->old_blocks);
    if (!match->old_of || !match->saved_of || !match->old_blocks) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    memcpy(match->old_blocks, match->old.originals, match->old.count * sizeof *match->old_blocks);
    return devsym__identify_inputs(transport, &match->saved, &match->old, &match->saved_identities,
                                   &match->old_identities);
}

void devsym__match_destroy(devsym__match *match) {
    devsym__census_destroy(&match->saved);
    devsym__census_destroy(&match->old);
    free(match->saved_identities);
    free(match->old_identities);
    free(match->old_of);
    free(match->saved_of);
    free(match->old_blocks);
}

bool devsym__find_old_block(devsym__match *match, uint32_t symbol, uint32_t number,
                            uint32_t *block) {
    if (match->indexed_symbol != symbol) {
        match->indexed_symbol = symbol;
        for (uint32_t i = 0; i < devsym__block_count(match->old.mappings.items[symbol]->graph);
             i++) {
            match->old_blocks[devsym__number_of(&match->old, symbol, i)] =
                (devsym__block_id){symbol, i};
        }
    }
    *block = match->old_blocks[number].block;
    return match->old_blocks[number].graph == symbol;
}

uint32_t devsym__find_counterpart(devsym__match *match, uint32_t symbol, const devsym__field *field,
                                  devsym__field *counterpart) {
    const uint32_t holder = match->old_of[devsym__number_of(&match->saved, symbol, field->holder)];
    if (holder == DEVSYM__NO_NUMBER) {
        return DEVSYM__NO_NUMBER;
    }
    uint32_t block;
    (void)devsym__find_old_block(match, symbol, holder, &block);
    const uint32_t mapping = match->old_blocks[holder].graph;
    const devsym__graph *graph = match->old.mappings.items[mapping]->graph;
    match->hint = devsym__seek_field(graph, devsym__min(match->hint, devsym__edge_count(graph)),
                                     block, field->offset);
    for (size_t at = match->hint; at < devsym__edge_count(graph); at++) {
        *counterpart = devsym__field_at(graph, devsym__edge_by_field(graph, at));
        if (counterpart->holder != block || counterpart->offset != field->offset) {
            break;
        }
        if (counterpart->statement->site == field->statement->site &&
            counterpart->statement->target_flags == field->statement->target_flags) {
            return mapping;
        }
    }
    return DEVSYM__NO_NUMBER;
}

static bool is_matched_with(const devsym__match *match, size_t symbol, uint32_t saved,
                            uint32_t old) {
    return saved == DEVSYM__NO_BLOCK || old == DEVSYM__NO_BLOCK
               ? saved == old
               : match->old_of[devsym__number_of(&match->saved, symbol, saved)] ==
                     devsym__number_of(&match->old, symbol, old);
}

bool devsym__has_same_edges(const devsym__match *match) {
    for (size_t i = 0; i < match->old.mappings.count; i++) {
        const devsym__graph *saved = match->saved.mappings.items[i]->graph;
        const devsym__graph *old = match->old.mappings.items[i]->graph;
        if (saved->live_edge_count != old->live_edge_count) {
            return false;
        }
        for (size_t j = 0; j < old->live_edge_count; j++) {
            const devsym__field is = devsym__field_at(saved, j), was = devsym__field_at(old, j);
            if (is.statement->site != was.statement->site ||
                is.statement->target_flags != was.statement->target_flags ||
                is.offset != was.offset || is.pointer != was.pointer || is.start != was.start ||
                is.room_bytes > was.room_bytes ||
                !is_matched_with(match, i, is.holder, was.holder) ||
                !is_matched_with(match, i, is.target, was.target)) {
                return false;
            }
        }
    }
    return true;
}

/* ---- The search ----------------------------------------------------------------------------- */

/* An old payload. Those with one key may stand for each other. */
typedef struct {
    uint64_t sort_key; /* the size, and then the key */
    uint64_t size_bytes;
    uint32_t number;
    uint32_t next; /* if it is taken, none before this index is free */
} candidate;

typedef struct {
    devsym__match *match;
    devsym__match_rule rule;
    uint64_t *keys;                       /* by old census number; 0 if nothing describes it */
    DEVSYM__VECTOR(candidate) candidates; /* sorted by key and size; listed when first needed */
} matcher;

static bool is_owning(const devsym__field *field) {
    return field->statement->kind < DEVSYM__KIND_VIEW && devsym__has_target(field);
}

static uint64_t identity_in(const uint64_t *identities, uint32_t number) {
    return identities ? identities[number] : 0;
}

static uint64_t key_of(const matcher *self, const devsym__statement *statement, uint64_t identity) {
    const uint64_t elements = statement->type
                                  ? (uint64_t)statement->type
                                  : statement->element_bytes << 4 | statement->alignment_bits;
    return identity
               ? identity
               : devsym__mix(self->rule == DEVSYM__MATCH_BY_ELEMENTS ? elements
                                                                     : (uint64_t)statement->site,
                             statement->target_flags);
}

static devsym_status list_candidates(matcher *self) {
    const devsym__census *old = &self->match->old;
    self->keys = devsym__allocate_zeroed(old->count, sizeof *self->keys);
    if (!self->keys) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < old->mappings.count; i++) {
        const devsym__graph *graph = old->mappings.items[i]->graph;
        for (size_t j = 0; j < graph->live_edge_count; j++) {
            const devsym__field field = devsym__field_at(graph, j);
            const uint32_t number = is_owning(&field) ? devsym__number_of(old, i, field.target) : 0;
            const devsym__block *block = devsym__numbered_block(old, number);
            if (!(block->flags & DEVSYM__BLOCK_ROOT) && !self->keys[number]) {
                self->keys[number] =
                    key_of(self, field.statement, identity_in(self->match->old_identities, number));
                DEVSYM__TRY(
                    DEVSYM__PUSH(&self->candidates,
                                 (candidate){block->size_bytes, block->size_bytes, number, 0}));
            }
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->candidates));
    for (size_t i = 0; i < self->candidates.count; i++) {
        self->candidates.items[i].sort_key = self->keys[self->candidates.items[i].number];
    }
    return DEVSYM__SORT(&self->candidates);
}

/* The smallest free payload with this key that is large enough, or DEVSYM__NO_NUMBER. */
static uint32_t find_best_fit(matcher *self, uint64_t key, uint64_t size_bytes) {
    candidate *candidates = self->candidates.items;
    size_t first = 0;
    for (size_t end = self->candidates.count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (candidates[middle].sort_key < key ||
            (candidates[middle].sort_key == key && candidates[middle].size_bytes < size_bytes)) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    size_t found = first;
    while (found < self->candidates.count &&
           self->match->saved_of[candidates[found].number] != DEVSYM__NO_NUMBER) {
        found = devsym__max(found + 1, candidates[found].next);
    }
    for (size_t next; first < found; first = next) {
        next = devsym__max(first + 1, candidates[first].next);
        candidates[first].next = (uint32_t)found;
    }
    return found < self->candidates.count && candidates[found].sort_key == key
               ? candidates[found].number
               : DEVSYM__NO_NUMBER;
}

/* A download cannot move a pointer that lies in an input, nor lower a count beside it. */
static bool is_fixed(const devsym__match *match, uint32_t symbol, const devsym__field *field) {
    const devsym__graph *graph = match->saved.mappings.items[symbol]->graph;
    return !devsym__is_scratch(field->statement) && is_owning(field) &&
           (field->statement->inherited == DEVSYM__OPTION_INPUT ||
            (field->holder == 0 ? match->old.mappings.items[symbol]->root->symbol->is_input
                                : devsym__is_input(devsym__block_at(graph, field->holder))));
}

static bool may_stay(const matcher *self, uint32_t saved, uint32_t old, bool must_stay) {
    const devsym__match *match = self->match;
    if (old == DEVSYM__NO_NUMBER || match->saved_of[old] != DEVSYM__NO_NUMBER) {
        return false;
    }
    const devsym__block *is = devsym__numbered_block(&match->saved, saved);
    const devsym__block *was = devsym__numbered_block(&match->old, old);
    const uint64_t identity = identity_in(match->saved_identities, saved);
    const bool may_be_larger = !must_stay && self->rule == DEVSYM__MATCH_BY_FIELD;
    return !((is->flags ^ was->flags) & (DEVSYM__BLOCK_ROOT | DEVSYM__BLOCK_SCRATCH)) &&
           (may_be_larger ? is->size_bytes <= was->size_bytes
                          : is->size_bytes == was->size_bytes) &&
           (!identity || identity == match->old_identities[old]);
}

/* Gives the field's target an old payload, unless it has one. */
static devsym_status match_target(matcher *self, uint32_t symbol, const devsym__field *field,
                                  bool *is_found) {
    devsym__match *match = self->match;
    const uint32_t saved = devsym__number_of(&match->saved, symbol, field->target);
    const bool must_stay = is_fixed(match, symbol, field);
    if (match->old_of[saved] != DEVSYM__NO_NUMBER && !must_stay) {
        return DEVSYM_OK;
    }
    devsym__field counterpart;
    const uint32_t mapping = devsym__find_counterpart(match, symbol, field, &counterpart);
    uint32_t old = mapping != DEVSYM__NO_NUMBER && devsym__has_target(&counterpart)
                       ? devsym__number_of(&match->old, mapping, counterpart.target)
                       : DEVSYM__NO_NUMBER;
    if (match->old_of[saved] != DEVSYM__NO_NUMBER) {
        *is_found = match->old_of[saved] == old;
        return DEVSYM_OK;
    }
    match->changes_sizes |=
        old == DEVSYM__NO_NUMBER || devsym__numbered_block(&match->old, old)->size_bytes !=
                                        devsym__numbered_block(&match->saved, saved)->size_bytes;
    if (!may_stay(self, saved, old, must_stay)) {
        const uint64_t identity = identity_in(match->saved_identities, saved);
        *is_found = !must_stay && (identity || self->rule != DEVSYM__MATCH_BY_FIELD) &&
                    (is_owning(field) || old != DEVSYM__NO_NUMBER);
        if (!*is_found) {
            return DEVSYM_OK;
        }
        DEVSYM__TRY(self->keys ? DEVSYM_OK : list_candidates(self));
        /* A view says nothing of its target, which is taken to be like the one that it had. */
        old = find_best_fit(
            self, is_owning(field) ? key_of(self, field->statement, identity) : self->keys[old],
            devsym__numbered_block(&match->saved, saved)->size_bytes);
    }
    *is_found = old != DEVSYM__NO_NUMBER;
    if (*is_found) {
        match->old_of[saved] = old;
        match->saved_of[old] = saved;
    }
    return DEVSYM_OK;
}

static devsym_status match_targets(matcher *self, bool of_views, bool *is_found) {
    const devsym__mappings saved = self->match->saved.mappings;
    for (uint32_t i = 0; i < saved.count; i++) {
        const devsym__graph *graph = saved.items[i]->graph;
        for (size_t j = 0;
             j < graph->live_edge_count && *is_found && (graph->has_views || !of_views); j++) {
            const devsym__field field = devsym__field_at(graph, j);
            if (devsym__is_relocated(field.statement) && devsym__has_target(&field) &&
                is_owning(&field) != of_views) {
                DEVSYM__TRY(match_target(self, i, &field, is_found));
            }
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__find_match(devsym__match *match, devsym__match_rule rule, bool *is_found) {
    memset(match->old_of, 0xff, match->saved.count * sizeof *match->old_of);
    memset(match->saved_of, 0xff, match->old.count * sizeof *match->saved_of);
    for (size_t i = 0; i < match->old.mappings.count; i++) {
        match->old_of[match->saved.firsts[i]] = match->old.firsts[i];
        match->saved_of[match->old.firsts[i]] = match->saved.firsts[i];
    }
    matcher self = {.match = match, .rule = rule};
    match->changes_sizes = false;
    *is_found = true;
    devsym_status status = match_targets(&self, false, is_found);
    status = status == DEVSYM_OK ? match_targets(&self, true, is_found) : status;
    free(self.keys);
    free(self.candidates.items);
    return status;
}
