/* Loops over many items, split into chunks for the workers. One core cannot read the records of
 * 100,000 pointers from memory as fast as PCIe moves their data. */
#ifndef DEVSYM_BASE_CHUNKS_H
#define DEVSYM_BASE_CHUNKS_H

#include "base/thresholds.h"
#include "base/workers.h"

enum {
    DEVSYM__MAX_CHUNKS = 24
};

/* The items from `begin` up to `end`. There may be none. */
typedef struct {
    size_t number, begin, end;
} devsym__chunk;

/* The split depends on the count alone, so one loop can prepare another. */
static inline size_t devsym__chunk_count(size_t item_count) {
    return item_count < devsym__tunable.min_parallel_items ? 1 : DEVSYM__MAX_CHUNKS;
}

static inline devsym__chunk devsym__chunk_of(size_t item_count, size_t number) {
    if (devsym__chunk_count(item_count) == 1) {
        return (devsym__chunk){0, 0, item_count};
    }
    return (devsym__chunk){number, item_count * number / DEVSYM__MAX_CHUNKS,
                           item_count * (number + 1) / DEVSYM__MAX_CHUNKS};
}

void devsym__run_chunks(devsym__workers *workers, size_t item_count,
                        void (*run)(void *argument, devsym__chunk), void *argument);

/* Calls `run` for each chunk, on any thread, and returns when all are done. */
static inline void devsym__for_chunks(devsym__workers *workers, size_t item_count,
                                      void (*run)(void *argument, devsym__chunk), void *argument) {
    if (devsym__chunk_count(item_count) == 1) {
        run(argument, (devsym__chunk){0, 0, item_count});
    } else {
        devsym__run_chunks(workers, item_count, run, argument);
    }
}

#endif
