/* Heat diffusion between two grid globals that change places after each pass. See --help. */
#include "field.h"
#include "options.h"
#include "picture.h"
#include "sample.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>

static heat_field *start_from_mode(devsym_registry *registry, heat_precision precision,
                                   const heat_model *model) {
    heat_field *field = heat_field_create(registry, precision, 0, model->size + 1, model->size);
    heat_field_set_mode(field, model);
    heat_field_upload(field);
    return field;
}

/* Fetches the field and compares it with the exact result. */
static bool is_correct(heat_field *field, const heat_model *model, int64_t steps) {
    heat_finish();
    CHECK(devsym_check_kernels(field->registry)); /* in a build with -DDEVSYM_CHECKED */
    heat_field_download(field);
    const double error = heat_field_mode_error(field, model, steps);
    const double tolerance = heat_tolerance(field->precision, model, steps);
    printf("the mode is at %.6f of its start; largest error %.1e, %s %.1e\n",
           heat_mode_decay(model, steps), error, error <= tolerance ? "within" : "WRONG: above",
           tolerance);
    return error <= tolerance;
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
            all_correct &= is_correct(field, &model, 1);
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

/* Reports about ten times, after a multiple of the tuned kernel's eight steps. */
static void advance_with_progress(heat_field *field, const heat_options *options) {
    const int64_t steps_per_report = (options->steps / 80 + 1) * 8;
    const double start_seconds = now_seconds();
    for (int64_t done = 0; done < options->steps;) {
        const int64_t left = options->steps - done;
        const int64_t steps = left < steps_per_report ? left : steps_per_report;
        heat_field_advance(field, options->kernel, heat_weights_of(&options->model), steps);
        heat_finish();
        done += steps;
        printf("  step %" PRId64 " after %.3f s\n", done, now_seconds() - start_seconds);
        fflush(stdout);
    }
}

static bool save_picture(const heat_field *field, const char *path) {
    if (!path) {
        (void)mkdir("build", 0777); /* a failure shows when the file is opened */
        path = "build/heat.ppm";
    }
    if (!heat_write_picture(field, path)) {
        perror(path);
        return false;
    }
    printf("Wrote %s\n", path);
    return true;
}

static bool simulate(devsym_registry *registry, const heat_options *options) {
    const heat_model *model = &options->model;
    printf("%" PRId64 " steps of %" PRId64 " x %" PRId64 " cells with dt = %g (%s, %s):\n",
           options->steps, model->size, model->size, model->dt, heat_kernel_names[options->kernel],
           heat_precision_names[options->precision]);
    heat_field *field = start_from_mode(registry, options->precision, model);
    advance_with_progress(field, options);
    printf("  ");
    const bool correct = is_correct(field, model, options->steps);
    const bool saved = save_picture(field, options->picture_path);
    heat_field_destroy(field);
    return correct && saved;
}

int main(int argc, char **argv) {
    const heat_options options = heat_parse_options(argc, argv);
    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    const bool succeeded = (argc > 1 || check_one_step(registry)) && simulate(registry, &options);
    CHECK(devsym_close(registry));
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
