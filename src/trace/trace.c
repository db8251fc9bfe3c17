/* Runs the visits of a trace in order. When many wait, workers record a piece of them each, and the
 * pieces are joined into the very tape that one thread would have made. */
#include "trace/trace.h"

#include "base/chunks.h"
#include "trace/path.h"
#include "trace/recorder.h"

typedef struct {
    devsym__recorder recorder; /* first, so that the interpreter's address is the piece's */
    devsym__tape tape;
    const devsym__tape *whole;
    size_t first_visit, end_visit;
    size_t expected_entries;
    size_t first_entry, first_cell;      /* on the whole tape */
    DEVSYM__VECTOR(uint16_t) statements; /* its statements' numbers there */
    char apart[64];                      /* keeps two workers off one cache line */
} piece;

typedef struct {
    devsym__recorder recorder; /* first, likewise */
    devsym__queue queue;
    const devsym__root *roots;
    size_t root_count;
    piece *pieces; /* DEVSYM__MAX_CHUNKS of them, once they are needed */
} trace;

static void record_visits(devsym__recorder *recorder, const devsym__tape *whole, size_t first,
                          size_t end) {
    recorder->stack_top = (uint64_t)__builtin_frame_address(0);
    devsym__visit *visits = whole->visits.items;
    for (size_t i = first; i < end && recorder->base.status == DEVSYM_OK; i++) {
        if (i + DEVSYM__VISITS_AHEAD < end) {
            __builtin_prefetch((const void *)visits[i + DEVSYM__VISITS_AHEAD].address);
        }
        devsym__record_visit(recorder, whole, &visits[i]);
    }
}

/* ---- Pieces --------------------------------------------------------------------------------- */

static devsym_status run_piece(void *argument) {
    piece *own = argument;
    DEVSYM__TRY(DEVSYM__PUSH(&own->tape.statements, (devsym__statement){0}));
    DEVSYM__TRY(DEVSYM__RESERVE(&own->tape.entries, own->expected_entries));
    record_visits(&own->recorder, own->whole, own->first_visit, own->end_visit);
    return own->recorder.base.status;
}

static void record_piece(void *argument, size_t number) {
    const trace *self = argument;
    piece *own = &self->pieces[number];
    devsym__tape *tape = &own->tape;
    devsym__clear_statement_index(&own->recorder.index);
    tape->statements.count = tape->entries.count = tape->other_statement_count = 0;
    tape->host_cells.count = tape->device_cells.count = 0;
    tape->traits = DEVSYM__ALL_TRAITS;
    own->recorder = devsym__make_recorder(self->recorder.tracing, tape);
    own->recorder.base.is_worker = true;
    own->recorder.base.trap = self->recorder.base.trap;
    DEVSYM__QUIETLY(own->recorder.base.status =
                        devsym__interpret_trapped(&own->recorder.base, run_piece));
}

static void copy_items(void *to, const void *from, size_t size_bytes) {
    if (size_bytes > 0) {
        memcpy(to, from, size_bytes);
    }
}

static void join_piece(void *argument, size_t number) {
    const trace *self = argument;
    const piece *own = &self->pieces[number];
    const devsym__tape *from = &own->tape;
    devsym__tape *tape = self->recorder.tape;
    for (size_t i = 0; i < from->entries.count; i++) {
        devsym__entry entry = from->entries.items[i];
        entry.statement = own->statements.items[entry.statement];
        tape->entries.items[own->first_entry + i] = entry;
    }
    if (tape->places.items) {
        copy_items(tape->places.items + own->first_entry, from->places.items,
                   from->entries.count * sizeof(devsym__place));
    }
    if (from->host_cells.count > 0) {
        const size_t size_bytes = from->host_cells.count * sizeof(uint64_t);
        memcpy(tape->host_cells.items + own->first_cell, from->host_cells.items, size_bytes);
        memcpy(tape->device_cells.items + own->first_cell, from->device_cells.items, size_bytes);
    }
    for (size_t i = own->first_visit; i < own->end_visit; i++) {
        tape->visits.items[i].first_entry += (uint32_t)own->first_entry;
        tape->visits.items[i].first_cell += (uint32_t)own->first_cell;
    }
}

