/* What the benchmarks share: options, a clock, a median, and results as `name value` lines. */
#ifndef BENCH_H
#define BENCH_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* The value of an environment variable that `make bench` sets, or 0. */
static inline long bench_option(const char *name) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

/* Whether to leave out the release and the rivals. */
static inline bool bench_is_alone(void) {
    return bench_option("BENCH_ALONE") != 0;
}

/* In a round, each contender is measured once. */
static inline size_t bench_round_count(size_t default_count) {
    const long count = bench_option("BENCH_ROUNDS");
    return count > 0 ? (size_t)count : default_count;
}

/* Who has a turn of a round. Odd rounds go backwards, so that neither a drift in the machine's
 * speed nor going first favours anyone. */
static inline size_t bench_contender(size_t round, size_t turn, size_t contender_count) {
    return round % 2 == 0 ? turn : contender_count - 1 - turn;
}

/* Seconds on a monotonic clock. */
static inline double bench_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline int bench_compare(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts `samples`. There must be at least one. */
static inline double bench_median(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, bench_compare);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

/* An empty results file, or an exit. A NULL path gives NULL, which bench_record accepts. */
static inline FILE *bench_open_results(const char *path) {
    FILE *results = path ? fopen(path, "w") : NULL;
    if (path && !results) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    return results;
}

/* Writes one line at once, so that a later crash does not lose it. The name is a printf format,
 * has no spaces, starts with the benchmark's name and ends in the unit: "heat.steps_ms". A name
 * is written once for each round, and summary.py takes the median. */
__attribute__((format(printf, 3, 4))) static inline void bench_record(FILE *results, double value,
                                                                      const char *name, ...) {
    if (results) {
        va_list arguments;
        va_start(arguments, name);
        vfprintf(results, name, arguments);
        va_end(arguments);
        fprintf(results, " %.9g\n", value);
        fflush(results);
    }
}

#endif
