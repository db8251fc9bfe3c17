/* Transfers of one range, whose cost must not grow with the rest of the symbol.
 *
 * A range may carry a count, and the host may have changed one that it does not carry. Either way
 * the records take the larger count, and the blocks stay. So no data on the device is ever given up
 * on the host's word. */
#include "transfer/loose.h"
#include "transfer/readers.h"
#include "transfer/send.h"
#include "transfer/transfer.h"
#include "transfer/writes.h"

enum {
    PHASE_BYTES = 256
};

typedef struct {
    devsym__engine *engine;
    devsym__symbols symbols; /* just one */
    devsym__way way;
    devsym__range host;
    devsym__shape *shape;
    bool is_small; /* a quick check covers the whole shape */
    devsym__visit_numbers readers;
    devsym__pieces pieces;
    devsym__segments segments;
    devsym__copy_list list;
    DEVSYM__VECTOR(devsym__grid_piece) grids; /* with gaps, that a download meets */
    uint64_t device_at_zero;                  /* then, the device address of the image's start */
    devsym__moved_pointers loose;
    char *before; /* the host's bytes, if a download may bring a count */
} range_transfer;

/* ---- The host ------------------------------------------------------------------------------- */

static devsym_status find_readers(range_transfer *self) {
    self->is_small = self->shape->tape.entries.count <= devsym__tunable.max_quick_check_entries;
    self->readers.count = 0;
    return self->is_small || self->host.size_bytes == 0
               ? DEVSYM_OK
               : devsym__find_readers(self->shape, self->host, &self->readers,
                                      self->engine->workers);
}

/* Replays the symbol's first statements, and the range's readers. */
static devsym_status is_as_cached(const range_transfer *self, bool *is) {
    devsym__replaying replaying = {.options = &self->engine->tracing,
                                   .tape = &self->shape->tape,
                                   .enough_entries = devsym__tunable.max_quick_check_entries};
    size_t difference;
    DEVSYM__TRY(devsym__replay(&replaying, &difference));
    if (difference == DEVSYM__NO_ENTRY && self->readers.count > 0) {
        replaying = (devsym__replaying){replaying.options,   replaying.tape,      NULL,
                                        self->readers.items, self->readers.count, 0};
        DEVSYM__TRY(devsym__replay(&replaying, &difference));
    }
    *is = difference == DEVSYM__NO_ENTRY;
    return DEVSYM_OK;
}

static devsym_status follow_host(range_transfer *self) {
    const devsym__party party = devsym__party_of(self->symbols.items);
    bool is_same = false;
    if ((self->shape = devsym__cached_shape(party))) {
        DEVSYM__TRY(find_readers(self));
        DEVSYM__TRY(is_as_cached(self, &is_same));
    }
    if (is_same) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(self->way == DEVSYM__UP
                    ? devsym__retrace(self->engine, party, DEVSYM__COUNTS_THAT_FIT, &self->shape)
                    : devsym__check_shape(self->engine, party, 0, &self->shape));
    return find_readers(self);
}

/* ---- The image ------------------------------------------------------------------------------ */

/* Appends the part of the range that lies in a block, but for its described fields. */
static devsym_status add_block(range_transfer *self, const devsym__block *block) {
    const devsym__shape *shape = self->shape;
    const uint64_t host = devsym__max(block->host, self->host.start);
    const uint64_t end = devsym__min(block->host + block->size_bytes, devsym__end_of(self->host));
    const devsym__block run = {block->device + (host - block->host), host, end - host, 0, 0};
    uint64_t shift = 0;
    DEVSYM__TRY(
        devsym__follow_exchange(self->engine, self->symbols.items[0], self->shape, block, &shift));
    size_t first = self->pieces.count;
    DEVSYM__TRY(devsym__list_pieces(
        shape, run, self->way == DEVSYM__DOWN ? &shape->input_members : NULL, &self->pieces));
    const uint64_t offset =
        devsym__align_like(self->list.size_bytes, run.device + shift, PHASE_BYTES);
    const devsym__payload *payload = devsym__payload_at(shape->table, run.device + shift);
    self->list.size_bytes = offset + run.size_bytes;
    for (; first < self->pieces.count; first++) {
        devsym__piece *piece = &self->pieces.items[first];
        const devsym__range device = {piece->offset + shift, piece->size_bytes};
        piece->offset += offset - run.device;
        DEVSYM__TRY(
            DEVSYM__PUSH(&self->segments, devsym__segment_of(payload, piece->offset, device)));
        if (piece->size_bytes >= DEVSYM__MIN_DIRECT_BYTES) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->list.large_pieces, *piece));
        }
    }
    return DEVSYM_OK;
}

