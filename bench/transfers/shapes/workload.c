/* Builds, fills and checks the host's side of each shape. */
#include "transfers/shapes/workload.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>

/* Filling and checking are not timed. Threads only keep the largest shapes from taking long. */
#define MIN_SLICED_BYTES (128 * MIB)
enum {
    SLICE_COUNT = 8
};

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

/* ---- Building ------------------------------------------------------------------------------- */

static void *copy_of_pointers(void *const *pointers, size_t count) {
    return memcpy(allocate_or_fail(count * sizeof *pointers), pointers, count * sizeof *pointers);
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

static void *expected_edge(const workload *w, size_t node, size_t edge) {
    const size_t target = edge_target(w->shape.kind, w->shape.block_count, node, edge);
    return target == NO_NODE ? NULL : w->blocks[target];
}

static void build_graph(workload *w) {
    const size_t count = w->shape.block_count;
    w->blocks_by_age = copy_of_pointers(w->blocks, count);
    shuffle(w->blocks, count);
    w->first_node = w->blocks[0];
    for (size_t i = 0; i < count; i++) {
        for (size_t edge = 0; edge < edge_count(w->shape.kind); edge++) {
            edges_of(w->blocks[i])[edge] = expected_edge(w, i, edge);
        }
    }
}

static void build_rows(workload *w) {
    const size_t count = w->shape.block_count;
    w->table = (ragged){(int)count, allocate_or_fail(count * sizeof(int)),
                        copy_of_pointers(w->blocks, count)};
    w->row_lengths = allocate_or_fail(count * sizeof(int));
    for (size_t i = 0; i < count; i++) {
        w->table.length[i] = w->row_lengths[i] = (int)w->block_words;
    }
}

workload *workload_create(const shape *s) {
    const size_t count = s->block_count;
    const bool has_strings = s->kind == SHAPE_STRINGS;
    workload *w = allocate_or_fail(sizeof *w);
    *w = (workload){.shape = *s, .blocks = allocate_or_fail(count * sizeof(void *))};
    w->block_words = (s->block_bytes - edge_count(s->kind) * sizeof(void *)) / sizeof(uint32_t);
    for (size_t i = 0; i < count; i++) {
        const size_t length = has_strings ? string_length(i, s->block_bytes) : w->block_words;
        const size_t size_bytes = has_strings ? length + 1 : s->block_bytes;
        w->blocks[i] = (s->pinned ? s->pinned->allocate : allocate_or_fail)(size_bytes);
        w->element_count += length;
    }
    if (is_graph(s->kind)) {
        build_graph(w);
    } else if (s->kind == SHAPE_ROWS) {
        build_rows(w);
    } else if (has_strings) {
        w->strings = (string_table){count, copy_of_pointers(w->blocks, count)};
    } else {
        for (size_t i = 0; i < count; i++) {
            w->arrays[i] = (word_array){w->blocks[i], w->block_words};
        }
    }
    workload_refill(w);
    return w;
}

void workload_destroy(workload *w) {
    void **blocks = w->blocks_by_age ? w->blocks_by_age : w->blocks;
    for (size_t i = 0; i < w->shape.block_count; i++) {
        (w->shape.pinned ? w->shape.pinned->release : free)(blocks[i]);
    }
    free(w->strings.text);
    free(w->table.row);
    free(w->table.length);
    free(w->row_lengths);
    free(w->blocks_by_age);
    free(w->blocks);
    free(w);
    /* Merges the freed blocks, so that the next shape's layout does not depend on this one. */
    malloc_trim(0);
}

size_t root_count(const shape *s) {
    return s->kind == SHAPE_ARRAYS || s->kind == SHAPE_CONSTANTS ? s->block_count : 1;
}

void *workload_root(workload *w, size_t index) {
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
    case SHAPE_CONSTANTS:
        return &w->arrays[index];
    case SHAPE_ROWS:
        return &w->table;
    case SHAPE_STRINGS:
        return &w->strings;
    default:
        return &w->first_node;
    }
}

