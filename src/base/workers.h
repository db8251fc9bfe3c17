/* A fork-join pool. Threads start with the first job that wants them, spin briefly after a job so
 * that the next chunk of a transfer finds them awake, and then sleep. */
#ifndef DEVSYM_BASE_WORKERS_H
#define DEVSYM_BASE_WORKERS_H

#include <stddef.h>

typedef struct devsym__workers devsym__workers;

/* `max_threads` includes the caller's; 0 follows the usable CPUs. NULL if out of memory. */
devsym__workers *devsym__workers_create(size_t max_threads);
void devsym__workers_destroy(devsym__workers *workers);

/* Gets up to `threads` threads, the caller's included, ready for a job that is about to come. If a
 * thread cannot start, jobs run on fewer. */
void devsym__workers_wake(devsym__workers *workers, size_t threads);

/* Calls task(argument, i) for each i below `task_count`, on the caller and on any awake workers,
 * and returns when all are done. One job at a time. */
void devsym__workers_run(devsym__workers *workers, void (*task)(void *, size_t), void *argument,
                         size_t task_count);

/* How many threads a job may have, the caller's included. The first call may read files. */
size_t devsym__workers_limit(devsym__workers *workers);

size_t devsym__workers_started(const devsym__workers *workers);

#endif
