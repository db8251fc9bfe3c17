/* The transfer benchmark's frame: settings, results by name, and jobs in child processes. */
#ifndef TRANSFERS_FRAME_H
#define TRANSFERS_FRAME_H

#include "common/bench.h"

#ifdef __cplusplus
extern "C" {
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* ---- options.c ------------------------------------------------------------------------------ */

typedef struct {
    const char *name;
    void (*run)(void);
} section;

typedef struct {
    size_t max_threads, staging_bytes; /* devsym's options; 0 is the default */
    const char *shape;                 /* part of the label of each shape to run */
    const char *movers;                /* the names of those to run, with commas; NULL is all */
    bool is_full;                      /* slow rivals run on every shape, however long it takes */
} run_settings;

extern run_settings settings;

/* Parses the command line, or exits. */
void parse_options(int argc, char **argv, const section *sections, size_t section_count);

/* Runs the sections that the command line chose, and returns the exit status. */
int run_sections(const section *sections, size_t section_count);

bool is_mover_chosen(const char *name);

/* Runs a section of the OpenACC rival, which is another program, with the same results file. */
void run_openacc(const char *section_name);

/* ---- results.c. Names are printf formats, without the leading "transfers.". ----------------- */

/* Appends to the file, or to a temporary one if `path` is NULL. Processes that have the same file
 * open see each other's results. */
void results_open(const char *path);
FILE *results_file(void);

/* Adds one round's value of a figure. NAN is left out. */
__attribute__((format(printf, 2, 3))) void result_put(double value, const char *name, ...);

/* The median over the rounds, or NAN if there are none. */
__attribute__((format(printf, 1, 2))) double result_get(const char *name, ...);

typedef struct {
    char text[64];
} label;

/* "12.3 us", "4.56 ms" or "7.89 s"; "-" for NAN. */
label duration_label(double microseconds);

/* ---- jobs.c --------------------------------------------------------------------------------- */

/* Runs job(0) to job(count - 1) in a child process. When one crashes, hangs or calls fail(), that
 * is reported, the result NAME.failed is recorded, and a new child goes on with the next. The
 * parent must never start CUDA. */
void run_jobs(void (*job)(size_t index), size_t count);

/* Names what the job does now, for the report of a failure. */
__attribute__((format(printf, 1, 2))) void name_job(const char *format, ...);

/* The same for one of several parts. If it fails, the job starts again, and must leave it out. */
__attribute__((format(printf, 1, 2))) void name_job_part(const char *format, ...);

size_t failed_job_count(void);
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);
void *allocate_or_fail(size_t size_bytes);

/* ---- runs.c --------------------------------------------------------------------------------- */

enum {
    MAX_RUNS = 101
};

/* Returns the seconds of its timed part. */
typedef double timed_run(void *context);

typedef struct {
    bool always_warms_up; /* even if the first run is slow */
    size_t min_runs;
} run_rule;

/* Repeats `run` and returns the median in microseconds. A quick first run only warms up. Quick runs
 * go on for a few milliseconds, and a slow one may be the only one. */
double median_us(timed_run *run, void *context, run_rule);

/* A job that does not call this for a while has hung. */
void restart_watchdog(void);

/* A line of /proc/self/status, such as "VmRSS:", in bytes if it is a size. */
double process_status(const char *key);

/* The process's resident memory, after malloc has returned all that it can. */
double resident_bytes(void);

/* Makes "VmHWM:", the peak of resident memory, start again. Some sandboxes cannot. */
bool reset_resident_peak(void);

#define DEVSYM(call)                                       \
    do {                                                   \
        if ((call) != DEVSYM_OK) {                         \
            fail("%s: %s", #call, devsym_error_message()); \
        }                                                  \
    } while (0)

#define CUDA(call)                                                 \
    do {                                                           \
        const cudaError_t cuda_error = (call);                     \
        if (cuda_error != cudaSuccess) {                           \
            fail("%s: %s", #call, cudaGetErrorString(cuda_error)); \
        }                                                          \
    } while (0)

#ifdef __cplusplus
}
#endif

#endif
