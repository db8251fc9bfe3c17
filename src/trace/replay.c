/* Compares what descriptions say now with a tape. A visit runs only once the pointers that lead to
 * it are known to be unchanged, so no description sees memory that may have been freed. */
#include "base/chunks.h"
#include "trace/interpreter.h"

#define DIFFERS DEVSYM_ERROR_SHAPE

typedef struct {
    devsym__interpreter base;
    const devsym__replaying *replaying;
    const devsym__statement *statements;
    const devsym__entry *next, *end; /* the running visit's entries that have not been met */
    const devsym__entry *enough;     /* reaching it ends the replay; may be NULL */
    /* From the running visit's recorded fields to those in the mirror, if one number does it. */
    uint64_t shift;
    bool has_shift;
    size_t first_visit, end_visit; /* a worker's share */
} replayer;

/* ---- Statements ----------------------------------------------------------------------------- */

DEVSYM__HOT bool has_same_target(devsym__step *step, uint32_t roles, const devsym__entry *entry,
                                 bool is_mirror) {
    if (!is_mirror) {
        if (!devsym__read_field(step, roles) || step->start != entry->start) {
            return false;
        }
    } else if (!entry->start &&
               !(roles & (DEVSYM__ROLE_COUNTED | DEVSYM__ROLE_FLEXIBLE | DEVSYM__ROLE_SCRATCH))) {
        step->size_bytes = step->room_bytes = 0;
    }
    if ((roles & DEVSYM__ROLE_STRING) && entry->start) {
        const char *text = (const char *)devsym__load_address(step->field);
        step->size_bytes = strnlen(text, entry->size_bytes) + 1;
    }
    return step->size_bytes == entry->size_bytes;
}

DEVSYM__HOT uint64_t expected_field(const replayer *self, const devsym__entry *entry) {
    if (!self->base.guide || self->has_shift) {
        return entry->field + self->shift;
    }
    const devsym__tape *tape = self->replaying->tape;
    return self->base.guide->copy_of(self->base.guide,
                                     tape->places.items[entry - tape->entries.items].field);
}

static bool has_same_details(replayer *self, const devsym__step *step,
                             const devsym__extent *extent) {
    const devsym__entry *details = self->next + 1;
    const devsym__statement_key key = step->statement->key;
    return step->lead_bytes == details->lead_bytes && step->room_bytes == details->size_bytes &&
           (!((key.options | key.inherited) & DEVSYM__OPTION_CONTEXT) ||
            devsym__context_below(&self->base, extent) ==
                devsym__context_for(&self->base, (const void *)details->context));
}

static devsym_status stop(replayer *self, const devsym__site *site) {
    if (site->kind == DEVSYM__KIND_NO_CONTEXT) {
        devsym__expect_null_context(&self->base, site, false);
        return DEVSYM_OK;
    }
    if (site->kind == DEVSYM__KIND_FAILURE && !(site->flags & DEVSYM__SITE_AT_LATEST)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION, "%s", site->text);
    }
    return self->next == self->enough ? DEVSYM_ERROR_CANCELLED : DIFFERS;
}

DEVSYM__HOT bool has_same_extent(devsym__step *step, const devsym__entry *entry,
                                 const devsym__extent *extent, bool is_mirror, uint32_t roles) {
    return devsym__measure(step, roles, extent) && has_same_target(step, roles, entry, is_mirror);
}

DEVSYM__HOT bool has_same_key(const devsym__statement *statement, const devsym__site *site,
                              const void *field, const devsym__extent *extent) {
    return devsym__has_key(statement,
                           devsym__key_of(site, field, extent, statement->key.inherited));
}

static devsym_status compare(replayer *self, const devsym__site *site, const void *field,
                             const devsym__extent *extent) {
    const devsym__entry *entry = self->next;
    const bool is_mirror = self->base.guide;
    if (entry >= self->end || self->statements[entry->statement].key.site != site) {
        return stop(self, site);
    }
    devsym__step step = {.statement = &self->statements[entry->statement],
                         .field = (uint64_t)field};
    const uint32_t roles = step.statement->roles;
    if (step.field != expected_field(self, entry) ||
        !has_same_key(step.statement, site, field, extent) ||
        !has_same_extent(&step, entry, extent, is_mirror, roles) ||
        ((roles & DEVSYM__ROLE_DETAILED) && !has_same_details(self, &step, extent))) {
        return DIFFERS;
    }
    self->next += roles & DEVSYM__ROLE_DETAILED ? 2 : 1;
    if (roles & DEVSYM__ROLE_MEMBER) {
        devsym__describe_member(&self->base, &step, extent);
    }
    return self->base.status;
}

__attribute__((noinline)) static int visit_any(devsym__tracer *tracer, const devsym__site *site,
                                               const void *field, const devsym__extent *extent) {
    replayer *self = (replayer *)tracer;
    if (self->base.status == DEVSYM_OK) {
        self->base.status = compare(self, site, field, extent);
    }
    return self->base.status != DEVSYM_OK;
}

