/* How many CPUs the workers may use, and which. */
#include "base/thread.h"
#include "base/workers.h"
#include "support/harness.h"

#include <ftw.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

static char root[64];

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_root(void) {
    (void)nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Writes a file below a temporary folder that stands for /sys/fs/cgroup. */
static void put(const char *name, const char *text) {
    struct stat status;
    if (stat(root, &status) != 0) {
        (void)snprintf(root, sizeof root, "/tmp/devsym-cgroup-XXXXXX");
        REQUIRE(mkdtemp(root));
        test_defer(remove_root);
    }
    char path[256];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static size_t quota_as(const char *membership) {
    char path[128];
    put("membership", membership);
    (void)snprintf(path, sizeof path, "%s/membership", root);
    return devsym__cgroup_quota(path, root);
}

TEST(the_quota_is_the_least_of_the_own_cgroup_and_its_ancestors) {
    put("jobs/cpu.max", "650000 100000\n");
    put("jobs/small/cpu.max", "150000 100000\n");
    put("jobs/large/cpu.max", "max 100000\n");
    ck_assert_uint_eq(quota_as("0::/jobs/small\n"), 2);
    ck_assert_uint_eq(quota_as("0::/jobs/large/step\n"), 7);
    ck_assert_uint_eq(quota_as("0::/\n"), SIZE_MAX);
    put("cpu.max", "300000 100000\n");
    ck_assert_uint_eq(quota_as("0::/\n"), 3);
    ck_assert_uint_eq(quota_as("0::/outside/the/container\n"), 3);
}

TEST(the_quota_of_version_1_is_that_of_the_cpu_controller) {
    put("cpu/cpu.cfs_quota_us", "-1\n");
    put("cpu/job/cpu.cfs_quota_us", "400000\n");
    put("cpu/job/cpu.cfs_period_us", "100000\n");
    ck_assert_uint_eq(quota_as("5:memory:/other\n4:cpuacct,cpu:/job\n0::/\n"), 4);
    ck_assert_uint_eq(quota_as("5:cpuset:/job\n4:cpu,cpuacct:/\n"), SIZE_MAX);
    ck_assert_uint_eq(quota_as("\nnonsense\n1:cpu\n0::\n"), SIZE_MAX);
    ck_assert_uint_eq(devsym__cgroup_quota("/no/such/file", root), SIZE_MAX);
}

static cpu_set_t allowed;

static const char *lacks_two_cpus(void) {
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) > 1
               ? NULL
               : "the process has one CPU";
}

static void allow_all(void) {
    (void)sched_setaffinity(0, sizeof allowed, &allowed);
}

static atomic_int arrivals;

/* The two tasks wait for each other, so one runs on the worker. */
static void count_own_cpus(void *counts, size_t task) {
    cpu_set_t own;
    ((int *)counts)[task] = sched_getaffinity(0, sizeof own, &own) == 0 ? CPU_COUNT(&own) : 0;
    for (arrivals++; arrivals % 2 != 0;) {
        sched_yield();
    }
}

/* Binds the calling thread to one CPU, and gives the number of CPUs that its worker gets. */
static void *start_a_worker_when_bound(void *worker_cpus) {
    cpu_set_t one;
    int counts[2] = {0, 0};
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    devsym__workers *workers = devsym__workers_create(2);
    if (workers && sched_setaffinity(0, sizeof one, &one) == 0) {
        devsym__workers_wake(workers, 2);
        devsym__workers_run(workers, count_own_cpus, counts, 2);
    }
    devsym__workers_destroy(workers);
    *(int *)worker_cpus = counts[0] > counts[1] ? counts[0] : counts[1];
    return NULL;
}

SLOW_TEST_UNLESS(lacks_two_cpus, the_workers_of_a_bound_thread_get_the_cpus_of_the_process) {
    pthread_t thread;
    int worker_cpus = 0;
    REQUIRE(pthread_create(&thread, NULL, start_a_worker_when_bound, &worker_cpus) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
    ck_assert_int_eq(worker_cpus, CPU_COUNT(&allowed));
}

SLOW_TEST_UNLESS(lacks_two_cpus, the_workers_of_a_bound_process_stay_on_its_cpu) {
    int worker_cpus = 0;
    test_defer(allow_all);
    start_a_worker_when_bound(&worker_cpus);
    ck_assert_int_eq(worker_cpus, 1);
}
