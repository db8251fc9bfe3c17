/* Kernels that allocate from a devsym_pool. */
#include "support/device_memory.h"
#include "support/failure.h"
#include "support/paths.h"

#include <devsym/pool.h>
#include <devsym/snapshot.h>
#include <pthread.h>

typedef struct pool_node {
    struct pool_node *next;
    int_array values;
    char *name;
    void *cookie;
    int id;
} pool_node;

DEVSYM_TYPE(pool_node, n) {
    DEVSYM_CHILD(pool_node, n->next);
    DEVSYM_MEMBER(int_array, n->values);
    DEVSYM_STRING(n->name);
    DEVSYM_HOST_ONLY(n->cookie);
}

typedef struct {
    int_array *rows;
    int count;
    pool_node *list;
    devsym_pool heap;
} pool_frame;

DEVSYM_TYPE(pool_frame, f) {
    DEVSYM_ARRAY_OF(int_array, f->rows, f->count);
    DEVSYM_CHILD(pool_node, f->list);
    DEVSYM_MEMBER(devsym_pool, f->heap);
}

enum {
    ROWS = 100,
    ROOM_BYTES = 1 << 16,
    ROWS_BYTES = 20800 /* row i has i + 1 ints, rounded up to 16 bytes */
};

/* Adds to what it is given, which shows whether that was zero. */
DEVSYM_KERNEL(pool_fill_rows, size_t i, pool_frame *f, int first) {
    int_array *row = &f->rows[i];
    row->count = (int)i + 1;
    row->data = (int *)devsym_alloc(&f->heap, (i + 1) * sizeof(int));
    for (int k = 0; row->data && k < row->count; k++) {
        row->data[k] += first + k;
    }
}

/* Puts nodes before the list. Every other one has values and a name. */
DEVSYM_KERNEL(pool_push_nodes, size_t i, pool_frame *f, int count) {
    (void)i;
    for (int k = 0; k < count; k++) {
        pool_node *node = (pool_node *)devsym_alloc(&f->heap, sizeof(pool_node));
        node->next = f->list;
        node->id = f->list ? f->list->id + 1 : 0;
        f->list = node;
        if (node->id % 2) {
            node->values.data = (int *)devsym_alloc(&f->heap, sizeof(int));
            node->values.data[node->values.count++] = node->id;
            node->name = (char *)devsym_alloc(&f->heap, 2);
            node->name[0] = 'n';
        }
    }
}

DEVSYM_KERNEL(pool_ask, size_t i, pool_frame *f, size_t size_bytes) {
    if (devsym_alloc(&f->heap, size_bytes)) {
        f->rows[i % ROWS].count = -1;
    }
}

static devsym_pool new_pool(size_t size_bytes) {
    return devsym_make_pool(memset(test_allocate(size_bytes, 16), 0x5A, size_bytes), size_bytes);
}

static pool_frame *host;

static pool_frame *start(size_t pool_bytes) {
    host = NEW(pool_frame, 1);
    host->rows = NEW(int_array, ROWS);
    host->count = ROWS;
    host->heap = new_pool(pool_bytes);
    REGISTER_OBJECT("frame", pool_frame, host);
    OK(path_upload());
    return DEVICE_STRUCT(pool_frame, "frame");
}

static bool is_in_pool(const pool_frame *f, const void *address) {
    return (uintptr_t)address - (uintptr_t)f->heap.bytes < f->heap.used_bytes &&
           (uintptr_t)address % DEVSYM__POOL_ALIGNMENT == 0;
}

static void require_rows(const pool_frame *f, int first) {
    for (int i = 0; i < ROWS; i++) {
        REQUIRE(f->rows[i].count == i + 1 && is_in_pool(f, f->rows[i].data));
        REQUIRE(is_sequence(f->rows[i].data, i + 1, first));
    }
}

static void require_list(const pool_frame *f, int count) {
    for (const pool_node *node = f->list; node; node = node->next) {
        REQUIRE(is_in_pool(f, node) && node->id == --count && !node->cookie);
        REQUIRE(node->id % 2 ? node->values.count == 1 && node->values.data[0] == node->id &&
                                   strcmp(node->name, "n") == 0
                             : !node->values.count && !node->values.data && !node->name);
    }
    ck_assert_int_eq(count, 0);
}

