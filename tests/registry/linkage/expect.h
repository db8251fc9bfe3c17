/* Assertions for the linkage programs, which are too many to link each with Check. */
#ifndef TESTS_LINKAGE_EXPECT_H
#define TESTS_LINKAGE_EXPECT_H

#include "parts.h"

#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition)                                                                  \
    do {                                                                                   \
        if (!(condition)) {                                                                \
            printf("%s:%d: %s is false; last error: %s\n", __FILE__, __LINE__, #condition, \
                   devsym_error_message());                                                \
            exit(EXIT_FAILURE);                                                            \
        }                                                                                  \
    } while (0)

static inline devsym_status try_to_register(devsym_registry *registry, const char *name) {
    static numbers empty;
    return devsym_register(registry, name, DEVSYM_TYPE_OF(numbers), &empty);
}

static inline void expect_round_trip(devsym_registry *registry, const char *name,
                                     void (*launch)(int), int added) {
    int data[] = {10, 20, 30};
    numbers host = {data, 3};
    EXPECT(devsym_register(registry, name, DEVSYM_TYPE_OF(numbers), &host) == DEVSYM_OK);
    EXPECT(devsym_upload(registry, name) == DEVSYM_OK);
    launch(host.count);
    EXPECT(data[0] == 10);
    EXPECT(devsym_download(registry, name) == DEVSYM_OK);
    EXPECT(host.data == data && data[0] == 10 + added && data[2] == 30 + added);
    EXPECT(devsym_release(registry, name) == DEVSYM_OK);
}

#endif
