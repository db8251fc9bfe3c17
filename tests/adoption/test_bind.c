/* DEVSYM_BIND_VALUE, DEVSYM_BIND_ARRAY and DEVSYM_BIND. */
#include "support/device_memory.h"
#include "support/paths.h"

#include <devsym/snapshot.h>

typedef struct {
    int steps;
    double rate;
} bind_settings;

static DEVSYM__CONSTANT int bind_table[2][3];
static DEVSYM__CONSTANT bind_settings bind_setup;
static DEVSYM__DEVICE int bind_total;
static DEVSYM__DEVICE int bind_untouched = 41;
static DEVSYM__CONSTANT const int *bind_in;
static DEVSYM__DEVICE int *bind_out, *bind_work;
static DEVSYM__CONSTANT int_array bind_list;
DEVSYM_GLOBAL(int_array, bind_known);

DEVSYM_KERNEL(bind_compute, size_t i) {
    bind_out[i] = bind_in[i] * bind_table[1][2] + bind_setup.steps;
    bind_list.data[i] += 1;
    if (i == 0) {
        bind_total += bind_list.count;
    }
}

DEVSYM_KERNEL(bind_add, size_t i, int amount) {
    bind_out[i] += amount;
}

DEVSYM_KERNEL(bind_set_total, size_t i, int value) {
    bind_total = value + (int)i;
}

DEVSYM_KERNEL(bind_accumulate, size_t i) {
    bind_out[i] = ++bind_work[i];
}

PATH_TEST(bound_globals_of_every_form_go_up_in_one_call) {
    static const int table[2][3] = {{0, 0, 0}, {0, 0, 10}};
    const bind_settings setup = {7, 0.5};
    int total = 100, *in = new_sequence(SMALL_SIZE, 1), *out = NEW(int, SMALL_SIZE);
    int_array *list = new_array(SMALL_SIZE, 5);
    OK(DEVSYM_BIND_VALUE(registry, bind_table, &table));
    OK(DEVSYM_BIND_VALUE(registry, bind_setup, &setup));
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &total));
    OK(DEVSYM_BIND_ARRAY(registry, bind_in, in, SMALL_SIZE));
    OK(DEVSYM_BIND_ARRAY(registry, bind_out, out, SMALL_SIZE, DEVSYM_OUTPUT));
    OK(DEVSYM_BIND(registry, int_array, bind_list, list));
    ck_assert_uint_eq(STAT(UPLOADED_BYTES), 0);
    OK(path_upload());
    DEVSYM_LAUNCH(bind_compute, SMALL_SIZE);
    in[0] = -1;
    OK(path_download());
    for (int i = 0; i < SMALL_SIZE; i++) {
        REQUIRE(out[i] == 10 * (i + 1) + 7);
    }
    REQUIRE(total == 100 + SMALL_SIZE && in[0] == -1 && is_sequence(list->data, SMALL_SIZE, 6));
    OK(devsym_release(registry, "bind_table"));
}

PATH_TEST(a_bound_value_comes_back_without_an_upload) {
    int total = 0, other = 0;
    DEVSYM_LAUNCH(bind_set_total, 1, 12);
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &total));
    OK(path_download());
    DEVSYM_LAUNCH(bind_set_total, 1, 13);
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &other));
    OK(path_download());
    REQUIRE(total == 12 && other == 13 && STAT(UPLOADED_BYTES) == 0);
}

TEST(a_release_leaves_a_global_that_was_only_read) {
    for (int i = 0; i < 3; i++) {
        int value = 0;
        OK(DEVSYM_BIND_VALUE(registry, bind_untouched, &value));
        OK(devsym_download_all(registry));
        ck_assert_int_eq(value, 41);
        OK(i == 0 ? devsym_release(registry, "bind_untouched") : DEVSYM_OK);
        reopen_registry(NULL);
    }
}

TEST(a_release_zeroes_a_global_that_was_written) {
    int total = 9;
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &total));
    OK(devsym_upload_all(registry));
    release_all();
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &total));
    OK(devsym_download_all(registry));
    ck_assert_int_eq(total, 0);
}

