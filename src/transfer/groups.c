/* Splits an upload into groups of symbols that share memory.
 *
 * A mapping whose replay finds no difference is a group already. Every other symbol is traced
 * alone, though no object is described twice. Those that then turn out to overlap are traced
 * together. */
#include "transfer/draft.h"
#include "transfer/loose.h"

typedef struct {
    devsym__engine *engine;
    devsym__parties *resent;
    devsym__drafts *drafts;
    devsym__ranges structs; /* of all symbols of the call, on the host */
    devsym__roots roots;    /* of the draft at hand */
    devsym__visit_set met;
    uint64_t statement_count;
    /* For each resent party and then each draft: an earlier one of its group, or itself. */
    DEVSYM__VECTOR(uint32_t) leaders;
    devsym__intervals memory; /* of the host -> one of those */
} grouper;

void devsym__draft_destroy(devsym__engine *engine, devsym__draft *draft) {
    for (size_t i = 0; !draft->is_placed && i < draft->loners.count; i++) {
        devsym__drop_payload(&engine->pool, draft->loners.items[i].payload);
    }
    devsym__drop_payload(&engine->pool, draft->is_placed ? NULL : draft->packed);
    devsym__mapping_destroy(engine, draft->mapping);
    free(draft->symbols.items);
    devsym__recycle(draft->targets.items);
    free(draft->structs.items);
    devsym__discard(draft->loners.items);
    free(draft->stretches);
    *draft = (devsym__draft){0};
}

/* ---- Drafts --------------------------------------------------------------------------------- */

static devsym_status trace_draft(grouper *self, devsym__draft *draft) {
    devsym__engine *engine = self->engine;
    self->roots.count = 0;
    DEVSYM__TRY(devsym__add_roots(&self->roots, DEVSYM__SYMBOLS_IN(&draft->symbols)));
    draft->mapping = devsym__mapping_create(engine);
    DEVSYM__TRY(DEVSYM__NEED(draft->mapping));
    devsym__tape *tape = devsym__tape_of(draft);
    DEVSYM__TRY(devsym__trace(&(devsym__tracing){.options = &engine->tracing,
                                                 .structs = &self->structs,
                                                 .met = &self->met,
                                                 .earlier_statement_count = self->statement_count},
                              self->roots.items, self->roots.count, tape));
    self->statement_count += tape->entries.count + tape->other_statement_count;
    return devsym__sort_targets(draft, engine->workers);
}

static devsym_status add_draft(grouper *self, devsym__symbols symbols) {
    DEVSYM__TRY(DEVSYM__PUSH(self->drafts, (devsym__draft){0}));
    return DEVSYM__APPEND(&self->drafts->items[self->drafts->count - 1].symbols, symbols.items,
                          symbols.count);
}

static devsym_status trace_drafts(grouper *self, devsym__symbols symbols) {
    for (size_t i = 0; self->structs.count < symbols.count && i < symbols.count; i++) {
        const devsym__symbol *symbol = symbols.items[i];
        DEVSYM__TRY(devsym__add_range(&self->structs, symbol->host, symbol->type->size_bytes));
    }
    DEVSYM__TRY(devsym__join_ranges(&self->structs, 0));
    devsym__clear_visit_set(&self->met);
    self->statement_count = 0;
    DEVSYM__EACH(draft, self->drafts) {
        if (!draft->mapping) {
            DEVSYM__TRY(trace_draft(self, draft));
        }
    }
    self->structs.count = 0;
    return DEVSYM_OK;
}

/* Writing over memory that a tensor or another symbol reaches would change what it sees. */
static bool is_private(const devsym__mapping *mapping) {
    DEVSYM__EACH(item, &mapping->table.payloads) {
        const devsym__payload *payload = (const devsym__payload *)item->value;
        if (payload->references > 1 && !payload->is_struct) {
            return false;
        }
    }
    return true;
}

static devsym_status sort_party(grouper *self, devsym__party party) {
    const devsym__shape *shape = party.mapping ? devsym__cached_shape(party) : NULL;
    if (shape && shape->is_upload && is_private(party.mapping) &&
        !devsym__any_stale(party.symbols)) {
        size_t difference;
        DEVSYM__TRY(devsym__replay(
            &(devsym__replaying){.options = &self->engine->tracing, .tape = &shape->tape},
            &difference));
        if (difference == DEVSYM__NO_ENTRY && devsym__has_same_loose(party.mapping)) {
            return DEVSYM__PUSH(self->resent, party);
        }
    }
    for (size_t i = 0; i < party.symbols.count; i++) {
        DEVSYM__TRY(add_draft(self, (devsym__symbols){&party.symbols.items[i], 1}));
    }
    return DEVSYM_OK;
}

/* ---- Overlaps ------------------------------------------------------------------------------- */

