/* Another framework's memory in a global. */
#include "support/failure.h"
#include "support/gated_stream.h"
#include "support/producer.h"

#include <devsym/ops.h>
#include <devsym/snapshot.h>
#include <stdio.h>

DEVSYM_GLOBAL(devsym_array_f32, adopt_array);
DEVSYM_GLOBAL(devsym_array_f32, adopt_partner);
DEVSYM_GLOBAL(devsym_array_u32, adopt_words);
DEVSYM_GLOBAL(devsym_array_f64, adopt_doubles);
DEVSYM_GLOBAL(devsym_grid_f32, adopt_grid);
DEVSYM_CONSTANT(devsym_const_array_f32, adopt_input);

#define ARRAY "adopt_array", DEVSYM_TYPE_OF(devsym_array_f32)
#define PARTNER "adopt_partner", DEVSYM_TYPE_OF(devsym_array_f32)
#define GRID "adopt_grid", DEVSYM_TYPE_OF(devsym_grid_f32)
#define INPUT "adopt_input", DEVSYM_TYPE_OF(devsym_const_array_f32)
#define ADOPT(global, lent) devsym_adopt_dlpack(registry, global, &(lent)->versioned, NULL)

DEVSYM_KERNEL(adopt_add_input, size_t i) {
    adopt_array.data[i] += adopt_input.data[i];
}

/* Writes a grid of rank 2 into the array, row by row. */
DEVSYM_KERNEL(adopt_flatten, size_t i) {
    const devsym_shape shape = adopt_grid.shape;
    adopt_array.data[i] = DEVSYM_GRID_AT(adopt_grid, shape.lower[0] + (int64_t)i / shape.extent[1],
                                         shape.lower[1] + (int64_t)i % shape.extent[1]);
}

static long double sum_of(const char *name) {
    long double sum = -1;
    OK(devsym_sum(registry, name, &sum, NULL));
    return sum;
}

static devsym_array_f32 array_on_device(void) {
    void *address = NULL;
    devsym_array_f32 array;
    OK(devsym_device_pointer(registry, "adopt_array", NULL, &address));
    test_read_device(&array, address, sizeof array);
    return array;
}

static void expect_grid(const float *expected, int count) {
    loan *flat = lend(count);
    OK(ADOPT(ARRAY, flat));
    DEVSYM_LAUNCH(adopt_flatten, count);
    for (int i = 0; i < count; i++) {
        ck_assert_float_eq(float_on_device(flat->data, i), expected[i]);
    }
}

static void set_rank_2(loan *lent, int rows, int columns, int row_stride, int column_stride) {
    lent->versioned.dl_tensor.ndim = lent->legacy.dl_tensor.ndim = 2;
    lent->extents[0] = rows;
    lent->extents[1] = columns;
    lent->strides[0] = row_stride;
    lent->strides[1] = column_stride;
}

TEST(kernels_use_the_owners_memory_in_place) {
    loan *target = lend(100000), *source = lend(100000);
    OK(ADOPT(ARRAY, target));
    OK(devsym_adopt_dlpack_legacy(registry, INPUT, &source->legacy, NULL));
    ck_assert_ptr_eq(array_on_device().data, target->data);
    DEVSYM_LAUNCH(adopt_add_input, 100000);
    ck_assert_float_eq(float_on_device(target->data, 99999), 2 * 99999);
    ck_assert_uint_lt(STAT(UPLOADED_BYTES), 1000);
    ck_assert_uint_eq(STAT(PAYLOAD_BYTES), 0);
}

DEVSYM_KERNEL(adopt_exchange, size_t i) {
    float *const data = adopt_array.data + i;
    adopt_array.data = adopt_partner.data;
    adopt_partner.data = data;
}

TEST(memory_that_a_kernel_gave_another_global_goes_back_only_after_that_one) {
    loan *first = lend(10), *second = lend(10);
    OK(ADOPT(ARRAY, first));
    OK(ADOPT(PARTNER, second));
    DEVSYM_LAUNCH(adopt_exchange, 1);
    OK(devsym_release(registry, "adopt_array"));
    ck_assert_int_eq(first->returns, 0);
    OK(devsym_release(registry, "adopt_partner"));
    ck_assert(first->returns == 1 && second->returns == 1);
}

