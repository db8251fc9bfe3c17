/* Takes and drops the process's locks, also around a fork. */
#include "base/locks.h"

#include <pthread.h>

__extension__ static pthread_mutex_t locks[] = {[0 ... DEVSYM__LOCK_COUNT - 1] =
                                                    PTHREAD_MUTEX_INITIALIZER};
unsigned devsym__fork_depth;

devsym__lock devsym__take_lock(devsym__lock lock) {
    pthread_mutex_lock(&locks[lock]);
    return lock;
}

void devsym__drop_lock(const devsym__lock *lock) {
    pthread_mutex_unlock(&locks[*lock]);
}

static void before_fork(void) {
    for (devsym__lock lock = DEVSYM__HOST_FAULT_LOCK; lock < DEVSYM__LOCK_COUNT; lock++) {
        devsym__take_lock(lock);
    }
}

static void after_fork(void) {
    for (devsym__lock lock = DEVSYM__HOST_FAULT_LOCK; lock < DEVSYM__LOCK_COUNT; lock++) {
        devsym__drop_lock(&lock);
    }
}

static void in_child(void) {
    devsym__fork_depth++;
    for (devsym__lock lock = 0; lock < DEVSYM__HOST_FAULT_LOCK; lock++) {
        pthread_mutex_init(&locks[lock], NULL);
    }
    after_fork();
}

__attribute__((constructor(101))) static void watch_forks(void) {
    (void)pthread_atfork(before_fork, after_fork, in_child);
}