static void require_refusal(const char *text) {
    const char *frame = REMEMBER(host, 1), *rows = REMEMBER(host->rows, ROWS);
    const char *heap = REMEMBER(host->heap.bytes, host->heap.capacity_bytes);
    FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, text);
    REQUIRE(IS_AS_REMEMBERED(host, 1, frame) && IS_AS_REMEMBERED(host->rows, ROWS, rows));
    REQUIRE(IS_AS_REMEMBERED(host->heap.bytes, host->heap.capacity_bytes, heap));
}

PATH_TEST(rows_and_nodes_come_back_in_the_pool) {
    pool_frame *device = start(ROOM_BYTES);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 7);
    for (int round = 1; round <= 4; round++) {
        DEVSYM_LAUNCH(pool_push_nodes, 1, device, 5);
        OK(path_download());
        OK(path_download());
        require_rows(host, 7);
        require_list(host, 5 * round);
        if (round % 2 == 0) {
            OK(path_upload());
        }
    }
}

PATH_TEST(an_emptied_pool_gives_zeros_and_may_hold_other_things) {
    pool_frame *device = start(ROOM_BYTES);
    for (int round = 0; round < 3; round++) {
        /* Rows and nodes take turns at the pool's start, under pointers that the host has left. */
        POKE(device->list, NULL);
        DEVSYM_LAUNCH(pool_fill_rows, round % 2 ? ROWS : 0, device, round);
        DEVSYM_LAUNCH(pool_push_nodes, 1, device, 9);
        DEVSYM_LAUNCH(pool_fill_rows, round % 2 ? 0 : ROWS, device, round);
        OK(path_download());
        require_rows(host, round);
        require_list(host, 9);
        host->heap = devsym_make_pool(host->heap.bytes, ROOM_BYTES);
        host->list = NULL;
        OK(path_upload());
    }
    OK(path_download());
    REQUIRE(is_sequence(host->rows[ROWS - 1].data, ROWS, 2));
}

PATH_TEST(a_kernel_may_reuse_a_pool_that_had_pointers) {
    pool_frame *device = start(ROOM_BYTES);
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 50);
    OK(path_download());
    POKE(device->list, NULL);
    POKE(device->heap.used_bytes, 0);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 0);
    OK(path_download());
    require_rows(host, 0);
    require_list(host, 0);
}

PATH_TEST(only_the_used_part_of_a_pool_moves) {
    pool_frame *device = start(8 << 20);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 0);
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 5);
    OK(path_download());
    OK(path_upload());
    OK(path_download());
    void *copy = NULL;
    OK(devsym_download_copy(registry, "frame", &copy));
    require_rows((pool_frame *)copy, 0);
    require_list((pool_frame *)copy, 5);
    devsym_free_copy(copy);
    ck_assert_uint_lt(STAT(DOWNLOADED_BYTES) + STAT(UPLOADED_BYTES), (uint64_t)10 * ROWS_BYTES);
    ck_assert_int_eq(host->heap.bytes[host->heap.used_bytes], 0x5A);
}

TEST(the_host_may_allocate_before_an_upload) {
    pool_frame *device = start(ROOM_BYTES);
    host->list = (pool_node *)devsym_alloc(&host->heap, sizeof(pool_node));
    OK(path_upload());
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 3);
    OK(path_download());
    require_list(host, 4);
}

DEVSYM_KERNEL(pool_share, size_t i, pool_frame *from, pool_frame *to) {
    to->rows[i].data = (int *)devsym_alloc(&from->heap, sizeof(int));
    to->rows[i].data[to->rows[i].count++] = (int)i;
}

PATH_TEST(a_pool_may_serve_other_symbols_and_other_pools) {
    pool_frame *outer = start(ROOM_BYTES), *inner_host = NEW(pool_frame, 1);
    inner_host->rows = NEW(int_array, ROWS);
    inner_host->count = ROWS;
    inner_host->heap = devsym_make_pool(devsym_alloc(&host->heap, 1024), 1024);
    REGISTER_OBJECT("inner", pool_frame, inner_host);
    OK(path_upload());
    pool_frame *inner = DEVICE_STRUCT(pool_frame, "inner");
    DEVSYM_LAUNCH(pool_share, ROWS, outer, inner);
    for (int round = 1; round <= 2; round++) {
        DEVSYM_LAUNCH(pool_push_nodes, 1, inner, 4);
        DEVSYM_LAUNCH(pool_fill_rows, ROWS, outer, round);
        OK(path_download());
        require_rows(host, round);
        require_list(inner_host, 4 * round);
        REQUIRE(is_in_pool(host, inner_host->rows[9].data) && inner_host->rows[9].data[0] == 9);
    }
}

