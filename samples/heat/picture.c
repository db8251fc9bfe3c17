#include "picture.h"

#include <math.h>
#include <stdio.h>

enum {
    MOST_PIXELS = 1024
};

static int64_t pixels_along(const heat_field *field, int dimension) {
    const int64_t cells = field->shape.extent[dimension];
    return cells < MOST_PIXELS ? cells : MOST_PIXELS;
}

static double value_of_pixel(const heat_field *field, int64_t pixel) {
    const devsym_shape *shape = &field->shape;
    const int64_t height = pixels_along(field, 0), width = pixels_along(field, 1);
    return heat_field_get(field, shape->lower[0] + pixel / width * shape->extent[0] / height,
                          shape->lower[1] + pixel % width * shape->extent[1] / width);
}

bool heat_write_picture(const heat_field *field, const char *path) {
    const int64_t height = pixels_along(field, 0), width = pixels_along(field, 1);
    double largest = 0;
    for (int64_t pixel = 0; pixel < height * width; pixel++) {
        largest = fmax(largest, fabs(value_of_pixel(field, pixel)));
    }

    FILE *file = fopen(path, "wb");
    if (!file) {
        return false;
    }
    fprintf(file, "P6\n%d %d\n255\n", (int)width, (int)height);
    for (int64_t pixel = 0; pixel < height * width; pixel++) {
        const double value = value_of_pixel(field, pixel);
        const double strength = largest > 0 ? fmin(fabs(value) / largest, 1) : 0;
        const unsigned char pale = (unsigned char)(255 * (1 - strength));
        const unsigned char colour[3] = {value > 0 ? 255 : pale, pale, value > 0 ? pale : 255};
        fwrite(colour, sizeof colour, 1, file);
    }
    const bool is_written = !ferror(file);
    return fclose(file) == 0 && is_written;
}
