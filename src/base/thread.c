#include "base/thread.h"

#include "base/fault.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool devsym__thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    if (DEVSYM__FAULT(DEVSYM__FAULT_THREAD_START)) {
        return false;
    }
    sigset_t blocked, previous;
    sigfillset(&blocked);
    /* A fault in the user's memory must still reach the user's handler. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

/* The number at `position` on the file's first line, or 0. */
static long read_number(const char *path, int position) {
    char line[64];
    FILE *file = fopen(path, "re");
    if (!file) {
        return 0;
    }
    char *cursor = fgets(line, sizeof line, file);
    (void)fclose(file);
    long number = 0;
    for (int i = 0; cursor && i <= position; i++) {
        number = strtol(cursor, &cursor, 10);
    }
    return number;
}

/* Whole CPUs, rounded up, or 0 without a quota. */
static long cgroup_quota(void) {
    long quota_us = read_number("/sys/fs/cgroup/cpu.max", 0);
    long period_us = read_number("/sys/fs/cgroup/cpu.max", 1);
    if (quota_us <= 0) {
        quota_us = read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0);
        period_us = read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0);
    }
    return quota_us > 0 && period_us > 0 ? (quota_us + period_us - 1) / period_us : 0;
}

size_t devsym__usable_cpus(void) {
    cpu_set_t allowed;
    long cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
    const long quota = cgroup_quota();
    if (quota > 0 && quota < cpus) {
        cpus = quota;
    }
    return cpus > 0 ? (size_t)cpus : 1;
}