TEST(a_pool_starts_at_an_aligned_address) {
    char *memory = (char *)test_allocate(64, 16);
    devsym_pool pool = devsym_make_pool(memory + 1, 63);
    REQUIRE(devsym_alloc(&pool, 33) == memory + 16 && !devsym_alloc(&pool, 1));
    pool = devsym_make_pool(memory + 1, 15);
    REQUIRE(!devsym_alloc(&pool, 1));
    pool = devsym_make_pool(NULL, 64);
    REQUIRE(!devsym_alloc(&pool, 1));
}

PATH_TEST(a_full_pool_says_what_was_wanted) {
    pool_frame *device = start(ROWS_BYTES - 16);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 0);
    require_refusal("heap.bytes ran out of room: 20800 bytes were wanted, and the pool has 20784");
    void *copy = NULL;
    FAILS(devsym_download_copy(registry, "frame", &copy), DEVSYM_ERROR_DEVICE_DATA, "20800");
    host->heap = devsym_make_pool(NULL, 0);
    OK(path_upload());
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 0);
    FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, "20800 bytes were wanted");
    host->heap = new_pool(ROWS_BYTES);
    OK(path_upload());
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 3);
    OK(path_download());
    require_rows(host, 3);
}

SLOW_TEST(huge_requests_do_not_wrap_the_counter) {
    pool_frame *device = start(ROOM_BYTES);
    DEVSYM_LAUNCH(pool_ask, (1 << 24) + 1, device, SIZE_MAX);
    DEVSYM_LAUNCH(pool_ask, 1, device, 16);
    require_refusal("ran out of room");
    ck_assert_int_eq(PEEK(PEEK(device->rows)[0].count), 0);
}

PATH_TEST(wild_pointers_into_a_pool_are_refused) {
    pool_frame *device = start(ROOM_BYTES);
    int_array *rows = PEEK(device->rows);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 0);
    char *bytes = PEEK(device->heap.bytes);
    int *own = PEEK(rows[7].data), *other = PEEK(rows[15].data);
    POKE(rows[7].data, (int *)(bytes + ROWS_BYTES - 16));
    require_refusal("rows[7].data reaches past all that devsym_alloc has given out");
    POKE(rows[7].data, (int *)((char *)own + 2));
    require_refusal("rows[7].data points into a pool, at an address that is not aligned");
    POKE(rows[7].data, WILD(int));
    require_refusal("rows[7].data is 0x5a5a5a5a5a00 on the device");
    POKE(rows[7].data, other == (int *)bytes ? other + 12 : other - 4);
    require_refusal("runs into another array of its pool");
    POKE(rows[7].data, own);
    POKE(device->list, (pool_node *)(bytes + ROWS_BYTES));
    require_refusal("list reaches past");
    POKE(device->list, NULL);
    OK(path_download());
    require_rows(host, 0);
}

PATH_TEST(a_pool_keeps_sharing_and_rings) {
    pool_frame *device = start(ROOM_BYTES);
    int_array *rows = PEEK(device->rows);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 0);
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 2);
    POKE(rows[1].data, PEEK(rows[9].data));
    POKE(rows[2].data, PEEK(rows[9].data) + 5);
    pool_node *first = PEEK(device->list), *second = PEEK(first->next);
    POKE(second->next, first);
    OK(path_download());
    REQUIRE(host->rows[1].data == host->rows[9].data && host->rows[2].data[0] == 5);
    REQUIRE(host->list->next->next == host->list);
}

PATH_TEST(a_node_that_was_unlinked_keeps_its_host_only_field) {
    pool_frame *device = start(ROOM_BYTES);
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 4);
    OK(path_download());
    pool_node *first = PEEK(device->list);
    host->list->cookie = host;
    POKE(device->list, PEEK(first->next));
    OK(path_download());
    require_list(host, 3);
    POKE(device->list, first);
    OK(path_download());
    REQUIRE(host->list->cookie == host && strcmp(host->list->name, "n") == 0);
    /* Rows then take its place, and what the host had there is gone. */
    host->heap = devsym_make_pool(host->heap.bytes, ROOM_BYTES);
    OK(path_upload());
    POKE(device->list, NULL);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 0);
    fill_on_device((int *)PEEK(device->heap.bytes), ROWS_BYTES / sizeof(int), 0);
    OK(path_download());
    REQUIRE(is_filled((int *)host->heap.bytes, ROWS_BYTES / sizeof(int), 0));
}