/* Passes an unchanged statement of a common form, and leaves any other to visit_any. */
DEVSYM__HOT int visit(devsym__tracer *tracer, const devsym__site *site, const void *field,
                      const devsym__extent *extent, bool is_mirror) {
    replayer *self = (replayer *)tracer;
    const devsym__entry *entry = self->next;
    if (entry < self->end && self->base.status == DEVSYM_OK) {
        devsym__step step = {.statement = &self->statements[entry->statement],
                             .field = (uint64_t)field};
        if (step.field == (is_mirror ? expected_field(self, entry) : entry->field) &&
            has_same_key(step.statement, site, field, extent) &&
            DEVSYM__BY_FORM(step.statement->roles, has_same_extent, &step, entry, extent,
                            is_mirror)) {
            self->next = entry + 1;
            return 0;
        }
    }
    return visit_any(tracer, site, field, extent);
}

static int visit_on_host(devsym__tracer *tracer, const devsym__site *site, const void *field,
                         const devsym__extent *extent) {
    return visit(tracer, site, field, extent, false);
}

static int visit_on_mirror(devsym__tracer *tracer, const devsym__site *site, const void *field,
                           const devsym__extent *extent) {
    return visit(tracer, site, field, extent, true);
}

/* ---- Visits --------------------------------------------------------------------------------- */

/* A rigid description need not run: it is enough that its pointers and words are the same. */
DEVSYM__HOT bool has_same_field(const devsym__statement *statement, const devsym__entry *entry) {
    const uint32_t roles = statement->roles;
    if (roles & DEVSYM__ROLE_WORD) {
        return devsym__load_word(entry->field, statement->element_bytes) == entry->start;
    }
    if ((roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_SCRATCH)) != DEVSYM__ROLE_POINTER) {
        return true;
    }
    const bool is_hidden = (roles & DEVSYM__ROLE_COUNTED) && !entry->start;
    if (is_hidden && !(roles & DEVSYM__ROLE_ENDS)) {
        return true;
    }
    const uint64_t pointer = devsym__load_address(entry->field);
    const uint64_t lead_bytes = roles & DEVSYM__ROLE_DETAILED ? entry[1].lead_bytes : 0;
    return (is_hidden || pointer + lead_bytes == entry->start) &&
           (!(roles & DEVSYM__ROLE_ENDS) ||
            devsym__load_address(entry->field + sizeof pointer) - pointer == entry->size_bytes);
}

DEVSYM__HOT devsym_status compare_fields(replayer *self) {
    for (const devsym__entry *entry = self->next, *end = self->end; entry < end; entry++) {
        if (!has_same_field(&self->statements[entry->statement], entry)) {
            self->next = entry;
            return DIFFERS;
        }
    }
    return DEVSYM_OK;
}

static devsym_status compare_strip(replayer *self, const devsym__visit *strip) {
    const devsym__tape *tape = self->replaying->tape;
    const uint64_t stride_bytes = devsym__type_of_visit(tape, strip)->size_bytes;
    size_t cell = strip->first_cell;
    for (const devsym__entry *end = self->next + strip->column_count; self->next < end;
         self->next++) {
        if (!(self->statements[self->next->statement].roles & DEVSYM__ROLE_POINTER)) {
            continue;
        }
        uint64_t differences = 0;
        for (size_t i = 0; i < strip->object_count; i++) {
            differences |= devsym__load_address(self->next->field + i * stride_bytes) ^
                           tape->host_cells.items[cell + i];
        }
        if (differences) {
            return DIFFERS;
        }
        cell += strip->object_count;
    }
    return DEVSYM_OK;
}

static devsym_status describe_visit(replayer *self, const devsym__visit *visit) {
    const devsym__tape *tape = self->replaying->tape;
    const devsym__guide *mirror = self->base.guide;
    self->has_shift = visit->traits & DEVSYM__TRAIT_INSIDE;
    if (mirror) {
        const uint64_t device = visit->address + devsym__shift_of(tape, visit->parent);
        self->shift = mirror->copy_of(mirror, device) - visit->address;
    }
    const void *context = (const void *)tape->entries.items[visit->context].context;
    self->base.tracer.context = devsym__context_for(&self->base, context);
    devsym__describe(&self->base, devsym__type_of_visit(tape, visit), visit->address + self->shift,
                     visit->object_count);
    DEVSYM__TRY(self->base.status);
    /* The next symbol's root may follow the visit's own entries. */
    const bool is_complete = self->next >= self->end ||
                             (self->statements[self->next->statement].roles & DEVSYM__ROLE_ROOT);
    return is_complete ? DEVSYM_OK : DIFFERS;
}

DEVSYM__HOT devsym_status compare_visit(replayer *self, size_t number) {
    const devsym__tape *tape = self->replaying->tape;
    const devsym__visit *visit = &tape->visits.items[number];
    self->next = tape->entries.items + visit->first_entry;
    self->end = tape->entries.items + devsym__end_of_visit(tape, number);
    if (self->enough && self->enough < self->end) {
        self->end = self->enough;
    }
    if (!(visit->traits & DEVSYM__TRAIT_RIGID)) {
        return describe_visit(self, visit);
    }
    return self->base.guide      ? DEVSYM_OK
           : visit->column_count ? compare_strip(self, visit)
                                 : compare_fields(self);
}

