/* Results by name, in memory that child processes share, and how they are printed. */
#include "transfers/frame/frame.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

enum {
    NAME_BYTES = 96,
    MAX_RESULTS = 8192
};

static struct {
    size_t count;
    struct {
        char name[NAME_BYTES];
        double value;
    } entries[MAX_RESULTS];
} * results;

static FILE *output;

static void include(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) {
        printf("%s cannot be read, so its results are left out\n", path);
        return;
    }
    char name[NAME_BYTES];
    double value;
    while (fscanf(file, " transfers.%95s %lf", name, &value) == 2) {
        result_put(value, "%s", name);
    }
    fclose(file);
}

void results_open(const char *output_path, const char *included_path) {
    results =
        mmap(NULL, sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (results == MAP_FAILED) {
        fail("no memory for the results");
    }
    output = bench_open_results(output_path);
    if (included_path) {
        include(included_path);
    }
}

void result_put(double value, const char *name, ...) {
    if (isnan(value)) {
        return;
    }
    if (results->count == MAX_RESULTS) {
        fail("more than %d results", MAX_RESULTS);
    }
    char *text = results->entries[results->count].name;
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(text, NAME_BYTES, name, arguments);
    va_end(arguments);
    results->entries[results->count++].value = value;
    bench_record(output, value, "transfers.%s", text);
}

double result_get(const char *name, ...) {
    char wanted[NAME_BYTES];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(wanted, sizeof wanted, name, arguments);
    va_end(arguments);
    for (size_t i = 0; i < results->count; i++) {
        if (!strcmp(results->entries[i].name, wanted)) {
            return results->entries[i].value;
        }
    }
    return NAN;
}

label duration_label(double microseconds) {
    label result = {"-"};
    if (microseconds < 999.5) {
        snprintf(result.text, sizeof result.text, "%.3g us", microseconds);
    } else if (microseconds < 999.5e3) {
        snprintf(result.text, sizeof result.text, "%.3g ms", microseconds / 1e3);
    } else if (!isnan(microseconds)) {
        snprintf(result.text, sizeof result.text, "%.3g s", microseconds / 1e6);
    }
    return result;
}

const char *verdict(double value, double at_least, double at_most) {
    if (isnan(value)) {
        return "NOT MEASURED";
    }
    return value >= at_least && value <= at_most ? "met" : "MISSED";
}
