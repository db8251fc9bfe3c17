/* The sorted stretches of blocks behind a locator. */
#include "graph/locator.h"

/* More than the padding between two blocks that were placed together. */
enum {
    MAX_GAP_BYTES = 2 * DEVSYM__MAX_ALIGNMENT
};

static devsym_status add_stretches(devsym__locator *locator, uint32_t number) {
    const devsym__space *space = &locator->spaces[number];
    devsym__stretch *last = NULL;
    for (uint32_t i = 0; i < space->graph->blocks.count; i++) {
        const devsym__block block = space->graph->blocks.items[i];
        if (!space->offsets && (block.flags & DEVSYM__BLOCK_SCRATCH)) {
            last = NULL;
            continue;
        }
        const uint64_t start = devsym__address_in(space, i);
        /* On the host, other blocks may lie in the gaps, and would make the searches long. */
        if (!last || start - last->furthest_end > (space->offsets ? MAX_GAP_BYTES : 16)) {
            DEVSYM__TRY(
                DEVSYM__PUSH(&locator->stretches, (devsym__stretch){start, 0, number, i, 0}));
            last = &locator->stretches.items[locator->stretches.count - 1];
        }
        last->furthest_end = start + block.size_bytes;
        last->count++;
    }
    return DEVSYM_OK;
}

devsym_status devsym__locator_build(devsym__locator *locator, devsym__workers *workers) {
    locator->stretches.count = 0;
    for (uint32_t i = 0; i < locator->count; i++) {
        DEVSYM__TRY(add_stretches(locator, i));
    }
    devsym__stretch *stretches = locator->stretches.items;
    DEVSYM__TRY(
        devsym__sort_parallel(workers, stretches, locator->stretches.count, sizeof *stretches));
    for (size_t i = 1; i < locator->stretches.count; i++) {
        stretches[i].furthest_end =
            devsym__max(stretches[i].furthest_end, stretches[i - 1].furthest_end);
    }
    return DEVSYM_OK;
}

/* The last block of the stretch that starts at or before the address. */
static uint32_t search_stretch(const devsym__space *space, const devsym__stretch *stretch,
                               uint64_t address) {
    uint32_t low = stretch->first;
    for (uint32_t high = low + stretch->count; high - low > 1;) {
        const uint32_t middle = low + (high - low) / 2;
        *(devsym__address_in(space, middle) <= address ? &low : &high) = middle;
    }
    return low;
}

bool devsym__locate_next(const devsym__locator *locator, devsym__range range, size_t *cursor,
                         devsym__block_id *found) {
    if (*cursor == SIZE_MAX) {
        *cursor = DEVSYM__RANK(&locator->stretches, range.start);
    }
    while (*cursor > 0 && locator->stretches.items[*cursor - 1].furthest_end >= range.start) {
        const devsym__stretch *stretch = &locator->stretches.items[--*cursor];
        const devsym__space *space = &locator->spaces[stretch->graph];
        const uint32_t block = search_stretch(space, stretch, range.start);
        if (devsym__fits(range.start - devsym__address_in(space, block), range.size_bytes,
                         space->graph->blocks.items[block].size_bytes)) {
            *found = (devsym__block_id){stretch->graph, block};
            return true;
        }
    }
    return false;
}

bool devsym__locate(const devsym__locator *locator, devsym__range range, size_t preferred,
                    devsym__block_id *found) {
    int best_rank = 0;
    devsym__block_id candidate;
    for (size_t cursor = SIZE_MAX; devsym__locate_next(locator, range, &cursor, &candidate);) {
        const devsym__space *space = &locator->spaces[candidate.graph];
        const bool is_inside = range.start - devsym__address_in(space, candidate.block) <
                               space->graph->blocks.items[candidate.block].size_bytes;
        const int rank =
            1 + 4 * is_inside + 2 * (candidate.graph == preferred) + (candidate.block == 0);
        if (rank > best_rank) {
            best_rank = rank;
            *found = candidate;
        }
    }
    return best_rank > 0;
}
