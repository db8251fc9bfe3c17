/* Payloads as DLPack tensors. */
#include "support/gated_stream.h"
#include "support/producer.h"

#include <devsym/ops.h>
#include <pthread.h>
#include <stdio.h>

DEVSYM_GLOBAL(devsym_array_f32, export_array);
DEVSYM_GLOBAL(devsym_const_array_f32, export_twin);
DEVSYM_GLOBAL(stream_words, export_shown);

typedef struct DLManagedTensorVersioned tensor;

static devsym_array_f32 *upload_array(const char *name, int count, float value) {
    devsym_array_f32 *array = NEW(devsym_array_f32, 1);
    array->data = NEW(float, count);
    array->count = count;
    for (int i = 0; i < count; i++) {
        array->data[i] = value;
    }
    const devsym_type *type = DEVSYM_TYPE_OF(devsym_array_f32);
    OK(strcmp(name, "export_array") == 0 ? devsym_register(registry, name, type, array)
                                         : devsym_register_object(registry, name, type, array));
    OK(devsym_upload(registry, name));
    return array;
}

static tensor *exported(const char *name) {
    tensor *result = NULL;
    OK(devsym_export_dlpack(registry, name, &result, NULL));
    return result;
}

static float element_of(const tensor *of, int64_t index) {
    return float_on_device(of->dl_tensor.data, index);
}

TEST(a_tensor_shows_the_payload_itself) {
    const devsym_array_f32 *array = upload_array("export_array", 1000, 1);
    tensor *result = exported("export_array");
    const DLTensor *view = &result->dl_tensor;
    void *address = NULL;
    OK(devsym_device_pointer(registry, "export_array", array->data, &address));
    REQUIRE(view->data == address && view->byte_offset == 0);
    REQUIRE(result->version.major == 1 && result->flags == 0);
    REQUIRE(view->ndim == 1 && view->shape[0] == 1000 && view->strides[0] == 1);
    REQUIRE(view->dtype.code == kDLFloat && view->dtype.bits == 32 && view->dtype.lanes == 1);
    REQUIRE(view->device.device_type == OWN_DEVICE && view->device.device_id == 0);
    OK(devsym_fill(registry, "export_array", 5, NULL));
    ck_assert_float_eq(element_of(result, 999), 5);
    result->deleter(result);
    ck_assert_uint_eq(STAT(PAYLOADS), 1);
}

TEST(a_grid_keeps_its_strides_and_its_element_type) {
    int16_t *numbers = NEW(int16_t, 12);
    numbers[3] = 42;
    devsym_grid_i16 grid = {numbers + 8, DEVSYM_SHAPE(1, 3, -1, 2)};
    grid.shape.stride[0] = -4;
    OK(devsym_register_object(registry, "grid", DEVSYM_TYPE_OF(devsym_grid_i16), &grid));
    OK(devsym_upload(registry, "grid"));
    struct DLManagedTensor *result = NULL;
    OK(devsym_export_dlpack_legacy(registry, "grid", &result, NULL));
    const DLTensor *view = &result->dl_tensor;
    REQUIRE(view->dtype.code == kDLInt && view->dtype.bits == 16 && view->ndim == 2);
    REQUIRE(view->shape[0] == 3 && view->shape[1] == 4);
    int16_t corner = 0;
    test_read_device(&corner, (int16_t *)view->data + 2 * view->strides[0] + 3 * view->strides[1],
                     sizeof corner);
    ck_assert_int_eq(corner, 42);
    result->deleter(result);
}

TEST(a_tensor_outlives_its_symbol_and_its_registry) {
    upload_array("export_array", 1000, 1);
    upload_array("large", 5 << 20, 2);
    tensor *first = exported("export_array"), *again = exported("export_array"),
           *large = exported("large");
    OK(devsym_release(registry, "export_array"));
    ck_assert_uint_eq(STAT(PAYLOADS), 2);
    upload_array("successor", 1000, 9);
    reopen_registry(NULL);
    upload_array("export_array", 1000, 9);
    first->deleter(first);
    ck_assert_float_eq(element_of(large, (5 << 20) - 1), 2);
    large->deleter(large);
    REQUIRE(element_of(again, 0) == 1 && element_of(again, 999) == 1);
    again->deleter(again);
}

TEST(the_last_reference_frees_the_payload) {
    upload_array("export_array", 1000, 1);
    tensor *result = exported("export_array");
    OK(devsym_release(registry, "export_array"));
    result->deleter(result);
    OK(devsym_trim(registry));
    REQUIRE(STAT(PAYLOADS) == 0 && STAT(RESERVED_BYTES) == 0);
}

