/* Names, round trips, constants, reference counts and sharing. */
#include "support/cases.h"

#include <sys/mman.h>

DEVSYM_GLOBAL(int_array, registry_a);
DEVSYM_GLOBAL(int_array, registry_b);
DEVSYM_GLOBAL(int_array, registry_c);
DEVSYM_CONSTANT(int_array, registry_table);

#ifdef __CUDACC__
__device__
#endif
    int_array registry_existing;
DEVSYM_EXPOSE(int_array, registry_existing);

static const char *const a_and_b[] = {"registry_a", "registry_b"};

DEVSYM_KERNEL(a_to_b, size_t i, int amount) {
    registry_b.data[i] = registry_a.data[i] + amount;
}

DEVSYM_KERNEL(table_to_existing, size_t i) {
    registry_existing.data[i] = registry_table.data[i] + registry_table.count;
}

DEVSYM_KERNEL(add_to_a, size_t i, int amount) {
    registry_a.data[i] += amount;
}

static void upload_a_and_b(int_array *a, int_array *b) {
    REGISTER("registry_a", int_array, a);
    REGISTER("registry_b", int_array, b);
    OK(devsym_upload_list(registry, a_and_b, 2));
}

static bool is_zeroed(const void *global) {
    const int_array *array = FETCH(int_array, global, 1);
    return !array->data && array->count == 0;
}

SIZED_TEST(two_globals_make_the_round_trip) {
    int_array *a = new_array(n, 0), *b = new_array(n, -n);
    const int *a_data = a->data, *b_data = b->data;
    upload_a_and_b(a, b);
    REQUIRE_PAYLOADS(2, 2 * sizeof(int) * n);
    REQUIRE(ON_DEVICE("registry_a", a->data) != a_data);
    DEVSYM_LAUNCH(a_to_b, n, 7);
    REQUIRE(is_sequence(b->data, n, -n));
    OK(devsym_download_all(registry));
    REQUIRE(a->data == a_data && b->data == b_data && a->count == n && b->count == n);
    REQUIRE(is_sequence(a->data, n, 0) && is_sequence(b->data, n, 7));
}

TEST(a_name_or_a_list_moves_only_those_symbols) {
    int_array *a = new_array(5, 0), *b = new_array(5, 10), *c = new_array(5, 20);
    REGISTER("registry_c", int_array, c);
    upload_a_and_b(a, b);
    REQUIRE_PAYLOADS(2, 40);
    OK(devsym_upload(registry, "registry_c"));
    a->data[0] = b->data[0] = c->data[0] = -1;
    OK(devsym_download(registry, "registry_b"));
    REQUIRE(a->data[0] == -1 && b->data[0] == 10 && c->data[0] == -1);
    OK(devsym_download_list(registry, a_and_b, 2));
    REQUIRE(a->data[0] == 0 && c->data[0] == -1);
    OK(devsym_download_list(registry, NULL, 0));
    REQUIRE(c->data[0] == 20);
    OK(devsym_release_list(registry, a_and_b, 2));
    REQUIRE_PAYLOADS(1, 20);
    ck_assert_uint_eq(STAT(SYMBOLS), 1);
}

SIZED_TEST(constants_and_exposed_variables_make_the_round_trip) {
    int_array *table = new_array(n, 3), *existing = new_array(n, 0);
    REGISTER("registry_table", int_array, table);
    REGISTER("registry_existing", int_array, existing);
    for (int count = n; count >= n - 1; count--) {
        table->count = count;
        OK(devsym_upload_all(registry));
        DEVSYM_LAUNCH(table_to_existing, count);
        table->data[0] = -1;
        OK(devsym_download_all(registry));
        REQUIRE(is_sequence(existing->data, count, 3 + count) && is_sequence(table->data, n, 3));
    }
    const void *global = device_address("registry_table", NULL);
    OK(devsym_release(registry, "registry_table"));
    REQUIRE(is_zeroed(global));
}

