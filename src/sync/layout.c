/* Cuts mappings into pieces, and joins those into segments. */
#include "sync/layout.h"

#include "base/chunks.h"

/* An image and the device agree modulo these, which keeps the copies wide. */
enum {
    VECTOR_BYTES = 16,
    LARGE_BYTES = 1024,
    LARGE_ALIGNMENT = 256
};

/* Whether all between two blocks is their own padding. */
static inline bool are_neighbours(devsym__place first, uint64_t size_bytes, devsym__place second) {
    return (first.flags & second.flags & DEVSYM__PLACE_OWNS) &&
           first.device + size_bytes + first.tail_bytes + second.lead_bytes == second.device;
}

/* The longest piece that starts at block `first` and ends by `end`. A block that may be copied
 * directly from pinned memory is a piece of its own, and uploads treat kept blocks apart. */
static inline devsym__piece piece_from(const devsym__mapping *mapping, uint32_t number,
                                       size_t first, size_t end) {
    const devsym__block *blocks = devsym__block_at(mapping->graph, 0);
    const devsym__place *places = mapping->places;
    unsigned flags = blocks[first].flags, placements = blocks[first].placement;
    size_t last = first;
    for (; last + 1 < end && blocks[last].size_bytes < DEVSYM__MIN_DIRECT_BYTES; last++) {
        const devsym__block next = blocks[last + 1];
        if (!are_neighbours(places[last], blocks[last].size_bytes, places[last + 1]) ||
            (places[last + 1].flags & DEVSYM__PLACE_STARTS_REQUEST) ||
            next.size_bytes >= DEVSYM__MIN_DIRECT_BYTES ||
            ((next.flags ^ flags) & (DEVSYM__BLOCK_KEPT | DEVSYM__BLOCK_SCRATCH))) {
            break;
        }
        flags |= next.flags;
        placements |= next.placement;
    }
    return (devsym__piece){.device = places[first].device,
                           .size_bytes =
                               places[last].device + blocks[last].size_bytes - places[first].device,
                           .mapping = number,
                           .first = (uint32_t)first,
                           .count = (uint32_t)(last + 1 - first),
                           .flags = (uint16_t)flags,
                           .alignment_bits = (uint8_t)(31 - __builtin_clz(placements))};
}

typedef struct {
    const devsym__mapping *mapping;
    uint32_t number;
    devsym__piece firsts[DEVSYM__MAX_CHUNKS]; /* the first piece of a chunk is mostly all of it */
} cutter;

static void cut_chunk(void *argument, devsym__chunk chunk) {
    cutter *self = argument;
    if (chunk.begin < chunk.end) {
        self->firsts[chunk.number] =
            piece_from(self->mapping, self->number, chunk.begin + 1, chunk.end + 1);
    }
}

static devsym_status cut_mapping(devsym__layout *layout, devsym__workers *workers,
                                 const devsym__mapping *mapping, uint32_t number) {
    const size_t count = devsym__block_count(mapping->graph) - 1;
    cutter self;
    self.mapping = mapping;
    self.number = number;
    devsym__for_chunks(workers, count, cut_chunk, &self);
    for (size_t i = 0; i < devsym__chunk_count(count); i++) {
        const devsym__chunk chunk = devsym__chunk_of(count, i);
        for (size_t block = chunk.begin + 1; block <= chunk.end;) {
            const devsym__piece piece = block == chunk.begin + 1
                                            ? self.firsts[i]
                                            : piece_from(mapping, number, block, chunk.end + 1);
            DEVSYM__TRY(devsym__is_in_image(mapping->graph, block)
                            ? DEVSYM__PUSH(&layout->pieces, piece)
                            : DEVSYM_OK);
            block += piece.count;
        }
    }
    return DEVSYM_OK;
}

static bool continues_segment(const devsym__layout *layout, devsym__slabs *slabs,
                              devsym__mappings mappings, const devsym__piece *piece) {
    const devsym__piece *previous = piece - 1;
    const devsym__mapping *before = mappings.items[previous->mapping];
    const size_t last = previous->first + previous->count - 1;
    const devsym__place next = *devsym__true_place(mappings.items[piece->mapping], piece->first);
    const devsym__segment *segment = &layout->segments.items[layout->segments.count - 1];
    return are_neighbours(*devsym__true_place(before, last),
                          devsym__block_at(before->graph, last)->size_bytes, next) &&
           (segment->offset - segment->device) % ((uint64_t)1 << piece->alignment_bits) == 0 &&
           (!(next.flags & DEVSYM__PLACE_STARTS_REQUEST) ||
            devsym__share_slab(slabs, segment->device, piece->device));
}

static devsym_status place_piece(devsym__layout *layout, devsym__slabs *slabs,
                                 devsym__mappings mappings, size_t index) {
    devsym__piece *piece = &layout->pieces.items[index];
    if (index > mappings.count && piece[-1].device == piece->device) {
        piece->offset = piece[-1].offset;
        return DEVSYM_OK;
    }
    if (index > 0 && continues_segment(layout, slabs, mappings, piece)) {
        devsym__segment *segment = &layout->segments.items[layout->segments.count - 1];
        piece->offset = segment->offset + (piece->device - segment->device);
        segment->size_bytes = piece->offset + piece->size_bytes - segment->offset;
    } else {
        const uint64_t alignment =
            devsym__max((uint64_t)1 << piece->alignment_bits,
                        piece->size_bytes >= LARGE_BYTES ? LARGE_ALIGNMENT : VECTOR_BYTES);
        /* A byte of padding tells an address just past one block from the start of the next. */
        piece->offset =
            devsym__align_like(layout->size_bytes + (index > 0), piece->device, alignment);
        DEVSYM__TRY(DEVSYM__PUSH(
            &layout->segments,
            devsym__segment_of(piece->first ? NULL : mappings.items[index]->root, piece->offset,
                               (devsym__range){piece->device, piece->size_bytes})));
    }
    layout->size_bytes = piece->offset + piece->size_bytes;
    return DEVSYM_OK;
}

