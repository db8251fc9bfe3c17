/* Loops over many items, split into chunks for the workers. One core cannot read the records of
 * 100,000 pointers from memory as fast as PCIe moves their data. */
#ifndef DEVSYM_BASE_CHUNKS_H
#define DEVSYM_BASE_CHUNKS_H

#include "base/memory.h"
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

void devsym__run_chunks(devsym__workers *workers, size_t item_count,
                        void (*run)(void *argument, devsym__chunk), void *argument);

/* Calls `run` for each chunk, on any thread, and returns when all are done. The items stand for
 * `weight` small ones, which decides the number of chunks. */
static inline void devsym__for_heavy_chunks(devsym__workers *workers, size_t item_count,
                                            size_t weight,
                                            void (*run)(void *argument, devsym__chunk),
                                            void *argument) {
    if (devsym__chunk_count(weight) == 1) {
        run(argument, (devsym__chunk){0, 0, item_count});
    } else {
        devsym__run_chunks(workers, item_count, run, argument);
    }
}

static inline void devsym__for_chunks(devsym__workers *workers, size_t item_count,
                                      void (*run)(void *argument, devsym__chunk), void *argument) {
    devsym__for_heavy_chunks(workers, item_count, item_count, run, argument);
}

bool devsym__test_chunks(devsym__workers *workers, size_t item_count,
                         bool (*test)(const void *argument, devsym__chunk), const void *argument);

/* Whether `test` is true of any chunk. */
static inline bool devsym__any_chunk(devsym__workers *workers, size_t item_count,
                                     bool (*test)(const void *argument, devsym__chunk),
                                     const void *argument) {
    return devsym__chunk_count(item_count) == 1
               ? test(argument, (devsym__chunk){0, 0, item_count})
               : devsym__test_chunks(workers, item_count, test, argument);
}

/* Turns each chunk's count into the sum of those before it, and returns the sum of all. */
static inline size_t devsym__sum_chunks(size_t counts[], size_t item_count) {
    size_t sum = 0;
    for (size_t i = 0; i < devsym__chunk_count(item_count); i++) {
        const size_t count = counts[i];
        counts[i] = sum;
        sum += count;
    }
    return sum;
}

/* Appends to a vector the items that a loop over `item_count` others finds. `list` runs twice for
 * each chunk, and returns how many it has found. The second time `found` is not NULL, and gets
 * them. */
#define DEVSYM__COLLECT(workers, vector, item_count, list, argument)                  \
    devsym__collect(workers, &(vector)->items, &(vector)->count, &(vector)->capacity, \
                    sizeof *(vector)->items, item_count, list, argument)

devsym_status devsym__collect(devsym__workers *workers, void *items, size_t *count,
                              size_t *capacity, size_t element_bytes, size_t item_count,
                              size_t (*list)(const void *argument, devsym__chunk, void *found),
                              const void *argument);

/* DEVSYM__RESERVE for room that workers are about to fill. If the vector must move, they copy it
 * and map the new pages, a huge page each. Left to the loop, several would clear the same page. */
#define DEVSYM__RESERVE_ON(workers, vector, extra)                                                 \
    ((vector)->items && (vector)->count + (extra) <= (vector)->capacity                            \
         ? DEVSYM_OK                                                                               \
         : devsym__grow_on(workers, &(vector)->items, &(vector)->capacity, (vector)->count, extra, \
                           sizeof *(vector)->items))
devsym_status devsym__grow_on(devsym__workers *workers, void *items, size_t *capacity, size_t count,
                              size_t extra, size_t element_bytes);

#endif
