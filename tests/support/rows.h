/* Rows of integers, in an array and in a list. Row i is filled with i + 1, and has `step` more
 * elements than the row before it. */
#ifndef TESTS_ROWS_H
#define TESTS_ROWS_H

#include "support/device_memory.h"

enum {
    SHORTEST_ROW = 4
};

typedef struct {
    int_array *rows;
    int count;
} row_table;

DEVSYM_TYPE(row_table, t) {
    DEVSYM_ARRAY_OF(int_array, t->rows, t->count);
}

typedef struct row_node {
    struct row_node *next;
    int_array row;
} row_node;

DEVSYM_TYPE(row_node, n) {
    DEVSYM_CHILD(row_node, n->next);
    DEVSYM_MEMBER(int_array, n->row);
}

static inline int_array new_row(int index, int step) {
    const int count = SHORTEST_ROW + index * step;
    const int_array row = {new_filled(count, index + 1), count};
    return row;
}

static inline row_table *new_row_table(int count, int step) {
    row_table *table = NEW(row_table, 1);
    table->rows = NEW(int_array, count);
    for (; table->count < count; table->count++) {
        table->rows[table->count] = new_row(table->count, step);
    }
    return table;
}

/* The head has no row of its own. */
static inline row_node *new_row_list(int count, int step) {
    row_node *head = NEW(row_node, 1), *last = head;
    for (int i = 0; i < count; i++) {
        last = last->next = NEW(row_node, 1);
        last->row = new_row(i, step);
    }
    return head;
}

#endif
