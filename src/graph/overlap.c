/* A quick test of whether any two blocks of a call overlap. It spares most uploads a sort of all
 * their blocks. Many small blocks are dealt into buckets by address, and each bucket is marked in a
 * bitmap of its own, which then fits in a core's cache. */
#include "base/chunks.h"
#include "base/index.h"
#include "graph/discoverer.h"

#include <string.h>

enum {
    /* A block that follows the one before it this closely is tested together with it. The gap is
     * too small for malloc to put a third between them. */
    MAX_GAP_BYTES = 24,
    SIZE_BITS = 16 /* of a bucket's item, whose other bits are its address */
};

_Static_assert(DEVSYM__MIN_SORTED_RANGE_BYTES < 1 << SIZE_BITS, "a small range must fit an item");

typedef DEVSYM__VECTOR(uint64_t) bucket;

/* What one thread has read of the blocks. */
typedef struct {
    _Alignas(64) devsym__range open; /* the latest blocks, which the next may follow */
    devsym__ranges sorted;
    bucket buckets[DEVSYM__MAX_CHUNKS];
    bool has_failed;
} reader;

typedef struct {
    reader *readers;
    size_t reader_count, bucket_count;
    const devsym__graph *graph; /* that the workers are reading */
    devsym__ranges sorted;
    bool clashes[DEVSYM__MAX_CHUNKS]; /* or has run out of memory */
} checker;

static inline void close_range(reader *self, size_t bucket_count) {
    const devsym__range range = self->open;
    const uint64_t region = range.start >> DEVSYM__REGION_BITS;
    if (range.size_bytes >= DEVSYM__MIN_SORTED_RANGE_BYTES ||
        self->sorted.count < DEVSYM__MAX_SORTED_RANGES || range.start >> (64 - SIZE_BITS) ||
        (devsym__end_of(range) - 1) >> DEVSYM__REGION_BITS != region) {
        self->has_failed |= devsym__add_range(&self->sorted, range.start, range.size_bytes);
    } else {
        bucket *own = &self->buckets[bucket_count == 1 ? 0 : (uint32_t)region % DEVSYM__MAX_CHUNKS];
        self->has_failed |= DEVSYM__PUSH(own, range.start << SIZE_BITS | range.size_bytes);
    }
}

static inline void read_blocks(reader *self, size_t bucket_count, const devsym__graph *graph,
                               size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) {
        const devsym__block block = graph->blocks.items[i];
        if (block.flags & DEVSYM__BLOCK_SCRATCH) {
            continue;
        }
        if (block.host - devsym__end_of(self->open) > MAX_GAP_BYTES) {
            close_range(self, bucket_count);
            self->open.start = block.host;
        }
        self->open.size_bytes = block.host + block.size_bytes - self->open.start;
    }
}

static void read_chunk(void *argument, devsym__chunk chunk) {
    checker *self = argument;
    read_blocks(&self->readers[chunk.number], self->bucket_count, self->graph, chunk.begin + 1,
                chunk.end + 1);
}

static void mark_bucket(void *argument, devsym__chunk chunk) {
    checker *self = argument;
    devsym__bitmap marked = {0};
    bool has_clash = false;
    for (size_t i = 0; i < self->reader_count; i++) {
        const bucket own = self->readers[i].buckets[chunk.number];
        for (size_t j = 0; j < own.count && !has_clash; j++) {
            const devsym__range range = {own.items[j] >> SIZE_BITS,
                                         own.items[j] % (1 << SIZE_BITS)};
            if (devsym__bitmap_mark(&marked, range, &has_clash) != DEVSYM_OK) {
                has_clash = true;
            }
        }
        free(own.items);
    }
    self->clashes[chunk.number] = has_clash || devsym__bitmap_meets(&marked, &self->sorted);
    devsym__bitmap_clear(&marked);
}

/* Scratch has no host memory, but two statements for one field must get one block. */
static bool may_repeat_scratch(const devsym__graph *graph) {
    devsym__index fields = {0};
    bool repeats = false;
    for (size_t i = 0; i < graph->edges.count && !repeats; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        repeats = devsym__is_scratch(field.statement) &&
                  devsym__index_add(&fields, devsym__field_address(graph, &field), 0) != DEVSYM_OK;
    }
    repeats = repeats || DEVSYM__SORT(&fields) != DEVSYM_OK;
    for (size_t i = 1; i < fields.count; i++) {
        repeats |= fields.items[i].key == fields.items[i - 1].key;
    }
    devsym__discard(fields.items);
    return repeats;
}

/* Returns whether it has found a clash already. */
static bool read_graphs(checker *self, const devsym__discovery *discovery) {
    bool has_clash = false;
    for (size_t i = 0; i < discovery->count; i++) {
        read_blocks(self->readers, self->bucket_count, discovery->graphs[i], 0, 1);
    }
    for (size_t i = 0; i < discovery->count; i++) {
        self->graph = discovery->graphs[i];
        devsym__for_chunks(discovery->options->workers, self->graph->blocks.count - 1, read_chunk,
                           self);
        has_clash =
            has_clash || (devsym__has_scratch(self->graph) && may_repeat_scratch(self->graph));
    }
    for (size_t i = 0; i < self->reader_count; i++) {
        reader *own = &self->readers[i];
        close_range(own, self->bucket_count);
        has_clash |= own->has_failed;
        for (size_t j = 0; j < own->sorted.count && !has_clash; j++) {
            has_clash = DEVSYM__PUSH(&self->sorted, own->sorted.items[j]) != DEVSYM_OK;
        }
        free(own->sorted.items);
    }
    has_clash = has_clash || DEVSYM__SORT(&self->sorted) != DEVSYM_OK;
    for (size_t i = 1; i < self->sorted.count; i++) {
        has_clash |= self->sorted.items[i].start < devsym__end_of(self->sorted.items[i - 1]);
    }
    return has_clash;
}

bool devsym__may_overlap(const devsym__discovery *discovery) {
    size_t max_blocks = 0;
    for (size_t i = 0; i < discovery->count; i++) {
        max_blocks = devsym__max(max_blocks, discovery->graphs[i]->blocks.count - 1);
    }
    reader readers[DEVSYM__MAX_CHUNKS];
    const size_t count = devsym__chunk_count(max_blocks);
    checker self = {.readers = memset(readers, 0, count * sizeof *readers),
                    .reader_count = count,
                    .bucket_count = count};
    bool has_clash = read_graphs(&self, discovery);
    self.sorted.count = has_clash ? 0 : self.sorted.count;
    devsym__for_chunks(discovery->options->workers, max_blocks, mark_bucket, &self);
    for (size_t i = 0; i < count; i++) {
        has_clash |= self.clashes[i];
    }
    devsym__discard(self.sorted.items);
    return has_clash;
}