static devsym_status compare_visits(replayer *self, size_t first, size_t end) {
    const devsym__visit *visits = self->replaying->tape->visits.items;
    for (size_t i = first; i < end; i++) {
        if (i + DEVSYM__VISITS_AHEAD < end && !self->base.guide) {
            __builtin_prefetch((const void *)visits[i + DEVSYM__VISITS_AHEAD].address);
        }
        DEVSYM__TRY(compare_visit(self, i));
    }
    return DEVSYM_OK;
}

/* ---- The replay ----------------------------------------------------------------------------- */

typedef struct {
    const replayer *caller;
    const devsym__crowd *crowd;
    devsym_status results[DEVSYM__MAX_CHUNKS];
    const devsym__entry *stops[DEVSYM__MAX_CHUNKS];
} sharing;

static devsym_status run_share(void *argument) {
    replayer *self = argument;
    return compare_visits(self, self->first_visit, self->end_visit);
}

static void compare_share(void *argument, size_t number) {
    sharing *job = argument;
    const size_t first = job->crowd->first_visit, count = job->crowd->end_visit - first;
    replayer self = *job->caller;
    self.base.is_worker = true;
    self.first_visit = first + count * number / DEVSYM__MAX_CHUNKS;
    self.end_visit = first + count * (number + 1) / DEVSYM__MAX_CHUNKS;
    DEVSYM__QUIETLY(job->results[number] = devsym__interpret_trapped(&self.base, run_share));
    job->stops[number] = self.next;
}

static devsym_status compare_crowd(replayer *self, const devsym__crowd *crowd) {
    devsym__workers *workers = self->base.options->workers;
    sharing job = {.caller = self, .crowd = crowd};
    devsym__workers_wake(workers, DEVSYM__MAX_CHUNKS);
    devsym__workers_run(workers, compare_share, &job, DEVSYM__MAX_CHUNKS);
    for (size_t i = 0; i < DEVSYM__MAX_CHUNKS; i++) {
        if (job.results[i] == DIFFERS) {
            self->next = job.stops[i];
            return DIFFERS;
        }
        if (job.results[i] != DEVSYM_OK) {
            return compare_visits(self, crowd->first_visit, crowd->end_visit);
        }
    }
    return DEVSYM_OK;
}

static devsym_status run_replay(void *argument) {
    replayer *self = argument;
    const devsym__replaying *replaying = self->replaying;
    const devsym__tape *tape = replaying->tape;
    if (replaying->visits) {
        for (size_t i = 0; i < replaying->visit_count; i++) {
            DEVSYM__TRY(compare_visit(self, replaying->visits[i]));
        }
        return DEVSYM_OK;
    }
    if (self->enough) {
        return compare_visits(self, 0, devsym__visit_of(tape, replaying->enough_entries - 1) + 1);
    }
    size_t done = 0;
    DEVSYM__EACH(crowd, &tape->crowds) {
        const bool needs_nothing = replaying->mirror && (crowd->traits & DEVSYM__TRAIT_RIGID);
        if (needs_nothing || devsym__suits_workers(self->base.options, crowd->traits)) {
            DEVSYM__TRY(compare_visits(self, done, crowd->first_visit));
            if (!needs_nothing) {
                DEVSYM__TRY(compare_crowd(self, crowd));
            }
            done = crowd->end_visit;
        }
    }
    return compare_visits(self, done, tape->visits.count);
}

devsym_status devsym__replay(const devsym__replaying *replaying, size_t *difference) {
    const devsym__tape *tape = replaying->tape;
    const size_t enough_entries = replaying->enough_entries;
    replayer self = {
        .base = {.tracer = {replaying->mirror ? visit_on_mirror : visit_on_host, NULL, NULL},
                 .options = replaying->options,
                 .guide = replaying->mirror},
        .replaying = replaying,
        .statements = tape->statements.items};
    *difference = DEVSYM__NO_ENTRY;
    if (replaying->mirror && (tape->traits & DEVSYM__TRAIT_RIGID)) {
        return DEVSYM_OK;
    }
    if (enough_entries > 0 && enough_entries < tape->entries.count) {
        self.enough = tape->entries.items + enough_entries;
        self.enough += self.enough->statement == 0; /* details go with their entry */
    }
    const devsym_status status = devsym__interpret_trapped(&self.base, run_replay);
    if (status == DIFFERS) {
        *difference = (size_t)(self.next - tape->entries.items);
    }
    if (status == DEVSYM_ERROR_DESCRIPTION) {
        return devsym__blame(
            status, devsym__root_above(tape, (size_t)(self.next - tape->entries.items) - 1)->name);
    }
    return status == DIFFERS || status == DEVSYM_ERROR_CANCELLED ? DEVSYM_OK : status;
}
