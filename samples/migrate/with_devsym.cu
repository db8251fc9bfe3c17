/* After: the same globals and the same arithmetic, with one line for each thing that was copied. */
#include "rain.h"
#include "sample.h"

#include <devsym/kernel.h>

/* These definitions and DEVSYM_KERNEL only let the sample run without a GPU too. */
#ifdef DEVSYM_HOST
#define __constant__ // NOLINT(bugprone-reserved-identifier)
#define __device__   // NOLINT(bugprone-reserved-identifier)
#endif

static __constant__ float gravity;
static __constant__ float drag[SIZES];
static __constant__ const float *wind;
static __device__ int steps_done;

DEVSYM_KERNEL(fall, size_t i, shower *drops) {
    drops->speed[i] += gravity + drag[drops->size[i]] * (wind[i] - drops->speed[i]);
    if (i == 0) {
        steps_done++;
    }
}

DEVSYM_TYPE(shower, s) {
    DEVSYM_ARRAY(s->size, s->count);
    DEVSYM_ARRAY(s->speed, s->count);
}

int fall_with_devsym(const weather *air, shower *drops, int steps) {
    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    CHECK(DEVSYM_BIND_VALUE(registry, gravity, &air->gravity));
    CHECK(DEVSYM_BIND_VALUE(registry, drag, &air->drag));
    CHECK(DEVSYM_BIND_ARRAY(registry, wind, air->wind, drops->count));
    CHECK(devsym_upload_all(registry));

    shower *device_drops;
    CHECK(DEVSYM_TO_DEVICE(shower, drops, &device_drops));

    for (int step = 0; step < steps; step++) {
        DEVSYM_LAUNCH(fall, drops->count, device_drops);
    }

    int counted = 0;
    CHECK(devsym_to_host(device_drops));
    CHECK(DEVSYM_BIND_VALUE(registry, steps_done, &counted));
    CHECK(devsym_download(registry, "steps_done"));
    CHECK(devsym_free(device_drops));
    CHECK(devsym_close(registry));
    return counted;
}
