/* A census numbers the blocks of some mappings together, and says which of them are one payload. */
#ifndef DEVSYM_SNAPSHOT_CENSUS_H
#define DEVSYM_SNAPSHOT_CENSUS_H

#include "memory/mapping.h"

#define DEVSYM__NO_NUMBER UINT32_MAX

typedef struct {
    devsym__mappings mappings;
    uint32_t *firsts; /* the number of each mapping's block 0 */
    /* For each block, the one that stands for its payload: the block 0 of a struct's own mapping if
     * that is here, else the first block that shares it. */
    devsym__block_id *originals;
    uint32_t count;
} devsym__census;

/* Destroy the census whatever the result. */
devsym_status devsym__take_census(devsym__census *census, devsym__mappings mappings);
void devsym__census_destroy(devsym__census *census);

/* The same for all blocks of one payload, and below `count`. */
static inline uint32_t devsym__number_of(const devsym__census *census, size_t mapping,
                                         size_t block) {
    const devsym__block_id original = census->originals[census->firsts[mapping] + block];
    return census->firsts[original.graph] + original.block;
}

static inline const devsym__mapping *devsym__numbered_mapping(const devsym__census *census,
                                                              uint32_t number) {
    return census->mappings.items[census->originals[number].graph];
}

static inline const devsym__block *devsym__numbered_block(const devsym__census *census,
                                                          uint32_t number) {
    return devsym__block_at(devsym__numbered_mapping(census, number)->graph,
                            census->originals[number].block);
}

/* NULL if the payload is not shared. */
static inline devsym__payload *devsym__numbered_record(const devsym__census *census,
                                                       uint32_t number) {
    return devsym__record_of(devsym__numbered_mapping(census, number),
                             census->originals[number].block);
}

static inline devsym__place *devsym__numbered_place(const devsym__census *census, uint32_t number) {
    return devsym__true_place(devsym__numbered_mapping(census, number),
                              census->originals[number].block);
}

/* An array of `count` times DEVSYM__NO_NUMBER, or NULL if out of memory. */
uint32_t *devsym__allocate_numbers(size_t count);

#endif
