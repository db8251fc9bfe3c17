#include "parts.h"

#include <devsym/kernel.h>

DEVSYM_EXTERN(numbers, source);

DEVSYM_KERNEL(add_3, size_t i) {
    source.data[i] += 3;
}

void add_3_to_source_from_another_file(int count) {
    DEVSYM_LAUNCH(add_3, count);
}