PATH_TEST(a_const_host_object_is_never_written) {
    static const int constant = 3, constants[2] = {4, 5};
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &constant));
    OK(DEVSYM_BIND_ARRAY(registry, bind_out, constants, 2));
    OK(path_upload());
    DEVSYM_LAUNCH(bind_set_total, 1, 8);
    DEVSYM_LAUNCH(bind_add, 2, 1);
    OK(path_download());

    /* The same memory, first as const and then not. */
    int total = 1, values[2] = {1, 2};
    OK(DEVSYM_BIND_VALUE(registry, bind_total, (const int *)&total));
    OK(DEVSYM_BIND_ARRAY(registry, bind_out, (const int *)values, 2));
    OK(path_upload());
    DEVSYM_LAUNCH(bind_set_total, 1, 8);
    DEVSYM_LAUNCH(bind_add, 2, 1);
    OK(path_download());
    REQUIRE(total == 1 && values[1] == 2);
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &total));
    OK(DEVSYM_BIND_ARRAY(registry, bind_out, values, 2));
    OK(path_upload());
    DEVSYM_LAUNCH(bind_set_total, 1, 8);
    DEVSYM_LAUNCH(bind_add, 2, 1);
    OK(path_download());
    REQUIRE(total == 8 && values[1] == 3);
}

typedef struct {
    int steps, storage[4];
    int *values;
} bind_buffered;
DEVSYM_TYPE(bind_buffered, b) {
    DEVSYM_ARRAY(b->values, 2);
}
static DEVSYM__DEVICE bind_buffered bind_buffer;
static DEVSYM__DEVICE int bind_row[4];

PATH_TEST(a_writable_array_inside_its_const_struct_comes_back) {
    bind_buffered *host = NEW(bind_buffered, 1);
    host->values = host->storage + 1;
    OK(DEVSYM_BIND(registry, bind_buffered, bind_buffer, (const bind_buffered *)host));
    OK(path_upload());
    SET_ON_DEVICE("bind_buffer", host->steps, 9);
    fill_on_device((int *)device_address("bind_buffer", host->storage), 4, 7);
    OK(path_download());
    REQUIRE(host->steps == 0 && host->values == host->storage + 1);
    REQUIRE(host->storage[0] == 0 && is_filled(host->values, 2, 7) && host->storage[3] == 0);
}

PATH_TEST(a_writable_array_inside_another_symbols_const_value_comes_back) {
    static int row[4];
    fill(row, 4, 1);
    OK(DEVSYM_BIND_VALUE(registry, bind_row, (const int(*)[4]) & row));
    OK(DEVSYM_BIND_ARRAY(registry, bind_out, row + 1, 2));
    OK(path_upload());
    SET_ON_DEVICE("bind_row", row[0], 9);
    DEVSYM_LAUNCH(bind_add, 2, 4);
    OK(path_download());
    REQUIRE(row[0] == 1 && is_filled(row + 1, 2, 5) && row[3] == 1);

    /* The same host memory again, with a device copy of its own. */
    OK(devsym_release(registry, "bind_row"));
    OK(devsym_upload(registry, "bind_out"));
    OK(DEVSYM_BIND_VALUE(registry, bind_row, (const int(*)[4]) & row));
    DEVSYM_LAUNCH(bind_add, 2, 4);
    OK(path_download());
    REQUIRE(row[0] == 1 && is_filled(row + 1, 2, 9) && row[3] == 1);
}

TEST(no_call_writes_a_const_struct) {
    int_array *list = new_array(4, 0), *other = new_array(4, 10);
    OK(DEVSYM_BIND(registry, int_array, bind_known, (const int_array *)list));
    REGISTER_OBJECT("other", int_array, other);
    OK(devsym_upload_all(registry));
    const char *before = REMEMBER(list, 1);
    FAILS(devsym_swap(registry, "other", "bind_known"), DEVSYM_ERROR_ARGUMENT, "const");
    add_on_device(device_address("bind_known", list->data), 4, 1);
    OK(devsym_download(registry, "bind_known"));
    REQUIRE(is_sequence(list->data, 4, 1));
    SET_ON_DEVICE("bind_known", list->count, 2);
    (void)devsym_download_range(registry, "bind_known", &list->count, sizeof list->count);
    (void)devsym_download(registry, "bind_known");
    REQUIRE(IS_AS_REMEMBERED(list, 1, before));
}

static devsym_status bind_output(int *host, int count) {
    return DEVSYM_BIND_ARRAY(registry, bind_out, host, count);
}

