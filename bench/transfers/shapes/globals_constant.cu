/* A hundred __constant__ structs, and the kernel that reads them. */
#include "transfers/shapes/globals.h"

#include <devsym/kernel.h>

#define DEFINE_CONSTANT(name) DEVSYM_CONSTANT(word_array, name);
HUNDRED(DEFINE_CONSTANT, constant_)

const global *SIDE(constant_globals)(void) {
    static const global globals[MAX_CONSTANTS] = {HUNDRED(GLOBAL_ENTRY, constant_)};
    return globals;
}

#define COPY_CONSTANT(name) copies[index++] = name;
DEVSYM_KERNEL(SIDE(copy_constants), size_t index, word_array *copies) {
    HUNDRED(COPY_CONSTANT, constant_)
}

void SIDE(read_constants)(word_array *copies) {
    DEVSYM_LAUNCH(SIDE(copy_constants), 1, copies);
}