TEST(upload_writes_no_host_memory_and_release_reads_none) {
    const size_t size_bytes = 1 << 16;
    int_array *arrays = (int_array *)mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(arrays != MAP_FAILED);
    for (int i = 0; i < 2; i++) {
        arrays[i].data = (int *)&arrays[8 + 8 * i];
        arrays[i].data[0] = 5;
        arrays[i].count = 1;
    }
    REQUIRE(mprotect(arrays, size_bytes, PROT_READ) == 0);
    upload_a_and_b(&arrays[0], &arrays[1]);
    OK(devsym_upload_all(registry));
    REQUIRE(mprotect(arrays, size_bytes, PROT_NONE) == 0);
    REQUIRE(device_has_sequence("registry_a", 1, 5));
    OK(devsym_release(registry, "registry_a"));
    OK(devsym_trim(registry));
    reopen_registry(NULL);
    munmap(arrays, size_bytes);
}

TEST(the_last_release_zeroes_the_global_and_frees_the_name) {
    int_array *a = new_array(10, 0);
    REGISTER("registry_a", int_array, a);
    OK(devsym_upload(registry, "registry_a"));
    const void *global = device_address("registry_a", NULL);
    for (int i = 0; i < 3; i++) {
        OK(devsym_retain(registry, "registry_a"));
    }
    for (int i = 0; i < 3; i++) {
        OK(devsym_release(registry, "registry_a"));
        REQUIRE(device_has_sequence("registry_a", 10, 0));
    }
    OK(devsym_release(registry, "registry_a"));
    REQUIRE(is_zeroed(global));
    REQUIRE_PAYLOADS(0, 0);
    FAILS(devsym_release(registry, "registry_a"), DEVSYM_ERROR_NOT_FOUND, "registry_a");
    REGISTER("registry_a", int_array, a);
    FAILS(devsym_download(registry, "registry_a"), DEVSYM_ERROR_STATE, "registry_a");
}

TEST(close_releases_everything_whatever_its_count) {
    upload_a_and_b(new_array(10, 0), new_array(10, 0));
    OK(devsym_retain(registry, "registry_b"));
    const void *a = device_address("registry_a", NULL), *b = device_address("registry_b", NULL);
    reopen_registry(NULL);
    REQUIRE(is_zeroed(a) && is_zeroed(b));
    upload_a_and_b(new_array(10, 0), new_array(10, 0));
    OK(devsym_close(NULL));
}

SIZED_TEST(a_shared_payload_lives_until_its_last_symbol_goes) {
    int *buffer = new_sequence(n, 0);
    REGISTER("registry_a", int_array, new_slice(buffer, n));
    REGISTER("registry_b", int_array, new_slice(buffer, n));
    REGISTER("registry_c", int_array, new_slice(buffer + 5, n - 10));
    OK(devsym_upload_all(registry));
    DEVSYM_LAUNCH(add_to_a, n, 100);
    for (int i = 0; i < 2; i++) {
        REQUIRE_PAYLOADS(1, sizeof(int) * n);
        OK(devsym_release(registry, a_and_b[i]));
    }
    REQUIRE_PAYLOADS(1, sizeof(int) * n);
    OK(devsym_download(registry, "registry_c"));
    REQUIRE(is_sequence(buffer + 5, n - 10, 105));
    REQUIRE(is_sequence(buffer, 5, 0) && is_sequence(buffer + n - 5, 5, n - 5));
    OK(devsym_release(registry, "registry_c"));
    REQUIRE_PAYLOADS(0, 0);
}

TEST(a_chain_of_overlaps_is_one_payload_with_its_offsets) {
    int *buffer = new_sequence(100, 0);
    int_array *a = new_slice(buffer + 60, 40), *b = new_slice(buffer, 40);
    REGISTER("registry_c", int_array, new_slice(buffer + 39, 22));
    upload_a_and_b(a, b);
    REQUIRE_PAYLOADS(2, 320);
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(1, 400);
    REQUIRE(ON_DEVICE("registry_a", a->data) == ON_DEVICE("registry_b", b->data) + 60);
    REQUIRE(device_has_sequence("registry_c", 22, 39));
}

