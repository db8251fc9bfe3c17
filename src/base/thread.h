#ifndef DEVSYM_BASE_THREAD_H
#define DEVSYM_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts a thread that takes none of the program's signals. */
bool devsym__thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* The CPUs this process may use, by its affinity mask and its cgroup's quota. At least 1. */
size_t devsym__usable_cpus(void);

#endif
