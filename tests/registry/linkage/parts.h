/* What the files of the linkage tests share. Each launch adds to the elements of one global. */
#ifndef TESTS_LINKAGE_PARTS_H
#define TESTS_LINKAGE_PARTS_H

#include <devsym/devsym.h>

typedef struct {
    int *data;
    int count;
} numbers;

DEVSYM_TYPE(numbers, n) {
    DEVSYM_ARRAY(n->data, n->count);
}

#ifdef __cplusplus
extern "C" {
#endif

void add_1_to_source(int count);
void add_2_to_address(int count);
void add_3_to_source_from_another_file(int count);

#ifdef __cplusplus
}
#endif

#endif