static devsym_status find_block(range_transfer *self, const devsym__block **block) {
    DEVSYM__TRY(
        devsym__find_block(self->engine, self->symbols.items[0], self->shape, self->host, block));
    return *block ? DEVSYM_OK
                  : DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                                 "the %zu bytes at %p do not lie in its struct or in one of its "
                                 "arrays, as they were at the last transfer",
                                 (size_t)self->host.size_bytes, (void *)self->host.start);
}

static devsym_status find_loose(range_transfer *self) {
    const devsym__party party = devsym__party_of(self->symbols.items);
    DEVSYM__TRY(devsym__gather_loose(&party, 1, self->host, &self->loose));
    for (size_t i = 0; self->loose.count > 0 && i < self->pieces.count; i++) {
        devsym__move_loose(&self->loose, (devsym__range){self->pieces.items[i].host,
                                                         self->pieces.items[i].size_bytes});
    }
    return DEVSYM_OK;
}

/* ---- Uploads -------------------------------------------------------------------------------- */

/* It goes to every unshared copy of the range, as a whole upload would. */
static devsym_status upload_range(range_transfer *self) {
    devsym__symbol *symbol = self->symbols.items[0];
    const devsym__table *table = &symbol->mapping->table;
    const devsym__block *block;
    DEVSYM__TRY(find_block(self, &block));
    DEVSYM__TRY(follow_host(self));
    DEVSYM__TRY(find_block(self, &block));
    if (self->host.size_bytes == 0) {
        return DEVSYM_OK;
    }
    if (symbol->mapping->roles & DEVSYM__ROLE_UNSHARED) {
        DEVSYM__EACH_MEETING(hit, &table->hosts, self->host.start, self->host.size_bytes) {
            block = &table->blocks.items[hit->value];
            if (devsym__is_reached(symbol, &self->shape->blocks, block)) {
                DEVSYM__TRY(add_block(self, block));
            }
        }
    } else {
        DEVSYM__TRY(add_block(self, block));
    }
    DEVSYM__TRY(find_loose(self));
    DEVSYM__TRY(devsym__check_sent_loose(self->engine, &self->loose));
    symbol->was_written = true;
    DEVSYM__TRY(devsym__send(self->engine,
                             &(devsym__sending){.symbols = self->symbols,
                                                .segments = &self->segments,
                                                .list = &self->list},
                             NULL));
    devsym__list_sent_loose(&self->loose);
    return DEVSYM_OK;
}

/* ---- Downloads ------------------------------------------------------------------------------ */

static devsym_status refuse_unwritten(const range_transfer *self) {
    return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                        "the %zu bytes at %p are not its to write: they are const, an input, or "
                        "past a count",
                        (size_t)self->host.size_bytes, (void *)self->host.start);
}

/* Whether each byte is in a writable run, in a member that is an input, or in a written grid. */
static devsym_status is_written(range_transfer *self, const devsym__block *block, bool *is) {
    devsym__shape *shape = self->shape;
    uint64_t at = block->device + (self->host.start - block->host);
    const uint64_t end = at + self->host.size_bytes;
    DEVSYM__TRY(devsym__list_writable(shape, self->engine->workers));
    if (shape->tape.roles & DEVSYM__ROLE_STRIDED) {
        DEVSYM__TRY(devsym__index_leads(shape, self->engine->workers));
    }
    for (uint64_t last = 0; at < end && at != last;) {
        last = at;
        const size_t run = DEVSYM__RANK(&shape->writable, at),
                     member = DEVSYM__RANK(&shape->input_members, at);
        at = run > 0 ? devsym__max(at, devsym__end_of(
                                           devsym__range_of_block(&shape->writable.items[run - 1])))
                     : at;
        at = member > 0 ? devsym__max(at, devsym__end_of(shape->input_members.items[member - 1]))
                        : at;
        DEVSYM__EACH_MEETING(hit, &shape->leads, devsym__host_in(block, last), 1) {
            if (devsym__is_written_grid(&shape->tape, hit->value)) {
                at = devsym__max(at, block->device + (hit->end - block->host));
            }
        }
    }
    *is = at >= end;
    return DEVSYM_OK;
}

