#include "driver.h"

#include <devsym/host.h>

static const devsym_array_f32 *device_forces, *device_particles;

static void push(void *unused) {
    (void)unused;
    device_particles->data[0] += device_forces->data[0];
}

void launch_step(devsym_stream stream) {
    EXPECT(!devsym_host_stream_launch(stream, push, NULL));
}

int main(void) {
    float force = 0, particle = 1;
    devsym_array_f32 forces = {&force, 1}, particles = {&particle, 1};
    ADD("forces", devsym_array_f32, &forces);
    ADD("particles", devsym_array_f32, &particles);
    EXPECT(!devsym_upload_all(REGISTRY));
    device_forces = device_struct("forces");
    device_particles = device_struct("particles");
    devsym_stream stream;
    EXPECT(!devsym_host_stream_create(&stream));
    force = 2;
    EXPECT(step(REGISTRY, stream) && particle == 3);
    devsym_host_stream_destroy(stream);
    return 0;
}
