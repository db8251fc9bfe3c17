/* Compares a snapshot's inputs with the uploaded ones, by checksums of their bytes on the device.
 * Downloads do not write inputs, so it matters which host array each one is bound to. */
#ifndef DEVSYM_SNAPSHOT_INPUTS_H
#define DEVSYM_SNAPSHOT_INPUTS_H

#include "transfer/engine.h"

#define DEVSYM__NO_NUMBER UINT32_MAX

/* The loaded snapshot, or what the symbols had before. Its arrays are by the numbers of blocks. */
typedef struct {
    const devsym__table *table;
    uint32_t *roles;    /* of the fields that own each */
    uint32_t *partners; /* the other side's block, or DEVSYM__NO_NUMBER */
    /* NULL if there is no input. An input with an identity gets only a partner with the same. */
    uint64_t *identities;
} devsym__side;

static inline bool devsym__is_input(const devsym__side *side, size_t block) {
    return (side->roles[block] & (DEVSYM__ROLE_INPUT | DEVSYM__ROLE_WRITTEN | DEVSYM__ROLE_ROOT)) ==
           DEVSYM__ROLE_INPUT;
}

/* Whether a record's field is in use, and has memory of its own. */
static inline bool devsym__is_owning(const devsym__record *record) {
    return devsym__is_owner(record->roles) && record->start && !record->is_hidden;
}

/* Finds the statements that have several inputs, which kernels may have sorted, and whose saved
 * inputs are all among the old ones. Those inputs get an identity, which is not 0 and is the same
 * for equal contents. */
devsym_status devsym__identify_inputs(devsym__transport *transport, devsym__side *saved,
                                      devsym__side *old);

/* Whether each saved input is the start of its partner. */
devsym_status devsym__compare_inputs(devsym__transport *transport, const devsym__side *saved,
                                     const devsym__side *old, bool *are_equal);

/* A hash of two numbers, which is never 0. */
static inline uint64_t devsym__mix(uint64_t first, uint64_t second) {
    const uint64_t odd = 0x9e3779b97f4a7c15u, product = (first * odd + second) * odd;
    return (product ^ product >> 32) | 1;
}

#endif
