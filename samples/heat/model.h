/* Explicit 2-D diffusion, and a sine mode whose decay is known exactly. Each step computes
 *
 *     out = u + a * dt * ((left - 2u + right) / dx^2 + (down - 2u + up) / dy^2)
 *
 * for the cells 1..size of each row and column. Cells 0 and size + 1 keep their values. */
#ifndef HEAT_MODEL_H
#define HEAT_MODEL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct heat_model {
    int64_t size;
    double diffusivity; /* a */
    double dt, dx, dy;  /* x runs along a row */
} heat_model;

/* All that a kernel needs of the model: a * dt / dx^2 and a * dt / dy^2. */
typedef struct heat_weights {
    double x, y;
} heat_weights;

heat_weights heat_weights_of(const heat_model *model);

/* With a larger dt, rounding errors grow at every step. */
double heat_largest_stable_dt(const heat_model *model);

/* The sine mode starts as heat_mode_y(row) * heat_mode_x(column), which is 0 on the boundary. */
double heat_mode_x(const heat_model *model, int64_t column);
double heat_mode_y(const heat_model *model, int64_t row);

/* What `steps` steps multiply the mode by. */
double heat_mode_decay(const heat_model *model, int64_t steps);

#ifdef __cplusplus
}
#endif

#endif
