/* Graphs that are large enough for a trace to check only a sample of its visits, and for a download
 * to drop its index afterwards. */
#include "support/device_memory.h"

typedef struct bead {
    struct bead *next, *previous;
    int value;
} bead;

DEVSYM_TYPE(bead, b) {
    DEVSYM_CHILD(bead, b->next);
    DEVSYM_CHILD(bead, b->previous);
}

/* Every second element is used, so that no two beads touch. */
static bead *new_chain(int count) {
    bead *beads = NEW(bead, (size_t)2 * count);
    for (int i = 0; i < 2 * count; i += 2) {
        beads[i] = (bead){i + 2 < 2 * count ? &beads[i + 2] : NULL, NULL, i};
    }
    return beads;
}

static bead *bead_on_device(const bead *host) {
    return (bead *)device_address("chain", host);
}

TEST(a_long_chain_that_ends_in_a_cycle_keeps_it) {
    const int count = 3000, lengths[] = {1, 2, 3, 127, 128, 129, 256, 2900};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        bead *beads = new_chain(count), *last = &beads[2 * count - 2];
        last->next = last + 2 - (ptrdiff_t)2 * lengths[i];
        reopen_registry(NULL);
        REGISTER_OBJECT("chain", bead, beads);
        OK(devsym_upload_all(registry));
        REQUIRE_PAYLOADS(count - 1, (count - 1) * sizeof(bead));
        REQUIRE(PEEK(bead_on_device(last)->next) == bead_on_device(last->next));
    }
}

TEST(pointers_back_along_a_chain_lead_to_the_same_beads) {
    const int count = 600;
    bead *beads = new_chain(count);
    for (int i = 20; i < 2 * count; i += 2) {
        beads[i].previous = &beads[i - i % 14];
    }
    REGISTER_OBJECT("chain", bead, beads);
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(count - 1, (count - 1) * sizeof(bead));
    for (int i = 20; i < 2 * count; i += 2) {
        REQUIRE(PEEK(bead_on_device(&beads[i])->previous) == bead_on_device(beads[i].previous));
    }
}

SLOW_TEST(a_very_long_chain_comes_back_again_and_again) {
    const int count = 530000;
    bead *beads = new_chain(count), *middle = &beads[count];
    REGISTER_OBJECT("chain", bead, beads);
    OK(devsym_upload_all(registry));
    bead *const device = bead_on_device(middle);
    for (int round = 1; round <= 2; round++) {
        POKE(device->value, -round);
        OK(devsym_download_all(registry));
        REQUIRE(middle->value == -round && middle->next == middle + 2);
    }
    POKE(device->next, bead_on_device(middle + 4));
    for (int round = 3; round <= 4; round++) {
        POKE(device->value, -round);
        OK(devsym_download_all(registry));
        REQUIRE(middle->value == -round && middle->next == middle + 4);
    }
    POKE(device->next, (bead *)((char *)device + 8));
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, "next");
    REQUIRE(middle->next == middle + 4);
}