static void give_back(void *owner) {
    struct DLManagedTensorVersioned *tensor = &((loan *)owner)->versioned;
    tensor->deleter(tensor);
}

TEST(an_exchange_of_neighbouring_tensors_is_noticed_too) {
    loan *both = lend(20);
    const devsym_shape shape = DEVSYM_SHAPE(0, 9);
    OK(devsym_adopt(registry, ARRAY, both->data, &shape, give_back, both, NULL));
    OK(devsym_adopt(registry, PARTNER, both->data + 10, &shape, NULL, NULL, NULL));
    DEVSYM_LAUNCH(adopt_exchange, 1);
    OK(devsym_release(registry, "adopt_array"));
    ck_assert_int_eq(both->returns, 0);
    OK(devsym_release(registry, "adopt_partner"));
    ck_assert_int_eq(both->returns, 1);
}

TEST(a_release_in_a_stream_gives_back_what_a_kernel_handed_to_that_global) {
    loan *first = lend(10);
    OK(ADOPT(ARRAY, first));
    OK(ADOPT(PARTNER, lend(10)));
    OK(ADOPT(INPUT, lend(10)));
    DEVSYM_LAUNCH(adopt_exchange, 1);
    OK(devsym_release(registry, "adopt_array"));
    const char *const name = "adopt_partner";
    OK(devsym_release_async(registry, &name, 1, NULL));
    OK(devsym_wait(registry, NULL));
    ck_assert_int_eq(first->returns, 1);
}

TEST(a_double_buffer_that_adopts_anew_each_step_keeps_only_what_kernels_reach) {
    loan *own = lend(10), *before = NULL, *latest = lend(10);
    OK(ADOPT(PARTNER, own));
    OK(ADOPT(ARRAY, latest));
    for (int step = 0; step < 4; step++) {
        DEVSYM_LAUNCH(adopt_exchange, 1);
        loan *next = lend(10);
        OK(ADOPT(ARRAY, next));
        ck_assert(latest->returns == 0 && (!before || before->returns == 1));
        before = latest;
        latest = next;
    }
}

TEST(the_deleter_runs_once_at_the_last_release) {
    loan *lent = lend(10);
    OK(ADOPT(ARRAY, lent));
    OK(devsym_retain(registry, "adopt_array"));
    OK(devsym_release(registry, "adopt_array"));
    ck_assert_int_eq(lent->returns, 0);
    OK(devsym_release(registry, "adopt_array"));
    ck_assert_int_eq(lent->returns, 1);
    reopen_registry(NULL);
    ck_assert_int_eq(lent->returns, 1);
}

TEST(adopting_again_returns_the_old_memory_and_closing_the_new) {
    loan *first = lend(10), *second = lend(10);
    OK(ADOPT(ARRAY, first));
    OK(devsym_adopt_dlpack_legacy(registry, ARRAY, &second->legacy, NULL));
    ck_assert_ptr_eq(array_on_device().data, second->data);
    REQUIRE(first->returns == 1 && second->returns == 0 && STAT(SYMBOLS) == 1);
    reopen_registry(NULL);
    REQUIRE(first->returns == 1 && second->returns == 1);
}

TEST(memory_with_no_deleter_is_left_alone) {
    loan *lent = lend(10);
    const devsym_shape shape = DEVSYM_SHAPE(0, 9);
    lent->versioned.deleter = NULL;
    OK(ADOPT(ARRAY, lent));
    OK(devsym_adopt(registry, GRID, lent->data, &shape, NULL, NULL, NULL));
    reopen_registry(NULL);
    ck_assert_float_eq(float_on_device(lent->data, 9), 9);
    take_back(lent);
}

static void take_back_and_release_the_grid(void *owner) {
    OK(devsym_release(registry, "adopt_grid"));
    take_back(owner);
}

