/* Finds where each field of a draft's tape is on the device, and what the device must have there.
 */
#include "base/chunks.h"
#include "trace/path.h"
#include "transfer/draft.h"

/* Why an entry has no place. The indexes that answer the first two are built only if one is met. */
typedef enum {
    PLACED,
    NEEDS_HOSTS,
    NEEDS_EMPTY_ARRAYS,
    STRAY_FIELD,
    STRAY_VIEW,
    FIELD_OF_ANOTHER,
    MISALIGNED
} outcome;

typedef struct {
    const devsym__draft *draft;
    devsym__mapping *mapping;
    devsym__tape *tape;
    devsym__index empty_arrays; /* keys only: the host's pointers of arrays with a count of 0 */
    bool has_hosts, has_empty_arrays;
    size_t firsts[DEVSYM__MAX_CHUNKS]; /* of each chunk's patches */
    outcome outcomes[DEVSYM__MAX_CHUNKS];
    size_t culprits[DEVSYM__MAX_CHUNKS];
} linker;

/* ---- Places --------------------------------------------------------------------------------- */

/* The device address of a range that no entry nearby holds, or 0. An empty range may be just past a
 * block. Shared memory comes before an unshared copy, and a block before one that ends there. */
static uint64_t look_up(const linker *self, devsym__range range) {
    const devsym__table *table = &self->mapping->table;
    uint64_t device = 0;
    unsigned best = 0;
    DEVSYM__EACH_MEETING(hit, &table->hosts, range.start - 1, 2) {
        const devsym__block *block = &table->blocks.items[hit->value];
        const unsigned rank =
            1 + 2 * !(block->flags & DEVSYM__BLOCK_UNSHARED) + (range.start < hit->end);
        if (rank > best &&
            devsym__range_holds((devsym__range){block->host, block->size_bytes}, range)) {
            best = rank;
            device = block->device + (range.start - block->host);
        }
    }
    return device;
}

static outcome place_outside(const linker *self, const devsym__visit *visit, size_t entry,
                             size_t *latest) {
    const devsym__tape *tape = self->tape;
    const devsym__step step = devsym__step_at(tape, entry);
    const uint32_t roles = step.statement->roles;
    const devsym__range range = {
        devsym__anchor_of(roles, step.field),
        devsym__max(devsym__hole_bytes(roles, step.statement->element_bytes), 1)};
    const size_t root =
        tape->roots.count > 1 ? devsym__root_holding(self->draft, entry, range) : SIZE_MAX;
    if (root != SIZE_MAX && &tape->roots.items[root] != devsym__root_above(tape, entry)) {
        return FIELD_OF_ANOTHER;
    }
    const size_t holder = devsym__holder_near(tape, visit, entry, range, latest);
    if (holder == DEVSYM__NO_ENTRY && !self->has_hosts) {
        return NEEDS_HOSTS;
    }
    const uint64_t device = holder == DEVSYM__NO_ENTRY
                                ? look_up(self, range)
                                : range.start + devsym__shift_of(tape, holder);
    tape->places.items[entry].field = device + (step.field - range.start);
    return device ? PLACED : STRAY_FIELD;
}

static bool ends_at(const devsym__tape *tape, size_t entry, uint64_t address) {
    const devsym__step step = devsym__step_at(tape, entry);
    return (step.statement->roles & (DEVSYM__ROLE_OWNS | DEVSYM__ROLE_ROOT)) == DEVSYM__ROLE_OWNS &&
           step.start && step.start + step.room_bytes == address;
}

/* What one thread's last searches found, which is tried first. */
typedef struct {
    size_t holder, visit_above;
} hints;

/* The entry that holds an address in the objects from which a visit was reached, as a link to a
 * node's parent has; or DEVSYM__NO_ENTRY. Visits come in the order of those objects. */
static size_t holder_above(const devsym__tape *tape, const devsym__visit *visit, uint64_t address,
                           size_t *above) {
    const devsym__visit *visits = tape->visits.items;
    if (tape->entries.items[visit->parent].field - address >= DEVSYM__MAX_BACK_LINK_BYTES) {
        return DEVSYM__NO_ENTRY;
    }
    for (size_t steps = 0;
         steps < DEVSYM__MAX_LINEAR_SEARCH && devsym__end_of_visit(tape, *above) <= visit->parent;
         steps++) {
        ++*above;
    }
    if (visits[*above].first_entry > visit->parent ||
        devsym__end_of_visit(tape, *above) <= visit->parent) {
        *above = devsym__visit_of(tape, visit->parent);
    }
    return devsym__range_holds(devsym__objects_of(tape, &visits[*above]),
                               (devsym__range){address, 1})
               ? visits[*above].parent
               : DEVSYM__NO_ENTRY;
}

