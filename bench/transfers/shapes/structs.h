/* The structs that are moved, and their descriptions. */
#ifndef TRANSFERS_STRUCTS_H
#define TRANSFERS_STRUCTS_H

#include <devsym/devsym.h>

typedef struct {
    uint32_t *data;
    size_t count;
} word_array;

DEVSYM_TYPE(word_array, a) {
    DEVSYM_ARRAY(a->data, a->count);
}

typedef struct {
    int rows;
    int *length;
    uint32_t **row;
} ragged;

DEVSYM_TYPE(ragged, t) {
    DEVSYM_ARRAY(t->length, t->rows);
    DEVSYM_ARRAY(t->row, t->rows);
    for (int i = 0; i < t->rows; i++) {
        DEVSYM_ARRAY(t->row[i], t->length[i]);
    }
}

typedef struct {
    size_t count;
    char **text;
} string_table;

DEVSYM_TYPE(string_table, t) {
    DEVSYM_ARRAY(t->text, t->count);
    for (size_t i = 0; i < t->count; i++) {
        DEVSYM_STRING(t->text[i]);
    }
}

/* A large structure with small parts to update. */
typedef struct {
    uint32_t step;
    word_array field;
    ragged cells;
} mesh;

DEVSYM_TYPE(mesh, m) {
    DEVSYM_MEMBER(word_array, m->field);
    DEVSYM_MEMBER(ragged, m->cells);
}

/* ---- Graphs. A node has NODE_BYTES: first its pointers, and then words. --------------------- */

enum {
    NODE_BYTES = 64
};

typedef struct list_node {
    struct list_node *next;
    uint32_t words[14];
} list_node;

DEVSYM_TYPE(list_node, node) {
    DEVSYM_CHILD(list_node, node->next);
}

typedef struct double_node {
    struct double_node *next, *previous;
    uint32_t words[12];
} double_node;

DEVSYM_TYPE(double_node, node) {
    DEVSYM_CHILD(double_node, node->next);
    DEVSYM_CHILD(double_node, node->previous);
}

typedef struct tree_node {
    struct tree_node *left, *right;
    uint32_t words[12];
} tree_node;

DEVSYM_TYPE(tree_node, node) {
    DEVSYM_CHILD(tree_node, node->left);
    DEVSYM_CHILD(tree_node, node->right);
}

typedef struct dag_node {
    struct dag_node *left, *right, *shared;
    uint32_t words[10];
} dag_node;

DEVSYM_TYPE(dag_node, node) {
    DEVSYM_CHILD(dag_node, node->left);
    DEVSYM_CHILD(dag_node, node->right);
    DEVSYM_CHILD(dag_node, node->shared);
}

/* The struct in a graph's global, which points to node 0. */
#define GRAPH_ROOT(root_type, node_type)      \
    typedef struct {                          \
        node_type *first;                     \
    } root_type;                              \
    DEVSYM_TYPE(root_type, root) {            \
        DEVSYM_CHILD(node_type, root->first); \
    }                                         \
    DEVSYM_DECLARE_TYPE(root_type)

GRAPH_ROOT(list_root, list_node);
GRAPH_ROOT(double_root, double_node);
GRAPH_ROOT(tree_root, tree_node);
GRAPH_ROOT(dag_root, dag_node);

#endif