TEST(a_release_callback_may_call_devsym) {
    loan *first = lend(10), *second = lend(10);
    const devsym_shape shape = DEVSYM_SHAPE(0, 9);
    OK(devsym_adopt(registry, ARRAY, first->data, &shape, take_back_and_release_the_grid, first,
                    NULL));
    OK(ADOPT(GRID, second));
    OK(devsym_release(registry, "adopt_array"));
    REQUIRE(first->returns == 1 && second->returns == 1 && STAT(SYMBOLS) == 0);
}

TEST(strides_and_the_byte_offset_are_honoured) {
    loan *lent = lend(100);
    set_rank_2(lent, 2, 3, -10, 2);
    lent->versioned.dl_tensor.byte_offset = 11 * sizeof(float);
    OK(ADOPT(GRID, lent));
    const float expected[] = {11, 13, 15, 1, 3, 5};
    expect_grid(expected, 6);
    REQUIRE(sum_of("adopt_grid") == 48);
}

TEST(a_negative_stride_as_cupy_writes_it_is_understood) {
    loan *lent = lend(4);
    set_rank_2(lent, 2, 2, 2, 0);
    lent->strides[1] = (int64_t)((uint64_t)-4 / sizeof(float));
    lent->versioned.dl_tensor.data = lent->data + 1;
    OK(ADOPT(GRID, lent));
    const float expected[] = {1, 0, 3, 2};
    expect_grid(expected, 4);
}

TEST(missing_strides_are_dense_and_a_zero_stride_repeats) {
    loan *dense = lend(6), *broadcast = lend(3);
    set_rank_2(dense, 2, 3, 99, 99);
    dense->legacy.dl_tensor.strides = NULL;
    OK(devsym_adopt_dlpack_legacy(registry, GRID, &dense->legacy, NULL));
    const float counting[] = {0, 1, 2, 3, 4, 5}, repeating[] = {0, 1, 2, 0, 1, 2};
    expect_grid(counting, 6);
    set_rank_2(broadcast, 2, 3, 0, 1);
    OK(ADOPT(GRID, broadcast));
    expect_grid(repeating, 6);
}

TEST(a_raw_pointer_keeps_its_lower_bounds) {
    loan *lent = lend(6);
    const devsym_shape shape = DEVSYM_SHAPE(-1, 0, 5, 7);
    OK(devsym_adopt(registry, GRID, lent->data, &shape, take_back, lent, NULL));
    devsym_grid_f32 value;
    OK(devsym_device_value(registry, "adopt_grid", &value, sizeof value));
    REQUIRE(value.data == lent->data && memcmp(&value.shape, &shape, sizeof shape) == 0);
    const float expected[] = {0, 1, 2, 3, 4, 5};
    expect_grid(expected, 6);
}

TEST(an_array_takes_a_dense_tensor_of_any_rank) {
    loan *lent = lend(8), *scalar = lend(1);
    const int64_t extents[] = {2, 1, 2, 1, 2}, strides[] = {4, 77, 2, -3, 1};
    memcpy(lent->extents, extents, sizeof extents);
    memcpy(lent->strides, strides, sizeof strides);
    lent->versioned.dl_tensor.ndim = 5;
    FAILS(ADOPT(GRID, lent), DEVSYM_ERROR_LIMIT, "the rank is 5");
    OK(ADOPT(ARRAY, lent));
    ck_assert_int_eq(array_on_device().count, 8);
    scalar->versioned.dl_tensor.ndim = 0;
    scalar->versioned.dl_tensor.shape = scalar->versioned.dl_tensor.strides = NULL;
    OK(ADOPT(GRID, scalar));
    OK(devsym_fill(registry, "adopt_grid", 7, NULL));
    REQUIRE(sum_of("adopt_grid") == 7);
}

