/* Measures the edit distance between names. */
#include "registry/nearest.h"

#include "base/memory.h"

#include <string.h>

/* Longer names are compared by their beginnings. */
enum {
    MAX_LETTERS = 255
};

static size_t edit_distance(const char *a, const char *b) {
    const size_t a_length = strnlen(a, MAX_LETTERS), b_length = strnlen(b, MAX_LETTERS);
    size_t row[MAX_LETTERS + 1];
    for (size_t j = 0; j <= b_length; j++) {
        row[j] = j;
    }
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            const size_t replaced = diagonal + (a[i] != b[j - 1]);
            diagonal = row[j];
            row[j] = devsym__min(replaced, devsym__min(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

void devsym__consider(devsym__guess *guess, const char *known) {
    const size_t distance = edit_distance(guess->typed, known);
    if (!guess->nearest || distance < guess->distance) {
        guess->nearest = known;
        guess->distance = distance;
    }
}

void devsym__set_unknown_name(const devsym__guess *guess, const char *cause) {
    if (guess->nearest) {
        devsym__set_cause("%s; did you mean \"%s\"?", cause, guess->nearest);
    } else {
        devsym__set_cause("%s", cause);
    }
    devsym__set_culprit(guess->typed);
}
