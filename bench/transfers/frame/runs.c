/* How often a measurement is repeated, and what the process can read about itself. */
#include "transfers/frame/frame.h"

#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

enum {
    STEADY_RUNS = 3,
    HANG_SECONDS = 30,
    FULL_RUN_HANG_SECONDS = 300
};

/* A run whose timed part takes longer than this is too dear to throw away. */
static const double max_warm_up_seconds = 0.02;

/* No new run starts after the first of these once there are STEADY_RUNS, or else after the second.
 * They are short, because more rounds say more than more runs in one round. */
static const double enough_seconds = 0.004, limit_seconds = 0.06;

void restart_watchdog(void) {
    alarm(settings.is_full ? FULL_RUN_HANG_SECONDS : HANG_SECONDS);
}

double median_us(timed_run *run, void *context, run_rule rule) {
    double seconds[MAX_RUNS];
    double start = bench_seconds();
    restart_watchdog();
    seconds[0] = run(context);
    size_t count = !rule.always_warms_up && seconds[0] > max_warm_up_seconds;
    if (count == 0) {
        start = bench_seconds();
    }
    while (count == 0 || count < rule.min_runs ||
           (count < MAX_RUNS &&
            bench_seconds() - start < (count < STEADY_RUNS ? limit_seconds : enough_seconds))) {
        restart_watchdog();
        seconds[count++] = run(context);
    }
    restart_watchdog();
    return 1e6 * bench_median(seconds, count);
}

double process_status(const char *key) {
    FILE *file = fopen("/proc/self/status", "r");
    for (char line[256]; file && fgets(line, sizeof line, file);) {
        if (!strncmp(line, key, strlen(key))) {
            fclose(file);
            return strtod(line + strlen(key), NULL) * (strstr(line, " kB") ? (double)KIB : 1);
        }
    }
    fail("/proc/self/status has no %s", key);
}

double resident_bytes(void) {
    malloc_trim(0);
    return process_status("VmRSS:");
}

bool reset_resident_peak(void) {
    const int file = open("/proc/self/clear_refs", O_WRONLY);
    if (file < 0) {
        return false;
    }
    const bool is_reset = write(file, "5", 1) == 1; /* see proc(5) */
    close(file);
    return is_reset;
}
