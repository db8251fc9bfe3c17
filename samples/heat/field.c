#include "field.h"
#include "sample.h"

#include <float.h>
#include <math.h>

/* Rows are padded to a multiple of this many cells, which lets the tuned kernel use wide loads. */
enum {
    ROW_ALIGNMENT_CELLS = 32
};

static void register_grids(heat_field *field, const devsym_type *in_type, void *in,
                           const devsym_type *out_type, void *out) {
    CHECK(devsym_register(field->registry, field->in_name, in_type, in));
    CHECK(devsym_register(field->registry, field->out_name, out_type, out));
}

heat_field *heat_field_create(devsym_registry *registry, heat_precision precision,
                              int64_t first_row, int64_t last_row, int64_t columns) {
    devsym_shape shape = DEVSYM_SHAPE(first_row, last_row, 0, columns + 1);
    shape.stride[0] =
        (shape.extent[1] + ROW_ALIGNMENT_CELLS - 1) / ROW_ALIGNMENT_CELLS * ROW_ALIGNMENT_CELLS;
    const size_t cells = (size_t)(shape.extent[0] * shape.stride[0]);

    heat_field *field = allocate(1, sizeof *field);
    *field = (heat_field){.registry = registry, .precision = precision, .shape = shape};
    if (precision == HEAT_FLOAT) {
        field->in_name = "heat_in_f32";
        field->out_name = "heat_out_f32";
        field->in_f32 = (devsym_const_grid_f32){allocate(cells, sizeof(float)), shape};
        field->out_f32 = (devsym_grid_f32){allocate(cells, sizeof(float)), shape};
        register_grids(field, DEVSYM_TYPE_OF(devsym_const_grid_f32), &field->in_f32,
                       DEVSYM_TYPE_OF(devsym_grid_f32), &field->out_f32);
    } else {
        field->in_name = "heat_in_f64";
        field->out_name = "heat_out_f64";
        field->in_f64 = (devsym_const_grid_f64){allocate(cells, sizeof(double)), shape};
        field->out_f64 = (devsym_grid_f64){allocate(cells, sizeof(double)), shape};
        register_grids(field, DEVSYM_TYPE_OF(devsym_const_grid_f64), &field->in_f64,
                       DEVSYM_TYPE_OF(devsym_grid_f64), &field->out_f64);
    }
    return field;
}

void heat_field_destroy(heat_field *field) {
    CHECK(devsym_release(field->registry, field->in_name));
    CHECK(devsym_release(field->registry, field->out_name));
    free((void *)field->in_f32.data);
    free(field->out_f32.data);
    free((void *)field->in_f64.data);
    free(field->out_f64.data);
    free(field);
}

double heat_field_get(const heat_field *field, int64_t row, int64_t column) {
    return field->precision == HEAT_FLOAT ? DEVSYM_GRID_AT(field->out_f32, row, column)
                                          : DEVSYM_GRID_AT(field->out_f64, row, column);
}

/* The `in` grid is read-only to kernels, but its memory is the field's own. */
void heat_field_set(heat_field *field, int64_t row, int64_t column, double value) {
    if (field->precision == HEAT_FLOAT) {
        DEVSYM_GRID_AT(field->out_f32, row, column) = (float)value;
        *(float *)&DEVSYM_GRID_AT(field->in_f32, row, column) = (float)value;
    } else {
        DEVSYM_GRID_AT(field->out_f64, row, column) = value;
        *(double *)&DEVSYM_GRID_AT(field->in_f64, row, column) = value;
    }
}

void heat_field_upload(heat_field *field) {
    const char *const names[] = {field->in_name, field->out_name};
    CHECK(devsym_upload_list(field->registry, names, 2));
}

void heat_field_download(heat_field *field) {
    CHECK(devsym_download(field->registry, field->out_name));
}

void heat_field_advance(heat_field *field, heat_kernel kernel, heat_weights weights,
                        int64_t steps) {
    while (steps > 0) {
        CHECK(devsym_swap(field->registry, field->in_name, field->out_name));
        steps -= heat_launch(kernel, field->precision, &field->shape, weights, steps);
    }
}

/* Every row of the mode is a multiple of this one. The caller frees it. */
static double *mode_row(const heat_field *field, const heat_model *model) {
    double *values = allocate((size_t)field->shape.extent[1], sizeof *values);
    for (int64_t column = 0; column < field->shape.extent[1]; column++) {
        values[column] = heat_mode_x(model, column);
    }
    return values;
}

void heat_field_set_mode(heat_field *field, const heat_model *model) {
    const devsym_shape shape = field->shape;
    double *along_x = mode_row(field, model);
    for (int64_t row = shape.lower[0]; row < shape.lower[0] + shape.extent[0]; row++) {
        const double height = heat_mode_y(model, row);
        for (int64_t column = 0; column < shape.extent[1]; column++) {
            heat_field_set(field, row, column, height * along_x[column]);
        }
    }
    free(along_x);
}

double heat_field_mode_error(const heat_field *field, const heat_model *model, int64_t steps) {
    const devsym_shape shape = field->shape;
    const double decay = heat_mode_decay(model, steps);
    double *along_x = mode_row(field, model);
    double worst = 0;
    for (int64_t row = shape.lower[0]; row < shape.lower[0] + shape.extent[0]; row++) {
        const double height = decay * heat_mode_y(model, row);
        for (int64_t column = 0; column < shape.extent[1]; column++) {
            const double error =
                fabs(heat_field_get(field, row, column) - height * along_x[column]);
            if (!(error <= worst)) {
                worst = isnan(error) ? INFINITY : error;
            }
        }
    }
    free(along_x);
    return worst;
}

/* A step adds a few roundings, in proportion to its weights. The sines have an error of their own,
 * from arguments of up to 17 pi. */
double heat_tolerance(heat_precision precision, const heat_model *model, int64_t steps) {
    const heat_weights weights = heat_weights_of(model);
    const double epsilon = precision == HEAT_FLOAT ? FLT_EPSILON : DBL_EPSILON;
    return (epsilon * (double)(steps + 1) + 128 * DBL_EPSILON) * (1 + 4 * (weights.x + weights.y));
}
