/* The symbols that the sweep works on, with every kind of statement, and digests of their state.
 * The host's memory is at the same addresses in every trial, so digests compare across trials. */
#ifndef TESTS_FAULTS_SCENE_H
#define TESTS_FAULTS_SCENE_H

#include "support/harness.h"

#include <devsym/array.h>

enum {
    ITEM_CAPACITY = 12,
    ID_CAPACITY = 4,
    CELLS = 12,
    SCENE_SYMBOLS = 5
};

typedef struct {
    int *ids, *found, *work;
    int count, work_count;
} item;

typedef struct cell {
    struct cell *next;
    int *values;
} cell;

typedef struct model {
    int rows, item_count, scratch_count, width;
    int *offsets, *values, *cursor, *results, *scratch, *spare;
    const int *table;
    item *items;
    cell *cells;
    char *label;
    void *handle;
    struct model *peer;
} model;

typedef struct {
    int count;
    int words[];
} packet;

/* Reads a count out of `offsets`. A read that meets a guard page never returns, and so adds one to
 * `scene_interruptions`. */
int value_count(const model *m);
extern int scene_interruptions;

DEVSYM_TYPE(item, i) {
    DEVSYM_ARRAY(i->ids, i->count, DEVSYM_CAPACITY(ID_CAPACITY));
    DEVSYM_ARRAY(i->found, i->work_count, DEVSYM_OUTPUT);
    DEVSYM_ARRAY(i->work, i->work_count, DEVSYM_SCRATCH);
}

DEVSYM_TYPE(cell, c) {
    DEVSYM_ARRAY(c->values, DEVSYM_CONTEXT(model)->width);
    DEVSYM_CHILD(cell, c->next);
}

DEVSYM_TYPE(model, m) {
    DEVSYM_ARRAY(m->table, m->rows);
    DEVSYM_ARRAY(m->offsets, m->rows ? m->rows + 1 : 0);
    DEVSYM_ARRAY(m->values, value_count(m));
    DEVSYM_VIEW(m->cursor);
    DEVSYM_ARRAY(m->results, m->rows, DEVSYM_OUTPUT);
    DEVSYM_ARRAY(m->scratch, m->scratch_count, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(m->spare, m->rows, DEVSYM_SCRATCH);
    DEVSYM_ARRAY_OF(item, m->items, m->item_count, DEVSYM_CAPACITY(m->rows ? ITEM_CAPACITY : 0));
    DEVSYM_CHILD(cell, m->cells, DEVSYM_WITH(m));
    DEVSYM_STRING(m->label);
    DEVSYM_HOST_ONLY(m->handle);
    DEVSYM_CHILD(model, m->peer);
}

DEVSYM_TYPE(packet, p) {
    DEVSYM_FLEXIBLE(p->words, p->count);
}

/* "sweep_model" is a global. "sweep_peer", a constant, points to it and shares its cells.
 * "sweep_left" is a global, and "right" and "packet" are objects. A sweep may add a symbol
 * called "extra", of which only staleness is observed. */
typedef struct {
    model *main, *peer;
    devsym_array_i32 *left;
    devsym_const_array_i32 *right;
    packet *message;
} scene_roots;
extern scene_roots scene;

/* Builds the host's side afresh, and zeroes the globals. */
void build_scene(int rows);
void register_scene(void);
int *new_numbers(int count);

typedef struct {
    uint64_t host;      /* every byte */
    uint64_t sent;      /* the device's data that uploads write, without addresses */
    uint64_t kept;      /* its outputs and scratch */
    uint64_t addresses; /* of all that */
    bool has_stale_symbol;
} scene_state;

scene_state observe_scene(void);

/* What `sent` would be after an upload of everything. */
uint64_t digest_of_host(void);

/* The same for one struct on either side, such as a downloaded copy, with its outputs. */
uint64_t digest_of_model(const model *, bool is_on_device);

uint64_t digest_of_bytes(uint64_t digest, const void *bytes, size_t size_bytes);

#endif