TEST(an_empty_tensor_is_null_on_the_device_and_still_comes_back) {
    loan *with_data = lend(1), *without = lend(1);
    set_rank_2(with_data, 3, 0, 5, 5);
    OK(ADOPT(ARRAY, with_data));
    REQUIRE(array_on_device().data == NULL && array_on_device().count == 0);
    set_rank_2(without, 0, 3, 3, 1);
    without->versioned.dl_tensor.data = NULL;
    OK(ADOPT(GRID, without));
    REQUIRE(sum_of("adopt_grid") == 0);
    OK(devsym_release_list(registry, NULL, 0));
    REQUIRE(with_data->returns == 1 && without->returns == 1);
}

/* Changes one thing in a good tensor. */
#define REFUSED(change, status, text)            \
    do {                                         \
        const loan good = *lent;                 \
        change;                                  \
        FAILS(ADOPT(ARRAY, lent), status, text); \
        *lent = good;                            \
    } while (0)

TEST(a_mismatch_is_refused_by_name_and_changes_nothing) {
    loan *held = lend(4), *lent = lend(10);
    DLTensor *tensor = &lent->versioned.dl_tensor;
    OK(ADOPT(ARRAY, held));
    REFUSED(tensor->dtype.bits = 64, DEVSYM_ERROR_TYPE,
            "adopt \"adopt_array\": the tensor holds float64, but devsym_array_f32 holds float32");
    REFUSED(tensor->dtype.code = kDLInt, DEVSYM_ERROR_TYPE, "holds int32");
    REFUSED(tensor->dtype.code = 200, DEVSYM_ERROR_TYPE, "type code 200");
    REFUSED(tensor->dtype.lanes = 4, DEVSYM_ERROR_TYPE, "float32x4");
    REFUSED(lent->versioned.flags = DLPACK_FLAG_BITMASK_READ_ONLY, DEVSYM_ERROR_TYPE, "read-only");
    REFUSED(lent->strides[0] = 2, DEVSYM_ERROR_TYPE, "dimension 0 has a stride of 2");
    REFUSED(lent->versioned.version.major = 2, DEVSYM_ERROR_ARGUMENT, "version 2.0");
    REFUSED(lent->extents[0] = -1, DEVSYM_ERROR_ARGUMENT, "negative extent");
    REFUSED(lent->extents[0] = INT64_MAX, DEVSYM_ERROR_ARGUMENT, "overflow");
    REFUSED(tensor->ndim = -1, DEVSYM_ERROR_ARGUMENT, "rank of -1");
    REFUSED(tensor->shape = NULL, DEVSYM_ERROR_ARGUMENT, "no shape");
    REFUSED(tensor->data = NULL, DEVSYM_ERROR_ARGUMENT, "NULL but there are 10 elements");
    REFUSED(tensor->byte_offset = 2, DEVSYM_ERROR_ARGUMENT, "not aligned for float");
    REFUSED(tensor->byte_offset = UINT64_MAX - 3, DEVSYM_ERROR_ARGUMENT, "offset overflows");
    REFUSED((tensor->device.device_type = kDLCUDA, tensor->device.device_id = 7),
            DEVSYM_ERROR_ARGUMENT, "on CUDA device 7");
#ifdef __CUDACC__
    REFUSED(tensor->device.device_type = kDLCPU, DEVSYM_ERROR_ARGUMENT,
            "on the CPU, but the registry is on CUDA device 0");
    REFUSED(tensor->data = NEW(float, 10), DEVSYM_ERROR_ARGUMENT, "not device memory");
    REFUSED(lent->extents[0] = (int64_t)1 << 50, DEVSYM_ERROR_ARGUMENT, "not device memory");
#endif
    REQUIRE(held->returns == 0 && lent->returns == 0 && array_on_device().data == held->data);
    lent->versioned.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    lent->versioned.version.minor = 99;
    OK(ADOPT(INPUT, lent));
}

