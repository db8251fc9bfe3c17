/* The globals of every shape that needs one or two. */
#include "transfers/shapes/globals.h"

#include <devsym/kernel.h>

DEVSYM_GLOBAL(word_array, pair_0);
DEVSYM_GLOBAL(word_array, pair_1);
DEVSYM_GLOBAL(ragged, rows);
DEVSYM_GLOBAL(string_table, strings);
DEVSYM_GLOBAL(list_root, list);
DEVSYM_GLOBAL(double_root, double_list);
DEVSYM_GLOBAL(tree_root, tree);
DEVSYM_GLOBAL(dag_root, dag);
DEVSYM_GLOBAL(mesh, whole_mesh);

const global *SIDE(globals_of)(const shape *s) {
    static const global pair[] = {GLOBAL_ENTRY(pair_0) GLOBAL_ENTRY(pair_1)};
    /* In the order of shape_kind. */
    static const global singles[] = {{"rows", &rows}, {"strings", &strings},
                                     {"list", &list}, {"double_list", &double_list},
                                     {"tree", &tree}, {"dag", &dag}};
    if (s->kind == SHAPE_ARRAYS) {
        return s->block_count <= COUNT_OF(pair) ? pair : SIDE(many_globals)();
    }
    return s->kind == SHAPE_CONSTANTS ? SIDE(constant_globals)() : &singles[s->kind - SHAPE_ROWS];
}

const global *SIDE(mesh_global)(void) {
    static const global entry = {"whole_mesh", &whole_mesh};
    return &entry;
}
