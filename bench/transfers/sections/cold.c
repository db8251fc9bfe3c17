/* The section "cold": all that a two-symbol program pays once CUDA has started. */
#include "transfers/movers/mover.h"

#include <cuda_runtime_api.h>
#include <dirent.h>
#include <math.h>

enum {
    PROCESS_COUNT = 5
};

static const double target_us = 3000;

/* Loading the program's own module is CUDA's work, and any first use of a global pays for it. It
 * is shown apart, but counted in the total. */
static const char *const step_names[] = {"module", "open", "register", "upload", "close", "total"};

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks) {
        fail("cannot read /proc/self/task");
    }
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(tasks));) {
        count += entry->d_name[0] != '.';
    }
    closedir(tasks);
    return count;
}

static double lap_us(double *start) {
    const double previous = *start;
    *start = bench_seconds();
    return 1e6 * (*start - previous);
}

static void cold_job(size_t process) {
    name_job("cold, process %zu", process);
    workload *w = workload_create(&table_shapes[0]);
    CUDA(cudaFree(NULL));
    const int threads_before = count_threads();

    void *address;
    devsym_registry *registry;
    double step_us[COUNT_OF(step_names)] = {0}, start = bench_seconds();
    CUDA(cudaGetSymbolAddress(&address, cold_symbol()));
    step_us[0] = lap_us(&start);
    DEVSYM(devsym_open(&registry, &registry_options));
    step_us[1] = lap_us(&start);
    DEVSYM(devsym_register(registry, "cold_0", DEVSYM_TYPE_OF(word_array), &w->arrays[0]));
    DEVSYM(devsym_register(registry, "cold_1", DEVSYM_TYPE_OF(word_array), &w->arrays[1]));
    step_us[2] = lap_us(&start);
    DEVSYM(devsym_upload_all(registry));
    step_us[3] = lap_us(&start);

    const int new_threads = count_threads() - threads_before;
    const uint64_t workers = devsym_stat(registry, DEVSYM_STAT_THREADS);
    if (!check_cold_globals(w)) {
        fail("a kernel found wrong data on the device");
    }

    start = bench_seconds();
    DEVSYM(devsym_close(registry));
    step_us[4] = lap_us(&start);
    step_us[5] = step_us[0] + step_us[1] + step_us[2] + step_us[3] + step_us[4];
    for (size_t i = 0; i < COUNT_OF(step_names); i++) {
        result_put(step_us[i], "cold.process_%zu.%s_us", process, step_names[i]);
    }
    result_put(new_threads, "cold.process_%zu.new_threads", process);
    result_put((double)workers, "cold.process_%zu.workers", process);
    workload_destroy(w);
}

/* Records and returns the median over the processes that finished. */
static double summarise(const char *name, const char *unit) {
    double samples[PROCESS_COUNT];
    size_t count = 0;
    for (size_t process = 0; process < PROCESS_COUNT; process++) {
        samples[count] = result_get("cold.process_%zu.%s%s", process, name, unit);
        count += !isnan(samples[count]);
    }
    const double median = count ? bench_median(samples, count) : NAN;
    result_put(median, "cold.%s%s", name, unit);
    return median;
}

void cold_section(void) {
    run_jobs_apart(cold_job, PROCESS_COUNT);
    printf("Medians of %d new processes:", PROCESS_COUNT);
    for (size_t i = 0; i < COUNT_OF(step_names); i++) {
        printf(" %s %s;", step_names[i], duration_label(summarise(step_names[i], "_us")).text);
    }
    printf(" (target %s: %s)\n", duration_label(target_us).text,
           verdict(result_get("cold.total_us"), 0, target_us));
    const double workers = summarise("workers", ""), new_threads = summarise("new_threads", "");
    printf("Threads started: %g by devsym's count, %g in /proc/self/task (target 0: %s)\n", workers,
           new_threads, verdict(fmax(workers, new_threads), 0, 0));
}