TEST(the_global_must_fit_and_be_free) {
    loan *lent = lend(10);
    struct DLManagedTensorVersioned *tensor = &lent->versioned;
    const devsym_type *array_type = DEVSYM_TYPE_OF(devsym_array_f32);
    FAILS(devsym_adopt_dlpack(registry, "adopt_aray", array_type, tensor, NULL),
          DEVSYM_ERROR_NOT_FOUND, "adopt_array");
    FAILS(devsym_adopt_dlpack(registry, "adopt_grid", array_type, tensor, NULL), DEVSYM_ERROR_TYPE,
          "the global's type is devsym_grid_f32");
    FAILS(devsym_adopt_dlpack(registry, "adopt_array", DEVSYM_TYPE_OF(stream_words), tensor, NULL),
          DEVSYM_ERROR_TYPE, "stream_words is not one of");
    FAILS(devsym_adopt_dlpack(NULL, ARRAY, tensor, NULL), DEVSYM_ERROR_ARGUMENT, "`registry`");
    FAILS(devsym_adopt_dlpack(registry, NULL, array_type, tensor, NULL), DEVSYM_ERROR_ARGUMENT,
          "`name`");
    FAILS(devsym_adopt_dlpack(registry, "adopt_array", NULL, tensor, NULL), DEVSYM_ERROR_ARGUMENT,
          "`type`");
    FAILS(devsym_adopt_dlpack(registry, ARRAY, NULL, NULL), DEVSYM_ERROR_ARGUMENT, "`tensor`");
    FAILS(devsym_adopt_dlpack_legacy(registry, ARRAY, NULL, NULL), DEVSYM_ERROR_ARGUMENT,
          "`tensor`");
    FAILS(devsym_adopt(registry, ARRAY, lent->data, NULL, take_back, lent, NULL),
          DEVSYM_ERROR_ARGUMENT, "`shape`");
    devsym_shape shape = DEVSYM_SHAPE(0, 9);
    shape.stride[0] = -((int64_t)1 << 55);
    FAILS(devsym_adopt(registry, GRID, lent->data, &shape, take_back, lent, NULL),
          DEVSYM_ERROR_ARGUMENT, "address space");
    shape.rank = 5;
    FAILS(devsym_adopt(registry, ARRAY, lent->data, &shape, take_back, lent, NULL),
          DEVSYM_ERROR_ARGUMENT, "rank of 5");
    REQUIRE(STAT(SYMBOLS) == 0);
    OK(devsym_register(registry, ARRAY, NEW(devsym_array_f32, 1)));
    FAILS(ADOPT(ARRAY, lent), DEVSYM_ERROR_EXISTS, "release it first");
    OK(ADOPT(GRID, lent));
    FAILS(devsym_adopt_dlpack(registry, "adopt_grid", array_type, tensor, NULL), DEVSYM_ERROR_TYPE,
          "the global's type is devsym_grid_f32");
    ck_assert_int_eq(lent->returns, 0);
}

TEST(operations_transfers_and_trims_keep_an_adoption) {
    enum {
        COUNT = 1000,
        FILLERS = 60
    };
    loan *lent = lend(COUNT);
    devsym_array_f32 own = {NEW(float, COUNT), COUNT};
    OK(ADOPT(ARRAY, lent));
    OK(devsym_register_object(registry, "own", DEVSYM_TYPE_OF(devsym_array_f32), &own));
    OK(devsym_upload_all(registry));
    OK(devsym_copy(registry, "own", "adopt_array", NULL));
    OK(devsym_scale_add(registry, "adopt_array", 2, "own", NULL));
    OK(devsym_download_all(registry));
    ck_assert_float_eq(own.data[COUNT - 1], COUNT - 1);

    /* Leaves slabs so sparse that the trim has to move payloads. */
    char name[16];
    devsym_array_f32 filler = {NEW(float, 50000), 50000};
    for (int i = 0; i < 2 * FILLERS; i++) {
        (void)snprintf(name, sizeof name, "f%d", i % FILLERS);
        if (i < FILLERS) {
            OK(devsym_register_object(registry, name, DEVSYM_TYPE_OF(devsym_array_f32), &filler));
            OK(devsym_upload(registry, name));
        } else if (i % 10 != 0) {
            OK(devsym_release(registry, name));
        }
    }
    OK(devsym_trim(registry));
    ck_assert_uint_le(STAT(RESERVED_BYTES), 4 << 20);
    REQUIRE(array_on_device().data == lent->data && lent->returns == 0);
    REQUIRE(sum_of("adopt_array") == 3.0L * COUNT * (COUNT - 1) / 2);
}

