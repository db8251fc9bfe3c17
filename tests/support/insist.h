/* The assertion of the fuzzers, which have no test runner. */
#ifndef TESTS_INSIST_H
#define TESTS_INSIST_H

#include <devsym/devsym.h>
#include <stdio.h>
#include <stdlib.h>

#define INSIST(condition)                                                                         \
    do {                                                                                          \
        if (!(condition)) {                                                                       \
            fprintf(stderr, "%s is false; last error: %s\n", #condition, devsym_error_message()); \
            abort();                                                                              \
        }                                                                                         \
    } while (0)

#endif
