/* What the unit tests share. Each test has a process of its own, and so the same random numbers. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include "support/harness.h"

static inline uint64_t below(uint64_t limit) {
    static uint64_t state = 1;
    return (test_random(&state) >> 16) % limit;
}

#endif
