/* Runs measurements in child processes, so that one failure costs only its own figure. */
#include "transfers/frame/frame.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each failure costs a new start of CUDA, and each hang the watchdog's time. */
enum {
    MAX_FAILURES = 6,
    MAX_HANGS = 2
};

/* Shared with the child, which keeps it up to date. */
static struct {
    size_t index;
    bool is_part;
    char name[80];
} * current_job;

static size_t failure_count;

size_t failed_job_count(void) {
    return failure_count;
}

static void set_name(bool is_part, const char *format, va_list arguments) {
    current_job->is_part = is_part;
    vsnprintf(current_job->name, sizeof current_job->name, format, arguments);
    restart_watchdog();
}

void name_job(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_name(false, format, arguments);
    va_end(arguments);
}

void name_job_part(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_name(true, format, arguments);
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

/* Returns the wait status of a child that runs from the current job to the last. */
static int run_child(void (*job)(size_t), size_t count) {
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        for (; current_job->index < count; current_job->index++) {
            name_job("job_%zu", current_job->index);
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

void run_jobs(void (*job)(size_t), size_t count) {
    current_job =
        mmap(NULL, sizeof *current_job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (current_job == MAP_FAILED) {
        fail("no memory for the jobs");
    }
    const size_t failure_limit = failure_count + MAX_FAILURES;
    int hang_count = 0;
    while (current_job->index < count) {
        const int status = run_child(job, count);
        if (status == 0) {
            break;
        }
        const int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        const char *cause = signal_number ? strsignal(signal_number) : "the log says why";
        printf("FAILED: transfers.%s (%s)\n", current_job->name,
               signal_number == SIGALRM ? "took too long" : cause);
        result_put(1, "%s.failed", current_job->name);
        hang_count += signal_number == SIGALRM;
        current_job->index += !current_job->is_part;
        if (++failure_count == failure_limit || hang_count == MAX_HANGS) {
            printf("SKIPPED: the rest of the section of %s, after too many failures\n",
                   current_job->name);
            break;
        }
    }
    munmap(current_job, sizeof *current_job);
}
