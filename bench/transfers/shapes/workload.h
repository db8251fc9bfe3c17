/* A workload is a shape built in host memory. */
#ifndef TRANSFERS_WORKLOAD_H
#define TRANSFERS_WORKLOAD_H

#include "transfers/shapes/shapes.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    shape shape;

    /* The structs that go into globals. A shape uses one of these fields. */
    word_array arrays[MAX_ARRAYS];
    ragged table;
    string_table strings;
    void *first_node; /* has the layout of every graph's root */

    /* What the checks compare with. */
    void **blocks;                 /* in the structure's order */
    void **blocks_by_age;          /* a graph's, in the order of their allocation */
    int *row_lengths;              /* in words */
    size_t block_words;            /* of every block but a string or a resized row */
    size_t element_count;          /* the words, or letters, of all blocks */
    uint32_t host_key, device_key; /* what each side should hold now */
} workload;

workload *workload_create(const shape *);
void workload_destroy(workload *);

/* The structs that go into globals. */
size_t root_count(const shape *);
void *workload_root(workload *, size_t index);

/* Gives the host new bytes. */
void workload_refill(workload *);

/* Reallocates one row of a ragged array. Its words are wrong until the next refill. */
void workload_resize_row(workload *, size_t row, int word_count);

/* Fails the job unless the host's pointers, counts and words are right. */
void workload_verify(const workload *);

uint32_t fresh_key(void);
void fill_words(uint32_t *words, size_t count, uint32_t key);
bool words_match(const uint32_t *words, size_t count, uint32_t key);

#ifdef __cplusplus
}
#endif

#endif
