/* The checked build. This file is compiled without -rdc. */
#define DEVSYM_CHECKED
#include "support/harness.h"

#include <devsym/grid.h>
#include <stdio.h>

enum {
    COUNT = 1001,
    GUARDED = COUNT + 2,
    GUARD = -7
};

DEVSYM_GLOBAL(devsym_array_i32, checked_array);
DEVSYM_GLOBAL(devsym_array_i32, checked_guarded);
DEVSYM_GLOBAL(devsym_grid_f64, checked_grid);

DEVSYM_KERNEL(count_from, size_t i, int64_t first) {
    DEVSYM_AT(checked_array, first + (int64_t)i) = (int32_t)i;
}
static const int count_from_line = __LINE__ - 2;

DEVSYM_KERNEL(read_once, size_t i, int64_t index) {
    DEVSYM_AT(checked_guarded, i) = DEVSYM_AT(checked_array, index++);
    DEVSYM_AT(checked_guarded, 1) = (int32_t)index;
}

DEVSYM_KERNEL(mark, size_t i, int64_t row, int64_t column) {
    DEVSYM_GRID_AT(checked_grid, row, column) += 1 + (double)i;
}

DEVSYM_KERNEL(mark_in_3d, size_t i) {
    DEVSYM_GRID_AT(checked_grid, 0, 0, i) = 1;
}

static devsym_array_i32 array, guarded;
static devsym_grid_f64 grid;

/* `guarded` shares the array's payload, and has one more element at each end. */
static void upload_all(void) {
    const devsym_array_i32 whole = {NEW(int32_t, GUARDED), GUARDED};
    const devsym_array_i32 inside = {whole.data + 1, COUNT};
    const devsym_grid_f64 field = {NEW(double, 6 * 5), DEVSYM_SHAPE(0, 5, -1, 3)};
    guarded = whole;
    array = inside;
    grid = field;
    guarded.data[0] = guarded.data[GUARDED - 1] = GUARD;
    OK(devsym_register(registry, "checked_array", DEVSYM_TYPE_OF(devsym_array_i32), &array));
    OK(devsym_register(registry, "checked_guarded", DEVSYM_TYPE_OF(devsym_array_i32), &guarded));
    OK(devsym_register(registry, "checked_grid", DEVSYM_TYPE_OF(devsym_grid_f64), &grid));
    OK(devsym_upload_all(registry));
}

#define REPORTS(text) FAILS(devsym_check_kernels(registry), DEVSYM_ERROR_DEVICE_DATA, text)

TEST(an_index_out_of_range_is_reported_once_and_writes_nothing) {
    upload_all();
    char expected[128];
    (void)snprintf(expected, sizeof expected,
                   "test_checked.c:%d: index 1001 of checked_array is outside 0..1000",
                   count_from_line);
    DEVSYM_LAUNCH(count_from, COUNT + 1, 0);
    REPORTS(expected);
    OK(devsym_check_kernels(registry));
    DEVSYM_LAUNCH(count_from, 1, -1);
    REPORTS("index -1 of checked_array");

    OK(devsym_download_all(registry));
    ck_assert(guarded.data[0] == GUARD && guarded.data[GUARDED - 1] == GUARD);
    for (int i = 0; i < COUNT; i++) {
        REQUIRE(array.data[i] == i);
    }
}

TEST(wild_indices_are_counted_and_leave_the_context_usable) {
    upload_all();
    DEVSYM_LAUNCH(count_from, 5000, (int64_t)1 << 50);
    REPORTS("(the first of 5000 faults)");
    DEVSYM_LAUNCH(count_from, COUNT, 0);
    OK(devsym_check_kernels(registry));
    OK(devsym_download_all(registry));
    ck_assert_int_eq(array.data[COUNT - 1], COUNT - 1);
}

TEST(a_bad_read_is_reported_and_its_index_is_evaluated_once) {
    upload_all();
    DEVSYM_LAUNCH(read_once, 1, array.count);
    REPORTS("index 1001 of checked_array");
    OK(devsym_download_all(registry));
    ck_assert_int_ne(guarded.data[0], GUARD);
    ck_assert_int_eq(guarded.data[1], COUNT + 1);
}

TEST(each_dimension_of_a_grid_is_checked) {
    upload_all();
    DEVSYM_LAUNCH(mark, 1, 0, -1);
    DEVSYM_LAUNCH(mark, 1, 5, 3);
    OK(devsym_check_kernels(registry));
    DEVSYM_LAUNCH(mark, 1, 2, 4); /* still inside the payload */
    REPORTS("index 4 of checked_grid is outside -1..3 in dimension 1");
    DEVSYM_LAUNCH(mark, 1, INT64_MIN, 0);
    REPORTS("outside 0..5 in dimension 0");
    DEVSYM_LAUNCH(mark_in_3d, 1);
    REPORTS("checked_grid has rank 2 but is given 3 indices");
    OK(devsym_download_all(registry));
    for (int i = 0; i < 30; i++) {
        REQUIRE(grid.data[i] == (i == 0 || i == 29));
    }
}

TEST(a_global_that_was_never_uploaded_is_empty) {
    DEVSYM_LAUNCH(count_from, 1, 0);
    REPORTS("index 0 of checked_array, which is empty");
    DEVSYM_LAUNCH(mark, 1, 0, 0);
    REPORTS("checked_grid has rank 0");
}

TEST(host_code_is_checked_too) {
    float values[3] = {0};
    const devsym_array_f32 an_array_with_a_name_that_is_far_too_long_to_be_kept_whole_in_a_fault = {
        values, 2};
    DEVSYM_AT(an_array_with_a_name_that_is_far_too_long_to_be_kept_whole_in_a_fault, 2) = 1;
    REPORTS("kept_whole_in_a_fault is outside 0..1");
    ck_assert(values[2] == 0);
    FAILS(devsym_check_kernels(NULL), DEVSYM_ERROR_ARGUMENT, "registry");
}
