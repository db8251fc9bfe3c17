/* The scatter kernel's host twin. */
#include "kernels/move.h"

#include <string.h>

extern const unsigned char *const devsym__move_image;

static void move_all(const void *untyped) {
    const devsym__move_arguments *arguments = untyped;
    const devsym__move *moves = arguments->table ? arguments->table : arguments->moves;
    for (uint64_t i = 0; i < arguments->count; i++) {
        if (moves[i].from) {
            memcpy((void *)moves[i].to, (const void *)moves[i].from, moves[i].size_bytes);
        } else {
            memset((void *)moves[i].to, 0, moves[i].size_bytes);
        }
    }
}

const devsym__kernel devsym__move_kernel = {"devsym__move_all", &devsym__move_image, move_all,
                                            sizeof(devsym__move_arguments)};
