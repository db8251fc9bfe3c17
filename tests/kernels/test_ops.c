/* What the operations of <devsym/ops.h> compute, against plain loops in long double. */
#include "support/harness.h"

#include <devsym/ops.h>
#include <math.h>

typedef struct {
    const devsym_type *array, *const_array;
    size_t size_bytes;
    bool is_signed;
    long double (*get)(const void *data, int64_t i);
    void (*set)(void *data, int64_t i, int value);
} element_type;

#define ACCESSORS(suffix, T)                                       \
    static long double get_##suffix(const void *data, int64_t i) { \
        return (long double)((const T *)data)[i];                  \
    }                                                              \
    static void set_##suffix(void *data, int64_t i, int value) {   \
        ((T *)data)[i] = (T)value;                                 \
    }
DEVSYM__ELEMENT_TYPES(ACCESSORS)

enum {
    GUARD = 101
};

static void register_and_upload(const devsym_type *target_type, void *target,
                                const devsym_type *source_type, void *source) {
    const char *const names[] = {"target", "source"};
    OK(devsym_register_object(registry, "target", target_type, target));
    OK(devsym_register_object(registry, "source", source_type, source));
    OK(devsym_upload_list(registry, names, 2));
}

static void check_reductions(const char *name, long double sum, long double least,
                             long double most) {
    long double results[3] = {0};
    OK(devsym_sum(registry, name, &results[0], NULL));
    OK(devsym_min(registry, name, &results[1], NULL));
    OK(devsym_max(registry, name, &results[2], NULL));
    REQUIRE(results[0] == sum && results[1] == least && results[2] == most);
}

/* Whether the target is `offset + factor * source`, and what lies round it is untouched. */
static void check_line(const element_type *type, const devsym_array_u8 *whole, int64_t first,
                       const devsym_array_u8 *source, int offset, int factor) {
    OK(devsym_download(registry, "whole"));
    for (int64_t i = -first; i < whole->count - first; i++) {
        const bool is_inside = i >= 0 && i < source->count;
        REQUIRE(type->get(whole->data, first + i) ==
                (is_inside ? offset + factor * type->get(source->data, i) : (int)GUARD));
    }
}

/* The target starts `first` elements into "whole", and the source `source_first` into its block. */
static void check_arrays(const element_type *type, int64_t count, int64_t first,
                         int64_t source_first) {
    const size_t size_bytes = (size_t)(count + 40) * type->size_bytes;
    devsym_array_u8 whole = {(uint8_t *)test_allocate(size_bytes, 16), count + 40};
    devsym_array_u8 source_block = {(uint8_t *)test_allocate(size_bytes, 16), count + 40};
    devsym_array_u8 target = {whole.data + first * type->size_bytes, count};
    devsym_array_u8 source = {source_block.data + source_first * type->size_bytes, count};
    long double sum = 0, least = INFINITY, most = -INFINITY;
    uint64_t state = (uint64_t)count;
    for (int64_t i = 0; i < whole.count; i++) {
        type->set(whole.data, i, GUARD);
        type->set(source_block.data, i, GUARD);
    }
    for (int64_t i = 0; i < count; i++) {
        const int value = (int)(test_random(&state) % 30) + (type->is_signed ? -20 : 1);
        type->set(source.data, i, value);
        sum += value;
        least = fminl(least, value);
        most = fmaxl(most, value);
    }
    OK(devsym_register_object(registry, "whole", type->array, &whole));
    OK(devsym_register_object(registry, "source_block", type->array, &source_block));
    OK(devsym_register_object(registry, "target", type->array, &target));
    OK(devsym_register_object(registry, "source", type->const_array, &source));
    OK(devsym_upload_all(registry));

    check_reductions("source", sum, least, most);
    OK(devsym_fill(registry, "target", 7, NULL));
    check_line(type, &whole, first, &source, 7, 0);
    OK(devsym_scale_add(registry, "target", 3, "source", NULL));
    check_line(type, &whole, first, &source, 7, 3);
    OK(devsym_copy(registry, "target", "source", NULL));
    check_line(type, &whole, first, &source, 0, 1);
    OK(devsym_scale_add(registry, "target", 1, "target", NULL));
    check_line(type, &whole, first, &source, 0, 2);
    OK(devsym_release_list(registry, NULL, 0));
}

