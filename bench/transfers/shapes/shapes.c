/* The shapes that devsym and every rival are measured on, and their labels. */
#include "transfers/shapes/shapes.h"

#include <string.h>

_Static_assert(sizeof(list_node) == NODE_BYTES && sizeof(double_node) == NODE_BYTES &&
                   sizeof(tree_node) == NODE_BYTES && sizeof(dag_node) == NODE_BYTES,
               "every node has one size");

#define ARRAYS(count, bytes) SHAPE(ARRAYS, count, bytes)
#define ROWS(count) SHAPE(ROWS, count, 256)
#define LIST(count) GRAPH(LIST, count)

const shape table_shapes[] = {ARRAYS(2, 4000), ARRAYS(64, 4 * KIB), ARRAYS(1000, KIB), ROWS(100000),
                              ARRAYS(1, GIB)};

/* clang-format off */
const shape sweep_shapes[] = {
    ARRAYS(1, 64), ARRAYS(1, 256), ARRAYS(1, KIB), ARRAYS(1, 4 * KIB), ARRAYS(1, 16 * KIB),
    ARRAYS(1, 64 * KIB), ARRAYS(1, 256 * KIB), ARRAYS(1, MIB), ARRAYS(1, 4 * MIB),
    ARRAYS(1, 16 * MIB), ARRAYS(1, 64 * MIB), ARRAYS(1, 256 * MIB), ARRAYS(1, GIB),
    ARRAYS(10, KIB), ARRAYS(100, KIB), ARRAYS(1000, KIB),
    ROWS(1), ROWS(10), ROWS(100), ROWS(1000), ROWS(10000), ROWS(100000), ROWS(1000000),
    LIST(1), LIST(10), LIST(100), LIST(1000), LIST(10000), LIST(100000), LIST(1000000)};
/* clang-format on */

label shape_label(const shape *s) {
    static const char *const kinds[] = {"arrays", "constants",   "rows", "strings",
                                        "list",   "double_list", "tree", "dag"};
    label result;
    snprintf(result.text, sizeof result.text, "%s%s_%zux%zu", s->prefix ? s->prefix : "",
             kinds[s->kind], s->block_count, s->block_bytes);
    return result;
}

bool is_shape_chosen(const shape *s) {
    return strstr(shape_label(s).text, settings.shape) != NULL;
}
