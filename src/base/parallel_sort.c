/* A sample sort: items are dealt into buckets of consecutive keys, and each is sorted alone. */
#include "base/chunks.h"
#include "base/memory.h"
#include "base/sort.h"

#include <string.h>

enum {
    BUCKETS = DEVSYM__MAX_CHUNKS,
    SAMPLES_PER_BUCKET = 8,
    SAMPLES = BUCKETS * SAMPLES_PER_BUCKET
};

typedef struct {
    uint64_t *items, *spare;
    size_t count, words;
    uint64_t lowest[BUCKETS]; /* key of each bucket */
    /* First how many items a chunk has for a bucket, then where they go. */
    uint32_t places[DEVSYM__MAX_CHUNKS][BUCKETS];
    size_t bucket_starts[BUCKETS + 1];
    bool is_unsorted[DEVSYM__MAX_CHUNKS];
} sorter;

/* Neighbours mostly fall into the same bucket, `hint`. */
static inline size_t bucket_of(const sorter *self, uint64_t key, size_t hint) {
    if (key >= self->lowest[hint] && (hint + 1 == BUCKETS || key < self->lowest[hint + 1])) {
        return hint;
    }
    size_t bucket = 0;
    for (size_t i = 1; i < BUCKETS; i++) {
        bucket += key >= self->lowest[i];
    }
    return bucket;
}

static void choose_buckets(sorter *self) {
    uint64_t samples[SAMPLES], spare[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        samples[i] = self->items[self->count / SAMPLES * i * self->words];
    }
    const uint64_t *sorted = devsym__sort_between(samples, spare, SAMPLES, sizeof *samples);
    for (size_t i = 1; i < BUCKETS; i++) {
        self->lowest[i] = sorted[i * SAMPLES_PER_BUCKET];
    }
}

static void count_chunk(void *argument, devsym__chunk chunk) {
    sorter *self = argument;
    uint32_t counts[BUCKETS] = {0};
    uint64_t previous = chunk.begin ? self->items[(chunk.begin - 1) * self->words] : 0;
    bool is_unsorted = false;
    for (size_t i = chunk.begin, bucket = 0; i < chunk.end; i++) {
        const uint64_t key = self->items[i * self->words];
        bucket = bucket_of(self, key, bucket);
        counts[bucket]++;
        is_unsorted |= key < previous;
        previous = key;
    }
    memcpy(self->places[chunk.number], counts, sizeof counts);
    self->is_unsorted[chunk.number] = is_unsorted;
}

static void deal_chunk(void *argument, devsym__chunk chunk) {
    const sorter *self = argument;
    const size_t words = self->words;
    uint32_t places[BUCKETS];
    memcpy(places, self->places[chunk.number], sizeof places);
    for (size_t i = chunk.begin, bucket = 0; i < chunk.end; i++) {
        const uint64_t *item = self->items + i * words;
        bucket = bucket_of(self, *item, bucket);
        uint64_t *place = self->spare + places[bucket]++ * words;
        for (size_t word = 0; word < words; word++) {
            place[word] = item[word];
        }
    }
}

static void sort_bucket(void *argument, devsym__chunk chunk) {
    const sorter *self = argument;
    const size_t first = self->bucket_starts[chunk.number], item_bytes = self->words * 8;
    const size_t count = self->bucket_starts[chunk.number + 1] - first;
    uint64_t *home = self->items + first * self->words;
    const void *sorted =
        devsym__sort_between(self->spare + first * self->words, home, count, item_bytes);
    if (sorted != home) {
        memcpy(home, sorted, count * item_bytes);
    }
}

devsym_status devsym__sort_parallel(devsym__workers *workers, void *items, size_t count,
                                    size_t item_bytes) {
    if (devsym__chunk_count(count) == 1) {
        return devsym__sort(items, count, item_bytes);
    }
    sorter self = {.items = items, .count = count, .words = item_bytes / 8};
    choose_buckets(&self);
    devsym__for_chunks(workers, count, count_chunk, &self);
    if (!memchr(self.is_unsorted, true, sizeof self.is_unsorted)) {
        return DEVSYM_OK;
    }
    self.spare = devsym__allocate(count, item_bytes);
    DEVSYM__TRY(DEVSYM__NEED(self.spare));
    uint32_t place = 0;
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
        for (size_t chunk = 0; chunk < DEVSYM__MAX_CHUNKS; chunk++) {
            const uint32_t item_count = self.places[chunk][bucket];
            self.places[chunk][bucket] = place;
            place += item_count;
        }
        self.bucket_starts[bucket + 1] = place;
    }
    devsym__for_chunks(workers, count, deal_chunk, &self);
    devsym__for_chunks(workers, count, sort_bucket, &self);
    devsym__discard(self.spare);
    return DEVSYM_OK;
}
