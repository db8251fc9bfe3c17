/* A thousand __device__ structs. */
#include "transfers/shapes/globals.h"

#include <devsym/kernel.h>

#define DEFINE_ARRAY(name) DEVSYM_GLOBAL(word_array, name);
THOUSAND(DEFINE_ARRAY, array_)

const global *SIDE(many_globals)(void) {
    static const global globals[MAX_ARRAYS] = {THOUSAND(GLOBAL_ENTRY, array_)};
    return globals;
}
