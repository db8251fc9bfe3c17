#include "driver.h"

static void count_release(void *count) {
    ++*(int *)count;
}

int main(void) {
    float pixels[2][4] = {{0}};
    int releases = 0;
    EXPECT(!adopt_picture(REGISTRY, pixels[0], 2, 3, 4, count_release, &releases));
    EXPECT(&DEVSYM_GRID_AT(picture, 1, 2) == &pixels[1][2] && releases == 0);
    EXPECT(!devsym_release(REGISTRY, "picture") && releases == 1);
    return 0;
}
