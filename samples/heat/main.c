/* Heat diffusion between two grid globals that change places after each pass. See --help. */
#include "checkpoint.h"
#include "result.h"
#include "sample.h"

#include <inttypes.h>
#include <time.h>

static heat_field *start_from_mode(devsym_registry *registry, heat_precision precision,
                                   const heat_model *model) {
    heat_field *field = heat_field_create(registry, precision, 0, model->size + 1, model->size);
    heat_field_set_mode(field, model);
    heat_field_upload(field);
    return field;
}

static void fetch(heat_field *field) {
    heat_finish();
    CHECK(devsym_check_kernels(field->registry)); /* in a build with -DDEVSYM_CHECKED */
    heat_field_download(field);
}

/* These values are unstable over many steps, but one step changes the field a lot. */
static bool check_one_step(devsym_registry *registry) {
    const heat_model model = {.size = 64, .diffusivity = 0.01, .dt = 0.01, .dx = 0.01, .dy = 0.01};
    bool all_correct = true;
    printf("One step of 64 x 64 cells with a = dt = dx = dy = 0.01:\n");
    for (heat_precision precision = 0; precision < HEAT_PRECISION_COUNT; precision++) {
        for (heat_kernel kernel = 0; heat_has_kernel(kernel); kernel++) {
            heat_field *field = start_from_mode(registry, precision, &model);
            heat_field_advance(field, kernel, heat_weights_of(&model), 1);
            printf("  %s, %s: ", heat_kernel_names[kernel], heat_precision_names[precision]);
            fetch(field);
            all_correct &= heat_is_correct(field, &model, 1);
            heat_field_destroy(field);
        }
    }
    return all_correct;
}

static double now_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void advance_with_progress(heat_field *field, const heat_options *options, int64_t done) {
    const double start_seconds = now_seconds();
    while (done < options->steps) {
        const int64_t left = options->steps - done;
        const int64_t steps = left < options->steps_per_report ? left : options->steps_per_report;
        heat_field_advance(field, options->kernel, heat_weights_of(&options->model), steps);
        heat_finish();
        done += steps;
        if (options->checkpoint_path) {
            heat_save_checkpoint(field, (heat_progress){options->model, done, options->precision},
                                 options->checkpoint_path);
        }
        printf("  step %" PRId64 " after %.3f s%s\n", done, now_seconds() - start_seconds,
               options->checkpoint_path ? ", saved" : "");
        fflush(stdout);
    }
}

static bool simulate(devsym_registry *registry, heat_options options) {
    heat_progress start = {options.model, 0, options.precision};
    heat_field *field = options.restart_path
                            ? heat_restart(registry, options.restart_path, &start)
                            : start_from_mode(registry, options.precision, &options.model);
    if (options.restart_path) {
        heat_resume_options(&options, &start.model, field->precision, start.steps_done);
        printf("Going on from step %" PRId64 " in %s.\n", start.steps_done, options.restart_path);
    }
    heat_print_heading(&options);
    advance_with_progress(field, &options, start.steps_done);
    fetch(field);
    const bool succeeded = heat_report(field, &options);
    heat_field_destroy(field);
    return succeeded;
}

int main(int argc, char **argv) {
    const heat_options options = heat_parse_options(argc, argv);
    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    const bool succeeded = (argc > 1 || check_one_step(registry)) && simulate(registry, options);
    CHECK(devsym_close(registry));
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
