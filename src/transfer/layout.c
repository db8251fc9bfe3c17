/* Joins a draft's sorted targets into blocks, and gives those their device addresses. One walk over
 * the targets measures the blocks, and the same walk later writes them. */
#include "base/chunks.h"
#include "trace/path.h"
#include "transfer/draft.h"

#define HOT static inline __attribute__((always_inline))

typedef struct devsym__stretch {
    size_t first_target, end_target;
    uint64_t reach; /* the furthest end of the targets: in it at first, and then before it */
    /* Its packed blocks. The offset and the first are set once all stretches are measured. */
    uint64_t offset, size_bytes, content_bytes;
    size_t first_block, block_count;
    unsigned alignment_bits;
    devsym__loners loners;
    size_t first_loner, end_loner;
    size_t culprit; /* an entry that reaches out of a symbol's struct, or DEVSYM__NO_ENTRY */
    bool lacks_memory;
} stretch;

typedef struct {
    devsym__draft *draft;
    uint64_t min_lone_bytes;
    bool has_tails;
} layout;

/* ---- Blocks --------------------------------------------------------------------------------- */

HOT bool makes_no_block(devsym__target target) {
    return target.flags & (DEVSYM__TARGET_VIEW | DEVSYM__TARGET_IN_STRUCT);
}

/* A block that has no device address yet. */
typedef struct {
    devsym__range host;
    unsigned alignment_bits;
    uint32_t phase;
    bool is_kept;
} outline;

/* Takes the targets from `*next` on that overlap a block, and returns its anchor. A view on the
 * border of two may mean the end of one or the start of the other, so it ties them. */
static uint64_t join_targets(const devsym__draft *draft, const devsym__target **next,
                             const devsym__target *end, outline *block, unsigned *flags) {
    uint64_t anchor = block->host.start, block_end = devsym__end_of(block->host);
    const devsym__target *target = *next;
    for (uint64_t limit = 2 * block_end; target < end && target->key <= limit; target++) {
        if (makes_no_block(*target)) {
            limit += target->key == 2 * block_end && limit == target->key;
            continue;
        }
        const uint64_t target_end = devsym__end_of(devsym__range_of_target(draft, *target));
        if (target_end > block_end) {
            block_end = target_end;
            limit = 2 * block_end;
        }
        /* An array that the host may read in vectors stays so inside one that it may not. */
        const bool has_vectors = target->key / 2 % DEVSYM__VECTOR_BYTES == 0 &&
                                 target_end - target->key / 2 >= DEVSYM__VECTOR_BYTES;
        const unsigned bits =
            devsym__max(target->alignment_bits,
                        has_vectors && anchor % ((uint64_t)1 << block->alignment_bits) == 0
                            ? DEVSYM__VECTOR_BITS
                            : 0);
        if (bits > block->alignment_bits) {
            block->alignment_bits = bits;
            anchor = target->key / 2;
        }
        if (target->flags) {
            *flags |= target->key / 2 == block->host.start ? target->flags
                                                           : target->flags & DEVSYM__TARGET_KEPT;
        }
    }
    block->host.size_bytes = block_end - block->host.start;
    *next = target;
    return anchor;
}

HOT outline align(outline block, uint64_t anchor, unsigned flags) {
    block.phase = devsym__align_block(block.host, anchor, flags & DEVSYM__TARGET_FIRST,
                                      &block.alignment_bits);
    block.is_kept = flags & DEVSYM__TARGET_KEPT;
    return block;
}

/* Makes the block that starts with target `*next`, and moves that past all its targets. */
HOT outline take_block(const devsym__draft *draft, const devsym__target **next,
                       const devsym__target *end) {
    const devsym__target first = *(*next)++;
    const devsym__range host = devsym__range_of_target(draft, first);
    if (*next == end || (*next)->key > 2 * devsym__end_of(host)) {
        return align((outline){host, first.alignment_bits, 0, false}, host.start, first.flags);
    }
    outline block = {host, first.alignment_bits, 0, false};
    unsigned flags = first.flags;
    const devsym__target *rest = *next;
    const uint64_t anchor = join_targets(draft, &rest, end, &block, &flags);
    *next = rest;
    return align(block, anchor, flags);
}

HOT devsym__block block_at(outline block, uint64_t device) {
    return (devsym__block){device, block.host.start, block.host.size_bytes, block.alignment_bits,
                           block.is_kept ? DEVSYM__BLOCK_KEPT : 0};
}

