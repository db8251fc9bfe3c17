/* The shapes, and what they hold. Every word, letter and pointer is a function of a key and its
 * place, so that host and device can each check all of them, and a new key gives new bytes. */
#ifndef TRANSFERS_SHAPES_H
#define TRANSFERS_SHAPES_H

#include "transfers/frame/frame.h"
#include "transfers/shapes/structs.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A shape is a number of blocks, each from an allocation of its own. */
typedef enum {
    SHAPE_ARRAYS,    /* a __device__ struct for each block */
    SHAPE_CONSTANTS, /* a __constant__ struct for each block */
    SHAPE_ROWS,      /* one struct, like all below; the blocks are the rows of a ragged array */
    SHAPE_STRINGS,   /* the blocks are strings of up to block_bytes */
    /* Graphs. The blocks are nodes, at shuffled addresses. */
    SHAPE_LIST,
    SHAPE_DOUBLE_LIST,
    SHAPE_TREE, /* complete and binary: node i has the children 2i + 1 and 2i + 2 */
    SHAPE_DAG   /* such a tree, in which each node also points to a random later one */
} shape_kind;

enum {
    MAX_ARRAYS = 1000,
    MAX_CONSTANTS = 100,
    MIN_STRING_LENGTH = 4
};

typedef struct {
    void *(*allocate)(size_t size_bytes);
    void (*release)(void *memory);
} pinned_allocator;

typedef struct {
    shape_kind kind;
    size_t block_count;
    size_t block_bytes;
    const char *prefix;             /* of the label, for special conditions; may be NULL */
    const pinned_allocator *pinned; /* NULL: each block comes from malloc */
} shape;

#define SHAPE(kind_name, count, bytes) \
    { .kind = SHAPE_##kind_name, .block_count = (count), .block_bytes = (bytes) }
#define GRAPH(kind_name, count) SHAPE(kind_name, count, NODE_BYTES)

enum {
    TABLE_SHAPE_COUNT = 5,
    SWEEP_SHAPE_COUNT = 30
};

/* The shapes that the OpenACC rival is measured on too. */
extern const shape table_shapes[TABLE_SHAPE_COUNT], sweep_shapes[SWEEP_SHAPE_COUNT];

/* Such as "rows_100000x256". */
label shape_label(const shape *);

/* Whether the command line lets it run. */
bool is_shape_chosen(const shape *);

/* ---- Contents, for host code and kernels ---------------------------------------------------- */

#ifdef __CUDACC__
#define ON_BOTH static inline __host__ __device__
#else
#define ON_BOTH static inline
#endif

#define NO_NODE SIZE_MAX

/* A macro, because OpenACC code uses it too. */
#define WORD_AT(key, block, index) \
    ((uint32_t)(key) + 0x9E3779B1u * (uint32_t)(block) + 0x85EBCA6Bu * (uint32_t)(index))

/* 32 bits that look random. */
ON_BOTH uint32_t scramble(uint64_t value) {
    value = (value + 1) * 0x9E3779B97F4A7C15u;
    return (uint32_t)((value ^ value >> 29) * 0xBF58476D1CE4E5B9u >> 32);
}

ON_BOTH size_t string_length(size_t block, size_t block_bytes) {
    return MIN_STRING_LENGTH + scramble(block) % (uint32_t)(block_bytes - MIN_STRING_LENGTH);
}

ON_BOTH char letter_at(uint32_t key, size_t block, size_t index) {
    return (char)('A' + (WORD_AT(key, block, index) >> 27));
}

ON_BOTH bool is_graph(shape_kind kind) {
    return kind >= SHAPE_LIST;
}

ON_BOTH bool is_list(shape_kind kind) {
    return kind == SHAPE_LIST || kind == SHAPE_DOUBLE_LIST;
}

/* The pointers at the start of each block. */
ON_BOTH size_t edge_count(shape_kind kind) {
    return !is_graph(kind) ? 0 : kind == SHAPE_LIST ? 1 : kind == SHAPE_DAG ? 3 : 2;
}

ON_BOTH void **edges_of(void *node) {
    return (void **)node;
}

ON_BOTH uint32_t *words_of(shape_kind kind, void *block) {
    return (uint32_t *)(edges_of(block) + edge_count(kind));
}

/* The index of the node that an edge points to, or NO_NODE. */
ON_BOTH size_t edge_target(shape_kind kind, size_t node_count, size_t node, size_t edge) {
    size_t target = 2 * node + 1 + edge;
    if (is_list(kind)) {
        target = edge == 0 ? node + 1 : node - 1; /* wraps at the head */
    } else if (edge == 2 && node + 1 < node_count) {
        target = node + 1 + scramble(node) % (node_count - node - 1);
    }
    return target < node_count ? target : NO_NODE;
}

/* Exchanges the two nodes after `node` in a singly linked list, or its two children in a tree.
 * Doing it again undoes it. */
ON_BOTH void swap_successors(shape_kind kind, void *node) {
    void *const first = edges_of(node)[0];
    void **const to_second = kind == SHAPE_LIST ? edges_of(first) : edges_of(node) + 1;
    void *const second = *to_second;
    edges_of(node)[0] = second;
    if (kind == SHAPE_LIST) {
        *to_second = edges_of(second)[0];
        edges_of(second)[0] = first;
    } else {
        *to_second = first;
    }
}

#ifdef __cplusplus
}
#endif

#endif
