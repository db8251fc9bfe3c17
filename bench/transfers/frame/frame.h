/* The transfer benchmark's frame: settings, results by name, and jobs in child processes. */
#ifndef TRANSFERS_H
#define TRANSFERS_H

#include "common/bench.h"

#include <devsym/devsym.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* ---- transfers_options.c -------------------------------------------------------------------- */

typedef struct {
    const char *name;
    void (*run)(void);
} section;

extern devsym_options registry_options;

/* Run every rival on every shape, however long it takes. */
extern bool is_full_run;

/* The whole program: parses the command line, runs its sections and returns the exit status. */
int run_sections(int argc, char **argv, const section *sections, size_t section_count);

/* ---- transfers_results.c. Names are printf formats, without the leading "transfers.". ------- */

/* Children forked after this share the results. Either path may be NULL. */
void results_open(const char *output_path, const char *included_path);
__attribute__((format(printf, 2, 3))) void result_put(double value, const char *name, ...);

/* NAN if it was not measured. */
__attribute__((format(printf, 1, 2))) double result_get(const char *name, ...);

typedef struct {
    char text[64];
} label;

/* "12.3 us", "4.56 ms" or "7.89 s"; "-" for NAN. */
label duration_label(double microseconds);
const char *verdict(double value, double at_least, double at_most);

/* ---- transfers_jobs.c ----------------------------------------------------------------------- */

/* Runs job(0) to job(count - 1) in a child process. When one crashes, hangs or calls fail(), that
 * is reported and a new child goes on with the next. The parent must never start CUDA. */
void run_jobs(void (*job)(size_t index), size_t count);

/* The same, with a new child for every job. */
void run_jobs_apart(void (*job)(size_t index), size_t count);

size_t failed_job_count(void);
__attribute__((format(printf, 1, 2))) void name_job(const char *format, ...);
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);
void *allocate_or_fail(size_t size_bytes);

/* Repeats `run`, which returns the seconds of its timed part, and records the median as NAME_us
 * and the number of runs as NAME_runs. A quick first run only warms up. There are 3 to 201 runs,
 * but no new one starts after 2 s. */
__attribute__((format(printf, 3, 4))) void record_median(double (*run)(void *), void *context,
                                                         const char *name, ...);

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

/* ---- The sections, one file each ------------------------------------------------------------ */

void table_section(void);
void sweep_section(void);
void cold_section(void);
void ranges_section(void);
void linear_section(void);
void pinned_section(void);

#ifdef __cplusplus
}
#endif

#endif
