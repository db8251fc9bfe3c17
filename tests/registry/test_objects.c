/* Objects, kernel arguments, ranges, swaps and copies. */
#include "support/cases.h"

#include <stdio.h>

typedef struct {
    int step;
    int *data;
    int count;
    FILE *log;
    int result;
} simulation;

DEVSYM_TYPE(simulation, s) {
    DEVSYM_ARRAY(s->data, s->count);
    DEVSYM_HOST_ONLY(s->log);
}

#define SIM "objects_simulation"
DEVSYM_GLOBAL(simulation, objects_simulation);
DEVSYM_GLOBAL(int_array, objects_front);
DEVSYM_GLOBAL(int_array, objects_back);
DEVSYM_CONSTANT(int_array, objects_constant);

DEVSYM_KERNEL(add_by_value, size_t i, simulation s) {
    s.data[i] += s.step;
}

DEVSYM_KERNEL(add_by_pointer, size_t i, simulation *s) {
    s->data[i] += s->step;
    if (i == 0) {
        s->result = s->count;
    }
}

DEVSYM_KERNEL(front_to_back, size_t i) {
    objects_back.data[i] = objects_front.data[i] + 1;
}

DEVSYM_KERNEL(constant_to_front, size_t i) {
    objects_front.data[i] = objects_constant.data[i] + objects_constant.count;
}

static simulation *new_simulation(int count) {
    simulation *s = NEW(simulation, 1);
    s->step = 1;
    s->data = new_sequence(count, 0);
    s->count = count;
    s->log = stderr;
    return s;
}

/* On return the device's data counts up from 1 and its result is `count`; the host's are 0. */
static simulation *start_simulation(int count) {
    simulation *s = new_simulation(count);
    REGISTER(SIM, simulation, s);
    OK(devsym_upload(registry, SIM));
    simulation *device = (simulation *)device_address(SIM, NULL);
    DEVSYM_LAUNCH(add_by_pointer, count, device);
    return s;
}

SIZED_TEST(kernels_take_an_object_by_value_or_by_pointer) {
    simulation *s = new_simulation(n), value;
    REGISTER_OBJECT("object", simulation, s);
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(1, sizeof(int) * n);
    simulation *pointer = (simulation *)device_address("object", NULL);
    DEVSYM_LAUNCH(add_by_pointer, n, pointer);

    s->step = 20; /* a value has the host's scalars as they are now */
    const uint64_t calls = STAT(DEVICE_CALLS);
    OK(devsym_device_value(registry, "object", &value, sizeof value));
    REQUIRE(STAT(DEVICE_CALLS) == calls && !value.log);
    DEVSYM_LAUNCH(add_by_value, n, value);
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(s->data, n, 21) && s->result == n && s->step == 1);

    s->count = n / 2;
    OK(devsym_upload_all(registry));
    REQUIRE(device_address("object", NULL) == pointer);
}

TEST(device_pointers_cover_the_struct_and_its_payloads) {
    simulation *s = start_simulation(10);
    simulation *device = (simulation *)device_address(SIM, NULL);
    const int *data = FETCH(simulation, device, 1)->data;
    REQUIRE(device_address(SIM, s) == device && device_address(SIM, &s->count) == &device->count);
    REQUIRE(device_address(SIM, s->data + 4) == data + 4);
    REQUIRE(device_address(SIM, s->data + 10) == data + 10);

    void *out = NULL;
    FAILS(devsym_device_pointer(registry, SIM, WILD(int), &out), DEVSYM_ERROR_ARGUMENT, SIM);
    simulation *value = NEW(simulation, 1);
    FAILS(devsym_device_value(registry, SIM, value, sizeof *value - 1), DEVSYM_ERROR_TYPE, SIM);
    REQUIRE(!out && !value->data);
}

