/* The structs that are moved. Every word is a function of a key and its place, so that either side
 * can check all of them, and a new key gives new bytes. */
#ifndef TRANSFERS_WORKLOAD_H
#define TRANSFERS_WORKLOAD_H

#include "transfers/frame/frame.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MAX_ARRAYS = 1000,
    NODE_WORDS = 14
};

typedef struct {
    uint32_t *data;
    size_t count;
} word_array;

typedef struct {
    int rows;
    int *length;
    uint32_t **row;
} ragged;

typedef struct list_node {
    struct list_node *next;
    uint32_t words[NODE_WORDS];
} list_node;

typedef struct {
    list_node *head;
} linked_list;

/* A large structure with small parts to update. */
typedef struct {
    uint32_t step;
    word_array field;
    ragged cells;
} mesh;

DEVSYM_TYPE(word_array, a) {
    DEVSYM_ARRAY(a->data, a->count);
}

DEVSYM_TYPE(ragged, t) {
    DEVSYM_ARRAY(t->length, t->rows);
    DEVSYM_ARRAY(t->row, t->rows);
    for (int i = 0; i < t->rows; i++) {
        DEVSYM_ARRAY(t->row[i], t->length[i]);
    }
}

DEVSYM_TYPE(list_node, node) {
    DEVSYM_CHILD(list_node, node->next);
}

DEVSYM_TYPE(linked_list, list) {
    DEVSYM_CHILD(list_node, list->head);
}

DEVSYM_TYPE(mesh, m) {
    DEVSYM_MEMBER(word_array, m->field);
    DEVSYM_MEMBER(ragged, m->cells);
}

/* A macro, because host, CUDA and OpenACC code all use it. */
#define WORD_AT(key, block, index) \
    ((uint32_t)(key) + 0x9E3779B1u * (uint32_t)(block) + 0x85EBCA6Bu * (uint32_t)(index))

typedef enum {
    SHAPE_ARRAYS, /* one symbol for each block */
    SHAPE_ROWS,   /* one symbol; the blocks are the rows of a ragged array */
    SHAPE_LIST    /* one symbol; the blocks are nodes, linked in random order */
} shape_kind;

typedef struct {
    void *(*allocate)(size_t size_bytes);
    void (*release)(void *memory);
} pinned_allocator;

typedef struct {
    shape_kind kind;
    size_t block_count;
    size_t block_bytes;
    const pinned_allocator *pinned; /* NULL: each block comes from malloc */
} shape;

typedef struct {
    shape shape;
    void **blocks; /* in the structure's order */
    size_t block_words;
    word_array arrays[MAX_ARRAYS];
    ragged table;
    linked_list list;
    uint32_t host_key, device_key; /* what each side should hold now */
} workload;

/* Such as "rows_100000x256". */
label shape_label(const shape *);

workload *workload_create(const shape *);
void workload_destroy(workload *);

/* Gives the host new bytes. */
void workload_refill(workload *);

/* Fails the job unless the host's pointers, counts and words are right. */
void workload_verify(const workload *);

uint32_t fresh_key(void);
void fill_words(uint32_t *words, size_t count, uint32_t key);
bool words_match(const uint32_t *words, size_t count, uint32_t key);

#ifdef __cplusplus
}
#endif

#endif
