/* The sparse bitmap of the address space, against a list of what was marked. */
#include "graph/bitmap.h"
#include "unit/unit.h"

enum {
    MARKS = 1500,
    BORDERS = 100 /* enough regions for their table to grow twice */
};

static const uint64_t region_bytes = (uint64_t)1 << DEVSYM__REGION_BITS;

/* Near the border of two regions, where words end too. */
static devsym__range random_range(void) {
    const uint64_t border = (1 + below(BORDERS) * 0x1234567) * region_bytes;
    return (devsym__range){border - 2048 + below(4096), 1 + below(below(8) ? 24 : 1200)};
}

static bool shares_a_bit(const devsym__range *marked, size_t count, devsym__range range) {
    for (size_t i = 0; i < count; i++) {
        if (range.start / 8 <= (devsym__end_of(marked[i]) - 1) / 8 &&
            marked[i].start / 8 <= (devsym__end_of(range) - 1) / 8) {
            return true;
        }
    }
    return false;
}

TEST(a_bitmap_knows_exactly_the_8_byte_units_that_were_marked) {
    devsym__bitmap bitmap = {0};
    devsym__range *marked = NEW(devsym__range, MARKS);
    size_t clash_count = 0;
    for (size_t i = 0; i < MARKS; i++) {
        marked[i] = random_range();
        const bool clashes = shares_a_bit(marked, i, marked[i]);
        const devsym__ranges alone = devsym__one_range(&marked[i]);
        REQUIRE(devsym__bitmap_meets(&bitmap, &alone) == clashes);
        bool was_set = false;
        OK(devsym__bitmap_mark(&bitmap, marked[i], &was_set));
        REQUIRE(was_set == clashes);
        clash_count += clashes;
    }
    REQUIRE(clash_count > MARKS / 10 && clash_count < MARKS - MARKS / 10);
    devsym__bitmap_clear(&bitmap);
    const devsym__ranges first = devsym__one_range(marked);
    REQUIRE(!devsym__bitmap_meets(&bitmap, &first));
}

TEST(a_bitmap_meets_huge_ranges_only_if_they_reach_a_mark) {
    const uint64_t mark = (uint64_t)1 << 46;
    devsym__bitmap bitmap = {0};
    OK(devsym__bitmap_mark(&bitmap, (devsym__range){mark, 8}, &(bool){false}));
    devsym__range around[] = {{0, mark}, {mark + 8, mark}};
    const devsym__ranges ranges = {around, 2, 2};
    REQUIRE(!devsym__bitmap_meets(&bitmap, &ranges));
    around[1].start--;
    REQUIRE(devsym__bitmap_meets(&bitmap, &ranges));
    around[1].start++;
    around[0].size_bytes++;
    REQUIRE(devsym__bitmap_meets(&bitmap, &ranges));
    devsym__bitmap_clear(&bitmap);
}
