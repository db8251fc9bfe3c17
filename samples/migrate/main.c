/* Runs one program before and after its conversion to devsym, and checks both against the CPU.
 * docs/getting-started.md goes through the conversion. */
#include "rain.h"
#include "sample.h"

#include <math.h>

enum {
    DROPS = 10000,
    STEPS = 20
};

static int count_wrong(int (*fall)(const weather *, shower *, int), const weather *air,
                       const int *size) {
    shower drops = {DROPS, size, allocate(DROPS, sizeof(float))};
    int wrong = fall(air, &drops, STEPS) != STEPS;
    for (int i = 0; i < DROPS; i++) {
        float speed = 0;
        for (int step = 0; step < STEPS; step++) {
            speed += air->gravity + air->drag[size[i]] * (air->wind[i] - speed);
        }
        wrong += !(fabsf(drops.speed[i] - speed) < 1e-3f);
    }
    free(drops.speed);
    return wrong;
}

int main(void) {
    int *size = allocate(DROPS, sizeof *size);
    float *wind = allocate(DROPS, sizeof *wind);
    for (int i = 0; i < DROPS; i++) {
        size[i] = i % SIZES;
        wind[i] = sinf((float)i);
    }
    const weather air = {0.98f, {0.5f, 0.25f, 0.125f}, wind};

    int results = DROPS + 1, wrong = count_wrong(fall_with_devsym, &air, size);
#ifndef DEVSYM_HOST
    results *= 2;
    wrong += count_wrong(fall_by_hand, &air, size);
#endif
    printf("%d of %d results are wrong\n", wrong, results);
    free(size);
    free(wind);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
