/* The host twins of the kernels for scratch. Those are in the move kernel's image. */
#include "kernels/scratch.h"

#include "base/bytes.h"

extern const unsigned char *const devsym__move_image;

bool devsym__resolve_scratch(const devsym__scratch_arguments *table) {
    bool has_moved = false, differs = false;
    *table->swap_count = 0;
    for (uint32_t i = 0; i < table->count; i++) {
        has_moved |= devsym__find_source(table, i);
    }
    if (has_moved) {
        devsym__assign_blocks(table);
    }
    for (uint32_t i = 0; i < table->count; i++) {
        differs |= devsym__set_value(table, i);
    }
    return differs;
}

static void resolve(const void *arguments) {
    (void)devsym__resolve_scratch(arguments);
}

static void swap_all(const void *arguments) {
    const devsym__scratch_arguments *table = arguments;
    for (uint64_t i = 0; i < *table->swap_count; i++) {
        const devsym__scratch_swap swap = table->swaps[i];
        devsym__exchange_bytes((void *)swap.first, (void *)swap.second, swap.size_bytes);
    }
}

const devsym__kernel devsym__resolve_kernel = {"devsym__resolve_slots", &devsym__move_image,
                                               resolve, sizeof(devsym__scratch_arguments)};
const devsym__kernel devsym__swap_kernel = {"devsym__swap_blocks", &devsym__move_image, swap_all,
                                            sizeof(devsym__scratch_arguments)};