static devsym_status list_memory(grouper *self) {
    uint32_t number = 0;
    DEVSYM__EACH(party, self->resent) {
        DEVSYM__EACH(block, &party->mapping->table.blocks) {
            if (!(block->flags & (DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_UNSHARED))) {
                DEVSYM__TRY(
                    devsym__add_interval(&self->memory, block->host, block->size_bytes, number));
            }
        }
        DEVSYM__TRY(DEVSYM__PUSH(&self->leaders, number++));
    }
    DEVSYM__EACH(draft, self->drafts) {
        const devsym__block *root = &draft->loners.items->block;
        DEVSYM__TRY(devsym__add_interval(&self->memory, root->host, root->size_bytes, number));
        DEVSYM__EACH(target, &draft->targets) {
            /* A view meets the memory on both sides of it. */
            const devsym__range range = devsym__range_of_target(draft, *target);
            const bool is_view = range.size_bytes == 0 && range.start > 0;
            DEVSYM__TRY(devsym__add_interval(&self->memory, range.start - is_view,
                                             is_view ? 2 : range.size_bytes, number));
        }
        DEVSYM__TRY(DEVSYM__PUSH(&self->leaders, number++));
    }
    return DEVSYM__SORT_ON(self->engine->workers, &self->memory);
}

static uint32_t leader_of(const grouper *self, uint32_t number) {
    uint32_t *const leaders = self->leaders.items;
    while (leaders[number] != number) {
        number = leaders[number] = leaders[leaders[number]];
    }
    return number;
}

/* Returns whether any two overlap. */
static bool join_overlapping(const grouper *self) {
    bool has_joined = false;
    const devsym__interval *furthest = self->memory.items;
    DEVSYM__EACH(next, &self->memory) {
        if (next->start < furthest->end && next->value != furthest->value) {
            const uint32_t one = leader_of(self, next->value),
                           other = leader_of(self, furthest->value);
            self->leaders.items[devsym__max(one, other)] = (uint32_t)devsym__min(one, other);
            has_joined = true;
        }
        furthest = next->end > furthest->end ? next : furthest;
    }
    return has_joined;
}

static devsym__symbols symbols_of(const grouper *self, size_t number) {
    if (number < self->resent->count) {
        return self->resent->items[number].symbols;
    }
    const devsym__draft *draft = &self->drafts->items[number - self->resent->count];
    return DEVSYM__SYMBOLS_IN(&draft->symbols);
}

/* Replaces the parties and drafts that overlap by one draft for each group. `groups` starts as all
 * zeros, and gets each leader's draft. */
static devsym_status regroup(grouper *self, size_t *groups) {
    const size_t count = self->leaders.count, resent_count = self->resent->count;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t leader = leader_of(self, i);
        if (leader != i && !groups[leader]) {
            DEVSYM__TRY(add_draft(self, symbols_of(self, leader)));
            groups[leader] = self->drafts->count;
        }
        if (leader != i) {
            const devsym__symbols symbols = symbols_of(self, i);
            DEVSYM__TRY(DEVSYM__APPEND(&self->drafts->items[groups[leader] - 1].symbols,
                                       symbols.items, symbols.count));
        }
    }
    size_t kept = 0;
    for (uint32_t i = 0; i < resent_count; i++) {
        self->resent->items[kept] = self->resent->items[i];
        kept += !groups[leader_of(self, i)];
    }
    self->resent->count = kept;
    kept = 0;
    for (size_t i = 0; i < self->drafts->count; i++) {
        if (resent_count + i < count && groups[leader_of(self, (uint32_t)(resent_count + i))]) {
            devsym__draft_destroy(self->engine, &self->drafts->items[i]);
        } else {
            self->drafts->items[kept++] = self->drafts->items[i];
        }
    }
    self->drafts->count = kept;
    return DEVSYM_OK;
}

static bool may_overlap(const grouper *self) {
    bool were_together = self->drafts->count == 0;
    DEVSYM__EACH(party, self->resent) {
        were_together &= party->mapping->upload == self->resent->items->mapping->upload;
    }
    return !were_together && self->resent->count + self->drafts->count > 1;
}

static devsym_status find_groups(grouper *self, devsym__symbols symbols) {
    DEVSYM__EACH(party, &self->engine->parties) {
        DEVSYM__TRY(sort_party(self, *party));
    }
    if (self->drafts->count > 0) {
        DEVSYM__TRY(trace_drafts(self, symbols));
    }
    if (!may_overlap(self)) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(list_memory(self));
    if (!join_overlapping(self)) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED size_t *groups = devsym__allocate_zeroed(self->leaders.count, sizeof *groups);
    DEVSYM__TRY(DEVSYM__NEED(groups));
    DEVSYM__TRY(regroup(self, groups));
    return trace_drafts(self, symbols);
}

devsym_status devsym__find_groups(devsym__engine *engine, devsym__symbols symbols,
                                  devsym__parties *resent, devsym__drafts *drafts) {
    grouper self = {.engine = engine, .resent = resent, .drafts = drafts};
    DEVSYM__SCOPE(&self.structs, &self.roots, &self.leaders, &self.memory);
    const devsym_status status = find_groups(&self, symbols);
    devsym__clear_visit_set(&self.met);
    return status;
}
