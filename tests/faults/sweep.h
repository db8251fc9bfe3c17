/* Fails the Nth host allocation, device allocation, pinning, copy, launch and thread start of one
 * call, for every N, once and from then on. Each trial has a fresh registry and scene. */
#ifndef TESTS_FAULTS_SWEEP_H
#define TESTS_FAULTS_SWEEP_H

#include "faults/scene.h"

enum {
    /* Sweep again with copies alone, with more data than staging holds, and with the thresholds so
     * low that a host mirror is partial. */
    SWEEP_BY_COPIES = 1,
    SWEEP_LARGE = 2,
    SWEEP_BEHIND_GUARDS = 32,
    SWEEP_EVERY_WAY = SWEEP_BY_COPIES | SWEEP_LARGE | SWEEP_BEHIND_GUARDS,
    /* The call leaves work in sweep_stream. */
    SWEEP_QUEUES = 4,
    /* After a device error, the call cannot be repeated: it was reported, and is over. */
    SWEEP_REPORTS_ONCE = 8,
    /* The call is many; fail only their pinning and thread starts, which none of them needs. */
    SWEEP_OPTIONAL_ONLY = 16,
    /* Behind guards, the call must interrupt a description, or the sweep has missed that path. */
    SWEEP_INTERRUPTED = 64 | SWEEP_BEHIND_GUARDS,
    /* Sweep again with descriptions and loops split among the workers. */
    SWEEP_ON_WORKERS = 128
};

extern devsym_stream sweep_stream;
extern devsym_options sweep_options;

/* A digest of what the call gave its caller. Zero before it, and after it has failed. */
extern uint64_t sweep_result;

/* `prepare` finds the scene built and the registry empty. Messages must start with `verb`. */
void sweep(const char *verb, void (*prepare)(void), devsym_status (*call)(void), unsigned flags);

/* For a call that checks its own result through the library. */
void sweep_stop_faults(void);

#define SWEEP(name, verb, prepare, flags)         \
    static devsym_status name##_call(void);       \
    TEST(name) {                                  \
        sweep(verb, prepare, name##_call, flags); \
    }                                             \
    static devsym_status name##_call(void)

#endif
