/* The ready-made arrays and grids: shapes, indexing, spans and read-only views. */
#include "support/cases.h"

#include <devsym/grid.h>

#ifdef __cplusplus
extern "C" {
#endif
#include "base/array_types.h"
#ifdef __cplusplus
}
#endif

typedef struct {
    float real, imaginary;
} grids_complex;
DEVSYM_ARRAY_TYPE(grids_complex_array, grids_complex);

DEVSYM_GLOBAL(devsym_const_array_i16, grids_narrow);
DEVSYM_GLOBAL(grids_complex_array, grids_wide);
DEVSYM_GLOBAL(devsym_const_grid_i32, grids_in);
DEVSYM_GLOBAL(devsym_grid_i32, grids_out);

DEVSYM_KERNEL(widen, size_t i) {
    DEVSYM_AT(grids_wide, i).imaginary = DEVSYM_AT(grids_narrow, i);
}

/* Writes each element's indices into it, two decimal digits for each. */
DEVSYM_KERNEL(label, size_t number) {
    const devsym_shape shape = grids_out.shape;
    int64_t at[DEVSYM_MAX_RANK] = {0}, rest = (int64_t)number, code = 0;
    for (int d = 0; d < shape.rank; d++) {
        at[d] = shape.lower[d] + rest % shape.extent[d];
        rest /= shape.extent[d];
        code = 100 * code + at[d];
    }
    int32_t *element = shape.rank == 1   ? &DEVSYM_GRID_AT(grids_out, at[0])
                       : shape.rank == 2 ? &DEVSYM_GRID_AT(grids_out, at[0], at[1])
                       : shape.rank == 3 ? &DEVSYM_GRID_AT(grids_out, at[0], at[1], at[2])
                                         : &DEVSYM_GRID_AT(grids_out, at[0], at[1], at[2], at[3]);
    *element = (int32_t)code;
}

DEVSYM_KERNEL(add_one, size_t cell) {
    const int64_t i = (int64_t)cell / 7, j = (int64_t)cell % 7;
    DEVSYM_GRID_AT(grids_out, i, j) = DEVSYM_GRID_AT(grids_in, i, j) + 1;
}

static void label_all(void *data, devsym_shape shape) {
    devsym_grid_i32 grid = {(int32_t *)data, shape};
    OK(devsym_register(registry, "grids_out", DEVSYM_TYPE_OF(devsym_grid_i32), &grid));
    OK(devsym_upload_all(registry));
    DEVSYM_LAUNCH(label, devsym_shape_count(&shape));
    OK(devsym_download_all(registry));
    ck_assert_ptr_eq(grid.data, data);
    OK(devsym_release(registry, "grids_out"));
}

static void register_pair(devsym_const_grid_i32 *in, devsym_grid_i32 *out) {
    OK(devsym_register(registry, "grids_in", DEVSYM_TYPE_OF(devsym_const_grid_i32), in));
    OK(devsym_register(registry, "grids_out", DEVSYM_TYPE_OF(devsym_grid_i32), out));
    OK(devsym_upload_all(registry));
}

TEST(a_read_only_array_is_read_and_never_written_back) {
    enum {
        COUNT = 1001
    };
    int16_t *values = NEW(int16_t, COUNT);
    for (int i = 0; i < COUNT; i++) {
        values[i] = (int16_t)(500 - i);
    }
    devsym_const_array_i16 narrow = {values, COUNT};
    grids_complex_array wide = {NEW(grids_complex, COUNT), COUNT};
    OK(devsym_register(registry, "grids_narrow", DEVSYM_TYPE_OF(devsym_const_array_i16), &narrow));
    OK(devsym_register(registry, "grids_wide", DEVSYM_TYPE_OF(grids_complex_array), &wide));
    OK(devsym_upload_all(registry));
    memset(values, 0, COUNT * sizeof *values);
    DEVSYM_LAUNCH(widen, COUNT);
    OK(devsym_download_all(registry));
    for (int i = 0; i < COUNT; i++) {
        REQUIRE(wide.data[i].imaginary == (float)(500 - i) && values[i] == 0);
    }
}