#define TYPE_ENTRY(suffix, T)                     \
    {DEVSYM_TYPE_OF(devsym_array_##suffix),       \
     DEVSYM_TYPE_OF(devsym_const_array_##suffix), \
     sizeof(T),                                   \
     (long double)(T)-1 < 0,                      \
     get_##suffix,                                \
     set_##suffix},

TEST(every_operation_works_on_every_element_type_at_any_alignment) {
    const element_type types[] = {DEVSYM__ELEMENT_TYPES(TYPE_ENTRY)};
    const int64_t counts[] = {1, 3, 17, 1001, 20011};
    for (size_t t = 0; t < sizeof types / sizeof *types; t++) {
        for (size_t c = 0; c < sizeof counts / sizeof *counts; c++) {
            check_arrays(&types[t], counts[c], 16, 0);
            check_arrays(&types[t], counts[c], 3, 19);
            check_arrays(&types[t], counts[c], 2, 1);
        }
    }
}

SLOW_TEST(arrays_may_have_many_elements_for_each_thread) {
    const element_type types[] = {TYPE_ENTRY(i64, int64_t)};
    check_arrays(types, 1500007, 1, 3);
    check_arrays(types, 1500007, 1, 2);
}

/* A grid inside `block` with these extents, and a random order, direction and spacing of axes. */
static devsym_grid_i32 random_view(int32_t *block, const devsym_shape *extents, uint64_t *state) {
    devsym_grid_i32 grid = {block, *extents};
    const int64_t turn = (int64_t)(test_random(state) % 4);
    int64_t stride = 1 + (int64_t)(test_random(state) % 2);
    for (int64_t k = 0; k < extents->rank; k++) {
        const int64_t d = (k + turn) % extents->rank;
        const bool runs_backwards = test_random(state) % 3 == 0;
        grid.shape.lower[d] = (int64_t)(test_random(state) % 7) - 3;
        grid.shape.stride[d] = runs_backwards ? -stride : stride;
        grid.data += runs_backwards ? stride * (extents->extent[d] - 1) : 0;
        stride = stride * extents->extent[d] + (int64_t)(test_random(state) % 2);
    }
    return grid;
}

static int32_t *element_number(const devsym_grid_i32 *grid, int64_t number) {
    int32_t *element = grid->data;
    for (int64_t d = 0; d < grid->shape.rank; d++) {
        element += number % grid->shape.extent[d] * grid->shape.stride[d];
        number /= grid->shape.extent[d];
    }
    return element;
}

enum {
    BLOCK = 8000 /* elements; room for any random view */
};

static devsym_shape random_extents(uint64_t *state) {
    const uint64_t most[] = {3000, 50, 12, 6};
    devsym_shape shape = DEVSYM_SHAPE(0, 0);
    shape.rank = 1 + (int64_t)(test_random(state) % 4);
    for (int d = 0; d < shape.rank; d++) {
        shape.extent[d] = 1 + (int64_t)(test_random(state) % most[shape.rank - 1]);
    }
    return shape;
}

static devsym_array_i32 both_halves;

/* Uploads two blocks of random numbers with the views into them, and returns a copy of the blocks.
 */
static int32_t *upload_views(devsym_grid_i32 *target, devsym_grid_i32 *source, uint64_t *state) {
    int32_t *copy = NEW(int32_t, 2 * BLOCK);
    for (int i = 0; i < 2 * BLOCK; i++) {
        copy[i] = both_halves.data[i] = (int32_t)(test_random(state) % 2001) - 1000;
    }
    OK(devsym_register_object(registry, "whole", DEVSYM_TYPE_OF(devsym_array_i32), &both_halves));
    OK(devsym_register_object(registry, "target", DEVSYM_TYPE_OF(devsym_grid_i32), target));
    OK(devsym_register_object(registry, "source", DEVSYM_TYPE_OF(devsym_grid_i32), source));
    OK(devsym_upload_all(registry));
    return copy;
}

static void check_blocks(const int32_t *expected) {
    OK(devsym_download(registry, "whole"));
    REQUIRE(memcmp(both_halves.data, expected, sizeof *expected * 2 * BLOCK) == 0);
    OK(devsym_release_list(registry, NULL, 0));
}

static int32_t *new_blocks(void) {
    both_halves.count = (int64_t)2 * BLOCK;
    return both_halves.data = NEW(int32_t, both_halves.count);
}

TEST(grids_pair_their_elements_by_position_whatever_their_bounds_and_strides) {
    int32_t *const blocks = new_blocks();
    uint64_t state = 5;
    for (int round = 0; round < 240; round++) {
        const devsym_shape extents = random_extents(&state);
        devsym_grid_i32 target = random_view(blocks, &extents, &state);
        devsym_grid_i32 source = random_view(blocks + BLOCK, &extents, &state);
        int32_t *expected = upload_views(&target, &source, &state);
        long double sum = 0, least = INFINITY, most = -INFINITY;
        for (int64_t i = 0; i < devsym_shape_count(&extents); i++) {
            const int32_t from = *element_number(&source, i);
            int32_t *to = expected + (element_number(&target, i) - blocks);
            *to = round % 3 == 0 ? -5 : round % 3 == 1 ? from : *to - 2 * from;
            sum += from;
            least = fminl(least, from);
            most = fmaxl(most, from);
        }
        check_reductions("source", sum, least, most);
        OK(round % 3 == 0   ? devsym_fill(registry, "target", -5, NULL)
           : round % 3 == 1 ? devsym_copy(registry, "target", "source", NULL)
                            : devsym_scale_add(registry, "target", -2, "source", NULL));
        check_blocks(expected);
    }
}

TEST(a_shifted_view_is_refused_exactly_if_it_shares_an_element) {
    int32_t *const blocks = new_blocks();
    uint64_t state = 9;
    int refusals = 0;
    for (int round = 0; round < 200; round++) {
        const devsym_shape extents = random_extents(&state);
        const int64_t count = devsym_shape_count(&extents);
        devsym_grid_i32 target = random_view(blocks, &extents, &state), source = target;
        source.data += 1 + test_random(&state) % (uint64_t)(2 * count + 3);
        int32_t *expected = upload_views(&target, &source, &state);
        bool *is_target = NEW(bool, 2 * BLOCK), collides = false;
        for (int64_t i = 0; i < count; i++) {
            is_target[element_number(&target, i) - blocks] = true;
        }
        for (int64_t i = 0; i < count; i++) {
            collides |= is_target[element_number(&source, i) - blocks];
        }
        for (int64_t i = 0; i < count && !collides; i++) {
            expected[element_number(&target, i) - blocks] = *element_number(&source, i);
        }
        REQUIRE(devsym_copy(registry, "target", "source", NULL) ==
                (collides ? DEVSYM_ERROR_ARGUMENT : DEVSYM_OK));
        refusals += collides;
        check_blocks(expected);
    }
    ck_assert(refusals > 20 && refusals < 180);
}

TEST(a_source_may_repeat_its_elements_and_a_target_may_not) {
    float row[3] = {1, 2, 4}, cells[6] = {0};
    devsym_grid_f32 target = {cells, DEVSYM_SHAPE(0, 1, 0, 2)}, source = {row, target.shape};
    source.shape.stride[0] = 0;
    register_and_upload(DEVSYM_TYPE_OF(devsym_grid_f32), &target, DEVSYM_TYPE_OF(devsym_grid_f32),
                        &source);
    FAILS(devsym_copy(registry, "source", "target", NULL), DEVSYM_ERROR_ARGUMENT, "strides");
    OK(devsym_copy(registry, "target", "source", NULL));
    check_reductions("source", 14, 1, 4);
    OK(devsym_download(registry, "target"));
    ck_assert(cells[0] == 1 && cells[2] == 4 && cells[3] == 1 && cells[5] == 4);
}

TEST(integers_are_exact_and_wrap) {
    uint64_t naturals[3] = {UINT64_MAX, 2, UINT64_MAX - 4};
    int64_t integers[3] = {INT64_MIN, INT64_MAX - 1, 0};
    devsym_array_u64 target = {naturals, 3};
    devsym_array_i64 source = {integers, 3};
    register_and_upload(DEVSYM_TYPE_OF(devsym_array_u64), &target, DEVSYM_TYPE_OF(devsym_array_i64),
                        &source);
    check_reductions("target", UINT64_MAX - 3, 2, UINT64_MAX);
    check_reductions("source", -2, INT64_MIN, INT64_MAX - 1);
    OK(devsym_fill(registry, "target", UINT64_MAX - 1, NULL));
    OK(devsym_scale_add(registry, "source", 1, "source", NULL));
    OK(devsym_download_all(registry));
    ck_assert(naturals[2] == UINT64_MAX - 1 && integers[0] == 0 && integers[1] == -4);
}

TEST(reals_round_once_and_are_summed_in_double) {
    float sums[3] = {-1, 0x1p30F, 1}, terms[3] = {1 + 0x1p-13F, 0, 0};
    devsym_array_f32 target = {sums, 3}, source = {terms, 3};
    register_and_upload(DEVSYM_TYPE_OF(devsym_array_f32), &target, DEVSYM_TYPE_OF(devsym_array_f32),
                        &source);
    OK(devsym_scale_add(registry, "target", 1 - 0x1p-13, "source", NULL));
    long double sum = 0;
    OK(devsym_fill(registry, "source", 0.1L, NULL));
    OK(devsym_download_all(registry));
    ck_assert(sums[0] == -0x1p-26F && terms[1] == 0.1F);
    sums[0] = 1;
    OK(devsym_upload(registry, "target"));
    OK(devsym_sum(registry, "target", &sum, NULL));
    ck_assert(sum == 0x1p30L + 2);
}

TEST(one_nan_anywhere_makes_every_reduction_nan) {
    devsym_array_f64 array = {NEW(double, 5003), 5003};
    OK(devsym_register_object(registry, "array", DEVSYM_TYPE_OF(devsym_array_f64), &array));
    for (int64_t at = 0; at < array.count; at += 2501) {
        long double results[3] = {0};
        array.data[at] = NAN;
        OK(devsym_upload(registry, "array"));
        OK(devsym_sum(registry, "array", &results[0], NULL));
        OK(devsym_min(registry, "array", &results[1], NULL));
        OK(devsym_max(registry, "array", &results[2], NULL));
        ck_assert(isnan(results[0]) && isnan(results[1]) && isnan(results[2]));
        array.data[at] = 0;
    }
    OK(devsym_fill(registry, "array", -INFINITY, NULL));
    check_reductions("array", -INFINITY, -INFINITY, -INFINITY);
}

TEST(empty_operands_have_a_sum_but_no_minimum) {
    devsym_array_f32 target = {NULL, 0};
    devsym_grid_f32 source = {NULL, DEVSYM_SHAPE(1, 0)};
    register_and_upload(DEVSYM_TYPE_OF(devsym_array_f32), &target, DEVSYM_TYPE_OF(devsym_grid_f32),
                        &source);
    long double result = 9;
    OK(devsym_fill(registry, "target", 1, NULL));
    OK(devsym_copy(registry, "target", "source", NULL));
    FAILS(devsym_min(registry, "target", &result, NULL), DEVSYM_ERROR_ARGUMENT, "no elements");
    FAILS(devsym_max(registry, "source", &result, NULL), DEVSYM_ERROR_ARGUMENT, "no elements");
    ck_assert(result == 9);
    OK(devsym_sum(registry, "source", &result, NULL));
    ck_assert(result == 0);
}
