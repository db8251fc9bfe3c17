/* The heat sample's kernels on 16384 x 16384 floats, against cudaMemcpy of as many bytes. heat.py
 * adds the comparison with torch.compile. Usage: heat [RESULTS_FILE] */
#include "common/device_time.cuh"
#include "heat/field.h"
#include "sample.h"

/* heat.py has the same. */
static const heat_model model = {16384, 0.01, 0.002, 0.01, 0.01};
constexpr int long_run_steps = 100, long_runs = 5;

static int64_t steps_taken;

static void check(heat_field *field, const char *what) {
    heat_finish();
    heat_field_download(field);
    const double error = heat_field_mode_error(field, &model, steps_taken);
    if (error > heat_tolerance(field->precision, &model, steps_taken)) {
        fprintf(stderr, "heat: an error of %g after %s\n", error, what);
        exit(EXIT_FAILURE);
    }
}

static double copy_seconds(void) {
    const size_t size_bytes = (size_t)(model.size * model.size) * sizeof(float);
    void *from, *to;
    require_cuda(cudaMalloc(&from, size_bytes));
    require_cuda(cudaMalloc(&to, size_bytes));
    require_cuda(cudaMemset(from, 0x3c, size_bytes));
    const double seconds = memcpy_seconds(to, from, size_bytes);
    require_cuda(cudaFree(from));
    require_cuda(cudaFree(to));
    return seconds;
}

/* The kernel alone. The grids do not change places in between, so the runs repeat one step. */
static double step_seconds(heat_field *field, heat_kernel kernel) {
    CHECK(devsym_swap(field->registry, field->in_name, field->out_name));
    steps_taken++;
    return device_seconds(
        [=] { heat_launch(kernel, field->precision, &field->shape, heat_weights_of(&model), 1); });
}

/* All that a user waits for: the swaps, the launches and the kernels. */
static double long_run_seconds(heat_field *field) {
    double seconds[long_runs];
    for (double &taken : seconds) {
        const double start = bench_seconds();
        heat_field_advance(field, HEAT_TUNED, heat_weights_of(&model), long_run_steps);
        heat_finish();
        taken = bench_seconds() - start;
        steps_taken += long_run_steps;
    }
    return bench_median(seconds, long_runs);
}

int main(int argc, char **argv) {
    FILE *results = bench_open_results(argc > 1 ? argv[1] : NULL);
    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    heat_field *field = heat_field_create(registry, HEAT_FLOAT, 0, model.size + 1, model.size);
    heat_field_set_mode(field, &model);
    heat_field_upload(field);

    const double copy = copy_seconds();
    bench_record(results, 1e3 * copy, "heat.copy_ms");
    const char *const names[HEAT_KERNEL_COUNT] = {"heat.plain", "heat.tiled", "heat"};
    for (heat_kernel kernel : {HEAT_PLAIN, HEAT_TILED, HEAT_TUNED}) {
        const double step = step_seconds(field, kernel);
        check(field, names[kernel]);
        printf("%-10s one step in %.3f ms, %.3f of cudaMemcpy\n", names[kernel], 1e3 * step,
               copy / step);
        bench_record(results, copy / step, "%s.step_of_copy", names[kernel]);
    }

    const double long_run = long_run_seconds(field);
    check(field, "the long runs");
    printf("heat       %d steps in %.2f ms\n", long_run_steps, 1e3 * long_run);
    bench_record(results, 1e3 * long_run, "heat.steps_ms");

    heat_field_destroy(field);
    CHECK(devsym_close(registry));
    return EXIT_SUCCESS;
}
