/* Runs measurements in child processes, so that one failure costs only its own figure. */
#include "transfers/frame/frame.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MIN_RUNS = 3,
    STEADY_RUNS = 11,
    MAX_RUNS = 201,
    MAX_HANGS = 2,
    HANG_SECONDS = 20,
    FULL_RUN_HANG_SECONDS = 300
};

static const double warm_up_seconds = 0.1, enough_seconds = 0.05, steady_seconds = 0.5,
                    limit_seconds = 2;

/* Shared with the child, which keeps it up to date. */
static struct {
    size_t index;
    char name[128];
} * current_job;

static size_t failure_count;

size_t failed_job_count(void) {
    return failure_count;
}

void name_job(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_job->name, sizeof current_job->name, format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    _exit(EXIT_FAILURE);
}

void *allocate_or_fail(size_t size_bytes) {
    void *memory = malloc(size_bytes);
    if (!memory) {
        fail("no host memory for %zu bytes", size_bytes);
    }
    return memory;
}

static void restart_watchdog(void) {
    alarm(is_full_run ? FULL_RUN_HANG_SECONDS : HANG_SECONDS);
}

/* Returns the wait status of a child that runs from the current job to just before `end`. */
static int run_child(void (*job)(size_t), size_t end) {
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        for (; current_job->index < end; current_job->index++) {
            name_job("job %zu", current_job->index);
            restart_watchdog();
            job(current_job->index);
        }
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        fail("cannot run a child process");
    }
    return status;
}

static void run_in_children(void (*job)(size_t), size_t count, bool apart) {
    current_job =
        mmap(NULL, sizeof *current_job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (current_job == MAP_FAILED) {
        fail("no memory for the jobs");
    }
    int hang_count = 0;
    while (current_job->index < count && hang_count < MAX_HANGS) {
        const int status = run_child(job, apart ? current_job->index + 1 : count);
        if (status != 0) {
            const int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
            const char *cause = signal_number ? strsignal(signal_number) : "see above";
            printf("FAILED: %s (%s)\n", current_job->name,
                   signal_number == SIGALRM ? "took too long" : cause);
            hang_count += signal_number == SIGALRM;
            failure_count++;
            current_job->index++;
        }
    }
    if (current_job->index < count) {
        printf("SKIPPED: the rest of this section, after %d hangs\n", hang_count);
    }
    munmap(current_job, sizeof *current_job);
}

void run_jobs(void (*job)(size_t), size_t count) {
    run_in_children(job, count, false);
}

void run_jobs_apart(void (*job)(size_t), size_t count) {
    run_in_children(job, count, true);
}

static bool wants_another_run(size_t count, double elapsed_seconds) {
    if (count < MIN_RUNS) {
        return count == 0 || is_full_run || elapsed_seconds < limit_seconds;
    }
    return count < MAX_RUNS &&
           elapsed_seconds < (count < STEADY_RUNS ? steady_seconds : enough_seconds);
}

void record_median(double (*run)(void *), void *context, const char *name, ...) {
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(current_job->name, sizeof current_job->name, name, arguments);
    va_end(arguments);

    double samples[MAX_RUNS];
    const double start = bench_seconds();
    restart_watchdog();
    samples[0] = run(context);
    size_t count = samples[0] > warm_up_seconds;
    while (wants_another_run(count, bench_seconds() - start)) {
        restart_watchdog();
        samples[count++] = run(context);
    }
    restart_watchdog();
    result_put(1e6 * bench_median(samples, count), "%s_us", current_job->name);
    result_put((double)count, "%s_runs", current_job->name);
}