TEST(any_number_of_objects) {
    const int count = 2000;
    int *values = new_sequence(count, 0);
    char name[32];
    for (int i = 0; i < count; i++) {
        snprintf(name, sizeof name, "object %d", i); /* names are copied */
        REGISTER_OBJECT(name, int_array, new_slice(values + i, 1));
    }
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(count, sizeof(int) * count);
    REQUIRE(device_has_sequence("object 1234", 1, 1234));
    memset(values, 0, sizeof(int) * count);
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(values, count, 0));
    ck_assert_uint_le(STAT(DEVICE_CALLS), 40);
}

typedef struct {
    uint64_t calls, up_bytes, down_bytes;
} traffic;

static traffic traffic_now(void) {
    const traffic now = {STAT(DEVICE_CALLS), STAT(UPLOADED_BYTES), STAT(DOWNLOADED_BYTES)};
    return now;
}

static void require_one_copy(traffic before, uint64_t up_bytes, uint64_t down_bytes) {
    const traffic after = traffic_now();
    ck_assert_uint_eq(after.up_bytes - before.up_bytes, up_bytes);
    ck_assert_uint_eq(after.down_bytes - before.down_bytes, down_bytes);
    ck_assert_uint_eq(after.calls - before.calls, 1);
}

SIZED_TEST(one_scalar_moves_alone) {
    simulation *s = start_simulation(n);
    s->step = 9;
    traffic before = traffic_now();
    OK(devsym_upload_range(registry, SIM, &s->step, sizeof s->step));
    require_one_copy(before, sizeof s->step, 0);

    s->step = -1;
    before = traffic_now();
    OK(devsym_download_range(registry, SIM, &s->result, sizeof s->result));
    require_one_copy(before, 0, sizeof s->result);
    REQUIRE(s->result == n && s->step == -1 && is_sequence(s->data, n, 0));
    OK(devsym_download_all(registry));
    REQUIRE(s->step == 9 && is_sequence(s->data, n, 1));
}

SIZED_TEST(one_range_of_a_payload_moves_alone) {
    simulation *s = start_simulation(n);
    traffic before = traffic_now();
    OK(devsym_download_range(registry, SIM, s->data + 3, 10 * sizeof(int)));
    require_one_copy(before, 0, 10 * sizeof(int));
    REQUIRE(is_sequence(s->data, 3, 0) && is_sequence(s->data + 3, 10, 4));
    REQUIRE(is_sequence(s->data + 13, n - 13, 13));

    before = traffic_now();
    OK(devsym_upload_range(registry, SIM, s->data + 20, (n - 21) * sizeof(int)));
    ck_assert_uint_eq(STAT(UPLOADED_BYTES) - before.up_bytes, (n - 21) * sizeof(int));
    memset(s->data, 0, sizeof(int) * n);
    OK(devsym_download_range(registry, SIM, s->data, n * sizeof(int)));
    REQUIRE(is_sequence(s->data, 20, 1) && is_sequence(s->data + 20, n - 21, 20));
    REQUIRE(s->data[n - 1] == n && s->result == 0);
}

SIZED_TEST(the_whole_struct_as_a_range_means_only_the_scalars) {
    simulation *s = start_simulation(n);
    const int *host_data = s->data, *device_data = ON_DEVICE(SIM, s->data);
    OK(devsym_download_range(registry, SIM, s, sizeof *s));
    REQUIRE(s->result == n && s->data == host_data && s->log == stderr && s->data[0] == 0);
    s->step = 4;
    OK(devsym_upload_range(registry, SIM, s, sizeof *s));
    const simulation device = ON_DEVICE(SIM, *s);
    REQUIRE(device.step == 4 && device.data == device_data && !device.log);
    REQUIRE(is_sequence(FETCH(int, device_data, n), n, 1));
}

typedef struct {
    int before[511];
    int *data;
    int after[510];
} page;

DEVSYM_TYPE(page, p) {
    DEVSYM_ARRAY(p->data, 4);
}

