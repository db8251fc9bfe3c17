/* The heat sample's kernels, against a loop in double and against the physics. */
#include "heat/field.h"
#include "support/harness.h"

#include <math.h>

static void take_reference_step(const double *u, double *next, int64_t rows, int64_t width,
                                const heat_model *m) {
    for (int64_t i = 1; i < rows - 1; i++) {
        for (int64_t at = i * width + 1; at < (i + 1) * width - 1; at++) {
            const double u_xx = (u[at - 1] - 2 * u[at] + u[at + 1]) / (m->dx * m->dx);
            const double u_yy = (u[at + width] - 2 * u[at] + u[at - width]) / (m->dy * m->dy);
            next[at] = u[at] + m->diffusivity * m->dt * (u_xx + u_yy);
        }
    }
}

/* Runs every kernel on a random block whose ring is random too. `rows` includes the ring. */
static void check_kernels(const heat_model *model, int64_t first_row, int64_t rows, int steps) {
    const int64_t width = model->size + 2, cells = rows * width;
    double *start = NEW(double, cells), *expected = NEW(double, cells), *spare = NEW(double, cells);
    uint64_t state = (uint64_t)cells;
    for (int64_t at = 0; at < cells; at++) {
        start[at] = expected[at] = spare[at] = (double)(test_random(&state) % 4096) / 4096;
    }
    for (int step = 0; step < steps; step++) {
        take_reference_step(expected, spare, rows, width, model);
        memcpy(expected, spare, (size_t)cells * sizeof *spare);
    }
    for (int variant = 0; heat_has_kernel((heat_kernel)(variant / 2)); variant++) {
        const heat_precision precision = (heat_precision)(variant % 2);
        heat_field *field =
            heat_field_create(registry, precision, first_row, first_row + rows - 1, model->size);
        for (int64_t at = 0; at < cells; at++) {
            heat_field_set(field, first_row + at / width, at % width, start[at]);
        }
        heat_field_upload(field);
        heat_field_advance(field, (heat_kernel)(variant / 2), heat_weights_of(model), steps);
        heat_field_download(field);
        for (int64_t at = 0; at < cells; at++) {
            const double error =
                heat_field_get(field, first_row + at / width, at % width) - expected[at];
            REQUIRE(fabs(error) <= (precision == HEAT_FLOAT ? 2e-6 : 1e-14));
        }
        heat_field_destroy(field);
    }
}

TEST(one_step_with_unstable_values_matches_the_formula) {
    const heat_model model = {64, 0.01, 0.01, 0.01, 0.01};
    ck_assert_double_eq_tol(heat_largest_stable_dt(&model), 0.0025, 1e-15);
    check_kernels(&model, 0, 66, 1);
}

TEST(all_kernels_agree_at_sizes_that_fit_no_tile) {
    const int64_t sizes[] = {1, 2, 15, 17, 111, 112, 119, 120, 126, 449, 481};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        const heat_model model = {sizes[i], 0.7, 0.001, 0.05, 0.08};
        check_kernels(&model, 0, sizes[i] + 2, 1);
        check_kernels(&model, 0, sizes[i] + 2, 14); /* passes of 8, 4, 1 and 1 steps */
    }
}

TEST(a_block_of_rows_may_start_anywhere) {
    const heat_model model = {301, 0.7, 0.001, 0.08, 0.05};
    check_kernels(&model, 993, 3, 9);
    check_kernels(&model, -7, 403, 21);
}

/* The differential equation's own solution, which the scheme meets to second order. */
TEST(a_long_run_decays_as_the_heat_equation_says) {
    const heat_model model = {63, 0.01, 0.001, 0.01, 0.02};
    const int steps = 1500;
    const double k_x = 2 * M_PI / (64 * model.dx), k_y = M_PI / (64 * model.dy);
    const double decay = exp(-model.diffusivity * (k_x * k_x + k_y * k_y) * model.dt * steps);
    for (int kernel = 0; heat_has_kernel((heat_kernel)kernel); kernel++) {
        heat_field *field = heat_field_create(registry, HEAT_DOUBLE, 0, 64, 63);
        heat_field_set_mode(field, &model);
        heat_field_upload(field);
        heat_field_advance(field, (heat_kernel)kernel, heat_weights_of(&model), steps);
        heat_field_download(field);
        ck_assert_double_eq_tol(heat_field_get(field, 32, 16) / decay, 1, 2e-3);

        /* The sample's own check passes, and would notice one step too many. */
        const double tolerance = heat_tolerance(HEAT_DOUBLE, &model, steps);
        ck_assert_double_le(heat_field_mode_error(field, &model, steps), tolerance);
        ck_assert_double_gt(heat_field_mode_error(field, &model, steps - 1), tolerance);
        heat_field_set(field, 1, 1, NAN);
        ck_assert_double_gt(heat_field_mode_error(field, &model, steps), tolerance);
        heat_field_destroy(field);
    }
}
