/* What the samples share. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <devsym/devsym.h>
#include <stdio.h>
#include <stdlib.h>

/* The library never exits. A sample may. */
#define CHECK(call)                                          \
    do {                                                     \
        if ((call) != DEVSYM_OK) {                           \
            fprintf(stderr, "%s\n", devsym_error_message()); \
            exit(EXIT_FAILURE);                              \
        }                                                    \
    } while (0)

/* Zeroed memory for `count` elements, or an exit. */
static inline void *allocate(size_t count, size_t element_bytes) {
    void *memory = calloc(count ? count : 1, element_bytes);
    if (!memory) {
        fprintf(stderr, "out of host memory\n");
        exit(EXIT_FAILURE);
    }
    return memory;
}

#endif