TEST(a_page_with_a_pointer_attached_takes_few_copies) {
    page *p = NEW(page, 1);
    p->data = new_sequence(4, 0);
    REGISTER_OBJECT("page", page, p);
    OK(devsym_upload_all(registry));
    p->before[510] = p->after[0] = 6;
    const traffic before = traffic_now();
    OK(devsym_upload_range(registry, "page", p, sizeof *p));
    ck_assert_uint_le(STAT(DEVICE_CALLS) - before.calls, 2);
    ck_assert_uint_le(STAT(UPLOADED_BYTES) - before.up_bytes, sizeof *p + 256);
    const page *device = FETCH(page, device_address("page", NULL), 1);
    REQUIRE(device->before[510] == 6 && device->after[0] == 6);
    REQUIRE(is_sequence(FETCH(int, device->data, 4), 4, 0));
}

SIZED_TEST(a_range_over_a_table_of_pointers_skips_them) {
    ragged *table = new_ragged(n / 4);
    const size_t table_bytes = sizeof(int *) * table->rows;
    const int *host_row = table->row[2];
    REGISTER_OBJECT("table", ragged, table);
    OK(devsym_upload_all(registry));
    const int *device_row = ON_DEVICE("table", table->row[2]);
    OK(devsym_upload_range(registry, "table", table->row, table_bytes));
    OK(devsym_download_range(registry, "table", table->row, table_bytes));
    OK(devsym_download_range(registry, "table", (char *)&table->row[2] + 1, 4));
    REQUIRE(table->row[2] == host_row && ON_DEVICE("table", table->row[2]) == device_row);
}

TEST(a_count_in_a_range_may_change_within_its_extent) {
    simulation *s = start_simulation(10);
    s->count = 6;
    OK(devsym_upload_range(registry, SIM, &s->count, sizeof s->count));
    OK(devsym_download_all(registry));
    REQUIRE(s->count == 6 && is_sequence(s->data, 6, 1) && is_sequence(s->data + 6, 4, 6));

    SET_ON_DEVICE(SIM, s->count, 4);
    OK(devsym_download_range(registry, SIM, &s->count, sizeof s->count));
    ck_assert_int_eq(s->count, 4);
    OK(devsym_download_all(registry));
}

TEST(a_count_in_a_range_may_not_pass_its_extent) {
    simulation *s = start_simulation(10);
    s->count = 11;
    REQUIRE(devsym_upload_range(registry, SIM, &s->count, sizeof s->count) != DEVSYM_OK);
    REQUIRE(strstr(devsym_error_message(), "data") && ON_DEVICE(SIM, s->count) == 10);
    s->count = 10;
    SET_ON_DEVICE(SIM, s->count, 11);
    FAILS(devsym_download_range(registry, SIM, &s->count, sizeof s->count),
          DEVSYM_ERROR_DEVICE_DATA, "data");
    ck_assert_int_eq(s->count, 10);
}

TEST(a_range_outside_the_symbol_is_refused) {
    simulation *s = start_simulation(10);
    int_array *other = new_array(10, 0);
    REGISTER_OBJECT("other", int_array, other);
    OK(devsym_upload(registry, "other"));
    void *const starts[] = {s->data + 1, s, other->data, s->data};
    const size_t sizes[] = {10 * sizeof(int), sizeof *s + 1, sizeof(int), SIZE_MAX};
    for (int i = 0; i < 4; i++) {
        FAILS(devsym_upload_range(registry, SIM, starts[i], sizes[i]), DEVSYM_ERROR_ARGUMENT, SIM);
        FAILS(devsym_download_range(registry, SIM, starts[i], sizes[i]), DEVSYM_ERROR_ARGUMENT,
              SIM);
    }
    REQUIRE(is_sequence(s->data, 10, 0) && ON_DEVICE(SIM, s->data[1]) == 2);
}