PATH_TEST(binding_again_replaces_the_host_side_and_keeps_one_reference) {
    int *first = new_sequence(8, 0), *second = new_sequence(20, 100);
    for (int count = 4; count <= 8; count += 4) {
        OK(bind_output(first, count));
        OK(path_upload());
        REQUIRE_PAYLOADS(1, count * sizeof(int));
    }
    DEVSYM_LAUNCH(bind_add, 8, 1);
    OK(DEVSYM_BIND_ARRAY(registry, bind_out, first, 8));
    OK(path_download());
    REQUIRE(is_sequence(first, 8, 1));

    OK(bind_output(second, 20));
    FAILS(path_download(), DEVSYM_ERROR_SHAPE, "bind_out");
    OK(path_upload());
    DEVSYM_LAUNCH(bind_add, 20, 1);
    OK(path_download());
    REQUIRE(is_sequence(first, 8, 1) && is_sequence(second, 20, 101));
    OK(devsym_release(registry, "bind_out"));
    REQUIRE(STAT(SYMBOLS) == 0 && STAT(PAYLOADS) == 0);
}

TEST(a_registered_global_can_be_bound) {
    int_array *first = new_array(3, 0), *second = new_array(5, 10);
    REGISTER("bind_known", int_array, first);
    OK(devsym_upload_all(registry));
    OK(DEVSYM_BIND(registry, int_array, bind_known, second));
    OK(devsym_upload_all(registry));
    REQUIRE(device_has_sequence("bind_known", 5, 10) && STAT(SYMBOLS) == 1);
    release_all();
    REGISTER("bind_known", int_array, first);
}

TEST(bound_scratch_needs_no_host_memory_and_is_kept) {
    int out[3] = {0, 0, 0}, *work = NULL;
    for (int round = 1; round <= 3; round++) {
        OK(DEVSYM_BIND_ARRAY(registry, bind_work, NULL, 3, DEVSYM_SCRATCH));
        OK(DEVSYM_BIND_ARRAY(registry, bind_out, out, 3));
        OK(devsym_upload_all(registry));
        DEVSYM_LAUNCH(bind_accumulate, 3);
        OK(devsym_download_all(registry));
        ck_assert_int_eq(out[2], round);
    }
    OK(devsym_device_value(registry, "bind_work", &work, sizeof work));
    REQUIRE(device_is_filled(work, 3, 3));
}

TEST(bound_arrays_share_memory_and_take_ranges) {
    int *values = new_sequence(10, 0), *in = NULL, *out = NULL;
    OK(DEVSYM_BIND_ARRAY(registry, bind_in, values, 10));
    OK(DEVSYM_BIND_ARRAY(registry, bind_out, values + 5, 5, DEVSYM_FIRST(-1)));
    OK(devsym_upload_all(registry));
    OK(devsym_device_value(registry, "bind_in", &in, sizeof in));
    OK(devsym_device_value(registry, "bind_out", &out, sizeof out));
    REQUIRE(out == in + 5);
    DEVSYM_LAUNCH(bind_add, 2, 100);
    OK(devsym_download_range(registry, "bind_out", values + 6, sizeof(int)));
    REQUIRE(values[5] == 5 && values[6] == 106);
}

TEST(bound_globals_survive_a_snapshot) {
    int total = 5, *values = new_sequence(6, 1);
    void *buffer = NULL;
    size_t size_bytes = 0;
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &total));
    OK(bind_output(values, 6));
    OK(devsym_upload_all(registry));
    OK(devsym_save_buffer(registry, NULL, 0, &buffer, &size_bytes, NULL));
    reopen_registry(NULL);
    total = 0;
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &total));
    OK(bind_output(fill(values, 6, 0), 6));
    OK(devsym_upload_all(registry));
    OK(devsym_restore_buffer(registry, NULL, 0, buffer, size_bytes, NULL));
    free(buffer);
    OK(devsym_download_all(registry));
    REQUIRE(total == 5 && is_sequence(values, 6, 1));
}

TEST(each_argument_is_evaluated_once) {
    int values[4] = {0, 0, 0, 0}, calls = 0;
    OK(DEVSYM_BIND_ARRAY((calls++, registry), bind_out, (calls++, &values[0]), (calls++, 2),
                         DEVSYM_CAPACITY((calls++, 4))));
    OK(DEVSYM_BIND_VALUE((calls++, registry), bind_total, (calls++, &values[0])));
    ck_assert_int_eq(calls, 6);
}