devsym_status devsym__lay_out(devsym__layout *layout, devsym__engine *engine,
                              devsym__mappings mappings) {
    *layout = (devsym__layout){0};
    DEVSYM__TRY(DEVSYM__RESERVE(&layout->pieces, 2 * mappings.count));
    DEVSYM__TRY(DEVSYM__RESERVE(&layout->segments, mappings.count + 1));
    for (uint32_t i = 0; i < mappings.count; i++) {
        layout->pieces.items[layout->pieces.count++] = piece_from(mappings.items[i], i, 0, 1);
    }
    for (uint32_t i = 0; i < mappings.count; i++) {
        DEVSYM__TRY(cut_mapping(layout, engine->workers, mappings.items[i], i));
    }
    DEVSYM__TRY(devsym__sort_parallel(engine->workers, layout->pieces.items + mappings.count,
                                      layout->pieces.count - mappings.count,
                                      sizeof *layout->pieces.items));
    for (size_t i = 0; i < layout->pieces.count; i++) {
        DEVSYM__TRY(place_piece(layout, &engine->pool.slabs, mappings, i));
    }
    return DEVSYM_OK;
}

typedef struct {
    const devsym__layout *layout;
    devsym__mappings mappings;
    size_t block_count; /* of all the mappings */
} indexer;

static void index_chunk(void *argument, devsym__chunk chunk) {
    const indexer *self = argument;
    const devsym__layout *layout = self->layout;
    /* The pieces are dealt out in turn, since one may have more blocks than all the others. */
    const size_t step = devsym__chunk_count(self->block_count);
    for (size_t i = chunk.number; i < layout->pieces.count; i += step) {
        const devsym__piece piece = layout->pieces.items[i];
        uint64_t *offsets =
            layout->offsets + (layout->spaces[piece.mapping].offsets - layout->offsets);
        for (size_t block = piece.first; block < piece.first + piece.count; block++) {
            offsets[block] = devsym__offset_in(&piece, self->mappings.items[piece.mapping], block);
        }
    }
}

/* `roots` maps each record of the call's structs to its offset, once that is needed. */
static devsym_status index_others(devsym__layout *layout, devsym__mappings mappings, size_t number,
                                  devsym__index *roots) {
    const devsym__mapping *mapping = mappings.items[number];
    const size_t first = (size_t)(layout->spaces[number].offsets - layout->offsets);
    for (size_t block = 1; block < devsym__block_count(mapping->graph); block++) {
        if (devsym__is_in_image(mapping->graph, block)) {
            continue;
        }
        uint64_t address = mapping->places[block].device;
        if (devsym__is_other_root(mapping->graph, block)) {
            for (size_t i = roots->count; i < mappings.count; i++) {
                DEVSYM__TRY(devsym__index_add(roots, (uint64_t)mappings.items[i]->root,
                                              layout->pieces.items[i].offset));
                DEVSYM__TRY(i + 1 == mappings.count ? DEVSYM__SORT(roots) : DEVSYM_OK);
            }
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a root has a record
            const devsym__pair *root = devsym__index_find(roots, (uint64_t)mapping->records[block]);
            if (root) {
                layout->offsets[first + block] = root->value;
                continue;
            }
            address = devsym__block_at(mapping->graph, block)->host;
        }
        layout->offsets[first + block] = address;
        DEVSYM__TRY(devsym__index_add(&layout->outside, first + block, address));
    }
    return DEVSYM_OK;
}

static devsym_status fill_index(devsym__layout *layout, devsym__engine *engine,
                                devsym__mappings mappings, devsym__index *roots) {
    indexer self = {layout, mappings, 0};
    for (size_t i = 0; i < mappings.count; i++) {
        self.block_count += devsym__block_count(mappings.items[i]->graph);
    }
    layout->spaces = devsym__allocate(mappings.count, sizeof *layout->spaces);
    layout->offsets = devsym__allocate(self.block_count, sizeof *layout->offsets);
    if (!layout->spaces || !layout->offsets) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0, first = 0; i < mappings.count; i++) {
        const devsym__mapping *mapping = mappings.items[i];
        layout->spaces[i] = (devsym__space){mapping->graph, 0, layout->offsets + first};
        first += devsym__block_count(mapping->graph);
        if (mapping->records || devsym__has_scratch(mapping->graph)) {
            DEVSYM__TRY(index_others(layout, mappings, i, roots));
        }
    }
    devsym__for_chunks(engine->workers, self.block_count, index_chunk, &self);
    return DEVSYM_OK;
}

devsym_status devsym__index_layout(devsym__layout *layout, devsym__engine *engine,
                                   devsym__mappings mappings) {
    if (layout->spaces) {
        return DEVSYM_OK;
    }
    devsym__index roots = {0};
    const devsym_status status = fill_index(layout, engine, mappings, &roots);
    free(roots.items);
    if (status != DEVSYM_OK) {
        devsym__forget_layout_index(layout);
    }
    return status;
}

void devsym__forget_layout_index(devsym__layout *layout) {
    devsym__recycle(layout->spaces);
    devsym__discard(layout->offsets);
    devsym__recycle(layout->outside.items);
    layout->spaces = NULL;
    layout->offsets = NULL;
    layout->outside = (devsym__index){0};
}

void devsym__layout_destroy(devsym__layout *layout) {
    devsym__forget_layout_index(layout);
    devsym__discard(layout->pieces.items);
    devsym__discard(layout->segments.items);
    *layout = (devsym__layout){0};
}
