/* The shapes that devsym and every rival are measured on. */
#include "transfers/movers/mover.h"

#define ARRAYS(count, bytes) \
    { SHAPE_ARRAYS, count, bytes, NULL }
#define ROWS(count) \
    { SHAPE_ROWS, count, 256, NULL }
#define LIST(count) \
    { SHAPE_LIST, count, sizeof(list_node), NULL }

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