/* Takes the padding at the end of a C++ object off a range, since a download never writes that. */
static devsym_status drop_tail(range_transfer *self) {
    const uint64_t end = devsym__end_of(self->host);
    DEVSYM__TRY(devsym__index_leads(self->shape, self->engine->workers));
    DEVSYM__EACH_MEETING(hit, &self->shape->leads, end - 1, 1) {
        const uint64_t tail =
            hit->end - devsym__tail_bytes(devsym__statement_of(&self->shape->tape, hit->value));
        if (tail < end && tail > self->host.start) {
            self->host.size_bytes = tail - self->host.start;
        }
    }
    return DEVSYM_OK;
}

/* The gaps of a grid are fetched with its elements, but reach the host only where they are another
 * array's. Grids and runs have device addresses, so the task is given those too. */
static void copy_around_gaps(const void *argument, const devsym__task *task) {
    const range_transfer *self = argument;
    const uint64_t origin = self->device_at_zero;
    const devsym__task placed = {task->way, task->base - origin, task->start + origin,
                                 task->end + origin, task->is_uncached};
    const devsym__blocks *runs = &self->shape->writable;
    for (size_t i = DEVSYM__FLOOR(runs, placed.start);
         i < runs->count && runs->items[i].device < placed.end; i++) {
        const devsym__range run = devsym__range_of_block(&runs->items[i]);
        devsym__task part = *task;
        part.start = devsym__max(run.start, placed.start) - origin;
        part.end = devsym__min(devsym__max(devsym__end_of(run), placed.start), placed.end) - origin;
        devsym__copy_pieces(&self->pieces, &part);
    }
    DEVSYM__EACH(grid, &self->grids) {
        devsym__copy_grid(grid, &placed);
    }
}

/* Only a quick check shows that the host still has the grid's struct. */
static devsym_status read_grid_shape(const range_transfer *self, size_t entry,
                                     devsym_shape *shape) {
    const devsym__tape *tape = &self->shape->tape;
    if (self->is_small) {
        memcpy(shape, (const void *)(tape->entries.items[entry].field + sizeof(void *)),
               sizeof *shape);
        return DEVSYM_OK;
    }
    const uint64_t device = tape->places.items[entry].field + sizeof(void *);
    DEVSYM__TRY(devsym__peek(self->engine, self->shape->table,
                             (devsym__range){device, sizeof *shape}, shape));
    return shape->rank >= 0 && shape->rank <= DEVSYM_MAX_RANK
               ? DEVSYM_OK
               : DEVSYM__FAIL_AT(tape, entry, DEVSYM_ERROR_DEVICE_DATA,
                                 "has a shape that a kernel has overwritten");
}

static devsym_status skip_gaps(range_transfer *self, const devsym__block *block) {
    const devsym__tape *tape = &self->shape->tape;
    const uint64_t shift = block->device - block->host;
    DEVSYM__EACH_MEETING(hit, &self->shape->leads, self->host.start, self->host.size_bytes) {
        if (!devsym__is_written_grid(tape, hit->value) ||
            devsym__shift_of(tape, hit->value) != shift) {
            continue;
        }
        const uint64_t start = devsym__max(hit->start, self->host.start);
        const uint64_t end = devsym__min(hit->end, devsym__end_of(self->host));
        devsym__grid_piece grid = {.piece = {start + shift, start, end - start},
                                   .lowest_offset = hit->start + shift,
                                   .element_bytes =
                                       devsym__statement_of(tape, hit->value)->element_bytes};
        DEVSYM__TRY(read_grid_shape(self, hit->value, &grid.shape));
        DEVSYM__TRY(DEVSYM__PUSH(&self->grids, grid));
    }
    if (self->grids.count > 0) {
        self->device_at_zero = self->pieces.items->host + shift - self->pieces.items->offset;
        self->list.copy = copy_around_gaps;
        self->list.argument = self;
        self->list.large_pieces.count = 0;
    }
    return DEVSYM_OK;
}

/* Checks that the host can be written and, where the range may bring a count, saves its bytes. */
static devsym_status prepare_host(void *argument) {
    range_transfer *self = argument;
    bool can_write = false;
    DEVSYM__TRY(
        devsym__are_writable(self->engine, self->pieces.items, self->pieces.count, &can_write));
    if (!can_write) {
        return refuse_unwritten(self);
    }
    if (self->is_small && self->host.size_bytes >= DEVSYM__MIN_DIRECT_BYTES) {
        self->is_small = false;
        DEVSYM__TRY(
            devsym__find_readers(self->shape, self->host, &self->readers, self->engine->workers));
    }
    if (!self->is_small && self->readers.count == 0) {
        return DEVSYM_OK;
    }
    if (!(self->before = devsym__allocate(self->host.size_bytes, 1))) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    memcpy(self->before, (const void *)self->host.start, self->host.size_bytes);
    return DEVSYM_OK;
}