TEST(ranges_that_only_touch_stay_apart) {
    int *buffer = new_sequence(100, 0);
    upload_a_and_b(new_slice(buffer, 30), new_slice(buffer + 30, 70));
    REQUIRE_PAYLOADS(2, 400);
    OK(devsym_release(registry, "registry_b"));
    REQUIRE_PAYLOADS(1, 120);
}

TEST(large_payloads_start_on_256_bytes) {
    int *buffer = new_sequence(4000, 0);
    int_array *a = new_slice(buffer + 7, 257), *b = new_slice(buffer + 1001, 256);
    REGISTER("registry_c", int_array, new_slice(buffer + 1, 3));
    upload_a_and_b(a, b);
    OK(devsym_upload_all(registry));
    ck_assert_uint_eq((uintptr_t)ON_DEVICE("registry_a", a->data) % 256, 0);
    ck_assert_uint_eq((uintptr_t)ON_DEVICE("registry_b", b->data) % 256, 0);
}

SIZED_TEST(the_same_shape_keeps_its_device_addresses) {
    int *buffer = new_sequence(n, 0);
    int_array *a = new_slice(buffer, n), *b = new_slice(buffer + 1, n - 1);
    upload_a_and_b(a, b);
    const int *a_data = ON_DEVICE("registry_a", a->data);
    a->data = new_sequence(n, 50); /* the same shape, elsewhere on the host */
    b->data = a->data + 1;
    for (int round = 0; round < 2; round++) {
        OK(devsym_upload_all(registry));
        REQUIRE(ON_DEVICE("registry_a", a->data) == a_data);
        REQUIRE(ON_DEVICE("registry_b", b->data) == a_data + 1);
        REQUIRE(device_has_sequence("registry_b", n - 1, 51));
    }
}

SIZED_TEST(a_sharer_uploaded_alone_gets_its_own_payload) {
    int *buffer = new_sequence(n, 0);
    upload_a_and_b(new_slice(buffer, n), new_slice(buffer, n));
    memcpy(buffer, new_sequence(n, 9), sizeof(int) * n);
    OK(devsym_upload(registry, "registry_a"));
    REQUIRE_PAYLOADS(2, 2 * sizeof(int) * n);
    REQUIRE(device_has_sequence("registry_a", n, 9) && device_has_sequence("registry_b", n, 0));

    memset(buffer, 0, sizeof(int) * n);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_STATE, "registry_");
    REQUIRE(is_filled(buffer, n, 0));
    OK(devsym_download(registry, "registry_a"));
    REQUIRE(is_sequence(buffer, n, 9));
    OK(devsym_download(registry, "registry_b"));
    REQUIRE(is_sequence(buffer, n, 0));

    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(1, sizeof(int) * n);
}

TEST(a_host_address_is_no_identity_between_calls) {
    int_array *reused = new_array(20, 0);
    REGISTER("registry_a", int_array, reused);
    OK(devsym_upload(registry, "registry_a"));
    memcpy(reused->data, new_sequence(20, 500), sizeof(int) * 20);
    REGISTER("registry_b", int_array, new_slice(reused->data + 10, 10));
    OK(devsym_upload(registry, "registry_b"));
    REQUIRE(device_has_sequence("registry_a", 20, 0) && device_has_sequence("registry_b", 10, 510));
    REQUIRE_PAYLOADS(2, 120);
}

TEST(an_empty_registry_transfers_nothing) {
    OK(devsym_upload_all(registry));
    OK(devsym_download_all(registry));
    OK(devsym_trim(registry));
    ck_assert_uint_eq(STAT(UPLOADED_BYTES) + STAT(DOWNLOADED_BYTES) + STAT(SYMBOLS), 0);
#ifdef __CUDACC__
    ck_assert_uint_eq(STAT(BACKEND), DEVSYM_BACKEND_CUDA);
#else
    ck_assert_uint_eq(STAT(BACKEND), DEVSYM_BACKEND_HOST);
#endif
}
