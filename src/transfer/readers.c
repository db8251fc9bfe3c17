/* Finds the visits whose descriptions can read a range of host memory, so that a range's transfer
 * can check the counts in it without running every description.
 *
 * A local description reads only its own object, so it is a reader only if the range lies in that.
 * Any other may also read what its pointers and its context lead to, as `t->length[i]` does. So the
 * search goes backwards from the range, along the pointers and contexts that lead to it. From an
 * element of an array it goes on only to the objects that point to the array, since no description
 * looks for a count in a neighbouring element. */
#include "transfer/readers.h"

#include "base/hash.h"
#include "base/index.h"

typedef struct {
    uint32_t key; /* the number of a visit */
    bool is_open; /* the search goes on from it, to all that leads to its objects */

} reader;

typedef struct {
    const devsym__shape *shape;
    devsym__hash found; /* the readers, in the order found */
} search;

devsym_status devsym__index_leads(devsym__shape *shape, devsym__workers *workers) {
    const devsym__tape *tape = &shape->tape;
    if (shape->leads.count > 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&shape->leads, tape->entries.count));
    for (uint32_t i = 0; i < tape->entries.count; i++) {
        const devsym__step step = devsym__step_at(tape, i);
        /* Details have a context in the place of a start. */
        if (step.start && ((step.statement->roles & (DEVSYM__ROLE_OWNS | DEVSYM__ROLE_VIEW)) ||
                           !step.statement->key.site)) {
            const uint64_t size_bytes =
                step.statement->roles & DEVSYM__ROLE_OWNS ? step.room_bytes : 1;
            shape->leads.items[shape->leads.count++] =
                (devsym__interval){step.start, step.start + size_bytes, i, 0};
        }
    }
    return devsym__seal_intervals(&shape->leads, workers);
}

static bool reads_far(const devsym__visit *visit) {
    return !(visit->traits & (DEVSYM__TRAIT_LOCAL | DEVSYM__TRAIT_RIGID));
}

static devsym_status index_visits(devsym__shape *shape, devsym__workers *workers) {
    const devsym__tape *tape = &shape->tape;
    if (shape->objects.count > 0) {
        return DEVSYM_OK;
    }
    shape->far_readers.count = 0;
    DEVSYM__TRY(DEVSYM__RESERVE(&shape->far_readers, DEVSYM__MAX_CONSTANT_READERS + 1));
    DEVSYM__TRY(DEVSYM__RESERVE(&shape->objects, tape->visits.count));
    for (uint32_t i = 0; i < tape->visits.count; i++) {
        const devsym__range objects = devsym__objects_of(tape, &tape->visits.items[i]);
        shape->objects.items[shape->objects.count++] =
            (devsym__interval){objects.start, devsym__end_of(objects), i, 0};
        if (reads_far(&tape->visits.items[i]) &&
            shape->far_readers.count <= DEVSYM__MAX_CONSTANT_READERS) {
            shape->far_readers.items[shape->far_readers.count++] = i;
        }
    }
    return devsym__seal_intervals(&shape->objects, workers);
}

/* A visit that was found before moves to the end of the list if the search must now go on from it.
 */
static devsym_status add(search *self, size_t number, bool is_open) {
    const reader added = {(uint32_t)number, is_open};
    reader *known = DEVSYM__HASH_FIND(self->found, added.key);
    if (known && (known->is_open || !is_open)) {
        return DEVSYM_OK;
    }
    if (known) {
        devsym__hash_remove(&self->found, known);
    }
    return DEVSYM__NEED(DEVSYM__HASH_ADD(&self->found, added));
}

/* Adds the visits that were given the context in the entry `details`. They all come after that
 * entry, in the same symbol's part of the tape. */
static devsym_status add_context_users(search *self, size_t details, bool is_open) {
    const devsym__tape *tape = &self->shape->tape;
    const devsym__root *root = devsym__root_above(tape, details);
    for (size_t i = devsym__visit_of(tape, details); i < tape->visits.count; i++) {
        const devsym__visit *visit = &tape->visits.items[i];
        if (visit->parent > details && devsym__root_above(tape, visit->parent) != root) {
            break;
        }
        if (visit->context == details && reads_far(visit)) {
            DEVSYM__TRY(add(self, i, is_open));
        }
    }
    return DEVSYM_OK;
}