/* A struct is never joined with the array that it touches, so a view of their border belongs to the
 * array if the statement beside it describes that. A container's link is never past anything. */
static outcome place_view(const linker *self, const devsym__visit *visit, size_t entry,
                          hints *latest) {
    const devsym__tape *tape = self->tape;
    const devsym__range range = {tape->entries.items[entry].start, 0};
    const size_t before = entry - 1 - (tape->entries.items[entry - 1].statement == 0);
    const size_t after = devsym__min(entry + 1, tape->entries.count - 1);
    const bool may_be_past = !(devsym__roles_of(tape, entry) & DEVSYM__ROLE_FIXED);
    size_t holder = may_be_past && ends_at(tape, before, range.start) ? before
                    : may_be_past && ends_at(tape, after, range.start)
                        ? after
                        : devsym__holder_near(tape, visit, entry, (devsym__range){range.start, 1},
                                              &latest->holder);
    holder = holder == DEVSYM__NO_ENTRY
                 ? holder_above(tape, visit, range.start, &latest->visit_above)
                 : holder;
    if (holder != DEVSYM__NO_ENTRY && holder != visit->parent &&
        (devsym__roles_of(tape, holder) & DEVSYM__ROLE_UNSHARED)) {
        holder = DEVSYM__NO_ENTRY;
    }
    if (holder == DEVSYM__NO_ENTRY && !self->has_hosts) {
        return NEEDS_HOSTS;
    }
    tape->places.items[entry].start = holder == DEVSYM__NO_ENTRY
                                          ? look_up(self, range)
                                          : range.start + devsym__shift_of(tape, holder);
    /* `end` in an empty {begin, end} pair points at nothing, and rightly so. */
    return tape->places.items[entry].start                        ? PLACED
           : !self->has_empty_arrays                              ? NEEDS_EMPTY_ARRAYS
           : devsym__index_find(&self->empty_arrays, range.start) ? PLACED
                                                                  : STRAY_VIEW;
}

static inline bool is_misaligned(const devsym__statement *statement, uint64_t host,
                                 uint64_t device) {
    const uint64_t mask = ((uint64_t)1 << statement->alignment_bits) - 1;
    return (device & mask) && (!(host & mask) || (statement->key.options & DEVSYM__OPTION_ALIGN));
}

/* For an entry whose field or view may lie outside its visit's objects. */
__attribute__((noinline)) static outcome place_far(const linker *self, const devsym__visit *visit,
                                                   size_t number, hints *latest) {
    const devsym__tape *tape = self->tape;
    const devsym__entry entry = tape->entries.items[number];
    const devsym__statement *statement = devsym__statement_of(tape, number);
    const devsym__range objects = devsym__objects_of(tape, visit);
    devsym__place *place = &tape->places.items[number];
    if (entry.statement == 0 || (statement->roles & DEVSYM__ROLE_ROOT)) {
        place->field = 0;
        return PLACED;
    }
    if (devsym__anchor_of(statement->roles, entry.field) - objects.start >= objects.size_bytes) {
        const outcome result = place_outside(self, visit, number, &latest->holder);
        if (result != PLACED) {
            return result;
        }
    }
    if (!(statement->roles & DEVSYM__ROLE_VIEW) || !entry.start) {
        return is_misaligned(statement, entry.start, place->start) ? MISALIGNED : PLACED;
    }
    return place_view(self, visit, number, latest);
}

