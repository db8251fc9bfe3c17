/* Packs blocks into allocations. One pass measures each group of blocks, and a second gives them
 * their addresses; both run on the workers if the blocks are many. */
#include "memory/place.h"

#include "base/chunks.h"
#include "memory/isolate.h"

#include <string.h>

enum {
    LARGE_BYTES = 1024,
    LARGE_ALIGNMENT = 256,
    VECTOR_BYTES = 16,
    /* Up to this many blocks are all aligned for vectors, as frameworks need of an exported one. */
    MAX_PADDED_BLOCKS = 64,
    /* After a change, up to this many medium blocks get an allocation each. */
    MAX_SEPARATE_BLOCKS = 16
};

/* Each kind is packed apart. Small blocks that are sent whole are packed anew whenever their graph
 * changes; the others keep their memory. */
typedef enum {
    SMALL,
    SMALL_KEPT,
    MEDIUM,
    PACKED_KINDS,
    LONE = PACKED_KINDS
} kind;

/* Between the passes, a place has its kind in these flags, and an offset in its group. */
enum {
    MEASURED = 0x80,
    KIND_SHIFT = 5
};

typedef struct {
    uint64_t size_bytes, address;
    uint16_t alignment;
    uint16_t padding_bytes; /* before `address`; the first block will own it */
    bool starts_request;
} group;

/* One placing, or a chunk of a large one. */
typedef struct {
    devsym__placing placing;
    group groups[PACKED_KINDS];
    bool has_lone;
} part;

typedef struct {
    devsym__pool *pool;
    devsym__place_options options;
    uint64_t min_lone_bytes;
    DEVSYM__VECTOR(part) parts;
    size_t first_part; /* of the placing that the workers have */
} packer;

/* Aligns generously where the elements allow: a range that starts in mid-element cannot move. */
static inline uint64_t offset_after(devsym__block block, uint64_t end, bool is_one_of_few,
                                    uint64_t *alignment) {
    const uint64_t phase = devsym__phase_of(&block);
    const uint64_t preferred = phase != 0                                          ? 1
                               : block.size_bytes >= LARGE_BYTES                   ? LARGE_ALIGNMENT
                               : block.size_bytes >= VECTOR_BYTES || is_one_of_few ? VECTOR_BYTES
                                                                                   : 1;
    *alignment = devsym__max(devsym__alignment_of(&block), preferred);
    return devsym__align_like(end, phase, *alignment);
}

static inline void measure(const packer *self, part *piece) {
    const devsym__placing placing = piece->placing;
    const devsym__place_options options = self->options;
    uint64_t ends[PACKED_KINDS + 1] = {0}, alignments[PACKED_KINDS + 1] = {0};
    for (size_t i = 0; i < placing.count; i++) {
        if (options.has_placed && placing.places[i].device) {
            continue;
        }
        const devsym__block block = placing.blocks[i];
        const kind its = block.size_bytes >= self->min_lone_bytes             ? LONE
                         : block.size_bytes >= DEVSYM__MIN_REUSED_BLOCK_BYTES ? MEDIUM
                         : block.flags & DEVSYM__BLOCK_KEPT                   ? SMALL_KEPT
                                                                              : SMALL;
        uint64_t alignment;
        const uint64_t offset =
            offset_after(block, ends[its], placing.count <= MAX_PADDED_BLOCKS, &alignment);
        placing.places[i] = (devsym__place){offset, (uint16_t)(offset - ends[its]),
                                            options.tail_bytes, MEASURED | its << KIND_SHIFT};
        ends[its] = offset + block.size_bytes + options.tail_bytes;
        alignments[its] |= alignment;
    }
    for (size_t its = 0; its < PACKED_KINDS; its++) {
        const int bits = 63 - __builtin_clzll(alignments[its] | VECTOR_BYTES);
        piece->groups[its] = (group){.size_bytes = ends[its], .alignment = (uint16_t)(1 << bits)};
    }
    piece->has_lone = ends[LONE] > 0;
}