TEST(dense_grids_have_the_layout_of_c_arrays) {
    int32_t line[9], plane[3][5], box[2][3][5], four[3][2][5][7];
    label_all(line, DEVSYM_SHAPE(-1, 7));
    label_all(plane, DEVSYM_SHAPE(0, 2, -3, 1));
    label_all(box, DEVSYM_SHAPE(1, 2, 1, 3, 10, 14));
    label_all(four, DEVSYM_SHAPE(-1, 1, 0, 1, 5, 9, -7, -1));
    for (int i = 0; i < 9; i++) {
        REQUIRE(line[i] == i - 1);
    }
    for (int n = 0; n < 3 * 2 * 5 * 7; n++) {
        const int i = n % 3, j = n % 2, k = n % 5, l = n % 7;
        REQUIRE(plane[i][k] == 100 * i + k - 3);
        REQUIRE(box[j][i][k] == 10000 * (j + 1) + 100 * (i + 1) + k + 10);
        REQUIRE(four[i][j][k][l] == 1000000 * (i - 1) + 10000 * j + 100 * (k + 5) + l - 7);
    }
}

TEST(negative_strides_reach_before_the_pointer) {
    int32_t memory[6][10] = {{0}};
    const devsym_shape upside_down = {2, {1, 0}, {4, 3}, {-10, 2}};
    label_all(&memory[4][3], upside_down);
    for (int n = 0; n < 60; n++) {
        const int row = n / 10, column = n % 10;
        const bool is_element = row >= 1 && row <= 4 && (column == 3 || column == 5 || column == 7);
        REQUIRE(memory[row][column] == (is_element ? 100 * (5 - row) + (column - 3) / 2 : 0));
    }
}

TEST(a_zero_stride_repeats_a_row_and_sends_it_once) {
    const int32_t row[7] = {1, 2, 3, 4, 5, 6, 7};
    int32_t result[5][7];
    memset(result, 0, sizeof result);
    devsym_const_grid_i32 in = {&row[6], {2, {0, 0}, {5, 7}, {0, -1}}};
    devsym_grid_i32 out = {(int32_t *)(void *)result, DEVSYM_SHAPE(0, 4, 0, 6)};
    register_pair(&in, &out);
    ck_assert_uint_eq(STAT(PAYLOAD_BYTES), sizeof row + sizeof result);
    DEVSYM_LAUNCH(add_one, 35);
    OK(devsym_download_all(registry));
    for (int n = 0; n < 35; n++) {
        REQUIRE(result[n / 7][n % 7] == 8 - n % 7);
    }
}

/* The first of three interleaved channels is a grid, and an array covers all three in row 1. */
typedef struct {
    devsym_grid_i32 channel;
    int32_t *row;
    devsym_array_i32 *others;
    int other_count;
} grids_image;

enum {
    ROW_COUNT = 9
};

DEVSYM_TYPE(grids_image, image) {
    DEVSYM_MEMBER(devsym_grid_i32, image->channel);
    DEVSYM_ARRAY(image->row, ROW_COUNT);
    DEVSYM_ARRAY_OF(devsym_array_i32, image->others, image->other_count);
}

static void download_a_range_of_a_channel(int rows, int other_count) {
    const int count = rows * ROW_COUNT, first = 2, end = count - 4;
    int32_t *pixels = new_sequence(count, 0);
    grids_image image = {{pixels, DEVSYM_SHAPE(0, rows - 1, 0, 2)},
                         pixels + ROW_COUNT,
                         NEW(devsym_array_i32, other_count + 1),
                         other_count};
    image.channel.shape.stride[0] = ROW_COUNT;
    image.channel.shape.stride[1] = 3;
    REGISTER_OBJECT("image", grids_image, &image);
    OK(devsym_upload_all(registry));
    memset(pixels, -1, count * sizeof *pixels);
    OK(devsym_download_range(registry, "image", pixels + first, (end - first) * sizeof *pixels));
    for (int i = 0; i < count; i++) {
        const bool is_owned = i % 3 == 0 || i / ROW_COUNT == 1;
        REQUIRE(pixels[i] == (is_owned && i >= first && i < end ? i : -1));
    }
    OK(devsym_release(registry, "image"));
}