HOT bool is_loner(const layout *self, outline block) {
    return block.is_kept || block.host.size_bytes >= self->min_lone_bytes;
}

/* Returns a packed block's address, and moves `*end` past it. */
HOT uint64_t pack(const layout *self, outline block, uint64_t *end) {
    const uint64_t start =
        devsym__align_like(*end, block.phase, (uint64_t)1 << block.alignment_bits);
    *end = start + block.host.size_bytes + self->has_tails;
    return start;
}

/* ---- Stretches ------------------------------------------------------------------------------ */

static void find_reach(void *argument, devsym__chunk chunk) {
    const devsym__draft *draft = ((const layout *)argument)->draft;
    uint64_t reach = 0;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const devsym__target target = draft->targets.items[i];
        reach = devsym__max(reach, devsym__end_of(devsym__range_of_target(draft, target)));
    }
    draft->stretches[chunk.number].reach = reach;
}

/* A stretch starts at its chunk's first target that is sure to start a block. */
static void find_start(void *argument, devsym__chunk chunk) {
    const devsym__draft *draft = ((const layout *)argument)->draft;
    const devsym__target *targets = draft->targets.items;
    stretch *own = &draft->stretches[chunk.number];
    size_t i = chunk.begin;
    for (uint64_t reach = own->reach; i > 0 && i < chunk.end; i++) {
        const bool is_tied = targets[i - 1].key / 2 == reach;
        if (targets[i].key > 2 * reach + is_tied) {
            break;
        }
        reach = devsym__max(reach, devsym__end_of(devsym__range_of_target(draft, targets[i])));
    }
    own->first_target = i < chunk.end ? i : SIZE_MAX;
}

static void cut_stretches(layout *self, devsym__workers *workers) {
    const devsym__draft *draft = self->draft;
    stretch *const stretches = draft->stretches;
    if (draft->stretch_count > 1) {
        devsym__for_chunks(workers, draft->targets.count, find_reach, self);
        for (uint64_t i = 0, reach = 0; i < draft->stretch_count; i++) {
            const uint64_t own = stretches[i].reach;
            stretches[i].reach = reach;
            reach = devsym__max(reach, own);
        }
        devsym__for_chunks(workers, draft->targets.count, find_start, self);
    }
    for (size_t i = draft->stretch_count, end = draft->targets.count; i-- > 0;) {
        stretches[i].end_target = end;
        end = stretches[i].first_target = devsym__min(stretches[i].first_target, end);
    }
}

/* ---- Measuring ------------------------------------------------------------------------------ */

static void measure_stretch(void *argument, devsym__chunk chunk) {
    const layout self = *(const layout *)argument;
    const devsym__draft *draft = self.draft;
    stretch *own = &draft->stretches[chunk.number];
    const devsym__target *next = draft->targets.items + own->first_target;
    const devsym__target *const end = draft->targets.items + own->end_target;
    uint64_t size_bytes = 0, content_bytes = 0, block_count = 0, alignments = 1;
    while (next < end) {
        if (makes_no_block(*next)) {
            next++;
            continue;
        }
        const devsym__target *const first = next;
        const outline block = take_block(draft, &next, end);
        content_bytes += block.host.size_bytes;
        if (is_loner(&self, block)) {
            own->lacks_memory |=
                DEVSYM__PUSH(
                    &own->loners,
                    (devsym__loner){.block = block_at(block, 0),
                                    .phase = block.phase,
                                    .first_target = (uint32_t)(first - draft->targets.items),
                                    .end_target = (uint32_t)(next - draft->targets.items)}) !=
                DEVSYM_OK;
        } else {
            pack(&self, block, &size_bytes);
            alignments |= (uint64_t)1 << block.alignment_bits;
            block_count++;
        }
    }
    own->size_bytes = size_bytes;
    own->content_bytes = content_bytes;
    own->block_count = block_count;
    own->alignment_bits = 63 - __builtin_clzll(alignments);
}

static layout layout_of(devsym__draft *draft, const devsym__engine *engine) {
    return (layout){draft,
                    engine->pool.placement == DEVSYM__PACKED ? DEVSYM__MIN_LONE_BLOCK_BYTES : 0,
                    draft->has_tails};
}