/* A block whose group got no memory is left with none. */
static inline void settle(part *piece) {
    const devsym__placing placing = piece->placing;
    for (size_t i = 0; i < placing.count; i++) {
        devsym__place place = placing.places[i];
        if (!(place.flags & MEASURED)) {
            continue;
        }
        const kind its = (place.flags & ~MEASURED) >> KIND_SHIFT;
        if (its == LONE || !piece->groups[its].address) {
            placing.places[i] = (devsym__place){0};
            continue;
        }
        const group *own = &piece->groups[its];
        const bool is_first = place.device == place.lead_bytes;
        place.device += own->address;
        place.lead_bytes += is_first ? own->padding_bytes : 0;
        place.flags = DEVSYM__PLACE_OWNS |
                      (is_first && own->starts_request ? DEVSYM__PLACE_STARTS_REQUEST : 0);
        placing.places[i] = place;
    }
}

static void measure_chunk(void *argument, devsym__chunk chunk) {
    const packer *self = argument;
    measure(self, &self->parts.items[self->first_part + chunk.number]);
}

static void settle_chunk(void *argument, devsym__chunk chunk) {
    const packer *self = argument;
    settle(&self->parts.items[self->first_part + chunk.number]);
}

static void run_pass(packer *self, const devsym__placing *placings, size_t count,
                     void (*pass)(void *, devsym__chunk)) {
    self->first_part = 0;
    for (size_t i = 0; i < count; i++) {
        devsym__for_chunks(self->pool->workers, placings[i].count, pass, self);
        self->first_part += devsym__chunk_count(placings[i].count);
    }
}

/* Groups are numbered by kind, and then by part. */
typedef struct {
    size_t kind, part;
} cursor;

static inline void advance(const packer *self, cursor *at) {
    *at = at->part + 1 < self->parts.count ? (cursor){at->kind, at->part + 1}
                                           : (cursor){at->kind + 1, 0};
}

/* Once a graph is changing, its large allocations come from the far end of a hole and its small
 * ones from the near end. Small ones that last would otherwise split every hole that a large one
 * leaves.
 */
static devsym_status take(const packer *self, uint64_t size_bytes, uint64_t alignment,
                          uint64_t *address) {
    return (self->options.separates_lifetimes && size_bytes >= DEVSYM__MIN_FAR_END_BYTES
                ? devsym__slabs_take_high
                : devsym__slabs_take)(&self->pool->slabs, size_bytes, alignment, address);
}

/* Allocates memory for groups from `*next` on, and advances `*next`. */
static devsym_status allocate_groups(packer *self, cursor *next) {
    uint64_t size_bytes = 0, alignment = 1, address = 0;
    cursor end = *next;
    for (; end.kind < PACKED_KINDS && size_bytes < DEVSYM__MAX_PACKED_BYTES &&
           (end.kind == next->kind || !self->options.separates_lifetimes);
         advance(self, &end)) {
        group *own = &self->parts.items[end.part].groups[end.kind];
        if (own->size_bytes > 0) {
            own->starts_request = size_bytes == 0;
            own->padding_bytes = (uint16_t)(devsym__align(size_bytes, own->alignment) - size_bytes);
            size_bytes += own->padding_bytes + own->size_bytes;
            alignment = devsym__max(alignment, own->alignment);
        }
    }
    if (size_bytes > 0) {
        DEVSYM__TRY(take(self, size_bytes, alignment, &address));
    }
    for (const uint64_t last = address + size_bytes; address < last; advance(self, next)) {
        group *own = &self->parts.items[next->part].groups[next->kind];
        own->address = address + own->padding_bytes;
        address = own->address + own->size_bytes;
    }
    *next = end;
    return DEVSYM_OK;
}

static devsym_status place_lone(const packer *self, devsym__placing placing) {
    for (size_t i = 0; i < placing.count; i++) {
        if (placing.places[i].device) {
            continue;
        }
        uint64_t alignment, address = 0;
        const uint64_t lead_bytes = offset_after(placing.blocks[i], 0, true, &alignment);
        DEVSYM__TRY(take(self, lead_bytes + placing.blocks[i].size_bytes + self->options.tail_bytes,
                         alignment, &address));
        placing.places[i] =
            (devsym__place){address + lead_bytes, (uint16_t)lead_bytes, self->options.tail_bytes,
                            DEVSYM__PLACE_OWNS | DEVSYM__PLACE_STARTS_REQUEST};
    }
    return DEVSYM_OK;
}

