/* The globals of these tests have names that a careless macro would use for its own variables. */
#include "parts.h"

#include <devsym/kernel.h>

DEVSYM_GLOBAL(numbers, source);

static DEVSYM__DEVICE numbers twin;
DEVSYM_EXPOSE(numbers, twin);

DEVSYM_KERNEL(add_1, size_t i) {
    source.data[i] += 1;
}

void add_1_to_source(int count) {
    DEVSYM_LAUNCH(add_1, count);
}
