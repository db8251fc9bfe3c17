/* A reservation: new mappings for some symbols, prepared without changing anything that is in use,
 * and then committed in a step that cannot fail. */
#ifndef DEVSYM_SYNC_RESERVE_H
#define DEVSYM_SYNC_RESERVE_H

#include "sync/scratch.h"

typedef enum {
    DEVSYM__RESERVE_TO_UPLOAD,
    /* The same, but every block that can keep its memory does, since the device is full. */
    DEVSYM__RESERVE_TO_UPLOAD_IN_PLACE,
    /* Every block gets fresh memory, which is not zeroed. */
    DEVSYM__RESERVE_TO_RESTORE
} devsym__reserve_kind;

typedef struct {
    devsym__symbols symbols;
    devsym__reserve_kind kind;
    /* One for each symbol. A `root` that is not the symbol's is new, because the struct's flexible
     * member changed size. */
    devsym__mapping *storage;
    devsym__mappings mappings; /* the same, as pointers */

    devsym__aliases reused; /* new blocks, each with the old one whose memory it takes over */
    devsym__scratch_owners scratch_owners;
    /* To run before the data is sent, in this order, as batches with the base 0. They zero fresh
     * outputs and scratch, and carry over what could not keep its memory. */
    devsym__segments zeros, copies;
    bool zeroes_reused; /* so once that has run, the old mappings have lost data */
} devsym__reservation;

/* What a symbol let go of. Drop it once the device no longer uses it. */
typedef struct {
    devsym__mapping mapping;
    devsym__payload *root; /* may be NULL */
} devsym__leftover;

/* Takes the graphs and leaves NULL. An alias whose original is a block 0 stands for that symbol's
 * struct. Destroy the reservation whatever the result. */
devsym_status devsym__reserve(devsym__reservation *reservation, devsym__engine *engine,
                              devsym__symbols symbols, devsym__reserve_kind kind,
                              devsym__graph **graphs, const devsym__aliases *aliases);

/* Gives the symbols the new mappings, and fills one leftover for each. With NULL, drops those at
 * once. Until this, the caller may replace a graph by one with the same blocks, and set a mapping's
 * flags. */
void devsym__reservation_commit(devsym__reservation *reservation, devsym__engine *engine,
                                devsym__leftover *leftovers);

/* Puts the graphs back in `graphs`, for another try, unless that is NULL. */
void devsym__reservation_destroy(devsym__reservation *reservation, devsym__engine *engine,
                                 devsym__graph **graphs);

void devsym__leftover_drop(devsym__engine *engine, devsym__leftover *leftover);

#endif
