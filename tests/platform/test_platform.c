/* What calls may do in a stream's host function, in a child of fork, and beside a kernel that runs
 * until it is told to stop. */
#include "support/gated_stream.h"
#include "support/producer.h"

#include <devsym/host.h>
#include <devsym/ops.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

DEVSYM_GLOBAL(devsym_array_f32, platform_values);

typedef struct DLManagedTensorVersioned tensor;

static const char *const name = "platform_values";

static devsym_array_f32 *upload_ones(int64_t count) {
    devsym_array_f32 *values = NEW(devsym_array_f32, 1);
    values->data = NEW(float, count);
    for (values->count = 0; values->count < count; values->count++) {
        values->data[values->count] = 1;
    }
    OK(devsym_register(registry, name, DEVSYM_TYPE_OF(devsym_array_f32), values));
    OK(devsym_upload(registry, name));
    return values;
}

static tensor *export_from(const char *symbol, devsym_stream stream) {
    tensor *result = NULL;
    OK(devsym_export_dlpack(registry, symbol, &result, stream));
    return result;
}

/* The registry still has the data of upload_ones. */
static void require_ones(devsym_array_f32 *values) {
    values->data[0] = values->data[values->count - 1] = 0;
    OK(devsym_download(registry, name));
    REQUIRE(values->data[0] == 1 && values->data[values->count - 1] == 1);
}

/* ---- Host functions ------------------------------------------------------------------------- */

static void queue_host_function(devsym_stream stream, void (*function)(void *), void *argument) {
#ifdef __CUDACC__
    REQUIRE(cudaLaunchHostFunc((cudaStream_t)stream, function, argument) == cudaSuccess);
#else
    OK(devsym_host_stream_launch(stream, function, argument));
#endif
}

static void run_in_host_function(void (*function)(void *), void *argument) {
    const devsym_stream stream = test_stream_create();
    queue_host_function(stream, function, argument);
    test_stream_destroy(stream);
}

static void delete_tensor(void *argument) {
    ((tensor *)argument)->deleter((tensor *)argument);
}

typedef struct {
    tensor *deleted;
    uint64_t symbol_count;
    devsym_status status;
    bool names_the_cause;
} attempt;

static void attempt_calls(void *argument) {
    attempt *made = (attempt *)argument;
    delete_tensor(made->deleted);
    made->symbol_count = STAT(SYMBOLS);
    made->status = devsym_retain(registry, name);
    made->names_the_cause = strstr(devsym_error_message(), "host function") != NULL;
}

TEST(a_host_function_can_delete_and_count_and_is_refused_the_rest) {
    devsym_array_f32 *values = upload_ones(100);
    attempt made = {export_from(name, NULL), 0, DEVSYM_OK, false};
    /* With this still queued, devsym_stat asks the device whether it is done. */
    const devsym_stream stream = test_stream_create();
    OK(devsym_upload_async(registry, &name, 1, stream));
    run_in_host_function(attempt_calls, &made);
    test_stream_destroy(stream);
    REQUIRE(made.symbol_count == 1 && made.status == DEVSYM_ERROR_STATE && made.names_the_cause);
    require_ones(values);
    OK(devsym_release(registry, name));
    OK(devsym_trim(registry));
    ck_assert_uint_eq(STAT(RESERVED_BYTES), 0);
}

static void set_flag(void *flag) {
    __atomic_store_n((int *)flag, 1, __ATOMIC_RELEASE);
}

TEST(a_host_function_can_delete_the_last_tensor_of_a_closed_registry) {
    static int is_back;
    loan *lent = lend(10);
    const devsym_shape shape = DEVSYM_SHAPE(0, 9);
    OK(devsym_adopt(registry, name, DEVSYM_TYPE_OF(devsym_array_f32), lent->data, &shape, set_flag,
                    &is_back, NULL));
    tensor *last = export_from(name, NULL);
    reopen_registry(NULL);
    REQUIRE(!is_back);
    run_in_host_function(delete_tensor, last);
    for (int ms = 0; ms < 30000 && !__atomic_load_n(&is_back, __ATOMIC_ACQUIRE); ms++) {
        usleep(1000);
    }
    REQUIRE(__atomic_load_n(&is_back, __ATOMIC_ACQUIRE));
    take_back(lent);
}