devsym_status devsym__measure_blocks(devsym__draft *draft, devsym__engine *engine) {
    devsym__mapping *mapping = draft->mapping;
    layout self = layout_of(draft, engine);
    draft->stretch_count = devsym__chunk_count(draft->targets.count);
    draft->stretches = devsym__allocate_zeroed(draft->stretch_count, sizeof *draft->stretches);
    DEVSYM__TRY(DEVSYM__NEED(draft->stretches));
    for (size_t i = draft->symbols.count; i < draft->loners.count; i++) {
        devsym__loner *loner = &draft->loners.items[i];
        const devsym__range host = {loner->block.host, loner->block.size_bytes};
        unsigned alignment_bits = loner->block.alignment_bits;
        loner->phase = devsym__align_block(host, host.start, true, &alignment_bits);
        loner->block.alignment_bits = alignment_bits;
        mapping->block_bytes += loner->block.size_bytes;
    }
    cut_stretches(&self, engine->workers);
    devsym__for_chunks(engine->workers, draft->targets.count, measure_stretch, &self);
    devsym_status status = DEVSYM_OK;
    draft->packed_alignment = 1;
    for (stretch *own = draft->stretches; own < draft->stretches + draft->stretch_count; own++) {
        const uint32_t alignment = 1u << own->alignment_bits;
        own->offset = devsym__align(draft->packed_bytes, alignment);
        own->first_block = draft->packed_count;
        own->first_loner = draft->loners.count;
        draft->packed_bytes = own->offset + own->size_bytes;
        draft->packed_count += own->block_count;
        draft->packed_alignment = (uint32_t)devsym__max(draft->packed_alignment, alignment);
        mapping->block_bytes += own->content_bytes;
        if (own->lacks_memory ||
            DEVSYM__APPEND(&draft->loners, own->loners.items, own->loners.count)) {
            status =
                DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY, "out of host memory for a list of blocks");
        }
        own->end_loner = draft->loners.count;
        DEVSYM__CLEAR(&own->loners);
    }
    mapping->block_count = draft->packed_count + draft->loners.count - draft->symbols.count;
    return status;
}

/* ---- Placing -------------------------------------------------------------------------------- */

/* `shift` is that of the block at hand. */
static void place_target(const devsym__draft *draft, stretch *own, devsym__target target,
                         uint64_t shift) {
    if (target.flags & DEVSYM__TARGET_VIEW) {
        return;
    }
    if (target.flags & DEVSYM__TARGET_IN_STRUCT) {
        const size_t root =
            devsym__root_holding(draft, target.entry, devsym__range_of_target(draft, target));
        if (root == SIZE_MAX) {
            own->culprit = devsym__min(own->culprit, target.entry);
            return;
        }
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each root is a loner
        shift = draft->loners.items[root].block.device - draft->loners.items[root].block.host;
    }
    devsym__tape *tape = devsym__tape_of(draft);
    tape->places.items[target.entry].start = tape->entries.items[target.entry].start + shift;
}

HOT void place_targets(const devsym__draft *draft, stretch *own, const devsym__target *target,
                       const devsym__target *end, uint64_t shift) {
    devsym__place *const places = devsym__tape_of(draft)->places.items;
    for (; target < end; target++) {
        if (target->flags) {
            place_target(draft, own, *target, shift);
        } else {
            places[target->entry].start = target->key / 2 + shift;
        }
    }
}

/* Passes over the loners. */
static void place_stretch(void *argument, devsym__chunk chunk) {
    const layout self = *(const layout *)argument;
    const devsym__draft *draft = self.draft;
    stretch *own = &draft->stretches[chunk.number];
    const devsym__target *const targets = draft->targets.items, *next = targets + own->first_target;
    devsym__block *packed = draft->mapping->table.blocks.items + own->first_block;
    uint64_t end = draft->packed ? draft->packed->content.start + own->offset : 0;
    own->culprit = DEVSYM__NO_ENTRY;
    for (size_t i = own->first_loner; i <= own->end_loner; i++) {
        const devsym__loner *loner = i < own->end_loner ? &draft->loners.items[i] : NULL;
        const devsym__target *const last =
            targets + (loner ? loner->first_target : own->end_target);
        while (next < last) {
            if (makes_no_block(*next)) {
                place_target(draft, own, *next++, 0);
                continue;
            }
            const devsym__target *const first = next;
            const outline block = take_block(draft, &next, last);
            const uint64_t device = pack(&self, block, &end);
            *packed++ = block_at(block, device);
            place_targets(draft, own, first, next, device - block.host.start);
        }
        next = loner ? targets + loner->end_target : last;
    }
}

