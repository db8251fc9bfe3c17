/* The worker threads, and how a job's tasks are claimed. */
#include "base/workers.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MAX_WORKERS = 63,
    CACHE_LINE_BYTES = 64
};

struct devsym__workers {
    /* Claiming a task is what publishes the job's fields to a worker. */
    _Alignas(CACHE_LINE_BYTES) atomic_size_t unclaimed;
    void (*task)(void *, size_t);
    void *argument;
    size_t task_count;
    _Alignas(CACHE_LINE_BYTES) atomic_size_t finished;

    _Alignas(CACHE_LINE_BYTES) atomic_size_t awake;
    atomic_bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t woken;
    size_t wake_ups; /* granted and not yet taken; under the lock */
    size_t max_threads, started;
    pthread_t threads[MAX_WORKERS];
    bool has_cpus;
    cpu_set_t cpus; /* where the workers run */
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Returns whether it ran any task. */
static bool run_tasks(devsym__workers *workers) {
    size_t done = 0;
    size_t left = atomic_load_explicit(&workers->unclaimed, memory_order_relaxed);
    while (left > 0) {
        if (atomic_compare_exchange_weak(&workers->unclaimed, &left, left - 1)) {
            workers->task(workers->argument, workers->task_count - left);
            done++;
            left = atomic_load_explicit(&workers->unclaimed, memory_order_relaxed);
        }
    }
    if (done > 0) {
        atomic_fetch_add(&workers->finished, done);
    }
    return done > 0;
}

static void sleep_until_woken(devsym__workers *workers) {
    pthread_mutex_lock(&workers->lock);
    atomic_fetch_sub(&workers->awake, 1);
    while (workers->wake_ups == 0 && !atomic_load(&workers->stopping)) {
        pthread_cond_wait(&workers->woken, &workers->lock);
    }
    workers->wake_ups -= workers->wake_ups > 0;
    const bool others = workers->wake_ups > 0;
    pthread_mutex_unlock(&workers->lock);
    /* Waking a thread costs microseconds, so the caller wakes one and the workers wake the rest. */
    if (others) {
        pthread_cond_broadcast(&workers->woken);
    }
}

static void *work(void *argument) {
    devsym__workers *workers = argument;
    uint64_t idle_since = devsym__now_ns();
    for (unsigned spins = 1; !atomic_load_explicit(&workers->stopping, memory_order_relaxed);
         spins++) {
        if (run_tasks(workers)) {
            idle_since = devsym__now_ns();
        } else if (spins % 256 != 0) {
            relax();
        } else if (devsym__now_ns() - idle_since < DEVSYM__WORKER_SPIN_NS) {
            sched_yield();
        } else {
            sleep_until_woken(workers);
            idle_since = devsym__now_ns();
        }
    }
    return NULL;
}

devsym__workers *devsym__workers_create(size_t max_threads) {
    devsym__workers *workers = devsym__allocate_aligned(sizeof *workers, CACHE_LINE_BYTES);
    if (workers) {
        memset(workers, 0, sizeof *workers);
        pthread_mutex_init(&workers->lock, NULL);
        pthread_cond_init(&workers->woken, NULL);
        workers->max_threads = devsym__min(max_threads, MAX_WORKERS + 1);
    }
    return workers;
}

void devsym__workers_destroy(devsym__workers *workers) {
    if (!workers) {
        return;
    }
    pthread_mutex_lock(&workers->lock);
    atomic_store(&workers->stopping, true);
    pthread_cond_broadcast(&workers->woken);
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->started; i++) {
        pthread_join(workers->threads[i], NULL);
    }
    pthread_cond_destroy(&workers->woken);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

/* This reads files, so it waits until workers are first wanted. */
static void find_cpus(devsym__workers *workers) {
    devsym__given_cpus(&workers->cpus);
    workers->has_cpus = true;
    if (workers->max_threads == 0) {
        workers->max_threads =
            devsym__min(devsym__usable_cpus(&workers->cpus), DEVSYM__MAX_DEFAULT_THREADS);
    }
}

size_t devsym__workers_limit(devsym__workers *workers) {
    if (!workers->has_cpus && workers->max_threads != 1) {
        find_cpus(workers);
    }
    return workers->max_threads;
}

void devsym__workers_wake(devsym__workers *workers, size_t threads) {
    if (threads <= 1 || devsym__workers_limit(workers) == 1) {
        return;
    }
    const size_t wanted = devsym__min(threads, workers->max_threads) - 1;
    if (atomic_load(&workers->awake) >= wanted) {
        return;
    }
    pthread_mutex_lock(&workers->lock);
    while (atomic_load(&workers->awake) < devsym__min(wanted, workers->started)) {
        atomic_fetch_add(&workers->awake, 1);
        workers->wake_ups++;
    }
    const bool any_asleep = workers->wake_ups > 0;
    while (workers->started < wanted &&
           devsym__thread_start(&workers->threads[workers->started], work, workers)) {
        /* A new thread inherits its creator's CPUs. If the system refuses more, it keeps those. */
        (void)pthread_setaffinity_np(workers->threads[workers->started], sizeof workers->cpus,
                                     &workers->cpus);
        atomic_fetch_add(&workers->awake, 1);
        workers->started++;
    }
    pthread_mutex_unlock(&workers->lock);
    if (any_asleep) {
        pthread_cond_signal(&workers->woken);
    }
}

void devsym__workers_run(devsym__workers *workers, void (*task)(void *, size_t), void *argument,
                         size_t task_count) {
    if (task_count == 1) {
        task(argument, 0);
        return;
    }
    workers->task = task;
    workers->argument = argument;
    workers->task_count = task_count;
    atomic_store(&workers->finished, 0);
    atomic_store(&workers->unclaimed, task_count);
    run_tasks(workers);
    for (unsigned spins = 1; atomic_load(&workers->finished) < task_count; spins++) {
        if (spins % 1024 == 0) {
            sched_yield();
        } else {
            relax();
        }
    }
}

size_t devsym__workers_started(const devsym__workers *workers) {
    return workers->started;
}
