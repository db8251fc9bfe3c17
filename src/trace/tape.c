/* Searches a tape, and writes its strips out in full. */
#include "trace/tape.h"

#include <inttypes.h>

devsym_status devsym__refuse_null(const devsym__step *step, devsym_status refusal) {
    return DEVSYM__FAIL(
        refusal, "is NULL but its %s is %" PRIu64 "%s", step->size_bytes ? "count" : "capacity",
        (step->size_bytes ? step->size_bytes : step->room_bytes) / step->statement->element_bytes,
        refusal == DEVSYM_ERROR_DEVICE_DATA ? DEVSYM__READ_AND_GROW : "");
}

bool devsym__reads_anywhere(const devsym__tape *tape) {
    for (size_t i = 0; tape->follows_pointers && i < tape->statements.count; i++) {
        const devsym__statement *statement = &tape->statements.items[i];
        if (statement->type &&
            !(statement->type_traits & (DEVSYM__TRAIT_LOCAL | DEVSYM__TRAIT_RIGID))) {
            return true;
        }
    }
    return false;
}

size_t devsym__visit_of(const devsym__tape *tape, size_t entry) {
    size_t low = 0;
    for (size_t count = tape->visits.count; count > 1; count -= count / 2) {
        low += tape->visits.items[low + count / 2].first_entry <= entry ? count / 2 : 0;
    }
    return low;
}

const devsym__root *devsym__root_above(const devsym__tape *tape, size_t entry) {
    size_t low = 0;
    for (size_t count = tape->roots.count; count > 1; count -= count / 2) {
        low += tape->roots.items[low + count / 2].entry <= entry ? count / 2 : 0;
    }
    return &tape->roots.items[low];
}

static bool holds(const devsym__tape *tape, size_t entry, devsym__range range) {
    const devsym__step step = devsym__step_at(tape, entry);
    return (step.statement->roles & DEVSYM__ROLE_OWNS) && step.start &&
           devsym__range_holds((devsym__range){step.start, step.room_bytes}, range);
}

size_t devsym__holder_near(const devsym__tape *tape, const devsym__visit *visit, size_t entry,
                           devsym__range range, size_t *latest) {
    enum {
        TRIED_ENTRIES = 16
    };
    if (holds(tape, visit->parent, range)) {
        return visit->parent;
    }
    if (*latest >= visit->first_entry && holds(tape, *latest, range)) {
        return *latest;
    }
    for (size_t i = 0; i < TRIED_ENTRIES && visit->first_entry + i < entry; i++) {
        if (holds(tape, entry - 1 - i, range)) {
            return *latest = entry - 1 - i;
        }
        if (holds(tape, visit->first_entry + i, range)) {
            return *latest = visit->first_entry + i;
        }
    }
    return DEVSYM__NO_ENTRY;
}

typedef struct {
    const devsym__tape *from;
    devsym__tape *to;
    uint32_t *numbers; /* the new number of each old entry */
} unroller;

static void copy_entries(const unroller *self, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        const size_t number = self->numbers[i] = (uint32_t)self->to->entries.count++;
        self->to->entries.items[number] = self->from->entries.items[i];
        self->to->places.items[number] = self->from->places.items[i];
    }
}

static void unroll_column(const unroller *self, const devsym__visit *strip, size_t column,
                          size_t cell) {
    const devsym__tape *from = self->from;
    const uint64_t stride_bytes = devsym__type_of_visit(from, strip)->size_bytes;
    const devsym__statement *statement = devsym__statement_of(from, strip->first_entry + column);
    devsym__entry entry = from->entries.items[strip->first_entry + column];
    devsym__place place = from->places.items[strip->first_entry + column];
    for (size_t i = 0; i < strip->object_count; i++) {
        if (statement->roles & DEVSYM__ROLE_POINTER) {
            entry.start = from->host_cells.items[cell + i];
            entry.size_bytes = entry.start ? statement->element_bytes : 0;
            place.start = from->device_cells.items[cell + i];
        }
        const size_t number = self->to->entries.count + i * strip->column_count + column;
        self->to->entries.items[number] = entry;
        self->to->places.items[number] = place;
        entry.field += stride_bytes;
        place.field += stride_bytes;
    }
}

