/* Works out from a shape's tape which bytes travel, and which pieces of device memory hold them. */
#include "transfer/shape.h"

#include "base/chunks.h"

static void clear_runs(devsym__blocks *runs) {
    if (runs->capacity > 0) {
        devsym__recycle(runs->items);
    }
    *runs = (devsym__blocks){0};
}

static devsym__blocks borrow(const devsym__blocks *runs) {
    return (devsym__blocks){runs->items, runs->count, 0};
}

/* ---- Runs ----------------------------------------------------------------------------------- */

typedef struct {
    const devsym__shape *shape;
    uint32_t roles;
    bool takes_room;

} lister;

/* How much of an entry's target a list with these roles has. */
static inline uint64_t listed_bytes(const lister *self, size_t entry) {
    const devsym__tape *tape = &self->shape->tape;
    const devsym__step step = devsym__step_at(tape, entry);
    const uint32_t roles = step.statement->roles;
    if (!step.start || ((roles & DEVSYM__ROLE_STRIDED) && self->roles == DEVSYM__ROLE_WRITTEN &&
                        !self->takes_room)) {
        return 0;
    }
    const uint64_t size_bytes = self->takes_room ? step.room_bytes : step.size_bytes;
    if (self->roles != DEVSYM__ROLE_SENT || !(roles & DEVSYM__ROLE_KEPT)) {
        const uint64_t tail_bytes =
            self->roles == DEVSYM__ROLE_WRITTEN ? devsym__tail_bytes(step.statement) : 0;
        return roles & self->roles ? size_bytes - tail_bytes : 0;
    }
    /* Memory that holds described fields is sent even below an output, or past a count. */
    const devsym__patches *patches = &self->shape->patches;
    const uint64_t start = tape->places.items[entry].start;
    const size_t rank =
        DEVSYM__RANK(patches, devsym__make_patch(start + step.room_bytes, 0, 0).key);
    const uint64_t end = rank > 0 ? devsym__end_of_patch(tape, patches->items[rank - 1]) : 0;
    return end > start ? devsym__max(size_bytes, devsym__min(end - start, step.room_bytes))
           : roles & DEVSYM__ROLE_SENT ? size_bytes
                                       : 0;
}

static size_t list_chunk(const void *argument, devsym__chunk chunk, void *found) {
    const lister *self = argument;
    const devsym__tape *tape = &self->shape->tape;
    devsym__block *runs = found;
    size_t count = 0;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const uint64_t size_bytes = listed_bytes(self, i);
        if (size_bytes > 0 && runs) {
            runs[count] = (devsym__block){tape->places.items[i].start, tape->entries.items[i].start,
                                          size_bytes, 0, 0};
        }
        count += size_bytes > 0;
    }
    return count;
}

static bool is_outside(const devsym__shape *shape, uint64_t device, size_t *hint) {
    const devsym__block *block =
        shape->is_upload ? NULL : devsym__block_at(&shape->blocks, device, hint);
    return block && (block->flags & DEVSYM__BLOCK_OUTSIDE);
}

devsym_status devsym__list_runs(const devsym__shape *shape, uint32_t roles, bool takes_room,
                                devsym__blocks *runs, devsym__workers *workers) {
    const lister self = {shape, roles, takes_room};
    DEVSYM__TRY(DEVSYM__COLLECT(workers, runs, shape->tape.entries.count, list_chunk, &self));
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, runs));
    const size_t count = runs->count;
    runs->count = 0;
    size_t hint = 0;
    for (const devsym__block *run = runs->items; run < runs->items + count; run++) {
        devsym__block *last = runs->count > 0 ? &runs->items[runs->count - 1] : NULL;
        if (is_outside(shape, run->device, &hint)) {
            continue;
        }
        /* Runs that only touch may be in two payloads, so they stay apart. */
        if (last && run->device - last->device < last->size_bytes) {
            last->size_bytes =
                devsym__max(last->size_bytes, run->device + run->size_bytes - last->device);
        } else {
            runs->items[runs->count++] = *run;
        }
    }
    return DEVSYM_OK;
}

/* Appends the parts of a run that are outside a joined set, and those inside it. The set has host
 * addresses if `start` is the run's host address, and else device addresses. `inside` may be NULL.
 */
