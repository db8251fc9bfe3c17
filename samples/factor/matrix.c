#include "matrix.h"

#include "sample.h"

#include <math.h>

/* The splitmix64 generator, cut to the 24 bits of a float. */
static float next_uniform(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (float)(bits >> 40) * 0x1p-24F;
}

float *matrix_random(int n, uint64_t seed) {
    const size_t size = n;
    float *values = allocate(size * size, sizeof *values);
    for (size_t i = 0; i < size; i++) {
        for (size_t j = 0; j <= i; j++) {
            values[i * size + j] = values[j * size + i] = next_uniform(&seed);
        }
    }
    return values;
}

float *matrix_read(int n, const char *path) {
    const size_t size = n;
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    float *values = allocate(size * size, sizeof *values);
    const char *fault = NULL;
    if (fread(values, sizeof *values, size * size, file) != size * size || fgetc(file) != EOF) {
        fault = "does not hold exactly n x n floats";
    }
    fclose(file);
    if (fault) {
        fprintf(stderr, "%s %s for n = %d\n", path, fault, n);
    }
    for (size_t i = 0; i < size && !fault; i++) {
        for (size_t j = 0; j <= i && !fault; j++) {
            if (!isfinite(values[i * size + j])) {
                fault = "not finite";
            } else if (values[i * size + j] != values[j * size + i]) {
                fault = "not equal to its mirror image";
            }
            if (fault) {
                fprintf(stderr, "%s: L[%zu,%zu] is %s\n", path, i + 1, j + 1, fault);
            }
        }
    }
    if (fault) {
        free(values);
        exit(EXIT_FAILURE);
    }
    return values;
}
