/* Starts threads, and finds out how many CPUs the process may use. */
#include "base/thread.h"

#include "base/fault.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

void devsym__stay_loaded(void) {
    static const char inside;
    Dl_info object;
    /* The main program is not found by its name, and stays anyway. */
    if (dladdr(&inside, &object) &&
        !dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) {
        (void)dlerror();
    }
}

/* ---- Affinity ------------------------------------------------------------------------------- */

static bool find_function(void *library, const char *name, void *function) {
    void *const symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

/* An OpenMP runtime that binds threads confines the main thread to one place, even before main
 * starts. Its places are then the only record of the CPUs that the process started with. */
static void add_openmp_places(void *library, cpu_set_t *cpus) {
    int (*binds)(void), (*place_count)(void), (*cpu_count)(int);
    void (*list_cpus)(int, int *);
    if (!find_function(library, "omp_get_proc_bind", &binds) ||
        !find_function(library, "omp_get_num_places", &place_count) ||
        !find_function(library, "omp_get_place_num_procs", &cpu_count) ||
        !find_function(library, "omp_get_place_proc_ids", &list_cpus) || !binds()) {
        return;
    }
    for (int place = 0; place < place_count(); place++) {
        int ids[CPU_SETSIZE];
        const int count = cpu_count(place);
        if (count <= CPU_SETSIZE) {
            list_cpus(place, ids);
            for (int i = 0; i < count; i++) {
                CPU_SET(ids[i], cpus);
            }
        }
    }
}

void devsym__given_cpus(cpu_set_t *cpus) {
    cpu_set_t of_caller;
    if (sched_getaffinity(getpid(), sizeof *cpus, cpus) != 0 ||
        sched_getaffinity(0, sizeof of_caller, &of_caller) != 0) {
        CPU_ZERO(cpus);
        return;
    }
    CPU_OR(cpus, cpus, &of_caller);
    /* A runtime that came with a plug-in, such as a Python module, is not in the global scope. */
    void *const gnu_runtime = getenv("OMP_PROC_BIND") || getenv("OMP_PLACES")
                                  ? dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD)
                                  : NULL;
    add_openmp_places(gnu_runtime ? gnu_runtime : RTLD_DEFAULT, cpus);
    if (gnu_runtime) {
        (void)dlclose(gnu_runtime);
    }
}

/* ---- Quotas --------------------------------------------------------------------------------- */

/* Reads up to two numbers from the file's first line. One that is missing, or "max", is 0. */
static void read_numbers(const char *folder, const char *name, long *numbers, int count) {
    char path[PATH_MAX + 32], line[64] = "", *cursor = line;
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        cursor = fgets(line, sizeof line, file);
        (void)fclose(file);
    }
    for (int i = 0; i < count; i++) {
        numbers[i] = cursor ? strtol(cursor, &cursor, 10) : 0;
    }
}

static size_t quota_of(const char *folder, bool is_version_2) {
    long times_us[2]; /* the quota and its period */
    if (is_version_2) {
        read_numbers(folder, "cpu.max", times_us, 2);
    } else {
        read_numbers(folder, "cpu.cfs_quota_us", &times_us[0], 1);
        read_numbers(folder, "cpu.cfs_period_us", &times_us[1], times_us[0] > 0);
    }
    return times_us[0] > 0 && times_us[1] > 0 ? (size_t)((times_us[0] - 1) / times_us[1] + 1)
                                              : SIZE_MAX;
}

static bool has_cpu_controller(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));) {
        if (strcmp(name, "cpu") == 0) {
            return true;
        }
    }
    return false;
}

/* Each line is "id:controllers:path", with no controllers in version 2. A container may have its
 * own cgroup at the mount point and none of the path, so the search goes all the way up. */
size_t devsym__cgroup_quota(const char *membership, const char *mount_point) {
    size_t least = SIZE_MAX;
    char line[PATH_MAX], folder[PATH_MAX];
    FILE *file = fopen(membership, "re");
    while (file && fgets(line, sizeof line, file)) {
        char *path = line;
        line[strcspn(line, "\n")] = '\0';
        (void)strsep(&path, ":");
        char *const controllers = strsep(&path, ":");
        const bool is_version_2 = path && controllers[0] == '\0';
        if (!path || !(is_version_2 || has_cpu_controller(controllers))) {
            continue;
        }
        for (char *end = path + (strcmp(path, "/") ? strlen(path) : 0); end;
             end = strrchr(path, '/')) {
            *end = '\0';
            (void)snprintf(folder, sizeof folder, "%s%s%s", mount_point, is_version_2 ? "" : "/cpu",
                           path);
            const size_t quota = quota_of(folder, is_version_2);
            least = quota < least ? quota : least;
        }
    }
    if (file) {
        (void)fclose(file);
    }
    return least;
}

size_t devsym__usable_cpus(const cpu_set_t *given) {
    const long count = CPU_COUNT(given) ? CPU_COUNT(given) : sysconf(_SC_NPROCESSORS_ONLN);
    if (count <= 1) {
        return 1;
    }
    const size_t quota = devsym__cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return quota < (size_t)count ? quota : (size_t)count;
}
