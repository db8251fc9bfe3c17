/* After the host has changed shape, finds whose old contents each kept target must have.
 *
 * An output stays with its host array: the one with the same start or, failing that, the part that
 * its field's old and new arrays have in common. If they have none but are of one size, it stays
 * with its field. Scratch has no host array, and stays with its field.
 *
 * A field is known by its host address. Where its holder has moved, it is known by its index in the
 * array that took the old one's place, which is too weak for an output that has nothing in common.
 */
#include "transfer/inherit.h"

typedef struct {
    devsym__inheritance *inheritance;
    devsym__table *old;
    devsym__index by_start, by_field; /* host addresses -> the numbers of kept records */
    bool *is_claimed;                 /* for each record */
    /* The kept entries that have no old contents yet. */
    DEVSYM__VECTOR(devsym__bequest) waiting;
} matcher;

static devsym_status index_records(matcher *self) {
    const devsym__survey *survey = &self->inheritance->survey;
    const uint64_t mark = ++self->inheritance->engine->last_id;
    DEVSYM__EACH(party, self->inheritance->resent) {
        party->mapping->mark = mark;
    }
    size_t hints[2] = {0, 0};
    for (size_t i = 0; i < self->old->records.count; i++) {
        const devsym__record *record = &self->old->records.items[i];
        self->is_claimed[i] = !(record->roles & DEVSYM__ROLE_KEPT) || !record->start ||
                              devsym__owner_of(survey, record->address)->mark == mark;
        if (self->is_claimed[i]) {
            continue;
        }
        const devsym__block *holder =
            devsym__block_at(&self->old->blocks, record->address, &hints[0]);
        const devsym__block *target =
            devsym__block_at(&self->old->blocks, record->start, &hints[1]);
        if (holder->host) {
            DEVSYM__TRY(
                devsym__index_add(&self->by_field, devsym__host_in(holder, record->address), i));
        }
        if (target && target->host) {
            DEVSYM__TRY(
                devsym__index_add(&self->by_start, devsym__host_in(target, record->start), i));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->by_start));
    return DEVSYM__SORT(&self->by_field);
}

static devsym__step step_of(devsym__bequest heir) {
    return devsym__step_at(devsym__tape_of(heir.draft), heir.entry);
}

/* From an output's old start to its new one, on the host; or 0 if the two arrays do not overlap. */
static int64_t distance_moved(const matcher *self, const devsym__record *record,
                              devsym__step step) {
    const devsym__block *block = devsym__block_at(&self->old->blocks, record->start, NULL);
    const uint64_t start = block && block->host ? devsym__host_in(block, record->start) : 0;
    return start && start < step.start + step.room_bytes && step.start < start + record->room_bytes
               ? (int64_t)(step.start - start)
               : 0;
}

/* Whether a record that is found by its field can be the heir's. */
static bool suits(const matcher *self, const devsym__record *record, devsym__bequest heir) {
    const devsym__step step = step_of(heir);
    if (self->is_claimed[record - self->old->records.items] ||
        ((record->roles ^ step.statement->roles) & DEVSYM__ROLE_SCRATCH)) {
        return false;
    }
    if (record->roles & DEVSYM__ROLE_SCRATCH) {
        return record->site == step.statement->key.site;
    }
    return record->room_bytes == step.room_bytes || distance_moved(self, record, step) != 0;
}

/* Symbols that were uploaded apart each have a copy of what they share, so a symbol's own comes
 * first, and then the largest. */
static const devsym__record *look_up(const matcher *self, devsym__bequest heir, bool is_by_start) {
    const devsym__step step = step_of(heir);
    const devsym__index *index = is_by_start ? &self->by_start : &self->by_field;
    const uint64_t key =
        is_by_start ? step.start : devsym__anchor_of(step.statement->roles, step.field);
    const devsym__mapping *own =
        devsym__root_above(devsym__tape_of(heir.draft), heir.entry)->symbol->mapping;
    const devsym__record *best = NULL;
    for (size_t rank = DEVSYM__RANK(index, key); rank > 0 && index->items[rank - 1].key == key;
         rank--) {
        const devsym__record *record = &self->old->records.items[index->items[rank - 1].value];
        if (!is_by_start && !suits(self, record, heir)) {
            continue;
        }
        const bool is_own = devsym__owner_of(&self->inheritance->survey, record->address) == own;
        if (is_own && record->room_bytes >= step.room_bytes) {
            return record;
        }
        best = !best || is_own ? record : best;
    }
    return best;
}

static devsym_status bequeath(matcher *self, devsym__bequest *heir, const devsym__record *record) {
    heir->record = record;
    if (!record) {
        return DEVSYM_OK;
    }
    self->is_claimed[record - self->old->records.items] = true;
    heir->moved_bytes = distance_moved(self, record, step_of(*heir));
    return DEVSYM__PUSH(&self->inheritance->bequests, *heir);
}

/* ---- Fields whose holders have moved -------------------------------------------------------- */

/* The target that starts last at or before an address, if it reaches `start`; else NULL. */
static const devsym__target *target_near(const devsym__draft *draft, uint64_t start,
                                         uint64_t last) {
    const size_t rank = DEVSYM__RANK(&draft->targets, 2 * last + 1);
    const devsym__target *target = rank > 0 ? &draft->targets.items[rank - 1] : NULL;
    return target && devsym__end_of(devsym__range_of_target(draft, *target)) > start ? target
                                                                                     : NULL;
}