/* A short range goes through staging in one piece, and the host is prepared while it does. */
static devsym_status fetch(range_transfer *self) {
    devsym__transport *transport = &self->engine->transport;
    const devsym__route route = {.segments = &self->segments};
    const uint64_t end = self->list.size_bytes;
    const bool is_short = self->host.size_bytes < DEVSYM__MIN_DIRECT_BYTES;
    if (is_short) {
        devsym__expect_transfer(transport, DEVSYM__DOWN, self->segments.count, end, end);
    }
    if (is_short && end <= transport->staging.size_bytes) {
        DEVSYM__TRY(devsym__fetch_to_staging(transport, route, end, prepare_host, self));
        devsym__copy_chunk(transport, DEVSYM__DOWN, &self->list, transport->staging.bytes, 0, end);
        return DEVSYM_OK;
    }
    DEVSYM__TRY(prepare_host(self));
    const devsym_status status = devsym__transfer_list(transport, DEVSYM__DOWN, route, &self->list);
    if (status != DEVSYM_OK && status != DEVSYM_ERROR_NO_MEMORY && !self->before) {
        devsym__mark_stale(self->symbols);
    }
    return status;
}

static devsym_status check_arrived(range_transfer *self) {
    bool is_same = !self->before ||
                   memcmp(self->before, (const void *)self->host.start, self->host.size_bytes) == 0;
    if (!is_same) {
        DEVSYM__TRY(is_as_cached(self, &is_same));
    }
    const devsym_status status =
        is_same ? DEVSYM_OK
                : devsym__retrace(self->engine, devsym__party_of(self->symbols.items),
                                  DEVSYM__COUNTS_THAT_FIT, &self->shape);
    return status == DEVSYM_ERROR_SHAPE ? DEVSYM_ERROR_DEVICE_DATA : status;
}

/* Descriptions can judge a count only where the host has it, so a refused one is written and taken
 * back. */
static devsym_status download_range(range_transfer *self) {
    const devsym__block *block;
    bool can_write = false;
    DEVSYM__TRY(follow_host(self));
    DEVSYM__TRY(find_block(self, &block));
    DEVSYM__TRY(is_written(self, block, &can_write));
    if (!can_write) {
        DEVSYM__TRY(drop_tail(self));
        DEVSYM__TRY(is_written(self, block, &can_write));
    }
    if (!can_write || (self->symbols.items[0]->is_input && (block->flags & DEVSYM__BLOCK_ROOT))) {
        return refuse_unwritten(self);
    }
    if (self->host.size_bytes > 0) {
        DEVSYM__TRY(add_block(self, block));
    }
    if (self->pieces.count == 0) {
        return DEVSYM_OK;
    }
    if (self->shape->tape.roles & DEVSYM__ROLE_STRIDED) {
        DEVSYM__TRY(skip_gaps(self, block));
    }
    DEVSYM__TRY(find_loose(self));
    devsym_status status = fetch(self);
    status = status == DEVSYM_OK ? check_arrived(self) : status;
    if (status == DEVSYM_OK) {
        devsym__keep_host_loose(&self->loose);
    } else if (self->before) {
        memcpy((void *)self->host.start, self->before, self->host.size_bytes);
    }
    return status;
}

devsym_status devsym__move_range(devsym__engine *engine, devsym__way way, devsym__symbol *symbol,
                                 devsym__range host) {
    range_transfer self = {.engine = engine,
                           .symbols = {&symbol, 1},
                           .way = way,
                           .host = host,
                           .list = {.copy = devsym__copy_pieces, .argument = &self.pieces}};
    DEVSYM__TRY(devsym__finish_earlier_work(engine, self.symbols));
    DEVSYM__SCOPE(&self.before, &self.loose, &self.readers, &self.pieces, &self.grids,
                  &self.segments, &self.list.large_pieces);
    if (!devsym__fits(host.start, host.size_bytes, DEVSYM__MAX_ARRAY_BYTES * 512)) {
        return find_block(&self, &(const devsym__block *){NULL});
    }
    return way == DEVSYM__UP ? upload_range(&self) : download_range(&self);
}