DEVSYM_KERNEL(adopt_set_count, size_t i, int count) {
    adopt_array.count = count + (int64_t)i;
}

TEST(operations_stay_inside_the_adopted_memory) {
    loan *lent = lend(10);
    OK(ADOPT(ARRAY, lent));
    DEVSYM_LAUNCH(adopt_set_count, 1, 11);
    FAILS(devsym_fill(registry, "adopt_array", 0, NULL), DEVSYM_ERROR_DEVICE_DATA, "room for 10");
    DEVSYM_LAUNCH(adopt_set_count, 1, 4);
    OK(devsym_download(registry, "adopt_array"));
    OK(devsym_upload(registry, "adopt_array"));
    REQUIRE(sum_of("adopt_array") == 6 && lent->returns == 0);
}

TEST(a_swap_takes_the_owner_along) {
    loan *first = lend(3), *second = lend(5), *fixed = lend(4), *doubles = lend(4);
    OK(ADOPT(ARRAY, first));
    OK(ADOPT(INPUT, second));
    OK(devsym_swap(registry, "adopt_array", "adopt_input"));
    OK(devsym_upload_all(registry));
    REQUIRE(sum_of("adopt_array") == 10 && sum_of("adopt_input") == 3);
    fixed->versioned.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    OK(ADOPT(INPUT, fixed));
    REQUIRE(first->returns == 1 && second->returns == 0);
    FAILS(devsym_swap(registry, "adopt_array", "adopt_input"), DEVSYM_ERROR_TYPE, "read-only");

    const devsym_shape two = DEVSYM_SHAPE(0, 1);
    OK(devsym_adopt(registry, "adopt_doubles", DEVSYM_TYPE_OF(devsym_array_f64), doubles->data,
                    &two, take_back, doubles, NULL));
    FAILS(devsym_swap(registry, "adopt_array", "adopt_doubles"), DEVSYM_ERROR_TYPE, "laid out");
    OK(devsym_register_object(registry, "own", DEVSYM_TYPE_OF(devsym_array_f32),
                              NEW(devsym_array_f32, 1)));
    OK(devsym_upload(registry, "own"));
    FAILS(devsym_swap(registry, "own", "adopt_array"), DEVSYM_ERROR_TYPE, "only one of");
}

TEST(copies_and_snapshots_refuse_an_adopted_symbol) {
    void *buffer = NULL, *unused = NULL;
    size_t size_bytes = 0;
    OK(devsym_register(registry, ARRAY, NEW(devsym_array_f32, 1)));
    OK(devsym_upload_all(registry));
    OK(devsym_save_buffer(registry, NULL, 0, &buffer, &size_bytes, NULL));
    OK(devsym_release(registry, "adopt_array"));
    OK(ADOPT(ARRAY, lend(3)));
    FAILS(devsym_restore_buffer(registry, NULL, 0, buffer, size_bytes, NULL), DEVSYM_ERROR_STATE,
          "\"adopt_array\": its elements are adopted");
    free(buffer);
    FAILS(devsym_save_buffer(registry, NULL, 0, &unused, &size_bytes, NULL), DEVSYM_ERROR_STATE,
          "adopted");
    FAILS(devsym_download_copy(registry, "adopt_array", &unused), DEVSYM_ERROR_STATE, "adopted");
}

/* ---- Streams. These tests reuse the memory as words, for the gated stream's kernels. --------- */

static void count_return(void *owner) {
    ((loan *)owner)->returns++;
}

/* The callback frees nothing, since that would wait for a gate. */
static devsym_status adopt_words_in(loan *lent, devsym_stream stream) {
    const devsym_shape shape = DEVSYM_SHAPE(0, lent->extents[0] - 1);
    return devsym_adopt(registry, "adopt_words", DEVSYM_TYPE_OF(devsym_array_u32), lent->data,
                        &shape, count_return, lent, stream);
}

