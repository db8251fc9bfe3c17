/* A layout gives the blocks of some mappings their offsets in one image. The structs come first, in
 * the mappings' order, and then the other blocks in order of device address, so that neighbours on
 * the device move in one copy. Scratch, and the structs of symbols outside the call, are left out.
 *
 * In a buffer aligned to DEVSYM__MAX_ALIGNMENT, every block is aligned as on the device. */
#ifndef DEVSYM_SYNC_LAYOUT_H
#define DEVSYM_SYNC_LAYOUT_H

#include "graph/locator.h"
#include "sync/engine.h"

/* Blocks of one mapping that follow each other both in number and on the device. They are spaced in
 * the image as they are there. */
typedef struct {
    uint64_t device; /* first, as the key to sort by */
    uint64_t offset, size_bytes;
    uint32_t mapping, first, count;
    uint16_t flags; /* that any of its blocks has */
    uint8_t alignment_bits;
} devsym__piece;

typedef struct {
    /* In order of offset. A shared block has a piece in each mapping, all with one offset. */
    DEVSYM__VECTOR(devsym__piece) pieces;
    devsym__segments segments;
    uint64_t size_bytes;

    /* The rest is NULL or empty until devsym__index_layout. */
    devsym__space *spaces; /* one for each mapping, with the base 0 until a mirror sets it */
    uint64_t *offsets;     /* what the spaces point into */
    /* Index in `offsets` -> address, for blocks that are not in the image: scratch has its device
     * address, and an outside symbol's struct its host address. */
    devsym__index outside;
} devsym__layout;

/* Destroy the layout whatever the result. */
devsym_status devsym__lay_out(devsym__layout *layout, devsym__engine *engine,
                              devsym__mappings mappings);

/* Works out each block's offset, unless that has been done. */
devsym_status devsym__index_layout(devsym__layout *layout, devsym__engine *engine,
                                   devsym__mappings mappings);
void devsym__forget_layout_index(devsym__layout *layout);

void devsym__layout_destroy(devsym__layout *layout);

static inline bool devsym__is_in_image(const devsym__graph *graph, size_t block) {
    return block == 0 ||
           !(devsym__block_at(graph, block)->flags & (DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_ROOT));
}

/* The offset of a block of the piece. */
static inline uint64_t devsym__offset_in(const devsym__piece *piece, const devsym__mapping *mapping,
                                         size_t block) {
    return piece->offset + (mapping->places[block].device - piece->device);
}

/* A segment for device memory in a block. `record` is the block's, and may be NULL. */
static inline devsym__segment devsym__segment_of(const devsym__payload *record, uint64_t offset,
                                                 devsym__range device) {
    const devsym__global *global = record ? record->variable.global : NULL;
    const bool is_copy_only = global && (global->flags & DEVSYM__GLOBAL_COPY_ONLY);
    return (devsym__segment){offset, device.start, device.size_bytes,
                             is_copy_only ? &record->variable : NULL};
}

#endif