static void place_chunk(void *argument, devsym__chunk chunk) {
    linker *self = argument;
    const devsym__tape *tape = self->tape;
    /* A later pass is only for the chunks that needed more. */
    if ((self->has_hosts || self->has_empty_arrays) && self->outcomes[chunk.number] == PLACED) {
        return;
    }
    const devsym__entry *const entries = tape->entries.items;
    const devsym__statement *const statements = tape->statements.items;
    devsym__place *const places = tape->places.items;
    size_t patch_count = 0, i = devsym__max(chunk.begin, tape->visits.items->first_entry);
    hints latest = {0, 0};
    self->outcomes[chunk.number] = PLACED;
    for (size_t number = devsym__visit_of(tape, i); i < chunk.end; number++) {
        const devsym__visit *visit = &tape->visits.items[number];
        const devsym__range objects = devsym__objects_of(tape, visit);
        const uint64_t shift = devsym__shift_of(tape, visit->parent);
        const size_t patches_with_strip = patch_count + (i == visit->first_entry);
        for (const size_t end = devsym__min(devsym__end_of_visit(tape, number), chunk.end); i < end;
             i++) {
            const devsym__statement *statement = &statements[entries[i].statement];
            const uint32_t roles = statement->roles;
            const uint64_t field = entries[i].field, start = entries[i].start;
            const bool is_inside = field - objects.start < objects.size_bytes && roles &&
                                   !(roles & (DEVSYM__ROLE_ROOT | DEVSYM__ROLE_FLEXIBLE));
            places[i].field = field + shift;
            patch_count += devsym__patch_count(roles);
            if (is_inside && !(roles & DEVSYM__ROLE_VIEW) &&
                !is_misaligned(statement, start, places[i].start)) {
                continue;
            }
            if (is_inside && (roles & DEVSYM__ROLE_VIEW) && (roles & DEVSYM__ROLE_FIXED) &&
                start - objects.start < objects.size_bytes) {
                places[i].start = start + shift;
            } else if ((self->outcomes[chunk.number] = place_far(self, visit, i, &latest))) {
                self->culprits[chunk.number] = i;
                return;
            }
        }
        patch_count = visit->column_count ? patches_with_strip : patch_count;
    }
    self->firsts[chunk.number] = patch_count;
}

static devsym_status list_empty_arrays(linker *self) {
    const devsym__tape *tape = self->tape;
    for (size_t i = 0; i < tape->entries.count; i++) {
        const devsym__step step = devsym__step_at(tape, i);
        if ((step.statement->roles & (DEVSYM__ROLE_COUNTED | DEVSYM__ROLE_SCRATCH)) ==
                DEVSYM__ROLE_COUNTED &&
            !step.start) {
            DEVSYM__TRY(
                devsym__index_add(&self->empty_arrays, devsym__load_address(step.field), 0));
        }
    }
    return DEVSYM__SORT(&self->empty_arrays);
}

static devsym_status refuse(const devsym__draft *draft, size_t entry, outcome result) {
    const devsym__tape *tape = devsym__tape_of(draft);
    if (result == FIELD_OF_ANOTHER) {
        const size_t root =
            devsym__root_holding(draft, entry, (devsym__range){devsym__anchor_at(tape, entry), 1});
        return DEVSYM__FAIL_AT(tape, entry, DEVSYM_ERROR_DESCRIPTION,
                               "is a field of \"%s\", whose own description must cover it",
                               tape->roots.items[root].name);
    }
    if (result == STRAY_VIEW) {
        return DEVSYM__FAIL_AT(tape, entry, DEVSYM_ERROR_DESCRIPTION,
                               "is a view, but %p is in no memory that this call describes; upload "
                               "it together with the memory's owner",
                               (void *)tape->entries.items[entry].start);
    }
    return DEVSYM__FAIL_AT(
        tape, entry, DEVSYM_ERROR_DESCRIPTION, "%s",
        result == STRAY_FIELD
            ? "is not a field of described memory; name the field itself, not a local copy, and "
              "describe the array that it lies in"
            : "overlaps other memory of this call, and no device address suits the alignments of "
              "both; give the one with DEVSYM_ALIGN a copy of its own, with DEVSYM_UNSHARED");
}

static devsym_status place_entries(linker *self, devsym__workers *workers) {
    const size_t count = self->tape->entries.count, chunk_count = devsym__chunk_count(count);
    for (;;) {
        devsym__for_chunks(workers, count, place_chunk, self);
        size_t chunk = 0;
        while (chunk < chunk_count && self->outcomes[chunk] == PLACED) {
            chunk++;
        }
        if (chunk == chunk_count) {
            return DEVSYM_OK;
        }
        if (self->outcomes[chunk] == NEEDS_HOSTS) {
            devsym__table *table = &self->mapping->table;
            DEVSYM__TRY(devsym__index_hosts(&table->blocks, &table->hosts, workers));
            self->has_hosts = true;
        } else if (self->outcomes[chunk] == NEEDS_EMPTY_ARRAYS) {
            DEVSYM__TRY(list_empty_arrays(self));
            self->has_empty_arrays = true;
        } else {
            return refuse(self->draft, self->culprits[chunk], self->outcomes[chunk]);
        }
    }
}

