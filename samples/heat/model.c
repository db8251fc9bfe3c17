#include "model.h"

#include <math.h>

heat_weights heat_weights_of(const heat_model *model) {
    const double a_dt = model->diffusivity * model->dt;
    return (heat_weights){a_dt / (model->dx * model->dx), a_dt / (model->dy * model->dy)};
}

double heat_largest_stable_dt(const heat_model *model) {
    return 0.5 / (model->diffusivity * (1 / (model->dx * model->dx) + 1 / (model->dy * model->dy)));
}

/* A larger field gets more half waves, so that a step still changes it by more than rounding. */
static double half_waves(const heat_model *model) {
    return fmin(1 + floor((double)model->size / 64), 16);
}

static double radians_per_row(const heat_model *model) {
    return M_PI * half_waves(model) / (double)(model->size + 1);
}

/* One half wave more than down a column, so that mixing up x and y shows. */
static double radians_per_column(const heat_model *model) {
    return M_PI * (half_waves(model) + 1) / (double)(model->size + 1);
}

double heat_mode_x(const heat_model *model, int64_t column) {
    return column > model->size ? 0 : sin(radians_per_column(model) * (double)column);
}

double heat_mode_y(const heat_model *model, int64_t row) {
    return row > model->size ? 0 : sin(radians_per_row(model) * (double)row);
}

/* The second difference of sin(k * i) is -4 * sin(k / 2)^2 * sin(k * i). */
double heat_mode_decay(const heat_model *model, int64_t steps) {
    const heat_weights weights = heat_weights_of(model);
    const double x = sin(radians_per_column(model) / 2), y = sin(radians_per_row(model) / 2);
    return pow(1 - 4 * (weights.x * x * x + weights.y * y * y), (double)steps);
}