/* Where an entry's target was on the device: at its host address, or else where its field led,
 * unless that memory is still in use. `record` is the field's, or NULL. */
static uint64_t find_former(const matcher *self, const devsym__draft *draft, devsym__step step,
                            const devsym__record *record) {
    DEVSYM__EACH_MEETING(hit, &self->old->hosts, step.start, 1) {
        return self->old->blocks.items[hit->value].device + (step.start - hit->start);
    }
    const devsym__block *block = record && devsym__has_target(record)
                                     ? devsym__block_at(&self->old->blocks, record->start, NULL)
                                     : NULL;
    const bool is_in_use = block && block->host &&
                           target_near(draft, block->host, block->host + block->size_bytes - 1);
    return block && !is_in_use ? record->start : 0;
}

/* The old record of an entry's field, by where its holder was. */
static const devsym__record *find_counterpart(const matcher *self, const devsym__draft *draft,
                                              size_t entry, const uint64_t *formers,
                                              size_t *latest) {
    const devsym__tape *tape = devsym__tape_of(draft);
    const devsym__step step = devsym__step_at(tape, entry);
    const uint64_t anchor = devsym__anchor_of(step.statement->roles, step.field);
    size_t holder = devsym__holder_near(tape, &tape->visits.items[devsym__visit_of(tape, entry)],
                                        entry, (devsym__range){anchor, 1}, latest);
    if (holder == DEVSYM__NO_ENTRY) {
        const devsym__target *target = target_near(draft, anchor, anchor);
        holder = target ? target->entry : entry;
    }
    const devsym__record *record =
        formers[holder]
            ? devsym__record_at(&self->old->records,
                                formers[holder] + (step.field - tape->entries.items[holder].start),
                                step.statement->roles, NULL)
            : NULL;
    return record && record->site == step.statement->key.site ? record : NULL;
}

/* `heir` is the first of a draft's that wait, in the order of their entries. `formers` is zeroed.
 */
static devsym_status match_by_index(matcher *self, devsym__bequest *heir, uint64_t *formers) {
    const devsym__draft *draft = heir->draft;
    const devsym__tape *tape = devsym__tape_of(draft);
    const devsym__bequest *const end = self->waiting.items + self->waiting.count;
    for (size_t i = 0, latest = 0; heir < end && heir->draft == draft; i++) {
        const devsym__step step = devsym__step_at(tape, i);
        const uint32_t roles = step.statement->roles;
        if (roles & DEVSYM__ROLE_ROOT) {
            formers[i] = devsym__root_above(tape, i)->device;
            continue;
        }
        const devsym__record *record =
            roles & DEVSYM__ROLE_OWNS ? find_counterpart(self, draft, i, formers, &latest) : NULL;
        formers[i] =
            (roles & DEVSYM__ROLE_OWNS) && step.start ? find_former(self, draft, step, record) : 0;
        if (heir->entry == i) {
            if (!heir->record && record && suits(self, record, *heir) &&
                ((roles & DEVSYM__ROLE_SCRATCH) || distance_moved(self, record, step) != 0)) {
                DEVSYM__TRY(bequeath(self, heir, record));
            }
            heir++;
        }
    }
    return DEVSYM_OK;
}

static devsym_status match_rest(matcher *self) {
    const devsym__draft *done = NULL;
    DEVSYM__EACH(heir, &self->waiting) {
        if (heir->record || heir->draft == done) {
            continue;
        }
        done = heir->draft;
        DEVSYM__TRY(devsym__index_hosts(&self->old->blocks, &self->old->hosts,
                                        self->inheritance->engine->workers));
        DEVSYM__SCOPED uint64_t *formers =
            devsym__allocate_zeroed(devsym__tape_of(done)->entries.count, sizeof *formers);
        DEVSYM__TRY(DEVSYM__NEED(formers));
        DEVSYM__TRY(match_by_index(self, heir, formers));
    }
    return DEVSYM_OK;
}

/* ---- The rounds ----------------------------------------------------------------------------- */

devsym_status devsym__find_bequests(devsym__inheritance *inheritance) {
    matcher self = {.inheritance = inheritance, .old = inheritance->survey.table};
    if (!self.old) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPE(&self.is_claimed, &self.by_start, &self.by_field, &self.waiting);
    self.is_claimed = devsym__allocate(self.old->records.count, sizeof *self.is_claimed);
    DEVSYM__TRY(DEVSYM__NEED(self.is_claimed));
    DEVSYM__TRY(index_records(&self));
    DEVSYM__EACH(draft, self.inheritance->drafts) {
        const devsym__tape *tape = devsym__tape_of(draft);
        for (size_t i = 0; (tape->roles & DEVSYM__ROLE_KEPT) && i < tape->entries.count; i++) {
            devsym__bequest heir = {draft, i, NULL, 0};
            const devsym__step step = step_of(heir);
            if ((step.statement->roles & DEVSYM__ROLE_KEPT) && step.room_bytes > 0) {
                DEVSYM__TRY(bequeath(&self, &heir, step.start ? look_up(&self, heir, true) : NULL));
                if (!heir.record) {
                    DEVSYM__TRY(DEVSYM__PUSH(&self.waiting, heir));
                }
            }
        }
    }
    DEVSYM__EACH(heir, &self.waiting) {
        DEVSYM__TRY(bequeath(&self, heir, look_up(&self, *heir, false)));
    }
    return memchr(self.is_claimed, false, self.old->records.count) ? match_rest(&self) : DEVSYM_OK;
}
