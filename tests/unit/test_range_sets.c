/* Sets of ranges, against a model with a flag for each address. */
#include "base/ranges.h"
#include "unit/unit.h"

enum {
    SPACE = 200,
    ROUNDS = 2000
};

typedef struct {
    devsym__ranges ranges;
    bool has[SPACE];
} modelled_set;

static modelled_set random_set(uint64_t gap_bytes) {
    modelled_set set = {0};
    for (uint64_t left = below(20); left > 0; left--) {
        const uint64_t size_bytes = below(below(4) ? 8 : 60), start = below(SPACE - size_bytes);
        OK(devsym__add_range(&set.ranges, start, size_bytes));
        memset(set.has + start, true, size_bytes);
    }
    OK(devsym__join_ranges(&set.ranges, gap_bytes));
    return set;
}

/* The ranges must be the longest runs of the model, in order. Frees them. */
static void require_runs(devsym__ranges *ranges, const bool *has) {
    size_t count = 0;
    uint64_t total_bytes = 0;
    for (uint64_t start = 0, end; start < SPACE; start = end + 1) {
        for (end = start; end < SPACE && has[end];) {
            end++;
        }
        if (end > start) {
            REQUIRE(count < ranges->count && ranges->items[count].start == start);
            REQUIRE(devsym__end_of(ranges->items[count++]) == end);
            total_bytes += end - start;
        }
    }
    REQUIRE(count == ranges->count && devsym__total_bytes(ranges) == total_bytes);
    free(ranges->items);
}

TEST(a_join_bridges_gaps_up_to_the_given_size_and_no_others) {
    for (int round = 0; round < ROUNDS; round++) {
        const uint64_t gap_bytes = below(6);
        modelled_set set = random_set(gap_bytes);
        for (uint64_t at = 0, end = 0; at < SPACE; at++) {
            if (set.has[at] && end > 0 && at - end <= gap_bytes) {
                memset(set.has + end, true, at - end);
            }
            end = set.has[at] ? at + 1 : end;
        }
        require_runs(&set.ranges, set.has);
    }
}

TEST(appending_merges_with_the_last_range_only_across_a_small_gap) {
    const devsym__range added[] = {{10, 10}, {12, 2}, {23, 0}, {22, 3}, {28, 1}};
    devsym__ranges ranges = {0};
    for (size_t i = 0; i < sizeof added / sizeof *added; i++) {
        OK(devsym__append_range(&ranges, added[i], 2));
    }
    bool has[SPACE] = {[28] = true};
    memset(has + 10, true, 15);
    require_runs(&ranges, has);
}

TEST(difference_and_intersection_split_a_set_in_two) {
    for (int round = 0; round < ROUNDS; round++) {
        modelled_set first = random_set(0), second = random_set(0), outside = {0}, inside = {0};
        for (int at = 0; at < SPACE; at++) {
            outside.has[at] = first.has[at] && !second.has[at];
            inside.has[at] = first.has[at] && second.has[at];
        }
        OK(devsym__difference(&first.ranges, &second.ranges, &outside.ranges));
        OK(devsym__intersection(&first.ranges, &second.ranges, &inside.ranges));
        OK(devsym__subtract_ranges(&first.ranges, &second.ranges));
        require_runs(&outside.ranges, outside.has);
        require_runs(&inside.ranges, inside.has);
        require_runs(&first.ranges, outside.has);
        require_runs(&second.ranges, second.has);
    }
}

TEST(a_set_holds_a_range_if_it_has_all_of_it_and_meets_it_if_any) {
    for (int round = 0; round < ROUNDS / 10; round++) {
        modelled_set set = random_set(0);
        for (uint64_t start = 0; start < SPACE; start++) {
            const uint64_t size_bytes = 1 + below(devsym__min(SPACE - start, 12));
            REQUIRE(devsym__ranges_hold(&set.ranges, start, size_bytes) ==
                    !memchr(set.has + start, false, size_bytes));
            REQUIRE(devsym__ranges_meet(&set.ranges, start, size_bytes) ==
                    !!memchr(set.has + start, true, size_bytes));
        }
        free(set.ranges.items);
    }
}
