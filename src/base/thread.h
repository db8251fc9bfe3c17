/* Threads, and the CPUs that they may use. */
#ifndef DEVSYM_BASE_THREAD_H
#define DEVSYM_BASE_THREAD_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts a thread that takes none of the program's signals. */
bool devsym__thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Keeps the shared object that has this code from being unloaded. For when the library leaves a
 * thread or a handler behind that no call of the program's will end. */
void devsym__stay_loaded(void);

/* The CPUs that the process was given, which the calling thread may be bound to a part of. The set
 * is empty if the system does not say. */
void devsym__given_cpus(cpu_set_t *cpus);

/* How many of them the process can keep busy within its cgroup's quota. At least 1. */
size_t devsym__usable_cpus(const cpu_set_t *given);

/* The least quota of the cgroups that the file `membership` names and of their ancestors, in whole
 * CPUs, rounded up. SIZE_MAX if there is none. */
size_t devsym__cgroup_quota(const char *membership, const char *mount_point);

#endif
