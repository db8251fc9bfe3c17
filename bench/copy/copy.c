/* Times copies and the operations by name on the device, for this tree's library and the release's
 * in turn. Usage: copy [RESULTS_FILE] */
#include "copy/operations.h"
#include "sample.h"

#include <unistd.h>

enum {
    /* Each figure is already a median by the GPU's clock, which varies little. */
    ROUNDS = 2,
    HANG_SECONDS = 60 /* for one turn */
};

int main(int argc, char **argv) {
    FILE *results = bench_open_results(argc > 1 ? argv[1] : NULL);
    float *values = allocate(COPY_ELEMENT_COUNT, sizeof(float));
    uint64_t sum = 0;
    for (uint32_t i = 0; i < COPY_ELEMENT_COUNT; i++) {
        const uint32_t value = i * 2654435761u >> 16;
        values[i] = (float)value;
        sum += value;
    }
    const copy_arrays arrays = {values, allocate(COPY_ELEMENT_COUNT, sizeof(float)), sum};

    void (*const sides[])(const copy_arrays *, FILE *) = {current_measure_copies,
                                                          release_measure_copies};
    const size_t side_count = bench_wants_release(sides[1] != NULL) ? 2 : 1;
    for (size_t round = 0; round < bench_round_count(ROUNDS); round++) {
        for (size_t turn = 0; turn < side_count; turn++) {
            alarm(HANG_SECONDS);
            sides[bench_contender(round, turn, side_count)](&arrays, results);
        }
    }
    free(arrays.target);
    free(values);
    return EXIT_SUCCESS;
}