TEST(a_bad_bind_is_refused_and_changes_nothing) {
    int total = 6, *missing = NULL;
    FAILS(DEVSYM_BIND_VALUE(registry, bind_total, missing), DEVSYM_ERROR_ARGUMENT,
          "bind \"bind_total\": `host` is NULL");
    ck_assert_uint_eq(STAT(SYMBOLS), 0);
    OK(DEVSYM_BIND_VALUE(registry, bind_total, &total));
    FAILS(DEVSYM_BIND_VALUE(registry, bind_total, missing), DEVSYM_ERROR_ARGUMENT, "is NULL");
    FAILS(DEVSYM_BIND_VALUE(registry, (bind_total), &total), DEVSYM_ERROR_EXISTS,
          "already registered as \"bind_total\"");
    OK(devsym_upload_all(registry));
    OK(devsym_download_async(registry, NULL, 0, NULL));
    FAILS(DEVSYM_BIND_VALUE(registry, bind_total, &total), DEVSYM_ERROR_STATE, "devsym_wait");
    OK(devsym_wait(registry, NULL));
    ck_assert_int_eq(total, 6);

    devsym_registry *other = NULL;
    OK(devsym_open(&other, NULL));
    FAILS(DEVSYM_BIND_VALUE(other, bind_total, &total), DEVSYM_ERROR_EXISTS, "another registry");
    OK(devsym_close(other));

    REGISTER_OBJECT("bind_in", int_array, new_array(1, 0));
    FAILS(DEVSYM_BIND_ARRAY(registry, bind_in, &total, 1), DEVSYM_ERROR_EXISTS,
          "another symbol has this name");
    OK(bind_output(NULL, 3));
    FAILS(devsym_upload_all(registry), DEVSYM_ERROR_DESCRIPTION,
          "bind_out is NULL but its count is 3");
    FAILS(devsym_set_context(registry, "bind_out", &total), DEVSYM_ERROR_ARGUMENT, "DEVSYM_WITH");
}

#ifdef __CUDACC__
TEST(only_a_device_variable_of_this_back_end_can_be_bound) {
    static int ordinary;
    int value = 0;
    FAILS(DEVSYM_BIND_VALUE(registry, ordinary, &value), DEVSYM_ERROR_NOT_FOUND, "__device__");
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.backend = DEVSYM_BACKEND_HOST;
    reopen_registry(&options);
    FAILS(DEVSYM_BIND_VALUE(registry, bind_total, &value), DEVSYM_ERROR_NOT_FOUND,
          "compiled for the CUDA back end");
}
#endif

/* clang-format off */
#define EIGHT(X, p) X(p##0) X(p##1) X(p##2) X(p##3) X(p##4) X(p##5) X(p##6) X(p##7)
#define EACH_POINTER(X)                                                                  \
    EIGHT(X, bind_a) EIGHT(X, bind_b) EIGHT(X, bind_c) EIGHT(X, bind_d) EIGHT(X, bind_e) \
    EIGHT(X, bind_f) EIGHT(X, bind_g) EIGHT(X, bind_h) EIGHT(X, bind_i) EIGHT(X, bind_j) \
    EIGHT(X, bind_k) EIGHT(X, bind_l) EIGHT(X, bind_m)
/* clang-format on */

#define DEFINE(pointer) static DEVSYM__CONSTANT int *__restrict__ pointer;
EACH_POINTER(DEFINE)

DEVSYM_KERNEL(bind_number_them, size_t i) {
    int number = 0;
#define ADD_NUMBER(pointer) (pointer)[i] += 1000 * number++;
    EACH_POINTER(ADD_NUMBER)
}

TEST(each_of_104_constant_pointers_takes_one_line) {
    int *arrays[104], count = 0;
    for (int i = 0; i < 104; i++) {
        arrays[i] = new_sequence(SMALL_SIZE, i);
    }
    devsym_status failures = DEVSYM_OK;
#define BIND(pointer) \
    failures =        \
        failures ? failures : DEVSYM_BIND_ARRAY(registry, pointer, arrays[count++], SMALL_SIZE);
    EACH_POINTER(BIND)
    OK(failures);
    OK(devsym_upload_all(registry));
    DEVSYM_LAUNCH(bind_number_them, SMALL_SIZE);
    OK(devsym_download_all(registry));
    ck_assert_uint_eq(STAT(SYMBOLS), 104);
    for (int i = 0; i < 104; i++) {
        REQUIRE(is_sequence(arrays[i], SMALL_SIZE, 1001 * i));
    }
}