/* A struct on the device through which the producer's kernels reach its memory. */
static stream_words *producers_view(loan *lent, loan *room) {
    const stream_words words = {(uint32_t *)lent->data, (int)lent->extents[0]};
    test_write_device(lent->data, NEW(uint32_t, words.count), words.count * sizeof(uint32_t));
    test_write_device(room->data, &words, sizeof words);
    return (stream_words *)room->data;
}

GATED_TEST(later_calls_in_any_stream_follow_the_producer) {
    loan *lent = lend(100), *room = lend(8);
    stream_words *view = producers_view(lent, room);
    const gated_stream producer = gated_stream_create();
    const devsym_stream consumer = test_stream_create();
    long double sum = -1;
    /* The first operation and the first asynchronous call allocate, which may wait. */
    OK(adopt_words_in(room, producer.stream));
    OK(devsym_sum(registry, "adopt_words", &sum, consumer));
    OK(devsym_wait(registry, consumer));

    shut_gate(producer);
    queue_add(producer, view, 3);
    OK(adopt_words_in(lent, producer.stream));
    OK(devsym_sum(registry, "adopt_words", &sum, consumer));
    REQUIRE(STAT(SYMBOLS) == 1 && room->returns == 0);
    open_gate(producer);
    OK(devsym_wait(registry, consumer));
    REQUIRE(sum == 300);
    OK(devsym_wait(registry, producer.stream));
    ck_assert_int_eq(room->returns, 1);

    shut_gate(producer);
    const char *const name = "adopt_words";
    OK(devsym_release_async(registry, &name, 1, producer.stream));
    REQUIRE(STAT(SYMBOLS) == 0 && lent->returns == 0);
    open_gate(producer);
    OK(devsym_wait(registry, producer.stream));
    ck_assert_int_eq(lent->returns, 1);
    test_stream_destroy(consumer);
    gated_stream_destroy(producer);
    take_back(lent);
    take_back(room);
}

GATED_TEST(a_blocking_adoption_waits_for_kernels_on_the_old_memory) {
    loan *old = lend(100), *room = lend(8);
    stream_words *view = producers_view(old, room);
    const gated_stream other = gated_stream_create();
    OK(adopt_words_in(old, NULL));
    queue_delay(other);
    queue_add(other, view, 3);
    OK(adopt_words_in(room, NULL));
    uint32_t last = 0;
    test_read_device(&last, old->data + 99, sizeof last);
    REQUIRE(old->returns == 1 && last == 3);
    gated_stream_destroy(other);
    reopen_registry(NULL);
    take_back(old);
    take_back(room);
}

/* ---- Faults --------------------------------------------------------------------------------- */

TEST(after_any_failure_the_memory_is_still_the_callers) {
    const devsym_stream stream = test_stream_create();
    for (int variant = 0; variant < 4; variant++) {
        devsym_status status = DEVSYM_ERROR_DEVICE;
        int nth = 0;
        for (bool was_reached = true; status != DEVSYM_OK || was_reached;) {
            loan *old = lend(3), *lent = lend(5);
            const bool is_again = variant & 1;
            OK(is_again ? ADOPT(ARRAY, old) : ADOPT(GRID, old));
            fail_operation(++nth);
            status =
                devsym_adopt_dlpack(registry, ARRAY, &lent->versioned, variant & 2 ? stream : NULL);
            was_reached = stop_failing();
            if (status != DEVSYM_OK) {
                REQUIRE(STAT(SYMBOLS) == 1 && old->returns == 0);
                OK(devsym_upload_all(registry));
                REQUIRE(sum_of(is_again ? "adopt_array" : "adopt_grid") == 3);
                REQUIRE(lent->returns == 0);
                OK(ADOPT(ARRAY, lent));
            }
            reopen_registry(NULL);
            REQUIRE(old->returns == 1 && lent->returns == 1);
        }
        ck_assert_int_gt(nth, 3);
    }
    test_stream_destroy(stream);
}