static devsym_status renumber_statements(trace *self, piece *own) {
    own->statements.count = 0;
    DEVSYM__EACH(statement, &own->tape.statements) {
        uint16_t number = 0;
        if (statement->key.site) {
            DEVSYM__TRY(devsym__intern(&self->recorder.tape->statements, &self->recorder.index,
                                       statement->key, &number));
        }
        DEVSYM__TRY(DEVSYM__PUSH(&own->statements, number));
    }
    return DEVSYM_OK;
}

/* `factor` says how many times this much the whole wave is likely to add, so that the tape need
 * move only once. */
static devsym_status join_pieces(trace *self, size_t factor) {
    devsym__tape *tape = self->recorder.tape;
    size_t entry_count = 0, cell_count = 0;
    uint64_t strip_count = tape->other_statement_count;
    for (piece *own = self->pieces; own < self->pieces + DEVSYM__MAX_CHUNKS; own++) {
        DEVSYM__TRY(own->recorder.base.status);
        DEVSYM__TRY(renumber_statements(self, own));
        own->first_entry = tape->entries.count + entry_count;
        own->first_cell = tape->host_cells.count + cell_count;
        entry_count += own->tape.entries.count;
        cell_count += own->tape.host_cells.count;
        strip_count += own->tape.other_statement_count;
    }
    if (self->recorder.tracing->earlier_statement_count + tape->entries.count + entry_count +
            strip_count >
        self->recorder.base.options->max_statements) {
        return DEVSYM_ERROR_LIMIT;
    }
    devsym__workers *workers = self->recorder.base.options->workers;
    const uint64_t limit = self->recorder.base.options->max_statements;
    const size_t entry_room = devsym__min(factor * entry_count, limit);
    DEVSYM__TRY(DEVSYM__RESERVE_ON(workers, &tape->entries, entry_room));
    if (tape->places.items) {
        tape->places.count = tape->entries.count;
        DEVSYM__TRY(DEVSYM__RESERVE_ON(workers, &tape->places, entry_room));
    }
    if (cell_count > 0) {
        const size_t cell_room = devsym__max(cell_count, devsym__min(factor * cell_count, limit));
        DEVSYM__TRY(DEVSYM__RESERVE_ON(workers, &tape->host_cells, cell_room));
        DEVSYM__TRY(DEVSYM__RESERVE_ON(workers, &tape->device_cells, cell_room));
    }
    devsym__workers_run(workers, join_piece, self, DEVSYM__MAX_CHUNKS);
    tape->entries.count += entry_count;
    tape->device_cells.count = tape->host_cells.count += cell_count;
    tape->other_statement_count = strip_count;
    for (const piece *own = self->pieces; own < self->pieces + DEVSYM__MAX_CHUNKS; own++) {
        tape->roles |= own->tape.roles;
        tape->traits &= own->tape.traits;
        tape->has_strips |= own->tape.has_strips;
        tape->follows_pointers |= own->tape.follows_pointers;
    }
    self->recorder.checkpoint = 0;
    return DEVSYM_OK;
}

/* Returns false, having added nothing, if workers cannot do it or have met an error. One thread
 * then does it again, and so finds the first error. */
static bool record_in_pieces(trace *self, const devsym__crowd *wave, size_t first, size_t end) {
    const devsym__tracing *tracing = self->recorder.tracing;
    devsym__workers *workers = tracing->options->workers;
    devsym__tape *tape = self->recorder.tape;
    const unsigned traits =
        devsym__statement_of(tape, tape->visits.items[first].parent)->type_traits;
    if (tracing->inspect || !devsym__suits_workers(tracing->options, traits) ||
        devsym__workers_limit(workers) == 1) {
        return false;
    }
    devsym__workers_wake(workers, DEVSYM__MAX_CHUNKS);
    if (!self->pieces) {
        self->pieces = devsym__allocate_zeroed(DEVSYM__MAX_CHUNKS, sizeof *self->pieces);
    }
    if (!self->pieces) {
        return false;
    }
    for (size_t i = 0; i < DEVSYM__MAX_CHUNKS; i++) {
        self->pieces[i].whole = tape;
        self->pieces[i].expected_entries =
            2 * devsym__min(wave->object_count / DEVSYM__MAX_CHUNKS, DEVSYM__PIECE_OBJECTS);
        self->pieces[i].first_visit = first + (end - first) * i / DEVSYM__MAX_CHUNKS;
        self->pieces[i].end_visit = first + (end - first) * (i + 1) / DEVSYM__MAX_CHUNKS;
    }
    devsym__workers_run(workers, record_piece, self, DEVSYM__MAX_CHUNKS);
    if (join_pieces(self, first == wave->first_visit
                              ? (wave->end_visit - 1 - first) / (end - first) + 1
                              : 1) == DEVSYM_OK) {
        return true;
    }
    for (size_t i = first; i < end; i++) {
        tape->visits.items[i].first_entry = UINT32_MAX;
    }
    return false;
}

