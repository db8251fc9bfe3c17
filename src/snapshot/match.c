/* Matches blocks in the order in which descriptions reach them. One that cannot stay with its field
 * takes the smallest free block that fits, so it never takes the only one that a later block could
 * have had. */
#include "snapshot/match.h"

#include "snapshot/data.h"

enum {
    /* What two statements must have in common to stand for each other. */
    MANNER = DEVSYM__ROLE_SENT | DEVSYM__ROLE_WRITTEN | DEVSYM__ROLE_KEPT | DEVSYM__ROLE_SCRATCH |
             DEVSYM__ROLE_UNSHARED
};

static uint32_t number_of(const devsym__side *side, uint64_t device, size_t *hint) {
    return (uint32_t)devsym__block_number(&side->table->blocks, device, hint);
}

static const devsym__block *block_of(const devsym__side *side, uint32_t number) {
    return &side->table->blocks.items[number];
}

static devsym_status start_side(devsym__side *side) {
    const size_t count = side->table->blocks.count;
    side->roles = devsym__allocate_zeroed(count, sizeof *side->roles);
    side->partners = devsym__allocate(count, sizeof *side->partners);
    if (!side->roles || !side->partners) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    size_t hint = 0;
    DEVSYM__EACH(record, &side->table->records) {
        if (devsym__is_owning(record)) {
            const uint32_t number = number_of(side, record->start, &hint);
            side->roles[number] |= block_of(side, number)->flags & DEVSYM__BLOCK_ROOT
                                       ? DEVSYM__ROLE_ROOT
                                       : record->roles;
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__start_match(devsym__match *match, devsym__transport *transport) {
    DEVSYM__TRY(start_side(&match->saved));
    DEVSYM__TRY(start_side(&match->old));
    return devsym__identify_inputs(transport, &match->saved, &match->old);
}

void devsym__match_destroy(devsym__match *match) {
    const devsym__side *const sides[] = {&match->saved, &match->old};
    for (size_t i = 0; i < 2; i++) {
        devsym__recycle(sides[i]->roles);
        devsym__recycle(sides[i]->partners);
        free(sides[i]->identities);
    }
}

const devsym__record *devsym__find_counterpart(devsym__match *match, const devsym__record *saved) {
    const uint32_t holder = number_of(&match->saved, saved->address, &match->hints[0]);
    if (match->saved.partners[holder] == DEVSYM__NO_NUMBER) {
        return NULL;
    }
    const uint64_t shift = block_of(&match->old, match->saved.partners[holder])->device -
                           block_of(&match->saved, holder)->device;
    const uint64_t field = devsym__field_of(saved) + shift;
    const devsym__record *old =
        devsym__record_at(&match->old.table->records, field, saved->roles, &match->hints[1]);
    return old && !old->is_hidden &&
                   (old->is_repeated || old->site == saved->site ||
                    old->site->kind == saved->site->kind) &&
                   (saved->roles & ~old->roles & (MANNER | DEVSYM__RECORDED_ROLES)) == 0
               ? old
               : NULL;
}

bool devsym__has_same_fields(devsym__match *match) {
    size_t count = 0, hint = 0;
    DEVSYM__EACH(old, &match->old.table->records) {
        count += old->roles && !old->is_hidden;
    }
    DEVSYM__EACH(saved, &match->saved.table->records) {
        const devsym__record *old = devsym__find_counterpart(match, saved);
        if (!old || old->site != saved->site || saved->room_bytes > old->room_bytes ||
            !saved->start != !old->start ||
            ((saved->roles & DEVSYM__ROLE_FIXED) && saved->size_bytes != old->size_bytes) ||
            ((saved->roles & DEVSYM__ROLE_WORD) && saved->value != old->value)) {
            return false;
        }
        if (saved->roles & DEVSYM__ROLE_WORD) {
            continue;
        }
        const uint32_t target = saved->start ? number_of(&match->saved, saved->start, &hint) : 0;
        const uint64_t shift = saved->start
                                   ? block_of(&match->old, match->saved.partners[target])->device -
                                         block_of(&match->saved, target)->device
                                   : 0;
        if (saved->start + shift != old->start || saved->value + shift != old->value) {
            return false;
        }
    }
    return count == match->saved.table->records.count;
}

/* ---- The search ----------------------------------------------------------------------------- */

/* An old block. Those with one key may stand for each other. */
typedef struct {
    uint64_t sort_key; /* the size, and then the key */
    uint64_t size_bytes;
    uint32_t number;
    uint32_t next; /* if it is taken, none before this index is free */
} candidate;

typedef struct {
    devsym__match *match;
    devsym__match_rule rule;
    uint64_t *keys;                       /* by old block; 0 if nothing describes it */
    DEVSYM__VECTOR(candidate) candidates; /* sorted by key and size; listed when first needed */
    size_t hints[2];
} matcher;

static uint64_t identity_in(const devsym__side *side, uint32_t number) {
    return side->identities ? side->identities[number] : 0;
}

static uint64_t key_of(const matcher *self, const devsym__record *record, uint64_t identity) {
    const devsym__site *site = record->site;
    const devsym_type *type = devsym__site_type(site);
    const uint64_t elements =
        type ? (uint64_t)type : devsym__mix(site->element_bytes, site->alignment);
    return identity
               ? identity
               : devsym__mix(self->rule == DEVSYM__MATCH_BY_ELEMENTS ? elements : (uint64_t)site,
                             record->roles & MANNER);
}

static devsym_status list_candidates(matcher *self) {
    const devsym__side *old = &self->match->old;
    self->keys = devsym__allocate_zeroed(old->table->blocks.count, sizeof *self->keys);
    DEVSYM__TRY(DEVSYM__NEED(self->keys));
    size_t hint = 0;
    DEVSYM__EACH(record, &old->table->records) {
        const uint32_t number = devsym__is_owning(record) && record->room_bytes > 0
                                    ? number_of(old, record->start, &hint)
                                    : DEVSYM__NO_NUMBER;
        if (number != DEVSYM__NO_NUMBER && !(block_of(old, number)->flags & DEVSYM__BLOCK_ROOT) &&
            !self->keys[number]) {
            const uint64_t size_bytes = block_of(old, number)->size_bytes;
            self->keys[number] = key_of(self, record, identity_in(old, number));
            DEVSYM__TRY(
                DEVSYM__PUSH(&self->candidates, (candidate){size_bytes, size_bytes, number, 0}));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->candidates));
    DEVSYM__EACH(item, &self->candidates) {
        item->sort_key = self->keys[item->number];
    }
    return DEVSYM__SORT(&self->candidates);
}

/* The smallest free block with this key that is large enough, or DEVSYM__NO_NUMBER. */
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
           self->match->old.partners[candidates[found].number] != DEVSYM__NO_NUMBER) {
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

/* A download cannot move a container's pointer, nor one that lies in an input, nor lower a count
 * beside it. */
static bool is_fixed(const devsym__match *match, size_t entry, const devsym__record *record) {
    const devsym__root *root = devsym__root_above(match->tape, entry);
    const bool is_in_root = record->address - root->device < root->type->size_bytes;
    return (record->roles & (DEVSYM__ROLE_OWNS | DEVSYM__ROLE_SCRATCH)) == DEVSYM__ROLE_OWNS &&
           ((record->roles & DEVSYM__ROLE_FIXED) ||
            (devsym__statement_of(match->tape, entry)->key.inherited & DEVSYM__OPTION_INPUT) ||
            (is_in_root ? root->is_const
                        : devsym__is_input(&match->saved, number_of(&match->saved, record->address,
                                                                    &(size_t){match->hints[0]}))));
}

static bool may_stay(const matcher *self, uint32_t saved, uint32_t old, bool must_stay) {
    const devsym__match *match = self->match;
    if (old == DEVSYM__NO_NUMBER || match->old.partners[old] != DEVSYM__NO_NUMBER) {
        return false;
    }
    const devsym__block *is = block_of(&match->saved, saved), *was = block_of(&match->old, old);
    const uint64_t identity = identity_in(&match->saved, saved);
    const bool may_be_larger = !must_stay && self->rule == DEVSYM__MATCH_BY_FIELD;
    return !((is->flags ^ was->flags) & (DEVSYM__BLOCK_ROOT | DEVSYM__BLOCK_SCRATCH)) &&
           (may_be_larger ? is->size_bytes <= was->size_bytes
                          : is->size_bytes == was->size_bytes) &&
           (!identity || identity == match->old.identities[old]);
}

/* Gives the field's target an old block, unless it has one. */
static devsym_status match_target(matcher *self, size_t entry, const devsym__record *record,
                                  bool *is_found) {
    devsym__match *match = self->match;
    const uint32_t saved = number_of(&match->saved, record->start, &self->hints[0]);
    const bool must_stay = is_fixed(match, entry, record),
               is_owning = record->roles & DEVSYM__ROLE_OWNS;
    if (match->saved.partners[saved] != DEVSYM__NO_NUMBER && !must_stay) {
        return DEVSYM_OK;
    }
    /* A pool is matched by its own field, whichever pointer leads into it first. */
    if ((match->saved.roles[saved] & ~record->roles & DEVSYM__ROLE_POOL) && !must_stay) {
        return DEVSYM_OK;
    }
    const devsym__record *counterpart = devsym__find_counterpart(match, record);
    uint32_t old = counterpart && counterpart->start
                       ? number_of(&match->old, counterpart->start, &self->hints[1])
                       : DEVSYM__NO_NUMBER;
    if (match->saved.partners[saved] != DEVSYM__NO_NUMBER) {
        *is_found = match->saved.partners[saved] == old;
        return DEVSYM_OK;
    }
    const uint64_t size_bytes = block_of(&match->saved, saved)->size_bytes;
    match->changes_sizes |=
        old == DEVSYM__NO_NUMBER || block_of(&match->old, old)->size_bytes != size_bytes;
    if (!may_stay(self, saved, old, must_stay)) {
        const uint64_t identity = identity_in(&match->saved, saved);
        *is_found = !must_stay && (identity || self->rule != DEVSYM__MATCH_BY_FIELD) &&
                    (is_owning || old != DEVSYM__NO_NUMBER);
        if (!*is_found) {
            return DEVSYM_OK;
        }
        if (!self->keys) {
            DEVSYM__TRY(list_candidates(self));
        }
        /* A view says nothing of its target, which is taken to be like the one that it had. */
        old = find_best_fit(self, is_owning ? key_of(self, record, identity) : self->keys[old],
                            size_bytes);
    }
    *is_found = old != DEVSYM__NO_NUMBER;
    if (*is_found) {
        match->saved.partners[saved] = old;
        match->old.partners[old] = saved;
    }
    return DEVSYM_OK;
}

static devsym_status match_targets(matcher *self, bool of_views, bool *is_found) {
    const devsym__tape *tape = self->match->tape;
    for (size_t i = 0, hint = 0;
         *is_found && i < tape->entries.count && (!of_views || (tape->roles & DEVSYM__ROLE_VIEW));
         i++) {
        devsym__record record = devsym__record_of(tape, i, NULL);
        if ((record.roles & DEVSYM__ROLE_POINTER) &&
            ((record.roles & DEVSYM__ROLE_VIEW) != 0) == of_views) {
            /* The tape has no target for a pointer that a count of 0 hides. */
            record.start = record.start ? record.start
                                        : devsym__record_at(&self->match->saved.table->records,
                                                            record.address, record.roles, &hint)
                                              ->start;
            if (record.start) {
                DEVSYM__TRY(match_target(self, i, &record, is_found));
            }
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__find_match(devsym__match *match, devsym__match_rule rule, bool *is_found) {
    memset(match->saved.partners, 0xff, match->saved.table->blocks.count * sizeof(uint32_t));
    memset(match->old.partners, 0xff, match->old.table->blocks.count * sizeof(uint32_t));
    DEVSYM__EACH(root, &match->tape->roots) {
        const uint32_t saved = number_of(&match->saved, root->device, NULL);
        const uint32_t old = number_of(&match->old, root->symbol->root->content.start, NULL);
        match->saved.partners[saved] = old;
        match->old.partners[old] = saved;
    }
    matcher self = {.match = match, .rule = rule};
    match->changes_sizes = false;
    *is_found = true;
    DEVSYM__SCOPE(&self.keys, &self.candidates);
    DEVSYM__TRY(match_targets(&self, false, is_found));
    return match_targets(&self, true, is_found);
}
