/* Compares a snapshot's inputs with the uploaded ones, by checksums of their bytes on the device.
 * Downloads do not write inputs, so it matters which host array each one is bound to. */
#ifndef DEVSYM_SNAPSHOT_INPUTS_H
#define DEVSYM_SNAPSHOT_INPUTS_H

#include "snapshot/census.h"
#include "transport/transport.h"

static inline bool devsym__is_input(const devsym__block *block) {
    return (block->flags & (DEVSYM__BLOCK_OWNED | DEVSYM__BLOCK_WRITTEN | DEVSYM__BLOCK_SCRATCH |
                            DEVSYM__BLOCK_ROOT)) == DEVSYM__BLOCK_OWNED;
}

/* Finds the statements that have several inputs, which kernels may have sorted, and whose saved
 * inputs are all among the old ones. Those inputs get an identity, which is not 0 and is the same
 * for equal contents. The arrays have one for each census number, or are NULL if there is no
 * input. The caller frees them whatever the result. */
devsym_status devsym__identify_inputs(devsym__transport *transport, const devsym__census *saved,
                                      const devsym__census *old, uint64_t **saved_identities,
                                      uint64_t **old_identities);

/* Whether each saved input is the start of the old payload that `old_of` gives it. */
devsym_status devsym__compare_inputs(devsym__transport *transport, const devsym__census *saved,
                                     const devsym__census *old, const uint32_t *old_of,
                                     bool *are_equal);

/* A hash of two numbers, which is never 0. */
static inline uint64_t devsym__mix(uint64_t first, uint64_t second) {
    const uint64_t odd = 0x9e3779b97f4a7c15u, product = (first * odd + second) * odd;
    return (product ^ product >> 32) | 1;
}

#endif