TEST(an_upload_does_not_change_a_tensor) {
    devsym_array_f32 *array = upload_array("export_array", 1000, 1);
    upload_array("other", 10, 0);
    for (int is_together = 0; is_together < 2; is_together++) {
        const char *const names[] = {"other", "export_array"};
        array->data[0] = 1;
        OK(devsym_upload_list(registry, names + !is_together, 1 + is_together));
        tensor *before = exported("export_array");
        array->data[0] = 2;
        OK(devsym_upload_list(registry, names + !is_together, 1 + is_together));
        tensor *after = exported("export_array");
        REQUIRE(element_of(before, 0) == 1 && element_of(after, 0) == 2);
        before->deleter(before);
        after->deleter(after);
        ck_assert_uint_eq(STAT(PAYLOADS), 2);
    }
}

TEST(a_trim_moves_everything_but_what_a_tensor_shows) {
    enum {
        SYMBOLS = 60
    };
    char name[16];
    for (int i = 0; i < SYMBOLS; i++) {
        (void)snprintf(name, sizeof name, "a%d", i);
        upload_array(name, 50000, (float)i);
    }
    tensor *held = exported("a30"), *orphan = exported("a41");
    for (int i = 0; i < SYMBOLS; i++) {
        (void)snprintf(name, sizeof name, "a%d", i);
        OK(i % 10 ? devsym_release(registry, name) : DEVSYM_OK);
    }
    const uint64_t reserved_bytes = STAT(RESERVED_BYTES);
    OK(devsym_trim(registry));
    ck_assert_uint_lt(STAT(RESERVED_BYTES), reserved_bytes);
    OK(devsym_fill(registry, "a30", -1, NULL));
    REQUIRE(element_of(held, 49999) == -1 && element_of(orphan, 49999) == 41);
    held->deleter(held);
    orphan->deleter(orphan);
}

DEVSYM_KERNEL(export_narrow, size_t i, int skipped, int count) {
    export_array.data += skipped + (int64_t)i;
    export_array.count = count;
}

TEST(the_shape_is_the_one_on_the_device) {
    devsym_array_f32 *array = upload_array("export_array", 10, 1);
    tensor *whole = exported("export_array"), *refused = NULL;
    memset(array, 0xFF, sizeof *array);
    DEVSYM_LAUNCH(export_narrow, 1, 4, 6);
    tensor *part = exported("export_array");
    REQUIRE(part->dl_tensor.data == (float *)whole->dl_tensor.data + 4 &&
            part->dl_tensor.shape[0] == 6);
    DEVSYM_LAUNCH(export_narrow, 1, 0, 7);
    FAILS(devsym_export_dlpack(registry, "export_array", &refused, NULL), DEVSYM_ERROR_DEVICE_DATA,
          "reach outside its memory");
    DEVSYM_LAUNCH(export_narrow, 1, 0, -1);
    FAILS(devsym_export_dlpack(registry, "export_array", &refused, NULL), DEVSYM_ERROR_DEVICE_DATA,
          "negative");
    ck_assert_ptr_null(refused);
    whole->deleter(whole);
    part->deleter(part);
}

TEST(an_empty_grid_is_an_empty_tensor) {
    OK(devsym_register_object(registry, "grid", DEVSYM_TYPE_OF(devsym_grid_u8),
                              NEW(devsym_grid_u8, 1)));
    OK(devsym_upload(registry, "grid"));
    tensor *result = exported("grid");
    reopen_registry(NULL);
    REQUIRE(!result->dl_tensor.data && result->dl_tensor.ndim == 1 &&
            result->dl_tensor.shape[0] == 0);
    result->deleter(result);
}

