/* Results by name. They live in a file, which is how child processes hand them to the parent. */
#include "transfers/frame/frame.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum {
    NAME_BYTES = 96,
    MAX_RESULTS = 1 << 17
};

static FILE *file;

/* The lines that this process has read so far. */
static struct {
    char name[NAME_BYTES];
    double value;
} entries[MAX_RESULTS];
static size_t entry_count;
static off_t read_bytes;

void results_open(const char *path) {
    file = path ? fopen(path, "a+") : tmpfile();
    if (!file || fcntl(fileno(file), F_SETFL, O_APPEND) != 0) {
        fail("cannot open %s", path ? path : "a temporary file");
    }
}

FILE *results_file(void) {
    return file;
}

void result_put(double value, const char *name, ...) {
    char text[NAME_BYTES];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(text, sizeof text, name, arguments);
    va_end(arguments);
    if (!isnan(value)) {
        bench_record(file, value, "transfers.%s", text);
    }
}

/* With pread, because the processes share the file's position. */
static void read_new_lines(void) {
    for (;;) {
        char line[2 * NAME_BYTES] = "";
        const char *end =
            pread(fileno(file), line, sizeof line - 1, read_bytes) > 0 ? strchr(line, '\n') : NULL;
        if (!end) {
            return;
        }
        if (entry_count == MAX_RESULTS) {
            fail("more than %d results", MAX_RESULTS);
        }
        read_bytes += end + 1 - line;
        entry_count += sscanf(line, "transfers.%95s %lf", entries[entry_count].name,
                              &entries[entry_count].value) == 2;
    }
}

double result_get(const char *name, ...) {
    static double values[MAX_RESULTS];
    char wanted[NAME_BYTES];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(wanted, sizeof wanted, name, arguments);
    va_end(arguments);
    read_new_lines();
    size_t count = 0;
    for (size_t i = 0; i < entry_count; i++) {
        if (!strcmp(entries[i].name, wanted)) {
            values[count++] = entries[i].value;
        }
    }
    return count ? bench_median(values, count) : NAN;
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