/* Returns the end of the strip's own entries. A root's may follow them. */
static size_t unroll_strip(const unroller *self, const devsym__visit *strip, size_t end) {
    const devsym__tape *from = self->from;
    const uint64_t stride_bytes = devsym__type_of_visit(from, strip)->size_bytes;
    for (size_t column = 0, cell = strip->first_cell; column < strip->column_count; column++) {
        unroll_column(self, strip, column, cell);
        const bool has_cells =
            devsym__roles_of(from, strip->first_entry + column) & DEVSYM__ROLE_POINTER;
        cell += has_cells ? strip->object_count : 0;
    }
    const devsym__entry *columns = &from->entries.items[strip->first_entry];
    size_t i = strip->first_entry;
    for (; i < end && !(devsym__roles_of(from, i) & DEVSYM__ROLE_ROOT); i++) {
        const devsym__entry entry = from->entries.items[i];
        const size_t object = (entry.field - strip->address) / stride_bytes;
        size_t column = 0;
        while (columns[column].field != entry.field - object * stride_bytes ||
               columns[column].statement != entry.statement) {
            column++;
        }
        self->numbers[i] =
            (uint32_t)(self->to->entries.count + object * strip->column_count + column);
    }
    self->to->entries.count += (size_t)strip->object_count * strip->column_count;
    return i;
}

devsym_status devsym__unroll(const devsym__tape *from, devsym__tape *to) {
    *to = (devsym__tape){
        .roles = from->roles, .traits = from->traits, .follows_pointers = from->follows_pointers};
    DEVSYM__SCOPED uint32_t *numbers = devsym__allocate(from->entries.count, sizeof *numbers);
    DEVSYM__TRY(DEVSYM__NEED(numbers));
    const unroller self = {from, to, numbers};
    const size_t entry_count = from->entries.count + from->other_statement_count;
    DEVSYM__TRY(DEVSYM__RESERVE(&to->entries, entry_count));
    DEVSYM__TRY(DEVSYM__RESERVE(&to->places, entry_count));
    DEVSYM__TRY(DEVSYM__APPEND(&to->roots, from->roots.items, from->roots.count));
    DEVSYM__TRY(DEVSYM__APPEND(&to->statements, from->statements.items, from->statements.count));
    DEVSYM__TRY(DEVSYM__APPEND(&to->visits, from->visits.items, from->visits.count));
    DEVSYM__TRY(DEVSYM__APPEND(&to->crowds, from->crowds.items, from->crowds.count));
    size_t done = 0;
    for (size_t i = 0; i < from->visits.count; i++) {
        const devsym__visit *old = &from->visits.items[i];
        copy_entries(&self, done, old->first_entry);
        to->visits.items[i] = (devsym__visit){.address = old->address,
                                              .object_count = old->object_count,
                                              .parent = numbers[old->parent],
                                              .context = numbers[old->context],
                                              .first_entry = (uint32_t)to->entries.count,
                                              .traits = old->traits};
        done = old->column_count ? unroll_strip(&self, old, devsym__end_of_visit(from, i))
                                 : old->first_entry;
    }
    copy_entries(&self, done, from->entries.count);
    to->places.count = to->entries.count;
    DEVSYM__EACH(root, &to->roots) {
        root->entry = numbers[root->entry];
    }
    return DEVSYM_OK;
}

void devsym__tape_destroy(devsym__tape *tape) {
    devsym__recycle(tape->roots.items);
    devsym__recycle(tape->statements.items);
    devsym__recycle(tape->entries.items);
    devsym__recycle(tape->places.items);
    devsym__recycle(tape->visits.items);
    devsym__recycle(tape->crowds.items);
    devsym__recycle(tape->host_cells.items);
    devsym__recycle(tape->device_cells.items);
    *tape = (devsym__tape){0};
}

size_t devsym__next_view_beside(const devsym__tape *tape, size_t entry, size_t last) {
    const size_t step = last >= entry ? 1 : SIZE_MAX;
    size_t next = last + step;
    next +=
        next < tape->entries.count && !tape->entries.items[next].statement ? step : 0; /* details */
    if (next < tape->entries.count && (devsym__roles_of(tape, next) & DEVSYM__ROLE_VIEW)) {
        return next;
    }
    return step == 1 && (devsym__roles_of(tape, entry - 1) & DEVSYM__ROLE_VIEW) ? entry - 1
                                                                                : DEVSYM__NO_ENTRY;
}

bool devsym__share_object(const devsym__tape *tape, size_t first, size_t second) {
    const devsym__visit *visit = &tape->visits.items[devsym__visit_of(tape, first)];
    const uint64_t size_bytes = devsym__type_of_visit(tape, visit)->size_bytes;
    return visit->column_count == 0 &&
           (tape->entries.items[first].field - visit->address) / size_bytes ==
               (tape->entries.items[second].field - visit->address) / size_bytes;
}

bool devsym__has_free_view(const devsym__tape *tape) {
    bool has_any = false;
    DEVSYM__EACH(statement, &tape->statements) {
        has_any |=
            (statement->roles & (DEVSYM__ROLE_VIEW | DEVSYM__ROLE_FIXED)) == DEVSYM__ROLE_VIEW;
    }
    return has_any;
}
