/* What the _async calls refuse at once, what devsym_wait reports later, and what close drops. */
#include "support/gated_stream.h"

DEVSYM_GLOBAL(stream_words, late_a);
DEVSYM_GLOBAL(stream_words, late_b);

enum {
    COUNT = 1000
};

static const char *const a[] = {"late_a"}, *const b[] = {"late_b"};
static stream_words host_a, host_b;

/* Uploads both symbols with seed 1. The stream that it returns then makes that 11 on the device. */
static gated_stream upload_and_change_both(void) {
    const gated_stream gated = gated_stream_create();
    host_a = new_stream_words(COUNT, 1);
    host_b = new_stream_words(COUNT, 1);
    OK(devsym_register(registry, a[0], DEVSYM_TYPE_OF(stream_words), &host_a));
    OK(devsym_register(registry, b[0], DEVSYM_TYPE_OF(stream_words), &host_b));
    OK(devsym_upload_all(registry));
    queue_delay(gated);
    queue_add(gated, DEVICE_WORDS(late_a), 10);
    queue_add(gated, DEVICE_WORDS(late_b), 10);
    return gated;
}

#define ASSERT_SEED(host, seed) \
    ck_assert_uint_eq(stream_words_checksum(&(host)), seed_checksum(COUNT, seed))

TEST(bad_input_to_an_async_call_is_refused_at_once) {
    const gated_stream gated = upload_and_change_both();
    const char *const with_unknown[] = {a[0], "late_c"};
    FAILS(devsym_upload_async(registry, with_unknown, 2, gated.stream), DEVSYM_ERROR_NOT_FOUND,
          "late_c");
    FAILS(devsym_download_async(registry, with_unknown, 2, gated.stream), DEVSYM_ERROR_NOT_FOUND,
          "late_c");
    FAILS(devsym_release_async(registry, with_unknown, 2, gated.stream), DEVSYM_ERROR_NOT_FOUND,
          "late_c");
    host_b.count = -1;
    FAILS(devsym_upload_async(registry, NULL, 0, gated.stream), DEVSYM_ERROR_DESCRIPTION, b[0]);

    OK(devsym_wait(registry, gated.stream));
    ASSERT_SEED(host_a, 1);
    ck_assert_uint_eq(device_checksum(gated, DEVICE_WORDS(late_a)), seed_checksum(COUNT, 11));
    gated_stream_destroy(gated);
}

TEST(a_count_past_its_payload_is_reported_once_by_wait) {
    const gated_stream gated = upload_and_change_both();
    queue_set_count(gated, DEVICE_WORDS(late_b), COUNT + 1);
    OK(devsym_download_async(registry, NULL, 0, gated.stream));
    FAILS(devsym_wait(registry, gated.stream), DEVSYM_ERROR_DEVICE_DATA, b[0]);
    ck_assert_ptr_nonnull(strstr(devsym_error_message(), "data"));
    OK(devsym_wait(registry, gated.stream));
    ASSERT_SEED(host_a, 1);
    ASSERT_SEED(host_b, 1);

    queue_set_count(gated, DEVICE_WORDS(late_b), COUNT);
    OK(devsym_download_async(registry, NULL, 0, gated.stream));
    OK(devsym_wait(registry, gated.stream));
    ASSERT_SEED(host_a, 11);
    ASSERT_SEED(host_b, 11);
    gated_stream_destroy(gated);
}

TEST(a_late_error_does_not_lose_the_streams_other_downloads) {
    const gated_stream gated = upload_and_change_both();
    queue_set_data(gated, DEVICE_WORDS(late_a), 0x1000);
    OK(devsym_download_async(registry, a, 1, gated.stream));
    OK(devsym_download_async(registry, b, 1, gated.stream));
    FAILS(devsym_wait(registry, gated.stream), DEVSYM_ERROR_DEVICE_DATA, a[0]);
    ASSERT_SEED(host_a, 1);
    ASSERT_SEED(host_b, 11);
    gated_stream_destroy(gated);
}

TEST(wait_refuses_a_host_that_changed_shape_meanwhile) {
    const gated_stream gated = upload_and_change_both();
    OK(devsym_download_async(registry, a, 1, gated.stream));
    const stream_words given_up = host_a;
    host_a = new_stream_words(COUNT, 2);
    FAILS(devsym_wait(registry, gated.stream), DEVSYM_ERROR_SHAPE, a[0]);
    ASSERT_SEED(given_up, 1);
    ASSERT_SEED(host_a, 2);
    gated_stream_destroy(gated);
}

TEST(a_symbol_with_a_pending_download_accepts_only_async_release) {
    const gated_stream gated = upload_and_change_both();
    OK(devsym_download_async(registry, a, 1, gated.stream));
    FAILS(devsym_upload(registry, a[0]), DEVSYM_ERROR_STATE, "devsym_wait");
    FAILS(devsym_download(registry, a[0]), DEVSYM_ERROR_STATE, "devsym_wait");
    FAILS(devsym_release(registry, a[0]), DEVSYM_ERROR_STATE, "devsym_wait");
    FAILS(devsym_upload_async(registry, a, 1, gated.stream), DEVSYM_ERROR_STATE, "devsym_wait");
    FAILS(devsym_download_async(registry, a, 1, gated.stream), DEVSYM_ERROR_STATE, "devsym_wait");

    OK(devsym_release_async(registry, a, 1, gated.stream));
    OK(devsym_wait(registry, gated.stream));
    ASSERT_SEED(host_a, 11);
    ck_assert_uint_eq(STAT(SYMBOLS), 1);
    ck_assert_uint_eq(STAT(PAYLOADS), 1);
    gated_stream_destroy(gated);
}

TEST(close_finishes_pending_work_and_drops_downloads) {
    const gated_stream gated = upload_and_change_both();
    stream_words *const device_a = DEVICE_WORDS(late_a), *const device_b = DEVICE_WORDS(late_b);
    fill_stream_words(&host_b, 2);
    OK(devsym_download_async(registry, a, 1, gated.stream));
    OK(devsym_upload_async(registry, b, 1, gated.stream));
    queue_delay(gated);
    const uint64_t *seen = queue_checksum(gated, device_b);

    reopen_registry(NULL);
    ck_assert_uint_eq(*seen, seed_checksum(COUNT, 2));
    ASSERT_SEED(host_a, 1);
    ck_assert_uint_eq(device_checksum(gated, device_a), 0);
    ck_assert_uint_eq(device_checksum(gated, device_b), 0);
    gated_stream_destroy(gated);
}

TEST(a_stream_may_be_destroyed_after_an_async_upload) {
    const gated_stream gated = upload_and_change_both();
    fill_stream_words(&host_a, 2);
    OK(devsym_upload_async(registry, a, 1, gated.stream));
    gated_stream_destroy(gated);
    fill_stream_words(&host_a, 0);
    OK(devsym_download(registry, a[0]));
    ASSERT_SEED(host_a, 2);
}
