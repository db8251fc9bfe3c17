/* The kernels that check what arrived on the device, by following its pointers from the globals. */
#include "transfers/shapes/globals.h"

#include <devsym/kernel.h>

enum {
    /* A group of LANES threads checks a row, or PIECE_WORDS of an array. */
    LANES = 32,
    PIECE_WORDS = 1024,
    MAX_STRETCHES = 64
};

struct tally {
    unsigned long long elements, faults;
};

/* What every kernel is told. */
struct expectation {
    shape_kind kind;
    size_t block_count, block_bytes, block_words;
    uint32_t key, next_key;
};

/* Stretch i of a list starts at node block_count * i / count. The first starts at the root. */
struct stretches {
    size_t count;
    void *start[MAX_STRETCHES];
};

static __device__ tally device_tally;
static __device__ const void *device_roots[MAX_ARRAYS];
static __device__ word_array constant_copies[MAX_CONSTANTS];

/* A table on the device with the address of each node of the graph that was checked last. */
static void **found_nodes;

static __device__ bool expect(bool is_right) {
    if (!is_right) {
        atomicAdd(&device_tally.faults, 1ull);
    }
    return is_right;
}

static __device__ void count_elements(size_t count) {
    atomicAdd(&device_tally.elements, (unsigned long long)count);
}

static __device__ void check_words(const expectation &e, uint32_t *words, size_t block,
                                   size_t first, size_t end, size_t stride) {
    bool is_right = true;
    for (size_t i = first; i < end; i += stride) {
        is_right &= words[i] == WORD_AT(e.key, block, i);
        words[i] = WORD_AT(e.next_key, block, i);
    }
    expect(is_right);
}

DEVSYM_KERNEL(check_arrays, size_t thread, expectation e, size_t pieces_per_array) {
    const size_t group = thread / LANES, lane = thread % LANES;
    const size_t block = group / pieces_per_array, first = group % pieces_per_array * PIECE_WORDS;
    const word_array array = *(const word_array *)device_roots[block];
    if (expect(array.data && array.count == e.block_words)) {
        const size_t end = first + PIECE_WORDS < array.count ? first + PIECE_WORDS : array.count;
        check_words(e, array.data, block, first + lane, end, LANES);
        if (lane == 0) {
            count_elements(end - first);
        }
    }
}

DEVSYM_KERNEL(check_rows, size_t thread, expectation e) {
    const size_t row = thread / LANES, lane = thread % LANES;
    const ragged table = *(const ragged *)device_roots[0];
    if (expect((size_t)table.rows == e.block_count)) {
        check_words(e, table.row[row], row, lane, (size_t)table.length[row], LANES);
        if (lane == 0) {
            count_elements((size_t)table.length[row]);
        }
    }
}

DEVSYM_KERNEL(check_strings, size_t block, expectation e) {
    const string_table table = *(const string_table *)device_roots[0];
    if (expect(table.count == e.block_count)) {
        const size_t length = string_length(block, e.block_bytes);
        char *text = table.text[block];
        bool is_right = text[length] == 0;
        for (size_t i = 0; i < length; i++) {
            is_right &= text[i] == letter_at(e.key, block, i);
            text[i] = letter_at(e.next_key, block, i);
        }
        expect(is_right);
        count_elements(length);
    }
}

static __device__ void *first_node(void) {
    return *(void *const *)device_roots[0];
}

DEVSYM_KERNEL(find_list_nodes, size_t stretch, expectation e, stretches s, void **found) {
    void *node = stretch == 0 ? first_node() : s.start[stretch];
    const size_t end = e.block_count * (stretch + 1) / s.count;
    for (size_t i = e.block_count * stretch / s.count; i < end; i++) {
        found[i] = node;
        node = node ? edges_of(node)[0] : NULL;
    }
}

/* Below its highest bit, index + 1 spells the way down from the root: 0 is left, and 1 is right. */
DEVSYM_KERNEL(find_tree_nodes, size_t index, void **found) {
    int depth = 0;
    while ((index + 1) >> (depth + 1)) {
        depth++;
    }
    void *node = first_node();
    while (node && depth-- > 0) {
        node = edges_of(node)[(index + 1) >> depth & 1];
    }
    found[index] = node;
}