SLOW_TEST(a_long_list_in_a_pool_needs_no_deep_stack) {
    pool_frame *device = start(16 << 20);
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 200000);
    OK(path_download());
    require_list(host, 200000);
}

PATH_TEST(a_snapshot_keeps_a_pool) {
    pool_frame *device = start(ROOM_BYTES);
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 6);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 4);
    void *saved = NULL;
    size_t saved_bytes = 0;
    OK(devsym_save_buffer(registry, NULL, 0, &saved, &saved_bytes, NULL));
    /* First over later results, and then in a new run with an empty pool. */
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 6);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 9);
    OK(path_download());
    for (int run = 0; run < 2; run++) {
        OK(devsym_restore_buffer(registry, NULL, 0, saved, saved_bytes, NULL));
        DEVSYM_LAUNCH(pool_push_nodes, 1, device, 1);
        OK(path_download());
        require_rows(host, 4);
        require_list(host, 7);
        reopen_on_path();
        device = start(ROOM_BYTES);
    }
    free(saved);
}

TEST(a_trim_moves_the_pointers_in_a_pool) {
    /* Pools of one upload share an allocation. */
    devsym_pool *ballast = NEW(devsym_pool, 1);
    *ballast = new_pool(8 << 20);
    REGISTER_OBJECT("ballast", devsym_pool, ballast);
    pool_frame *device = start(ROOM_BYTES);
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 6);
    DEVSYM_LAUNCH(pool_fill_rows, ROWS, device, 4);
    OK(devsym_release(registry, "ballast"));
    const char *before = PEEK(device->heap.bytes);
    OK(devsym_trim(registry));
    device = DEVICE_STRUCT(pool_frame, "frame");
    REQUIRE(getenv("DEVSYM_CHECK") || PEEK(device->heap.bytes) != before);
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 1);
    OK(path_download());
    require_rows(host, 4);
    require_list(host, 7);
}

TEST(a_failed_download_of_a_pool_writes_nothing) {
    pool_frame *const device = start(ROOM_BYTES);
    int failures = 0;
    for (int nth = 1, is_reached = true; is_reached; nth++) {
        host->heap = new_pool(ROOM_BYTES);
        host->list = NULL;
        OK(path_upload());
        DEVSYM_LAUNCH(pool_push_nodes, 1, device, 4);
        fail_operation(nth);
        const devsym_status status = path_download();
        is_reached = stop_failing();
        failures += status != DEVSYM_OK;
        require_list(host, status == DEVSYM_OK ? 4 : 0);
        REQUIRE(status == DEVSYM_OK || (host->heap.used_bytes == 0 && host->heap.bytes[0] == 0x5A));
    }
    ck_assert_int_gt(failures, 5);
}

static void *count_in_pool(void *pool) {
    for (int i = 0; i < 10000; i++) {
        ++*(int *)devsym_alloc((devsym_pool *)pool, 16);
    }
    return NULL;
}

TEST(host_threads_may_share_a_pool) {
    devsym_pool pool = new_pool(320000);
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, count_in_pool, &pool) == 0);
    count_in_pool(&pool);
    REQUIRE(pthread_join(other, NULL) == 0);
    for (size_t at = 0; at < pool.capacity_bytes; at += 16) {
        REQUIRE(*(int *)(pool.bytes + at) == 1);
    }
}

TEST(the_checks_pass_over_a_node_that_the_host_unlinked) {
    REQUIRE(setenv("DEVSYM_CHECK", "1", 1) == 0);
    reopen_with(0, 0);
    REQUIRE(unsetenv("DEVSYM_CHECK") == 0);
    pool_frame *device = start(ROOM_BYTES);
    DEVSYM_LAUNCH(pool_push_nodes, 1, device, 4);
    OK(devsym_download_all(registry));
    host->list = host->list->next;
    OK(devsym_upload_all(registry));
    OK(devsym_download_all(registry));
    require_list(host, 3);
}