static devsym_status split_into_parts(packer *self, const devsym__placing *placings, size_t count) {
    DEVSYM__TRY(DEVSYM__RESERVE(&self->parts, count));
    for (size_t i = 0; i < count; i++) {
        for (size_t number = 0; number < devsym__chunk_count(placings[i].count); number++) {
            const devsym__chunk chunk = devsym__chunk_of(placings[i].count, number);
            DEVSYM__TRY(DEVSYM__RESERVE(&self->parts, 1));
            self->parts.items[self->parts.count++].placing =
                (devsym__placing){placings[i].blocks + chunk.begin,
                                  placings[i].places + chunk.begin, chunk.end - chunk.begin};
        }
    }
    return DEVSYM_OK;
}

static bool has_few_medium_blocks(const devsym__placing *placings, size_t count) {
    size_t medium_count = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < placings[i].count; j++) {
            medium_count += placings[i].blocks[j].size_bytes >= DEVSYM__MIN_REUSED_BLOCK_BYTES &&
                            !placings[i].places[j].device;
        }
    }
    return medium_count <= MAX_SEPARATE_BLOCKS;
}

static devsym_status pack(packer *self, const devsym__placing *placings, size_t count) {
    DEVSYM__TRY(split_into_parts(self, placings, count));
    const bool separates_medium = self->options.separates_lifetimes && self->options.has_placed &&
                                  has_few_medium_blocks(placings, count);
    self->min_lone_bytes =
        separates_medium ? DEVSYM__MIN_REUSED_BLOCK_BYTES : DEVSYM__MIN_LONE_BLOCK_BYTES;
    run_pass(self, placings, count, measure_chunk);
    devsym_status status = DEVSYM_OK;
    for (cursor next = {0, 0}; next.kind < PACKED_KINDS && status == DEVSYM_OK;) {
        status = allocate_groups(self, &next);
    }
    run_pass(self, placings, count, settle_chunk);
    for (size_t i = 0; i < self->parts.count && status == DEVSYM_OK; i++) {
        status = self->parts.items[i].has_lone ? place_lone(self, self->parts.items[i].placing)
                                               : DEVSYM_OK;
    }
    for (size_t i = 0; i < count && status != DEVSYM_OK; i++) {
        devsym__unplace(self->pool, &placings[i]);
    }
    return status;
}

devsym_status devsym__place_blocks(devsym__pool *pool, const devsym__placing *placings,
                                   size_t count, devsym__place_options options) {
    if (pool->placement != DEVSYM__PACKED) {
        return devsym__isolate_blocks(pool, placings, count, options);
    }
    packer self = {.pool = pool, .options = options};
    const devsym_status status = count ? pack(&self, placings, count) : DEVSYM_OK;
    devsym__discard(self.parts.items);
    return status;
}

void devsym__unplace(devsym__pool *pool, const devsym__placing *placing) {
    devsym__range run = {0, 0};
    for (size_t i = 0; i < placing->count; i++) {
        const devsym__place place = placing->places[i];
        if ((place.flags & (DEVSYM__PLACE_OWNS | DEVSYM__PLACE_REUSED)) != DEVSYM__PLACE_OWNS) {
            continue;
        }
        const devsym__range padded = devsym__padded(place, placing->blocks[i].size_bytes);
        if (padded.start != devsym__end_of(run) || (place.flags & DEVSYM__PLACE_STARTS_REQUEST)) {
            if (run.size_bytes > 0) {
                devsym__slabs_give(&pool->slabs, run.start, run.size_bytes);
            }
            run = (devsym__range){padded.start, 0};
        }
        run.size_bytes += padded.size_bytes;
        placing->places[i] = (devsym__place){0};
    }
    if (run.size_bytes > 0) {
        devsym__slabs_give(&pool->slabs, run.start, run.size_bytes);
    }
}