static devsym_status add_leads(search *self, devsym__range range, bool is_open) {
    const devsym__tape *tape = &self->shape->tape;
    DEVSYM__EACH_MEETING(hit, &self->shape->leads, range.start, range.size_bytes) {
        if (tape->entries.items[hit->value].statement == 0) {
            DEVSYM__TRY(add_context_users(self, hit->value, false));
        } else if (!(devsym__roles_of(tape, hit->value) & DEVSYM__ROLE_ROOT)) {
            DEVSYM__TRY(add(self, devsym__visit_of(tape, hit->value), is_open));
        }
    }
    return DEVSYM_OK;
}

/* Whether the range lies only in arrays of floating-point numbers. */
static bool holds_no_count(const devsym__shape *shape, devsym__range host) {
    bool is_found = false;
    DEVSYM__EACH_MEETING(hit, &shape->leads, host.start, host.size_bytes) {
        const devsym__statement *statement = devsym__statement_of(&shape->tape, hit->value);
        if (statement->roles & DEVSYM__ROLE_OWNS) {
            if (!(statement->key.site->flags & DEVSYM__SITE_FLOATING)) {
                return false;
            }
            is_found = true;
        }
    }
    return is_found;
}

static devsym_status find(search *self, devsym__range host) {
    const devsym__shape *shape = self->shape;
    const devsym__tape *tape = &shape->tape;
    const bool has_many = shape->far_readers.count > DEVSYM__MAX_CONSTANT_READERS;
    DEVSYM__EACH_MEETING(hit, &shape->objects, host.start, host.size_bytes) {
        DEVSYM__TRY(add(self, hit->value, has_many));
    }
    if (!tape->follows_pointers || (!self->found && holds_no_count(shape, host))) {
        return DEVSYM_OK;
    }
    if (has_many) {
        DEVSYM__TRY(add_leads(self, host, true));
    }
    for (size_t i = 0; !has_many && i < shape->far_readers.count; i++) {
        DEVSYM__TRY(add(self, shape->far_readers.items[i], false));
    }
    /* The list grows during this loop. A description that follows pointers may run only once those
     * are known to be unchanged, so the visit that leads to it becomes a reader too. */
    for (const reader *next = NULL; (next = devsym__hash_next(self->found, next));) {
        const devsym__visit *visit = &tape->visits.items[next->key];
        const bool is_alone = tape->entries.items[visit->parent].size_bytes ==
                              devsym__type_of_visit(tape, visit)->size_bytes;
        const bool is_root = devsym__roles_of(tape, visit->parent) & DEVSYM__ROLE_ROOT;
        if (next->is_open) {
            DEVSYM__TRY(add_leads(self, devsym__objects_of(tape, visit), is_alone));
        }
        if (!is_root && (has_many ? devsym__reads_anywhere(tape) : reads_far(visit))) {
            DEVSYM__TRY(add(self, devsym__visit_of(tape, visit->parent), false));
        }
    }
    return DEVSYM_OK;
}

static int compare_numbers(const void *first, const void *second) {
    return (*(const uint32_t *)first > *(const uint32_t *)second) -
           (*(const uint32_t *)first < *(const uint32_t *)second);
}

devsym_status devsym__find_readers(devsym__shape *shape, devsym__range host,
                                   devsym__visit_numbers *readers, devsym__workers *workers) {
    search self = {shape, NULL};
    DEVSYM__TRY(index_visits(shape, workers));
    if (shape->tape.follows_pointers) {
        DEVSYM__TRY(devsym__index_leads(shape, workers));
    }
    devsym_status status = find(&self, host);
    for (const reader *next = NULL;
         status == DEVSYM_OK && (next = devsym__hash_next(self.found, next));) {
        status = DEVSYM__PUSH(readers, next->key);
    }
    devsym__hash_clear(&self.found);
    if (readers->count > 1) {
        qsort(readers->items, readers->count, sizeof *readers->items, compare_numbers);
    }
    return status;
}
