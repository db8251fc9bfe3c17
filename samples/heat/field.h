/* The temperatures of a block of rows, on the host and in the kernels' globals. */
#ifndef HEAT_FIELD_H
#define HEAT_FIELD_H

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The structs behind the globals; only those of `precision` are in use. The grids change places
 * before each pass, so the latest temperatures are always in `out`. */
typedef struct heat_field {
    devsym_registry *registry;
    heat_precision precision;
    devsym_shape shape;
    const char *in_name, *out_name;
    devsym_const_grid_f32 in_f32;
    devsym_grid_f32 out_f32;
    devsym_const_grid_f64 in_f64;
    devsym_grid_f64 out_f64;
} heat_field;

/* A registered field of zeros, with the rows `first_row` to `last_row` and the columns 0 to
 * `columns` + 1. A whole field has the rows 0 to size + 1. Nothing is uploaded yet. */
heat_field *heat_field_create(devsym_registry *registry, heat_precision precision,
                              int64_t first_row, int64_t last_row, int64_t columns);
void heat_field_destroy(heat_field *field);

/* The host's copy of a cell. Setting writes both grids, since no kernel writes their ring. */
double heat_field_get(const heat_field *field, int64_t row, int64_t column);
void heat_field_set(heat_field *field, int64_t row, int64_t column, double value);

void heat_field_upload(heat_field *field);
void heat_field_download(heat_field *field);

/* Takes `steps` steps on the device. The last pass may still be running on return. */
void heat_field_advance(heat_field *field, heat_kernel kernel, heat_weights weights, int64_t steps);

/* Sets the host's cells to the model's sine mode. */
void heat_field_set_mode(heat_field *field, const heat_model *model);

/* The largest distance of a host cell from the mode after `steps` steps, or infinity for a NaN. */
double heat_field_mode_error(const heat_field *field, const heat_model *model, int64_t steps);

/* The most that rounding can explain of that error. */
double heat_tolerance(heat_precision precision, const heat_model *model, int64_t steps);

#ifdef __cplusplus
}
#endif

#endif
