/* What the model tests share: random choices, and failures that say how to repeat them. */
#ifndef TESTS_RANDOM_STEPS_H
#define TESTS_RANDOM_STEPS_H

#include "support/harness.h"

static uint64_t random_state;
static int seed_now, step_now;

#define EXPECT(condition)                                                                      \
    do {                                                                                       \
        if (!(condition)) {                                                                    \
            ck_abort_msg("seed %d, step %d: %s is false (last error: %s)", seed_now, step_now, \
                         #condition, devsym_error_message());                                  \
        }                                                                                      \
    } while (0)

static inline void start_seed(void) {
    random_state = 0x9E3779B97F4A7C15ULL * (uint64_t)seed_now;
}

static inline int below(int limit) {
    return (int)((test_random(&random_state) >> 20) % (uint64_t)limit);
}

#endif