/* A node's words tell its index, so they also prove that the right node was found. */
DEVSYM_KERNEL(check_nodes, size_t index, expectation e, void **found) {
    void *node = found[index];
    if (expect(node != NULL)) {
        for (size_t edge = 0; edge < edge_count(e.kind); edge++) {
            const size_t target = edge_target(e.kind, e.block_count, index, edge);
            expect(edges_of(node)[edge] == (target == NO_NODE ? NULL : found[target]));
        }
        check_words(e, words_of(e.kind, node), index, 0, e.block_words, 1);
        count_elements(e.block_words);
    }
}

DEVSYM_KERNEL(relink, size_t thread, shape_kind kind, void **found, size_t node) {
    swap_successors(kind, found[node + thread]);
}

/* Fills device_roots. Looking up many globals takes long enough for devsym's workers to fall
 * asleep between two runs, so it is done only when the globals are other ones than last time. */
static void point_to_roots(const shape *s, const global *globals) {
    static const global *known_globals;
    static size_t known_count;
    static void *addresses[MAX_ARRAYS];
    if (globals == known_globals && root_count(s) == known_count) {
        return;
    }
    known_globals = globals;
    known_count = root_count(s);
    void *copies;
    CUDA(cudaGetSymbolAddress(&copies, constant_copies));
    for (size_t i = 0; i < known_count; i++) {
        if (s->kind == SHAPE_CONSTANTS) {
            addresses[i] = (word_array *)copies + i;
        } else {
            CUDA(cudaGetSymbolAddress(&addresses[i], globals[i].symbol));
        }
    }
    CUDA(cudaMemcpyToSymbol(device_roots, addresses, known_count * sizeof *addresses));
}

static void check_graph(workload *w, const expectation &e, const device_access &access) {
    static size_t found_capacity;
    if (found_capacity < e.block_count) {
        CUDA(cudaFree(found_nodes));
        CUDA(cudaMalloc(&found_nodes, e.block_count * sizeof *found_nodes));
        found_capacity = e.block_count;
    }
    if (is_list(e.kind)) {
        stretches s = {e.block_count < MAX_STRETCHES ? e.block_count : (size_t)MAX_STRETCHES, {}};
        for (size_t i = 1; i < s.count; i++) {
            s.start[i] = access.locate_node(w, e.block_count * i / s.count);
        }
        DEVSYM_LAUNCH(find_list_nodes, s.count, e, s, found_nodes);
    } else {
        DEVSYM_LAUNCH(find_tree_nodes, e.block_count, found_nodes);
    }
    DEVSYM_LAUNCH(check_nodes, e.block_count, e, found_nodes);
}

bool check_globals(workload *w, uint32_t next_key, device_access access) {
    const shape *s = &w->shape;
    const expectation e = {s->kind,        s->block_count, s->block_bytes,
                           w->block_words, w->device_key,  next_key};
    tally total = {0, 0};
    CUDA(cudaMemcpyToSymbol(device_tally, &total, sizeof total));
    point_to_roots(s, access.globals);
    if (s->kind == SHAPE_CONSTANTS) {
        void *copies;
        CUDA(cudaGetSymbolAddress(&copies, constant_copies));
        access.read_constants((word_array *)copies);
    }
    if (is_graph(s->kind)) {
        check_graph(w, e, access);
    } else if (s->kind == SHAPE_ROWS) {
        DEVSYM_LAUNCH(check_rows, e.block_count * LANES, e);
    } else if (s->kind == SHAPE_STRINGS) {
        DEVSYM_LAUNCH(check_strings, e.block_count, e);
    } else {
        const size_t pieces_per_array = (e.block_words + PIECE_WORDS - 1) / PIECE_WORDS;
        DEVSYM_LAUNCH(check_arrays, e.block_count * pieces_per_array * LANES, e, pieces_per_array);
    }
    CUDA(cudaGetLastError());
    CUDA(cudaMemcpyFromSymbol(&total, device_tally, sizeof total));
    return total.faults == 0 && total.elements == w->element_count;
}

void relink_on_device(shape_kind kind, size_t node) {
    DEVSYM_LAUNCH(relink, 1, kind, found_nodes, node);
    CUDA(cudaGetLastError());
    CUDA(cudaDeviceSynchronize());
}