typedef struct {
    const devsym__draft *draft;
    const devsym__loner *loner;
} lone_block;

/* One loner may have nearly all targets, as an array with many windows on it has. */
static void place_in_loner(void *argument, devsym__chunk chunk) {
    const lone_block *self = argument;
    const devsym__target *targets = self->draft->targets.items + self->loner->first_target;
    place_targets(self->draft, &self->draft->stretches[chunk.number], targets + chunk.begin,
                  targets + chunk.end, self->loner->block.device - self->loner->block.host);
}

/* The table takes over the draft's references. Leaves a gap for the packed blocks, and gives where.
 */
static devsym_status place_loners(devsym__draft *draft, devsym__workers *workers, size_t *gap) {
    devsym__table *table = &draft->mapping->table;
    DEVSYM__TRY(DEVSYM__RESERVE(&table->blocks, draft->loners.count + draft->packed_count));
    DEVSYM__TRY(DEVSYM__RESERVE(&table->payloads, draft->loners.count + 1));
    DEVSYM__EACH(loner, &draft->loners) {
        loner->block.device = loner->payload->content.start;
        table->blocks.items[table->blocks.count++] = loner->block;
        table->payloads.items[table->payloads.count++] =
            (devsym__pair){loner->block.device, (uint64_t)loner->payload};
    }
    const uint64_t start = draft->packed ? draft->packed->content.start : 0;
    if (draft->packed) {
        table->payloads.items[table->payloads.count++] =
            (devsym__pair){start, (uint64_t)draft->packed};
    }
    draft->is_placed = true;
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, &table->payloads));
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, &table->blocks));
    *gap = DEVSYM__RANK(&table->blocks, start);
    memmove(table->blocks.items + *gap + draft->packed_count, table->blocks.items + *gap,
            (table->blocks.count - *gap) * sizeof *table->blocks.items);
    table->blocks.count += draft->packed_count;
    return DEVSYM_OK;
}

static devsym_status refuse_overlap(const devsym__draft *draft, size_t entry) {
    const devsym__tape *tape = devsym__tape_of(draft);
    const devsym__step step = devsym__step_at(tape, entry);
    size_t root = 0;
    DEVSYM__EACH_MEETING(hit, &draft->structs, step.start, step.room_bytes) {
        root = hit->value;
    }
    return DEVSYM__FAIL_AT(
        tape, entry, DEVSYM_ERROR_DESCRIPTION,
        "overlaps the struct of \"%s\" and reaches outside it, so it cannot stay "
        "one piece on the device; check its count, or register a separate struct",
        tape->roots.items[root].name);
}

devsym_status devsym__place_blocks(devsym__draft *draft, devsym__engine *engine) {
    devsym__tape *tape = devsym__tape_of(draft);
    size_t gap, culprit = DEVSYM__NO_ENTRY;
    DEVSYM__TRY(place_loners(draft, engine->workers, &gap));
    const uint32_t private = DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_UNSHARED;
    for (size_t i = 0; (tape->roles & private) && i < tape->entries.count; i++) {
        uint64_t *start = &tape->places.items[i].start;
        *start = *start ? draft->loners.items[*start].block.device : 0;
    }
    for (size_t i = 0; i < tape->roots.count; i++) {
        tape->places.items[tape->roots.items[i].entry].start = draft->loners.items[i].block.device;
    }
    for (size_t i = 0; i < draft->stretch_count; i++) {
        draft->stretches[i].first_block += gap;
    }
    layout self = layout_of(draft, engine);
    devsym__for_chunks(engine->workers, draft->targets.count, place_stretch, &self);
    DEVSYM__EACH(loner, &draft->loners) {
        devsym__for_chunks(engine->workers, loner->end_target - loner->first_target, place_in_loner,
                           &(lone_block){draft, loner});
    }
    for (size_t i = 0; i < draft->stretch_count; i++) {
        culprit = devsym__min(culprit, draft->stretches[i].culprit);
    }
    return culprit == DEVSYM__NO_ENTRY ? DEVSYM_OK : refuse_overlap(draft, culprit);
}