SIZED_TEST(a_swap_copies_no_payload) {
    int_array *front = new_array(n, 0), *back = new_array(n + 1, 0);
    const int *first = front->data, *second = back->data;
    REGISTER("objects_front", int_array, front);
    REGISTER("objects_back", int_array, back);
    OK(devsym_upload_all(registry));
    const int *device_first = ON_DEVICE("objects_front", front->data);
    for (int step = 0; step < 3; step++) {
        DEVSYM_LAUNCH(front_to_back, n);
        const traffic before = traffic_now();
        OK(devsym_swap(registry, "objects_front", "objects_back"));
        ck_assert_uint_le(STAT(UPLOADED_BYTES) - before.up_bytes, 1024);
        ck_assert_uint_le(STAT(DOWNLOADED_BYTES) - before.down_bytes, 1024);
    }
    REQUIRE(front->data == second && front->count == n + 1 && back->data == first);
    REQUIRE(ON_DEVICE("objects_back", back->data) == device_first);
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(front->data, n, 3) && is_sequence(back->data, n, 2));
    OK(devsym_release(registry, "objects_front"));
    REQUIRE_PAYLOADS(1, sizeof(int) * n);
    REQUIRE(device_has_sequence("objects_back", n, 2));
}

TEST(a_swap_keeps_what_kernels_wrote_in_the_structs) {
    simulation *s = start_simulation(10), *other = new_simulation(3);
    REGISTER_OBJECT("other", simulation, other);
    OK(devsym_upload(registry, "other"));
    OK(devsym_swap(registry, SIM, "other"));
    OK(devsym_download_all(registry));
    REQUIRE(other->result == 10 && is_sequence(other->data, 10, 1));
    REQUIRE(s->result == 0 && s->count == 3);
}

TEST(a_constant_takes_swaps_and_ranges) {
    int_array *front = new_array(8, 0), *constant = new_array(8, 50);
    REGISTER("objects_front", int_array, front);
    REGISTER("objects_constant", int_array, constant);
    OK(devsym_upload_all(registry));
    OK(devsym_swap(registry, "objects_front", "objects_constant"));
    constant->count = 5;
    OK(devsym_upload_range(registry, "objects_constant", constant, sizeof *constant));
    DEVSYM_LAUNCH(constant_to_front, 5);
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(front->data, 5, 5) && is_sequence(front->data + 5, 3, 55));
}

TEST(a_swap_needs_the_same_layout) {
    simulation *s = start_simulation(10);
    REGISTER_OBJECT("array", int_array, new_array(3, 0));
    OK(devsym_upload(registry, "array"));
    FAILS(devsym_swap(registry, SIM, "array"), DEVSYM_ERROR_TYPE, "array");
    REQUIRE(s->count == 10 && device_has_sequence("array", 3, 0));
}

SIZED_TEST(a_copy_needs_no_host_struct_and_outlives_the_registry) {
    const int rows = n / 2;
    ragged *table = new_ragged(rows);
    table->row[3] = table->row[2] + 1; /* an overlap, which the copy keeps */
    REGISTER_OBJECT("table", ragged, table);
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("table", table->rows, rows - 1);
    SET_ON_DEVICE("table", table->row[0][0], -5);
    memset(table->row[0], 0x5A, sizeof(int) * ROW_STRIDE * rows);
    memset(table->row, 0x5A, sizeof(int *) * rows);
    memset(table, 0x5A, sizeof *table);

    void *out;
    OK(devsym_download_copy(registry, "table", &out));
    reopen_registry(NULL);
    const ragged *copy = (const ragged *)out;
    REQUIRE(copy->rows == rows - 1 && copy->row[0][0] == -5 && copy->row[3] == copy->row[2] + 1);
    for (int i = 4; i < copy->rows; i++) {
        REQUIRE(copy->length[i] == 1 + i % 3);
        REQUIRE(is_sequence(copy->row[i], copy->length[i], i * ROW_STRIDE));
    }
    devsym_free_copy(out);
    devsym_free_copy(NULL);
}
