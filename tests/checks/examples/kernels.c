#include "driver.h"

int main(void) {
    float x[] = {2, 4}, y[] = {0, 0};
    devsym_const_array_f32 source = {x, 2};
    devsym_array_f32 target = {y, 2};
    EXPECT(!devsym_register(REGISTRY, "in", DEVSYM_TYPE_OF(devsym_const_array_f32), &source));
    EXPECT(!devsym_register(REGISTRY, "out", DEVSYM_TYPE_OF(devsym_array_f32), &target));
    EXPECT(!devsym_upload_all(REGISTRY));
    launch_scale(2);
    EXPECT(!devsym_download_all(REGISTRY) && y[1] == 8);

    long double largest = 0;
    ADD("x", devsym_const_array_f32, &source);
    ADD("y", devsym_array_f32, &target);
    EXPECT(!devsym_upload_all(REGISTRY) && update(REGISTRY, NULL, &largest) && largest == 10);

    const devsym_grid_f64 field = make_field(2);
    EXPECT(devsym_shape_count(&field.shape) == 16 && field.data[5] == 100);
    free(field.data);
    return 0;
}