/* These two would hang if they failed, which only the host's suite survives. */
#ifndef __CUDACC__
TEST(a_host_function_does_not_wait_for_a_call_that_waits_for_it) {
    upload_ones(100);
    attempt made = {export_from(name, NULL), 0, DEVSYM_OK, false};
    const gated_stream gated = gated_stream_create();
    queue_delay(gated);
    queue_host_function(gated.stream, attempt_calls, &made);
    OK(devsym_release(registry, name));
    REQUIRE(made.symbol_count == 1 && made.status == DEVSYM_ERROR_STATE && made.names_the_cause);
    ck_assert_uint_eq(STAT(PAYLOADS), 0);
    gated_stream_destroy(gated);
}

static void attempt_close(void *status) {
    *(devsym_status *)status = devsym_close(registry);
}

TEST(a_close_in_a_host_function_leaves_the_registry_open) {
    devsym_array_f32 *values = upload_ones(100);
    devsym_status status = DEVSYM_OK;
    run_in_host_function(attempt_close, &status);
    ck_assert_int_eq(status, DEVSYM_ERROR_STATE);
    require_ones(values);
}
#endif

/* ---- Beside a kernel that does not end ------------------------------------------------------ */

GATED_TEST(after_preparing_no_stream_call_waits_for_another_stream) {
    const gated_stream busy = gated_stream_create();
    const devsym_stream stream = test_stream_create();
    devsym_array_f32 *values = upload_ones(1000);
    tensor *deleted = export_from(name, NULL);
    long double sums[40];
    OK(devsym_prepare(registry));
    shut_gate(busy);
    delete_tensor(deleted);
    OK(devsym_upload_async(registry, &name, 1, stream));
    OK(devsym_fill(registry, name, 2, stream));
    for (size_t i = 0; i < sizeof sums / sizeof *sums; i++) {
        OK(devsym_sum(registry, name, &sums[i], stream));
    }
    OK(devsym_download_async(registry, &name, 1, stream));
    OK(devsym_release_async(registry, &name, 1, stream));
    OK(devsym_wait(registry, stream));
    const uint64_t symbol_count = STAT(SYMBOLS);
    open_gate(busy);
    REQUIRE(symbol_count == 0 && sums[0] == 2000 && sums[39] == 2000 && values->data[999] == 2);
    test_stream_destroy(stream);
    gated_stream_destroy(busy);
}

GATED_TEST(a_wait_keeps_the_memory_that_an_upload_left_empty) {
    const gated_stream busy = gated_stream_create();
    const devsym_stream stream = test_stream_create();
    devsym_array_f32 *values = upload_ones(20 << 20);
    OK(devsym_prepare(registry));
    values->count = 10;
    shut_gate(busy);
    OK(devsym_upload_async(registry, &name, 1, stream));
    OK(devsym_wait(registry, stream));
    open_gate(busy);
    ck_assert_uint_eq(STAT(PAYLOAD_BYTES), 10 * sizeof(float));
    ck_assert_uint_ge(STAT(RESERVED_BYTES), 80 << 20);
    OK(devsym_trim(registry));
    ck_assert_uint_le(STAT(RESERVED_BYTES), 4 << 20);
    test_stream_destroy(stream);
    gated_stream_destroy(busy);
}

static void *check_kernels(void *status) {
    *(devsym_status *)status = devsym_check_kernels(registry);
    return NULL;
}

GATED_TEST(a_statistic_does_not_wait_for_a_call_that_waits_for_the_device) {
    const gated_stream busy = gated_stream_create();
    upload_ones(10);
    shut_gate(busy);
    pthread_t thread;
    static devsym_status status;
    REQUIRE(pthread_create(&thread, NULL, check_kernels, &status) == 0);
    uint64_t total_bytes = 0;
    for (int ms = 0; ms < 50; ms++) {
        usleep(1000);
        total_bytes += STAT(PAYLOAD_BYTES);
    }
    open_gate(busy);
    REQUIRE(pthread_join(thread, NULL) == 0 && status == DEVSYM_OK);
    ck_assert_uint_eq(total_bytes, 50 * (10 * sizeof(float)));
    gated_stream_destroy(busy);
}