/* ---- The trace ------------------------------------------------------------------------------ */

/* Runs the visits that wait, and queues those that they lead to. */
static devsym_status run_wave(trace *self, size_t first) {
    devsym__tape *tape = self->recorder.tape;
    devsym__crowd wave = {first, tape->visits.count, self->queue.object_count, 0};
    const uint8_t earlier_traits = tape->traits;
    tape->traits = DEVSYM__ALL_TRAITS;
    const bool is_crowd = devsym__chunk_count(wave.object_count) > 1 && wave.end_visit - first > 1;
    self->queue.object_count = 0;
    /* Pieces are recorded a few at a time, so that they stay in the workers' caches. */
    const size_t rounds = wave.object_count / (DEVSYM__MAX_CHUNKS * DEVSYM__PIECE_OBJECTS) + 1;
    const size_t round_visits = (wave.end_visit - first - 1) / rounds + 1;
    for (size_t next = first, end; next < wave.end_visit; next = end) {
        end = devsym__min(next + round_visits, wave.end_visit);
        if (!is_crowd || !record_in_pieces(self, &wave, next, end)) {
            record_visits(&self->recorder, tape, next, end);
            DEVSYM__TRY(self->recorder.base.status);
        }
    }
    wave.traits = tape->traits;
    tape->traits &= earlier_traits;
    if (is_crowd) {
        DEVSYM__TRY(DEVSYM__PUSH(&tape->crowds, wave));
    }
    return wave.traits & DEVSYM__TRAIT_LEAF
               ? DEVSYM_OK
               : devsym__queue_targets(&self->queue, first, wave.end_visit);
}

static devsym_status run_roots(void *argument) {
    trace *self = argument;
    devsym__tape *tape = self->recorder.tape;
    for (size_t i = 0; i < self->root_count; i++) {
        size_t first = tape->visits.count;
        if (self->recorder.tracing->repeats_shared) {
            devsym__clear_visit_set(self->queue.met);
        }
        DEVSYM__TRY(devsym__record_root(&self->recorder, &self->roots[i]));
        DEVSYM__TRY(devsym__queue_root(&self->queue, tape->roots.items[i].entry));
        for (size_t end; first < (end = tape->visits.count); first = end) {
            DEVSYM__TRY(run_wave(self, first));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__trace(const devsym__tracing *tracing, const devsym__root *roots,
                            size_t root_count, devsym__tape *tape) {
    DEVSYM__SCOPED_BY(devsym__clear_visit_set) devsym__visit_set met = {0};
    trace self = {devsym__make_recorder(tracing, tape),
                  {.tape = tape,
                   .met = tracing->met ? tracing->met : &met,
                   .structs = tracing->structs,
                   .workers = tracing->options->workers},
                  roots,
                  root_count,
                  NULL};
    tape->traits = DEVSYM__ALL_TRAITS;
    const devsym_status status = devsym__interpret_trapped(&self.recorder.base, run_roots);
    tape->places.count = tape->places.items ? tape->entries.count : 0;
    devsym__clear_statement_index(&self.recorder.index);
    for (size_t i = 0; self.pieces && i < DEVSYM__MAX_CHUNKS; i++) {
        devsym__clear_statement_index(&self.pieces[i].recorder.index);
        devsym__tape_destroy(&self.pieces[i].tape);
        free(self.pieces[i].statements.items);
    }
    devsym__recycle(self.pieces);
    if (status == DEVSYM_OK || status == DEVSYM__INTERRUPTED || status == DEVSYM_ERROR_CANCELLED ||
        tape->roots.count == 0) {
        return status;
    }
    if (!self.recorder.has_path) {
        return devsym__blame(status, tape->roots.items[tape->roots.count - 1].name);
    }
    const size_t last = tape->entries.count - 1;
    return devsym__blame_entry(status, tape, last - (tape->entries.items[last].statement == 0));
}
