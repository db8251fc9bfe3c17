/* The placement of random blocks: each is aligned and alone, and every byte taken has an owner. */
#include "memory/place.h"
#include "registry/registry.h"
#include "unit/unit.h"

enum {
    PLACINGS = 3
};

static devsym__pool *const pool = &(devsym__pool){0};
static devsym__placing placings[PLACINGS];

static void open_pool(void) {
    pool->slabs.device = &registry->engine.device;
    pool->workers = registry->engine.workers;
}

static devsym__placing random_placing(size_t count) {
    devsym__block *blocks = NEW(devsym__block, count);
    for (size_t i = 0; i < count; i++) {
        const uint64_t lone_bytes = below(1000) ? 0 : DEVSYM__MIN_LONE_BLOCK_BYTES;
        const devsym__range host = {below(2) * below(1 << 20),
                                    lone_bytes + 1 + below((uint64_t)1 << below(19))};
        blocks[i] = devsym__make_block(host, (uint64_t)1 << below(below(4) ? 5 : 13),
                                       below(4) ? 0 : DEVSYM__BLOCK_KEPT);
    }
    return (devsym__placing){blocks, NEW(devsym__place, count), count};
}

static uint64_t used_bytes(void) {
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < pool->slabs.slabs.count; i++) {
        size_bytes += pool->slabs.slabs.items[i].used_bytes;
    }
    return size_bytes;
}

static void require_places(uint8_t tail_bytes) {
    devsym__ranges owned = {0};
    for (const devsym__placing *placing = placings; placing < placings + PLACINGS; placing++) {
        for (size_t i = 0; i < placing->count; i++) {
            const devsym__place place = placing->places[i];
            const devsym__range padded = devsym__padded(place, placing->blocks[i].size_bytes);
            REQUIRE(place.device && devsym__suits_address(&placing->blocks[i], place.device));
            REQUIRE((place.flags & DEVSYM__PLACE_OWNS) && place.tail_bytes == tail_bytes);
            const devsym__slab *slab = devsym__slab_of(&pool->slabs, padded.start);
            REQUIRE(devsym__fits(padded.start - slab->start, padded.size_bytes, slab->size_bytes));
            OK(DEVSYM__PUSH(&owned, padded));
        }
    }
    REQUIRE(devsym__total_bytes(&owned) == used_bytes());
    OK(devsym__join_ranges(&owned, 0));
    REQUIRE(devsym__total_bytes(&owned) == used_bytes());
    free(owned.items);
}

static void unplace_all(void) {
    for (int i = 0; i < PLACINGS; i++) {
        devsym__unplace(pool, &placings[i]);
    }
    REQUIRE(used_bytes() == 0);
}

/* Blocks die one at a time and are placed again, while the others stay. */
static void replace_some(devsym__place_options options) {
    const devsym__placing *placing = &placings[below(PLACINGS)];
    devsym__place *kept = NEW(devsym__place, placing->count);
    for (size_t i = 0; i < placing->count; i++) {
        const devsym__placing one = {placing->blocks + i, placing->places + i, below(2)};
        devsym__unplace(pool, &one);
        kept[i] = placing->places[i];
    }
    options.has_placed = true;
    OK(devsym__place_blocks(pool, placings, PLACINGS, options));
    for (size_t i = 0; i < placing->count; i++) {
        REQUIRE(!kept[i].device || kept[i].device == placing->places[i].device);
    }
}

TEST(blocks_are_placed_apart_and_give_back_all_that_they_took) {
    open_pool();
    for (int round = 0; round < 120; round++) {
        devsym__tunable.min_parallel_items = round % 3 ? SIZE_MAX : 2;
        for (int i = 0; i < PLACINGS; i++) {
            placings[i] = random_placing(below(round % 2 ? 4 : 150));
        }
        const devsym__place_options options = {.tail_bytes = (uint8_t)below(2),
                                               .separates_lifetimes = below(2)};
        OK(devsym__place_blocks(pool, placings, PLACINGS, options));
        require_places(options.tail_bytes);
        replace_some(options);
        require_places(options.tail_bytes);
        unplace_all();
    }
    devsym__slabs_destroy(&pool->slabs);
}

TEST(a_placement_that_runs_out_of_memory_takes_none) {
    open_pool();
    for (int i = 0; i < PLACINGS; i++) {
        placings[i] = random_placing(100);
        ((devsym__block *)placings[i].blocks)[50].size_bytes = DEVSYM__MIN_LONE_BLOCK_BYTES;
    }
    const devsym__place_options options = {.separates_lifetimes = true};
    for (pool->slabs.max_bytes = DEVSYM__MIB;
         devsym__place_blocks(pool, placings, PLACINGS, options) != DEVSYM_OK;
         pool->slabs.max_bytes *= 2) {
        REQUIRE(used_bytes() == 0 && pool->slabs.was_full);
    }
    REQUIRE(pool->slabs.max_bytes > PLACINGS * DEVSYM__MIN_LONE_BLOCK_BYTES);
    require_places(0);
    unplace_all();
    devsym__slabs_destroy(&pool->slabs);
}