TEST(preparing_again_changes_nothing) {
    OK(devsym_prepare(registry));
    const uint64_t calls = STAT(DEVICE_CALLS), staging_bytes = STAT(STAGING_BYTES);
    OK(devsym_prepare(registry));
    REQUIRE(staging_bytes > 0 && STAT(STAGING_BYTES) == staging_bytes);
    ck_assert_uint_eq(STAT(DEVICE_CALLS), calls);
    FAILS(devsym_prepare(NULL), DEVSYM_ERROR_ARGUMENT, "prepare: `registry` is NULL");
}

/* ---- Deleted tensors ------------------------------------------------------------------------ */

GATED_TEST(a_deleted_tensor_keeps_its_data_for_the_kernels_that_are_queued) {
    const gated_stream reader = gated_stream_create();
    const devsym_stream stream = test_stream_create();
    devsym_array_f32 *values = upload_ones(1000);
    tensor *deleted = export_from(name, NULL);
    const void *data = deleted->dl_tensor.data;
    OK(devsym_prepare(registry));
    shut_gate(reader);
    delete_tensor(deleted);
    values->data[999] = 2;
    for (int round = 0; round < 3; round++) {
        OK(devsym_upload_async(registry, &name, 1, stream));
        OK(devsym_wait(registry, stream));
        values->data++, values->count--;
    }
    open_gate(reader);
    for (int i = 990; i < 1000; i++) {
        ck_assert_float_eq(float_on_device(data, i), 1);
    }
    test_stream_destroy(stream);
    gated_stream_destroy(reader);
}

TEST(a_blocking_upload_reuses_the_payload_of_a_deleted_tensor) {
    devsym_array_f32 *values = upload_ones(1000);
    tensor *deleted = export_from(name, NULL);
    void *const before = deleted->dl_tensor.data, *after = NULL;
    delete_tensor(deleted);
    OK(devsym_upload(registry, name));
    OK(devsym_device_pointer(registry, name, values->data, &after));
    REQUIRE(after == before && STAT(PAYLOADS) == 1);
}

TEST(deleted_tensors_do_not_pile_up_without_blocking_calls) {
    const devsym_stream stream = test_stream_create();
    upload_ones(2 << 20);
    for (int round = 0; round < 24; round++) {
        OK(devsym_upload_async(registry, &name, 1, stream));
        delete_tensor(export_from(name, stream));
    }
    ck_assert_uint_le(STAT(RESERVED_BYTES), 128 << 20);
    test_stream_destroy(stream);
}

TEST(a_release_returns_memory_that_went_through_an_export) {
    loan *lent = lend(10);
    const devsym_type *type = DEVSYM_TYPE_OF(devsym_array_f32);
    OK(devsym_adopt_dlpack(registry, name, type, &lent->versioned, NULL));
    tensor *passed = export_from(name, NULL);
    OK(devsym_release(registry, name));
    OK(devsym_adopt_dlpack(registry, name, type, passed, NULL));
    ck_assert_int_eq(lent->returns, 0);
    OK(devsym_release(registry, name));
    ck_assert_int_eq(lent->returns, 1);
}

/* XLA refuses a buffer that is not aligned to 16 bytes. */
TEST(small_tensors_are_aligned_to_16_bytes) {
    enum {
        SYMBOLS = 20
    };
    char names[SYMBOLS][16];
    for (int i = 0; i < SYMBOLS; i++) {
        devsym_array_u8 *bytes = NEW(devsym_array_u8, 1);
        bytes->data = NEW(uint8_t, 32) + i % 3;
        bytes->count = 1 + i;
        (void)snprintf(names[i], sizeof names[i], "b%d", i);
        OK(devsym_register_object(registry, names[i], DEVSYM_TYPE_OF(devsym_array_u8), bytes));
    }
    OK(devsym_upload_all(registry));
    for (int i = 0; i < SYMBOLS; i++) {
        tensor *small = export_from(names[i], NULL);
        ck_assert_uint_eq((uintptr_t)small->dl_tensor.data % 16, 0);
        delete_tensor(small);
    }
}

