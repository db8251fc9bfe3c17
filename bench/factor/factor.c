/* Times the factor sample at its real size, and leaves L and D in a file for the rival.
 * Usage: factor N K RESULTS DATA */
#include "factor/factor.h"
#include "common/bench.h"
#include "factor/matrix.h"
#include "sample.h"

enum {
    REPEATS = 5
};

static const size_t budget_bytes = (size_t)8 << 30;

_Noreturn static void fail(const char *reason) {
    fprintf(stderr, "factor: %s\n", reason);
    exit(EXIT_FAILURE);
}

/* With L and the workspace on the device, and C left there, as the rival has them. */
static double time_compute(devsym_registry *registry, const factor_problem *problem) {
    double seconds[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        const double start = bench_seconds();
        factor_compute(registry, problem);
        seconds[i] = bench_seconds() - start;
    }
    return bench_median(seconds, REPEATS);
}

static double checked_worst_error(const sparse_factor *c) {
    double worst = 0;
    for (int row = 0; row < c->n; row++) {
        if (!(c->backward_error[row] <= FACTOR_MAX_BACKWARD_ERROR)) {
            fail("a row is singular or has too large a backward error");
        }
        worst = c->backward_error[row] > worst ? c->backward_error[row] : worst;
    }
    return worst;
}

static void write_data(const char *path, const factor_problem *problem) {
    const size_t n = problem->matrix.n;
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(problem->matrix.values, sizeof(float), n * n, file) != n * n ||
        fwrite(problem->factor.diagonal, sizeof(float), n, file) != n || fclose(file) != 0) {
        fail("cannot write the rival's data");
    }
}

int main(int argc, char **argv) {
    if (argc != 5 || atoi(argv[1]) < 1) {
        fail("usage: factor N K RESULTS DATA");
    }
    const int n = atoi(argv[1]), k = atoi(argv[2]);
    FILE *results = bench_open_results(argv[3]);
    float *values = matrix_random(n, 1);
    factor_problem problem;
    const char *refusal = factor_create(&problem, (symmetric_matrix){n, values}, k, budget_bytes);
    if (refusal) {
        fail(refusal);
    }
    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));

    /* The first run also pays for the device's memory, for loading kernels and for both copies. */
    const double start = bench_seconds();
    factor_upload(registry, &problem);
    factor_compute(registry, &problem);
    factor_download(registry);
    bench_record(results, bench_seconds() - start, "factor.first_host_to_host_s");
    bench_record(results, time_compute(registry, &problem), "factor.devsym_s");

    factor_measure_errors(&problem);
    factor_download(registry);
    bench_record(results, checked_worst_error(&problem.factor), "factor.worst_backward_error");
    write_data(argv[4], &problem);

    CHECK(devsym_close(registry));
    factor_destroy(&problem);
    free(values);
    return fclose(results) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
