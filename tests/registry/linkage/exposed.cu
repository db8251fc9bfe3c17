#include "parts.h"

#include <devsym/kernel.h>

static DEVSYM__CONSTANT numbers address;
DEVSYM_EXPOSE(numbers, address);

static DEVSYM__DEVICE numbers twin;
DEVSYM_EXPOSE(numbers, twin);

DEVSYM_KERNEL(add_2, size_t i) {
    address.data[i] += 2;
}

void add_2_to_address(int count) {
    DEVSYM_LAUNCH(add_2, count);
}
