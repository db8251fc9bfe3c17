/* What the programs of programs.sh share. Each compiles as C, as C++ and with nvcc. */
#include <devsym/kernel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                               \
    do {                                                                                \
        if (!(condition)) {                                                             \
            printf("line %d: %s (%s)\n", __LINE__, #condition, devsym_error_message()); \
            fflush(stdout);                                                             \
            _Exit(1);                                                                   \
        }                                                                               \
    } while (0)

typedef struct {
    int *data;
    int count;
} numbers;

DEVSYM_TYPE(numbers, n) {
    DEVSYM_ARRAY(n->data, n->count);
}