/* An empty array that starts at a view beside it gets the view's address in place of NULL. So the
 * two of a {begin, end} pair are equal on the device too, if they lie within another array. */
static void place_empties(void *argument, devsym__chunk chunk) {
    const devsym__tape *tape = argument;
    const uint32_t wanted = DEVSYM__ROLE_POINTER | DEVSYM__ROLE_COUNTED;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const devsym__entry *entry = &tape->entries.items[i];
        if (entry->start ||
            (devsym__roles_of(tape, i) & (wanted | DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_FIXED |
                                          DEVSYM__ROLE_DETAILED)) != wanted) {
            continue;
        }
        DEVSYM__EACH_VIEW_BESIDE(view, tape, i) {
            const uint64_t start = tape->entries.items[view].start;
            if (start && start == devsym__load_address(entry->field) &&
                devsym__share_object(tape, i, view)) {
                tape->places.items[i].start = tape->places.items[view].start;
            }
        }
    }
}

/* ---- Patches -------------------------------------------------------------------------------- */

static void link_cells(const devsym__tape *tape, const devsym__visit *strip) {
    const uint64_t shift = devsym__shift_of(tape, strip->parent);
    const devsym__place *places = tape->places.items + strip->first_entry;
    size_t end = strip->first_cell;
    for (size_t i = 0; i < strip->column_count; i++) {
        end += devsym__roles_of(tape, strip->first_entry + i) & DEVSYM__ROLE_POINTER
                   ? strip->object_count
                   : 0;
    }
    for (size_t i = strip->first_cell; i < end; i++) {
        const uint64_t value = tape->host_cells.items[i], twin = tape->device_cells.items[i];
        tape->device_cells.items[i] = !value                         ? 0
                                      : twin == DEVSYM__IN_OWN_ARRAY ? value + shift
                                                                     : places[twin].start;
    }
}

static void link_strips(void *argument, devsym__chunk chunk) {
    const devsym__tape *tape = argument;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        if (tape->visits.items[i].column_count > 0) {
            link_cells(tape, &tape->visits.items[i]);
        }
    }
}

static void patch_chunk(void *argument, devsym__chunk chunk) {
    const linker *self = argument;
    const devsym__shape *shape = &self->mapping->uploaded;
    const devsym__tape tape = *self->tape; /* which the stores cannot alias */
    const uint64_t *codes = shape->codes.items;
    devsym__patch *next = shape->patches.items + self->firsts[chunk.number];
    size_t i = devsym__max(chunk.begin, tape.visits.items->first_entry);
    for (size_t number = tape.has_strips ? devsym__visit_of(&tape, i) : 0; i < chunk.end;
         number++) {
        const devsym__visit *visit = &tape.visits.items[number];
        const size_t end = tape.has_strips
                               ? devsym__min(devsym__end_of_visit(&tape, number), chunk.end)
                               : chunk.end;
        if (visit->column_count > 0 && i == visit->first_entry) {
            *next++ = devsym__make_patch(visit->address + devsym__shift_of(&tape, visit->parent),
                                         DEVSYM__PATCH_STRIP, number);
        }
        for (i = visit->column_count > 0 ? end : i; i < end; i++) {
            const devsym__record record = devsym__record_of(&tape, i, codes);
            next = devsym__write_patches(next, &record);
        }
    }
}