typedef struct {
    uint8_t *flags;
    float *weights;
} platform_pair;

DEVSYM_TYPE(platform_pair, pair) {
    DEVSYM_ARRAY(pair->flags, 3);
    DEVSYM_ARRAY(pair->weights, 2);
}

TEST(a_small_array_of_a_struct_is_aligned_when_an_array_object_shows_it) {
    platform_pair pair = {NEW(uint8_t, 3), NEW(float, 2)};
    devsym_array_f32 view = {pair.weights, 2};
    OK(devsym_register_object(registry, "pair", DEVSYM_TYPE_OF(platform_pair), &pair));
    OK(devsym_register(registry, name, DEVSYM_TYPE_OF(devsym_array_f32), &view));
    OK(devsym_upload_all(registry));
    tensor *small = export_from(name, NULL);
    ck_assert_uint_eq((uintptr_t)small->dl_tensor.data % 16, 0);
    delete_tensor(small);
}

/* ---- Fork ----------------------------------------------------------------------------------- */

/* `is_right` must not use Check, which would report from the child. */
static void require_in_child(bool (*is_right)(void *), void *argument) {
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        (void)signal(SIGALRM, SIG_DFL);
        alarm(20);
        _exit(is_right(argument) ? 0 : 1);
    }
    int ending = 0;
    REQUIRE(waitpid(child, &ending, 0) == child);
    ck_assert_int_eq(ending, 0);
}

static bool is_refused_for_fork(devsym_status status) {
    return status == DEVSYM_ERROR_STATE && strstr(devsym_error_message(), "forked");
}

static bool can_only_close(void *inherited) {
    delete_tensor(inherited);
    return is_refused_for_fork(devsym_upload(registry, name)) &&
           is_refused_for_fork(devsym_download_async(registry, &name, 1, NULL)) &&
           is_refused_for_fork(devsym_wait(registry, NULL)) &&
           is_refused_for_fork(devsym_release(registry, name)) && STAT(SYMBOLS) == 1 &&
           devsym_close(registry) == DEVSYM_OK;
}

TEST(a_child_can_only_close_a_registry_and_the_parent_keeps_it) {
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.max_threads = 4;
    reopen_registry(&options);
    OK(devsym_prepare(registry));
    devsym_array_f32 *values = upload_ones(8 << 20);
    REQUIRE(STAT(THREADS) > 0);
    tensor *inherited = export_from(name, NULL);
    require_in_child(can_only_close, inherited);
    delete_tensor(inherited);
    require_ones(values);
}

/* CUDA does not work in a child at all. */
#ifndef __CUDACC__
static bool can_start_afresh(void *stream) {
    devsym_registry *own = NULL;
    float data[] = {1, 2, 3};
    devsym_array_f32 values = {data, 3};
    long double sum = 0;
    const bool is_refused = is_refused_for_fork(devsym_host_stream_launch(stream, set_flag, data));
    devsym_host_stream_destroy(stream);
    return is_refused && devsym_close(registry) == DEVSYM_OK &&
           devsym_open(&own, NULL) == DEVSYM_OK &&
           devsym_register(own, name, DEVSYM_TYPE_OF(devsym_array_f32), &values) == DEVSYM_OK &&
           devsym_upload(own, name) == DEVSYM_OK &&
           devsym_sum(own, name, &sum, NULL) == DEVSYM_OK && sum == 6 &&
           devsym_close(own) == DEVSYM_OK;
}

TEST(a_child_can_open_a_host_registry_although_a_call_was_running) {
    const gated_stream busy = gated_stream_create();
    upload_ones(10);
    shut_gate(busy);
    pthread_t thread;
    devsym_status status = DEVSYM_ERROR_STATE;
    REQUIRE(pthread_create(&thread, NULL, check_kernels, &status) == 0);
    usleep(30000);
    require_in_child(can_start_afresh, busy.stream);
    open_gate(busy);
    REQUIRE(pthread_join(thread, NULL) == 0 && status == DEVSYM_OK);
    gated_stream_destroy(busy);
}
#endif