void workload_resize_row(workload *w, size_t row, int word_count) {
    uint32_t *words = realloc(w->blocks[row], (size_t)word_count * sizeof *words);
    if (!words) {
        fail("no host memory for a row");
    }
    w->blocks[row] = w->table.row[row] = words;
    w->element_count += (size_t)word_count - (size_t)w->row_lengths[row];
    w->table.length[row] = w->row_lengths[row] = word_count;
}

/* ---- Filling and checking ------------------------------------------------------------------- */

static bool is_linked(const workload *w, size_t i) {
    const size_t count = w->shape.block_count;
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
    case SHAPE_CONSTANTS:
        return w->arrays[i].data == w->blocks[i] && w->arrays[i].count == w->block_words;
    case SHAPE_ROWS:
        return (size_t)w->table.rows == count && w->table.row[i] == w->blocks[i] &&
               w->table.length[i] == w->row_lengths[i];
    case SHAPE_STRINGS:
        return w->strings.count == count && w->strings.text[i] == w->blocks[i];
    default:
        for (size_t edge = 0; edge < edge_count(w->shape.kind); edge++) {
            if (edges_of(w->blocks[i])[edge] != expected_edge(w, i, edge)) {
                return false;
            }
        }
        return w->first_node == w->blocks[0];
    }
}

/* Part `index` of `count`: of the blocks or, if there is only one, of its words. */
typedef struct {
    const workload *workload;
    bool is_check;
    size_t index, count;
} slice;

/* These two fill a block, or check it. They return false if it is wrong. */

static bool visit_string(const slice *part, size_t block) {
    const workload *w = part->workload;
    const size_t length = string_length(block, w->shape.block_bytes);
    char *text = w->blocks[block];
    for (size_t i = 0; i <= length; i++) {
        const char expected = (char)(i < length ? letter_at(w->host_key, block, i) : 0);
        if (!part->is_check) {
            text[i] = expected;
        } else if (text[i] != expected) {
            return false;
        }
    }
    return true;
}

static bool visit_words(const slice *part, size_t block) {
    const workload *w = part->workload;
    size_t first = 0, end = w->row_lengths ? (size_t)w->row_lengths[block] : w->block_words;
    if (w->shape.block_count == 1) {
        first = end * part->index / part->count;
        end = end * (part->index + 1) / part->count;
    }
    uint32_t *words = words_of(w->shape.kind, w->blocks[block]) + first;
    if (part->is_check) {
        return words_match(words, end - first, WORD_AT(w->host_key, block, first));
    }
    fill_words(words, end - first, WORD_AT(w->host_key, block, first));
    return true;
}

static void *visit_slice(void *argument) {
    const slice *part = argument;
    const workload *w = part->workload;
    const size_t count = w->shape.block_count;
    const size_t end = count == 1 ? 1 : count * (part->index + 1) / part->count;
    for (size_t i = count * part->index / part->count; i < end; i++) {
        if (part->is_check && !is_linked(w, i)) {
            fail("after the download, a pointer or count of block %zu is wrong", i);
        }
        if (!(w->shape.kind == SHAPE_STRINGS ? visit_string(part, i) : visit_words(part, i))) {
            fail("after the download, block %zu has wrong bytes", i);
        }
    }
    return NULL;
}

static void visit_all(const workload *w, bool is_check) {
    if (w->shape.block_count * w->shape.block_bytes < MIN_SLICED_BYTES) {
        visit_slice(&(slice){w, is_check, 0, 1});
        return;
    }
    slice parts[SLICE_COUNT];
    pthread_t threads[SLICE_COUNT];
    for (size_t i = 0; i < SLICE_COUNT; i++) {
        parts[i] = (slice){w, is_check, i, SLICE_COUNT};
        if (pthread_create(&threads[i], NULL, visit_slice, &parts[i]) != 0) {
            fail("cannot start a thread");
        }
    }
    for (size_t i = 0; i < SLICE_COUNT; i++) {
        pthread_join(threads[i], NULL);
    }
}

void workload_refill(workload *w) {
    w->host_key = fresh_key();
    visit_all(w, false);
}

void workload_verify(const workload *w) {
    visit_all(w, true);
}