TEST(an_adopted_tensor_can_be_passed_on_and_comes_back_after_its_last_user) {
    loan *lent = lend(10);
    OK(devsym_adopt_dlpack(registry, "export_array", DEVSYM_TYPE_OF(devsym_array_f32),
                           &lent->versioned, NULL));
    OK(devsym_adopt_dlpack(registry, "export_twin", DEVSYM_TYPE_OF(devsym_const_array_f32),
                           exported("export_array"), NULL));
    OK(devsym_release(registry, "export_array"));
    tensor *last = exported("export_twin");
    REQUIRE(last->dl_tensor.data == lent->data && last->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
    reopen_registry(NULL);
    ck_assert_int_eq(lent->returns, 0);
    last->deleter(last);
    ck_assert_int_eq(lent->returns, 1);
}

TEST(a_close_unwinds_a_tensor_that_the_same_registry_adopted) {
    upload_array("export_array", 10, 3);
    OK(devsym_adopt_dlpack(registry, "export_twin", DEVSYM_TYPE_OF(devsym_const_array_f32),
                           exported("export_array"), NULL));
    long double sum = 0;
    OK(devsym_sum(registry, "export_twin", &sum, NULL));
    REQUIRE(sum == 30);
    reopen_registry(NULL);
}

typedef struct {
    float inner[4];
} export_box;

DEVSYM_TYPE(export_box, box) {}

TEST(what_cannot_be_a_tensor_is_refused) {
    tensor *result = NULL;
    struct DLManagedTensor *legacy = NULL;
    export_box box = {{0}};
    devsym_const_array_f32 view = {box.inner, 4};
    OK(devsym_register_object(registry, "box", DEVSYM_TYPE_OF(export_box), &box));
    OK(devsym_register(registry, "export_twin", DEVSYM_TYPE_OF(devsym_const_array_f32), &view));
    FAILS(devsym_export_dlpack(registry, "export_twin", &result, NULL), DEVSYM_ERROR_STATE,
          "upload");
    OK(devsym_upload_all(registry));
    FAILS(devsym_export_dlpack(registry, "export_twin", &result, NULL), DEVSYM_ERROR_STATE,
          "inside another symbol's struct");
    FAILS(devsym_export_dlpack_legacy(registry, "export_twin", &legacy, NULL), DEVSYM_ERROR_TYPE,
          "read-only");
    FAILS(devsym_export_dlpack(registry, "box", &result, NULL), DEVSYM_ERROR_TYPE,
          "export \"box\": export_box is not one of");
    FAILS(devsym_export_dlpack(registry, "bxo", &result, NULL), DEVSYM_ERROR_NOT_FOUND, "bxo");
    FAILS(devsym_export_dlpack(registry, "box", NULL, NULL), DEVSYM_ERROR_ARGUMENT, "`tensor`");
    FAILS(devsym_export_dlpack(registry, NULL, &result, NULL), DEVSYM_ERROR_ARGUMENT, "`name`");
    FAILS(devsym_export_dlpack(NULL, "box", &result, NULL), DEVSYM_ERROR_ARGUMENT, "`registry`");
    REQUIRE(!result && !legacy);
}

GATED_TEST(an_export_waits_for_kernels_and_so_does_a_deleter_after_the_close) {
    /* The gated stream's kernels read this struct's count as an int, which is its low half. */
    devsym_array_u32 words = {NEW(uint32_t, 100), 100};
    void *on_device = NULL;
    OK(devsym_register_object(registry, "words", DEVSYM_TYPE_OF(devsym_array_u32), &words));
    OK(devsym_upload(registry, "words"));
    OK(devsym_device_pointer(registry, "words", NULL, &on_device));
    const gated_stream other = gated_stream_create();
    tensor *result = NULL;
    uint32_t last = 0;
    queue_delay(other);
    queue_add(other, (stream_words *)on_device, 3);
    OK(devsym_export_dlpack(registry, "words", &result, other.stream));
    const uint32_t *data = (const uint32_t *)result->dl_tensor.data;
    test_read_device(&last, data + 99, sizeof last);
    ck_assert_uint_eq(last, 3);
    reopen_registry(NULL);
    stream_words *shown = DEVICE_WORDS(export_shown);
    const stream_words value = {(uint32_t *)data, 100};
    test_write_device(shown, &value, sizeof value);
    queue_delay(other);
    const uint64_t *checksum = queue_checksum(other, shown);
    result->deleter(result);
    ck_assert_uint_eq(*checksum, 40000);
    gated_stream_destroy(other);
}

static void *delete_tensor(void *argument) {
    ((tensor *)argument)->deleter((tensor *)argument);
    return NULL;
}

TEST(deleters_may_race_with_a_close) {
    enum {
        THREADS = 4
    };
    for (int round = 0; round < 10; round++) {
        upload_array("export_array", 100, 1);
        tensor *tensors[THREADS];
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++) {
            tensors[i] = exported("export_array");
        }
        for (int i = 0; i < THREADS; i++) {
            REQUIRE(pthread_create(&threads[i], NULL, delete_tensor, tensors[i]) == 0);
        }
        reopen_registry(NULL);
        for (int i = 0; i < THREADS; i++) {
            REQUIRE(pthread_join(threads[i], NULL) == 0);
        }
    }
}

TEST(bfloat16_is_exported_with_its_own_type_code) {
    devsym_bf16 numbers[] = {{0x3f80}, {0x4000}}, last = {0};
    devsym_array_bf16 array = {numbers, 2};
    tensor *exported = NULL;
    OK(devsym_register_object(registry, "brain", DEVSYM_TYPE_OF(devsym_array_bf16), &array));
    OK(devsym_upload(registry, "brain"));
    OK(devsym_export_dlpack(registry, "brain", &exported, NULL));
    const DLDataType dtype = exported->dl_tensor.dtype;
    test_read_device(&last, (devsym_bf16 *)exported->dl_tensor.data + 1, sizeof last);
    exported->deleter(exported);
    ck_assert(dtype.code == 4 && dtype.bits == 16 && last.bits == 0x4000);
    long double sum = 0;
    FAILS(devsym_sum(registry, "brain", &sum, NULL), DEVSYM_ERROR_TYPE, "devsym_array_bf16");
}