TEST(a_range_leaves_the_gaps_of_a_grid_alone) {
    download_a_range_of_a_channel(4, 0);
    download_a_range_of_a_channel(4, 1000);
    download_a_range_of_a_channel(100000, 0);
}

TEST(a_grid_swaps_with_its_read_only_form) {
    devsym_const_grid_i32 in = {NEW(int32_t, 35), DEVSYM_SHAPE(0, 4, 0, 6)};
    devsym_grid_i32 out = {NEW(int32_t, 35), in.shape};
    register_pair(&in, &out);
    for (int step = 1; step <= 3; step++) {
        OK(devsym_swap(registry, "grids_in", "grids_out"));
        DEVSYM_LAUNCH(add_one, 35);
        OK(devsym_download_all(registry));
        ck_assert_int_eq(DEVSYM_GRID_AT(out, 4, 6), step);
    }
}

TEST(empty_grids_own_nothing) {
    devsym_const_grid_i32 in = {NULL, {0, {0}, {0}, {0}}};
    devsym_grid_i32 out = {NULL, DEVSYM_SHAPE(1, 5, 1, 0)};
    register_pair(&in, &out);
    ck_assert_uint_eq(STAT(PAYLOADS), 0);
    ck_assert_int_eq(devsym_shape_count(&in.shape), 0);
    ck_assert_int_eq(devsym_shape_count(&out.shape), 0);
}

TEST(senseless_shapes_are_refused) {
    const int64_t big = (int64_t)1 << 40;
    const devsym_shape shapes[] = {
        {5, {0}, {1, 1, 1, 1}, {1, 1, 1, 1}},
        {-1, {0}, {1}, {1}},
        {2, {0}, {-2, -2}, {1, 1}},
        {2, {0}, {0, -1}, {1, 1}},
        {1, {0}, {2}, {INT64_MIN}},
        {1, {0}, {big}, {big}},
        {2, {0}, {2, 2}, {INT64_MAX - 1, -2}},
        DEVSYM_SHAPE(5, 1),
        DEVSYM_SHAPE(1, big, 1, big),
    };
    devsym_grid_i32 grid = {NEW(int32_t, 1), shapes[0]};
    OK(devsym_register(registry, "grids_out", DEVSYM_TYPE_OF(devsym_grid_i32), &grid));
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        grid.shape = shapes[i];
        FAILS(devsym_upload_all(registry), DEVSYM_ERROR_DESCRIPTION, "data");
    }
}

TEST(the_library_recognises_only_the_ready_made_types) {
    const devsym__array_type *grid = devsym__array_type_of(DEVSYM_TYPE_OF(devsym_const_grid_f64));
    ck_assert(grid->is_grid && grid->is_read_only && grid->element == DEVSYM__ELEMENT_f64);
    ck_assert(grid->number_kind == DEVSYM__NUMBER_REAL && grid->element_bytes == 8);
    const devsym__array_type *array = devsym__array_type_of(DEVSYM_TYPE_OF(devsym_array_u16));
    ck_assert(!array->is_grid && !array->is_read_only && array->element == DEVSYM__ELEMENT_u16);
    ck_assert(array->number_kind == DEVSYM__NUMBER_UNSIGNED && array->element_bytes == 2);

    devsym_type namesake = *DEVSYM_TYPE_OF(devsym_array_u16);
    namesake.size_bytes += 8;
    ck_assert(!devsym__array_type_of(&namesake));
    ck_assert(!devsym__array_type_of(DEVSYM_TYPE_OF(grids_complex_array)));
}