static devsym_status split_run(devsym__block run, uint64_t start, const devsym__ranges *set,
                               devsym__blocks *outside, devsym__blocks *inside) {
    const uint64_t end = start + run.size_bytes;
    size_t next = DEVSYM__FLOOR(set, start);
    for (uint64_t at = start, stop; at < end; at = stop) {
        while (next < set->count && devsym__end_of(set->items[next]) <= at) {
            next++;
        }
        const bool is_inside = next < set->count && set->items[next].start <= at;
        stop = next == set->count ? end
               : is_inside        ? devsym__min(end, devsym__end_of(set->items[next]))
                                  : devsym__min(end, set->items[next].start);
        devsym__blocks *list = is_inside ? inside : outside;
        const devsym__block part = {run.device + (at - start), run.host + (at - start), stop - at,
                                    0, 0};
        if (list) {
            DEVSYM__TRY(DEVSYM__PUSH(list, part));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__take_out(devsym__blocks *runs, const devsym__ranges *set, bool is_on_host,
                               devsym__blocks *taken) {
    if (set->count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED_BY(clear_runs) devsym__blocks rest = {0};
    DEVSYM__EACH(run, runs) {
        DEVSYM__TRY(split_run(*run, is_on_host ? run->host : run->device, set, &rest, taken));
    }
    DEVSYM__EXCHANGE(runs, &rest);
    return DEVSYM_OK;
}

/* ---- What a download writes ----------------------------------------------------------------- */

/* Whether a download writes every byte of the blocks, or of their fields. */
static bool writes_all(const devsym__shape *shape) {
    bool has_tails = false;
    DEVSYM__EACH(statement, &shape->tape.statements) {
        has_tails |= devsym__tail_bytes(statement) > 0;
    }
    return shape->is_upload && !has_tails &&
           !(shape->tape.roles & (DEVSYM__ROLE_INPUT | DEVSYM__ROLE_KEPT | DEVSYM__ROLE_STRIDED));
}

devsym_status devsym__list_writable(devsym__shape *shape, devsym__workers *workers) {
    const devsym__tape *tape = &shape->tape;
    if (shape->has_writable) {
        return DEVSYM_OK;
    }
    clear_runs(&shape->writable);
    shape->input_members.count = 0;
    if (writes_all(shape)) {
        shape->writable = borrow(&shape->blocks);
    } else {
        DEVSYM__TRY(
            devsym__list_runs(shape, DEVSYM__ROLE_WRITTEN, false, &shape->writable, workers));
    }
    for (size_t i = 0; (tape->roles & DEVSYM__ROLE_INPUT_MEMBER) && i < tape->entries.count; i++) {
        const devsym__statement *statement = devsym__statement_of(tape, i);
        if (statement->roles & DEVSYM__ROLE_INPUT_MEMBER) {
            DEVSYM__TRY(devsym__add_range(&shape->input_members, tape->places.items[i].field,
                                          statement->element_bytes));
        }
    }
    DEVSYM__TRY(devsym__join_ranges(&shape->input_members, 0));
    DEVSYM__TRY(devsym__take_out(&shape->writable, &shape->input_members, false, NULL));
    shape->has_writable = true;
    return DEVSYM_OK;
}

static devsym_status list_built_read_only(const devsym__tape *tape, devsym__ranges *read_only) {
    DEVSYM__EACH(root, &tape->roots) {
        const devsym__built_type *built = devsym__as_built(root->type);
        if (built) {
            DEVSYM__TRY(built->list_read_only(root->context, read_only));
        }
    }
    return devsym__join_ranges(read_only, 0);
}

/* In the grid types, the shape follows the pointer. */
static devsym_status add_grid(devsym__shape *shape, size_t entry,
                              const devsym__ranges *unwritable) {
    DEVSYM__SCOPED devsym__blocks parts = {0};
    const devsym__step step = devsym__step_at(&shape->tape, entry);
    const devsym__place place = shape->tape.places.items[entry];
    DEVSYM__TRY(split_run((devsym__block){place.start, step.start, step.size_bytes, 0, 0},
                          step.start, unwritable, &parts, &shape->runs[DEVSYM__COMPARED]));
    DEVSYM__EACH(part, &parts) {
        DEVSYM__TRY(
            DEVSYM__PUSH(&shape->grids,
                         (devsym__grid_piece){.piece = {part->device, part->host, part->size_bytes},
                                              .lowest_offset = place.start,
                                              .element_bytes = step.statement->element_bytes,
                                              .shape_offset = place.field + sizeof(void *)}));
    }
    return DEVSYM_OK;
}

devsym_status devsym__list_writes(devsym__shape *shape, const devsym__ranges *unwritable,
                                  devsym__workers *workers) {
    DEVSYM__SCOPED devsym__ranges read_only = {0};
    DEVSYM__TRY(devsym__list_writable(shape, workers));
    for (int selection = DEVSYM__WRITTEN; selection <= DEVSYM__COMPARED; selection++) {
        clear_runs(&shape->runs[selection]);
        shape->has_spans[selection] = false;
    }
    shape->grids.count = 0;
    shape->has_writes = false;
    const devsym__tape *tape = &shape->tape;
    devsym__blocks *written = &shape->runs[DEVSYM__WRITTEN];
    *written = borrow(&shape->writable);
    DEVSYM__TRY(list_built_read_only(tape, &read_only));
    DEVSYM__TRY(devsym__take_out(written, &read_only, true, &shape->runs[DEVSYM__COMPARED]));
    DEVSYM__TRY(devsym__take_out(written, unwritable, true, &shape->runs[DEVSYM__COMPARED]));
    for (size_t i = 0; (tape->roles & DEVSYM__ROLE_STRIDED) && i < tape->entries.count; i++) {

        if (devsym__is_written_grid(tape, i)) {
            DEVSYM__TRY(add_grid(shape, i, unwritable));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&shape->runs[DEVSYM__COMPARED]));
    DEVSYM__TRY(DEVSYM__SORT(&shape->grids));
    shape->has_writes = true;
    return DEVSYM_OK;
}

/* ---- Spans ---------------------------------------------------------------------------------- */

/* Adds a range that starts no earlier than the last. What is sent must not cover a gap in kept
 * memory, while any gap in a packed payload is padding. */
static inline devsym_status add_span(devsym__shape *shape, devsym__selection selection,
                                     devsym__range range) {
    devsym__device_spans *spans = &shape->spans[selection];
    devsym__device_span *last = spans->count > 0 ? &spans->items[spans->count - 1] : NULL;
    if (last && range.start < devsym__end_of(last->payload->content)) {
        const uint64_t gap_bytes = selection != DEVSYM__SENT ? devsym__tunable.max_bridged_gap_bytes
                                   : last->payload->is_packed ? DEVSYM__MAX_ARRAY_BYTES
                                                              : 0;
        if (range.start <= last->start + last->size_bytes + gap_bytes) {
            last->size_bytes = devsym__max(last->size_bytes, devsym__end_of(range) - last->start);
            return DEVSYM_OK;
        }
    }
    return DEVSYM__PUSH(spans,
                        (devsym__device_span){range.start, range.size_bytes,
                                              devsym__payload_at(shape->table, range.start)});
}

static devsym_status span_runs(devsym__shape *shape, devsym__selection selection,
                               const devsym__blocks *runs) {
    if (shape->is_upload && runs->items == shape->blocks.items) {
        DEVSYM__EACH(item, &shape->table->payloads) {
            const devsym__payload *payload = (const devsym__payload *)item->value;
            DEVSYM__TRY(DEVSYM__PUSH(
                &shape->spans[selection],
                (devsym__device_span){item->key, payload->content.size_bytes, payload}));
        }
        return DEVSYM_OK;
    }
    /* Without a tape, it is known already that no array has changed places with scratch. */
    const unsigned absent = DEVSYM__BLOCK_OUTSIDE | DEVSYM__BLOCK_DEAD |
                            (shape->tape.entries.count == 0 ? DEVSYM__BLOCK_SCRATCH : 0);
    DEVSYM__EACH(run, runs) {
        if (!(run->flags & absent)) {
            DEVSYM__TRY(add_span(shape, selection, devsym__range_of_block(run)));
        }
    }
    return DEVSYM_OK;
}

static devsym_status add_run(devsym__blocks *runs, uint64_t device, uint64_t size_bytes) {
    return DEVSYM__PUSH(runs, (devsym__block){device, 0, size_bytes, 0, 0});
}

/* Fills empty, sorted runs that may overlap. Without a tape, the records tell. */
static devsym_status list_structure(const devsym__shape *shape, devsym__blocks *runs,
                                    devsym__workers *workers) {
    const devsym__tape *tape = &shape->tape;
    const uint32_t roles = DEVSYM__ROLE_VISITS | DEVSYM__ROLE_STRING | DEVSYM__ROLE_FLEXIBLE;
    if (tape->entries.count > 0) {
        DEVSYM__TRY(devsym__list_runs(shape, roles, true, runs, workers));
        /* Only an upload's fields are sure to lie in the objects that its tape has. */
        const bool has_all = shape->is_upload && (tape->traits & DEVSYM__TRAIT_INSIDE);
        for (size_t i = 0; !has_all && i < shape->patches.count; i++) {
            const uint64_t start = devsym__address_of_patch(shape->patches.items[i]);
            DEVSYM__TRY(
                add_run(runs, start, devsym__end_of_patch(tape, shape->patches.items[i]) - start));
        }
        return DEVSYM__SORT_ON(workers, runs);
    }
    DEVSYM__EACH(block, &shape->blocks) {
        const bool is_own =
            (block->flags & (DEVSYM__BLOCK_ROOT | DEVSYM__BLOCK_OUTSIDE)) == DEVSYM__BLOCK_ROOT;
        if (is_own) {
            DEVSYM__TRY(add_run(runs, block->device, block->size_bytes));
        }
    }
    size_t hint = 0;
    DEVSYM__EACH(record, &shape->table->records) {
        const uint64_t field_bytes = devsym__hole_bytes(record->roles, record->size_bytes);
        if (record->roles) {
            DEVSYM__TRY(add_run(runs, record->address, devsym__max(field_bytes, 1)));
        }
        if ((record->roles & roles) && record->start && record->room_bytes > 0 &&
            !is_outside(shape, record->start, &hint)) {
            DEVSYM__TRY(add_run(runs, record->start, record->room_bytes));
        }
    }
    return DEVSYM__SORT_ON(workers, runs);
}

static devsym_status span_selection(devsym__shape *shape, devsym__selection selection,
                                    devsym__workers *workers) {
    DEVSYM__SCOPED devsym__blocks runs = {0};
    if (selection == DEVSYM__WHOLE) {
        return span_runs(shape, selection, &shape->blocks);
    }
    if (selection == DEVSYM__STRUCTURE) {
        DEVSYM__TRY(list_structure(shape, &runs, workers));
        return span_runs(shape, selection, &runs);
    }
    devsym__blocks *own = &shape->runs[selection];
    if (selection == DEVSYM__SENT && !(shape->tape.roles & DEVSYM__ROLE_KEPT)) {
        *own = borrow(&shape->blocks);
    } else if (selection == DEVSYM__SENT) {
        clear_runs(own);
        DEVSYM__TRY(devsym__list_runs(shape, DEVSYM__ROLE_SENT, false, own, workers));
    }
    if (selection != DEVSYM__WRITTEN || shape->grids.count == 0) {
        return span_runs(shape, selection, own);
    }
    DEVSYM__TRY(DEVSYM__APPEND(&runs, own->items, own->count));
    DEVSYM__EACH(grid, &shape->grids) {
        DEVSYM__TRY(add_run(&runs, grid->piece.offset, grid->piece.size_bytes));
    }
    DEVSYM__TRY(DEVSYM__SORT(&runs));
    return span_runs(shape, selection, &runs);
}

devsym_status devsym__list_spans(devsym__shape *shape, devsym__selection selection,
                                 devsym__workers *workers) {
    if (shape->has_spans[selection]) {
        return DEVSYM_OK;
    }
    shape->spans[selection].count = 0;
    DEVSYM__TRY(span_selection(shape, selection, workers));
    shape->has_spans[selection] = true;
    return DEVSYM_OK;
}

size_t devsym__entry_reaching(const devsym__tape *tape, uint32_t roles, uint64_t device) {
    for (size_t i = 0; i < tape->entries.count; i++) {
        if ((devsym__roles_of(tape, i) & roles) &&
            device - tape->places.items[i].start < devsym__step_at(tape, i).room_bytes) {
            return i;
        }
    }
    return DEVSYM__NO_ENTRY;
}

void devsym__shape_destroy(devsym__shape *shape) {
    devsym__tape_destroy(&shape->tape);
    devsym__recycle(shape->patches.items);
    clear_runs(&shape->blocks);
    clear_runs(&shape->writable);
    for (size_t i = 0; i < DEVSYM__SELECTIONS; i++) {
        free(shape->spans[i].items);
        if (i <= DEVSYM__COMPARED) {
            clear_runs(&shape->runs[i]);
        }
    }
    free(shape->codes.items);
    devsym__recycle(shape->empties.items);
    free(shape->grids.items);
    free(shape->input_members.items);
    devsym__recycle(shape->objects.items);
    devsym__recycle(shape->leads.items);
    free(shape->far_readers.items);
    *shape = (devsym__shape){0};
}