static devsym_status learn_codes(devsym__shape *shape, devsym__engine *engine) {
    const devsym__tape *tape = &shape->tape;
    DEVSYM__TRY(DEVSYM__RESERVE(&shape->codes, tape->statements.count));
    for (size_t i = 0; i < tape->statements.count; i++) {
        const devsym__statement *statement = &tape->statements.items[i];
        const devsym__statement_key key = statement->key;
        uint64_t *code = &shape->codes.items[shape->codes.count++];
        *code = 0;
        const devsym_status status =
            (statement->roles & DEVSYM__ROLE_CODE) && key.argument
                ? devsym__translate_code(&engine->code, (const void *)key.argument, key.word, code)
                : DEVSYM_OK;
        size_t entry = 0;
        while (status != DEVSYM_OK && tape->entries.items[entry].statement != i) {
            entry++;
        }
        if (status == DEVSYM_ERROR_NOT_FOUND) {
            return DEVSYM__FAIL_AT(tape, entry, DEVSYM_ERROR_DESCRIPTION,
                                   "points to a function (%p), which is not registered; add "
                                   "DEVSYM_CALLBACK for it",
                                   (void *)key.argument);
        }
        DEVSYM__TRY(devsym__blame(status, devsym__root_above(tape, entry)->name));
    }
    /* The host back end's kernels call the host's own code. */
    if (engine->device.backend->id == DEVSYM_BACKEND_HOST) {
        DEVSYM__CLEAR(&shape->codes);
    }
    return DEVSYM_OK;
}

static devsym_status link_tape(linker *self, devsym__workers *workers) {
    devsym__patches *patches = &self->mapping->uploaded.patches;
    DEVSYM__TRY(place_entries(self, workers));
    if (devsym__has_free_view(self->tape)) {
        devsym__for_chunks(workers, self->tape->entries.count, place_empties, self->tape);
    }
    const size_t count = devsym__sum_chunks(self->firsts, self->tape->entries.count);
    patches->count = 0;
    DEVSYM__TRY(DEVSYM__RESERVE_ON(workers, patches, count));
    patches->count = count;
    devsym__for_chunks(workers, self->tape->entries.count, patch_chunk, self);
    if (self->tape->host_cells.count > 0) {
        devsym__for_heavy_chunks(workers, self->tape->visits.count, self->tape->host_cells.count,
                                 link_strips, self->tape);
    }
    return devsym__seal_patches(patches, self->tape, workers,
                                &self->mapping->uploaded.has_single_fields);
}

/* The device keeps a growable's value elsewhere, so nothing may point to its place in the struct.
 * That is the host-only field after the growable's header. */
static devsym_status refuse_pointers_into_growables(const devsym__tape *tape) {
    DEVSYM__SCOPED devsym__ranges values = {0};
    for (size_t i = 1; i < tape->entries.count; i++) {
        if (devsym__roles_of(tape, i - 1) & DEVSYM__ROLE_GROWABLE) {
            DEVSYM__TRY(devsym__add_range(&values, tape->places.items[i].field,
                                          devsym__statement_of(tape, i)->element_bytes));
        }
    }
    DEVSYM__TRY(devsym__join_ranges(&values, 0));
    for (size_t i = 0; i < tape->entries.count; i++) {
        if (tape->places.items[i].start &&
            devsym__ranges_hold(&values, tape->places.items[i].start, 1)) {
            return DEVSYM__FAIL_AT(tape, i, DEVSYM_ERROR_DESCRIPTION,
                                   "points into a growable, whose value lies elsewhere on the "
                                   "device; point to the growable itself");
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__link(devsym__draft *draft, devsym__engine *engine) {
    devsym__mapping *mapping = draft->mapping;
    devsym__tape *tape = devsym__tape_of(draft);
    linker self = {.draft = draft, .mapping = mapping, .tape = tape};
    if (tape->roles & DEVSYM__ROLE_CODE) {
        DEVSYM__TRY(learn_codes(&mapping->uploaded, engine));
    }
    DEVSYM__SCOPE(&self.empty_arrays);
    devsym_status status = link_tape(&self, engine->workers);
    if (status == DEVSYM_ERROR_CANCELLED) {
        DEVSYM__SCOPED_TAPE striped = *tape;
        DEVSYM__TRY(devsym__unroll(&striped, tape));
        status = link_tape(&self, engine->workers);
    }
    DEVSYM__TRY(status);
    devsym__clear_indexes(&mapping->table);
    mapping->uploaded.blocks =
        (devsym__blocks){mapping->table.blocks.items, mapping->table.blocks.count, 0};
    mapping->roles = tape->roles;
    return tape->roles & DEVSYM__ROLE_GROWABLE ? refuse_pointers_into_growables(tape) : DEVSYM_OK;
}
