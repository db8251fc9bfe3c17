#include "result.h"
#include "picture.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

void heat_print_heading(const heat_options *options) {
    const heat_model *model = &options->model;
    printf("%" PRId64 " steps of %" PRId64 " x %" PRId64 " cells with dt = %g (%s, %s):\n",
           options->steps, model->size, model->size, model->dt, heat_kernel_names[options->kernel],
           heat_precision_names[options->precision]);
}

bool heat_is_correct(const heat_field *field, const heat_model *model, int64_t steps) {
    const double error = heat_field_mode_error(field, model, steps);
    const double tolerance = heat_tolerance(field->precision, model, steps);
    printf("the mode is at %.6f of its start; largest error %.1e, %s %.1e\n",
           heat_mode_decay(model, steps), error, error <= tolerance ? "within" : "WRONG: above",
           tolerance);
    return error <= tolerance;
}

/* Any one changed bit of any cell changes it, so it tells whether two runs agree exactly. */
static uint64_t digest_of(const heat_field *field, const heat_model *model) {
    uint64_t digest = 0;
    for (int64_t row = 1; row <= model->size; row++) {
        for (int64_t column = 1; column <= model->size; column++) {
            const double value = heat_field_get(field, row, column);
            uint64_t bits;
            memcpy(&bits, &value, sizeof bits);
            digest = (digest ^ bits) * 0x9E3779B97F4A7C15u;
            digest ^= digest >> 32;
        }
    }
    return digest;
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

bool heat_report(const heat_field *field, const heat_options *options) {
    printf("  ");
    const bool is_correct = heat_is_correct(field, &options->model, options->steps);
    printf("  digest of the cells: %016" PRIx64 "\n", digest_of(field, &options->model));
    return save_picture(field, options->picture_path) && is_correct;
}
