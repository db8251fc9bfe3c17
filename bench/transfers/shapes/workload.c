/* Builds, fills and checks the host's side of each shape. */
#include "transfers/shapes/workload.h"

#include <malloc.h>
#include <pthread.h>

/* Filling and checking are not timed. Threads only keep the largest shapes from taking long. */
#define SLICED_BLOCK_BYTES (128 * MIB)
enum {
    SLICE_COUNT = 8
};

label shape_label(const shape *s) {
    static const char *const kinds[] = {"arrays", "rows", "list"};
    label result;
    snprintf(result.text, sizeof result.text, "%s_%zux%zu", s->pinned ? "pinned" : kinds[s->kind],
             s->block_count, s->block_bytes);
    return result;
}

uint32_t fresh_key(void) {
    static uint32_t key;
    return key += 0x2545F491u;
}

void fill_words(uint32_t *words, size_t count, uint32_t key) {
    for (size_t i = 0; i < count; i++, key = WORD_AT(key, 0, 1)) {
        words[i] = key;
    }
}

bool words_match(const uint32_t *words, size_t count, uint32_t key) {
    uint32_t difference = 0;
    for (size_t i = 0; i < count; i++, key = WORD_AT(key, 0, 1)) {
        difference |= words[i] ^ key;
    }
    return difference == 0;
}

typedef struct {
    uint32_t *words;
    size_t count;
    uint32_t key;
    bool matches;
} slice;

static void *fill_slice(void *argument) {
    const slice *part = argument;
    fill_words(part->words, part->count, part->key);
    return NULL;
}

static void *check_slice(void *argument) {
    slice *part = argument;
    part->matches = words_match(part->words, part->count, part->key);
    return NULL;
}

/* Returns whether every slice of the block matched. */
static bool visit_block(const workload *w, size_t block, void *(*visit)(void *)) {
    uint32_t *words =
        w->shape.kind == SHAPE_LIST ? ((list_node *)w->blocks[block])->words : w->blocks[block];
    if (w->shape.block_bytes < SLICED_BLOCK_BYTES) {
        slice whole = {words, w->block_words, WORD_AT(w->host_key, block, 0), true};
        visit(&whole);
        return whole.matches;
    }
    slice parts[SLICE_COUNT];
    pthread_t threads[SLICE_COUNT];
    for (size_t i = 0; i < SLICE_COUNT; i++) {
        const size_t first = w->block_words * i / SLICE_COUNT;
        const size_t end = w->block_words * (i + 1) / SLICE_COUNT;
        parts[i] = (slice){words + first, end - first, WORD_AT(w->host_key, block, first), true};
        if (pthread_create(&threads[i], NULL, visit, &parts[i]) != 0) {
            fail("cannot start a thread");
        }
    }
    bool matches = true;
    for (size_t i = 0; i < SLICE_COUNT; i++) {
        pthread_join(threads[i], NULL);
        matches = matches && parts[i].matches;
    }
    return matches;
}

static void shuffle(void **blocks, size_t count) {
    unsigned short state[3] = {1, 2, 3};
    for (size_t left = count; left > 1; left--) {
        const size_t j = (size_t)nrand48(state) % left;
        void *const moved = blocks[left - 1];
        blocks[left - 1] = blocks[j];
        blocks[j] = moved;
    }
}

static list_node *node_after(const workload *w, size_t block) {
    return block + 1 < w->shape.block_count ? w->blocks[block + 1] : NULL;
}

workload *workload_create(const shape *s) {
    const size_t count = s->block_count;
    workload *w = allocate_or_fail(sizeof *w);
    *w = (workload){.shape = *s, .blocks = allocate_or_fail(count * sizeof(void *))};
    w->block_words = s->kind == SHAPE_LIST ? NODE_WORDS : s->block_bytes / sizeof(uint32_t);
    for (size_t i = 0; i < count; i++) {
        w->blocks[i] = (s->pinned ? s->pinned->allocate : allocate_or_fail)(s->block_bytes);
    }
    switch (s->kind) {
    case SHAPE_ARRAYS:
        for (size_t i = 0; i < count; i++) {
            w->arrays[i] = (word_array){w->blocks[i], w->block_words};
        }
        break;
    case SHAPE_ROWS:
        w->table = (ragged){(int)count, allocate_or_fail(count * sizeof(int)),
                            allocate_or_fail(count * sizeof(uint32_t *))};
        for (size_t i = 0; i < count; i++) {
            w->table.length[i] = (int)w->block_words;
            w->table.row[i] = w->blocks[i];
        }
        break;
    case SHAPE_LIST:
        shuffle(w->blocks, count);
        w->list.head = w->blocks[0];
        for (size_t i = 0; i < count; i++) {
            ((list_node *)w->blocks[i])->next = node_after(w, i);
        }
        break;
    }
    workload_refill(w);
    return w;
}

void workload_destroy(workload *w) {
    for (size_t i = 0; i < w->shape.block_count; i++) {
        (w->shape.pinned ? w->shape.pinned->release : free)(w->blocks[i]);
    }
    free(w->table.row);
    free(w->table.length);
    free(w->blocks);
    free(w);
    /* Merges the freed blocks, so that the next shape's layout does not depend on this one. */
    malloc_trim(0);
}

void workload_refill(workload *w) {
    w->host_key = fresh_key();
    for (size_t i = 0; i < w->shape.block_count; i++) {
        visit_block(w, i, fill_slice);
    }
}

static bool is_linked(const workload *w, size_t i) {
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
        return w->arrays[i].data == w->blocks[i] && w->arrays[i].count == w->block_words;
    case SHAPE_ROWS:
        return (size_t)w->table.rows == w->shape.block_count && w->table.row[i] == w->blocks[i] &&
               (size_t)w->table.length[i] == w->block_words;
    default:
        return w->list.head == w->blocks[0] &&
               ((list_node *)w->blocks[i])->next == node_after(w, i);
    }
}

void workload_verify(const workload *w) {
    for (size_t i = 0; i < w->shape.block_count; i++) {
        if (!is_linked(w, i)) {
            fail("after the download, the pointer to block %zu or its count is wrong", i);
        }
        if (!visit_block(w, i, check_slice)) {
            fail("after the download, block %zu has wrong words", i);
        }
    }
}
