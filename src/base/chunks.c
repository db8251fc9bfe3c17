/* Hands the chunks of a loop to the workers. */
#include "base/chunks.h"

#include <stdatomic.h>
#include <string.h>

typedef struct {
    size_t item_count;
    void (*run)(void *, devsym__chunk);
    void *argument;
} loop;

static void run_chunk(void *argument, size_t number) {
    const loop *self = argument;
    self->run(self->argument,
              (devsym__chunk){number, self->item_count * number / DEVSYM__MAX_CHUNKS,
                              self->item_count * (number + 1) / DEVSYM__MAX_CHUNKS});
}

void devsym__run_chunks(devsym__workers *workers, size_t item_count,
                        void (*run)(void *argument, devsym__chunk), void *argument) {
    devsym__workers_wake(workers, DEVSYM__MAX_CHUNKS);
    devsym__workers_run(workers, run_chunk, &(loop){item_count, run, argument}, DEVSYM__MAX_CHUNKS);
}

typedef struct {
    bool (*test)(const void *, devsym__chunk);
    const void *argument;
    atomic_bool is_found;
} search;

static void test_chunk(void *argument, devsym__chunk chunk) {
    search *self = argument;
    if (!self->is_found && self->test(self->argument, chunk)) {
        self->is_found = true;
    }
}

bool devsym__test_chunks(devsym__workers *workers, size_t item_count,
                         bool (*test)(const void *argument, devsym__chunk), const void *argument) {
    search self = {test, argument, false};
    devsym__run_chunks(workers, item_count, test_chunk, &self);
    return self.is_found;
}

typedef struct {
    char *to;
    const char *from;
    size_t size_bytes;
} move;

static void move_page(void *argument, size_t number) {
    const move *self = argument;
    const size_t offset = number * DEVSYM__HUGE_PAGE_BYTES;
    self->to[offset] = 0;
    if (offset < self->size_bytes) {
        memcpy(self->to + offset, self->from + offset,
               devsym__min(self->size_bytes - offset, DEVSYM__HUGE_PAGE_BYTES));
    }
}

devsym_status devsym__grow_on(devsym__workers *workers, void *items, size_t *capacity, size_t count,
                              size_t extra, size_t element_bytes) {
    const size_t needed_bytes = (count + extra) * element_bytes;
    if (needed_bytes < 2 * DEVSYM__HUGE_PAGE_BYTES ||
        count * element_bytes >= DEVSYM__REMAPPED_BYTES) {
        return devsym__grow(items, capacity, count + extra, element_bytes);
    }
    /* A vector that has items already is likely to grow again. */
    const size_t grown_capacity = count + extra + 3 * count;
    move self = {devsym__allocate(grown_capacity, element_bytes), NULL, count * element_bytes};
    DEVSYM__TRY(DEVSYM__NEED(self.to));
    memcpy(&self.from, items, sizeof self.from);
    const size_t mapped_bytes = devsym__min(needed_bytes, DEVSYM__MAX_MAPPED_AHEAD_BYTES);
    devsym__workers_wake(workers, DEVSYM__MAX_CHUNKS);
    devsym__workers_run(workers, move_page, &self,
                        (mapped_bytes - 1) / DEVSYM__HUGE_PAGE_BYTES + 1);
    devsym__discard((void *)self.from);
    memcpy(items, &self.to, sizeof self.to);
    *capacity = grown_capacity;
    return DEVSYM_OK;
}

typedef struct {
    size_t (*list)(const void *, devsym__chunk, void *);
    const void *argument;
    char *found; /* NULL while they are being counted */
    size_t element_bytes;
    size_t firsts[DEVSYM__MAX_CHUNKS];
} collection;

static void collect_chunk(void *argument, devsym__chunk chunk) {
    collection *self = argument;
    size_t *first = &self->firsts[chunk.number];
    *first = self->list(self->argument, chunk,
                        self->found ? self->found + *first * self->element_bytes : NULL);
}

devsym_status devsym__collect(devsym__workers *workers, void *items, size_t *count,
                              size_t *capacity, size_t element_bytes, size_t item_count,
                              size_t (*list)(const void *argument, devsym__chunk, void *found),
                              const void *argument) {
    collection self = {list, argument, NULL, element_bytes, {0}};
    devsym__for_chunks(workers, item_count, collect_chunk, &self);
    const size_t added = devsym__sum_chunks(self.firsts, item_count);
    if (added == 0) {
        return DEVSYM_OK;
    }
    if (*count + added > *capacity) {
        DEVSYM__TRY(devsym__grow_on(workers, items, capacity, *count, added, element_bytes));
    }
    memcpy(&self.found, items, sizeof self.found);
    self.found += *count * element_bytes;
    devsym__for_chunks(workers, item_count, collect_chunk, &self);
    *count += added;
    return DEVSYM_OK;
}
