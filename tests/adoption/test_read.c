/* devsym_read, and the two recipes for sizes that a kernel decides. */
#include "support/device_memory.h"
#include "support/paths.h"

typedef struct {
    int *hits, *work, *spare;
    int found, room;
} read_search;

DEVSYM_TYPE(read_search, s) {
    DEVSYM_ARRAY(s->hits, s->found, DEVSYM_CAPACITY(s->room));
    DEVSYM_ARRAY(s->work, 4, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(s->spare, 4, DEVSYM_SCRATCH);
}

typedef struct {
    int rows, *offsets, *columns;
} read_matrix;

DEVSYM_TYPE(read_matrix, m) {
    DEVSYM_ARRAY(m->offsets, m->rows + 1);
    DEVSYM_ARRAY(m->columns, m->offsets[m->rows]);
}

DEVSYM_GLOBAL(read_search, read_found);
DEVSYM_CONSTANT(read_matrix, read_product);

DEVSYM_KERNEL(read_append, size_t thread, int count) {
    for (int i = (int)thread; i < count; i++) {
        const int slot = read_found.found++;
        if (slot < read_found.room) {
            read_found.hits[slot] = i;
        }
    }
}

DEVSYM_KERNEL(read_count_rows, size_t i) {
    read_product.offsets[i + 1] = 2 * ((int)i + 1);
}

DEVSYM_KERNEL(read_fill_rows, size_t i) {
    for (int k = read_product.offsets[i]; k < read_product.offsets[i + 1]; k++) {
        read_product.columns[k] = k;
    }
}

static read_search *upload_search(void) {
    read_search *search = NEW(read_search, 1);
    search->hits = NEW(int, 16);
    search->room = 16;
    REGISTER("read_found", read_search, search);
    OK(path_upload());
    return search;
}

PATH_TEST(an_append_past_the_capacity_is_read_grown_and_run_again) {
    read_search *search = upload_search();
    DEVSYM_LAUNCH(read_append, 1, 100);
    FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, "devsym_read");
    OK(devsym_read(registry, "read_found", &search->found, &search->room, sizeof search->room));
    REQUIRE(search->found == 0 && search->room == 100);
    search->hits = NEW(int, search->room);
    OK(path_upload());
    DEVSYM_LAUNCH(read_append, 1, 100);
    OK(path_download());
    REQUIRE(search->found == 100 && is_sequence(search->hits, 100, 0));
}

PATH_TEST(the_offsets_of_a_product_are_read_in_place_before_it_is_filled) {
    read_matrix matrix = {SMALL_SIZE, NEW(int, SMALL_SIZE + 1), NULL};
    REGISTER("read_product", read_matrix, &matrix);
    OK(path_upload());
    DEVSYM_LAUNCH(read_count_rows, SMALL_SIZE);
    FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, "devsym_read");
    OK(devsym_read(registry, "read_product", matrix.offsets, matrix.offsets,
                   (SMALL_SIZE + 1) * sizeof(int)));
    matrix.columns = NEW(int, matrix.offsets[SMALL_SIZE]);
    OK(path_upload());
    DEVSYM_LAUNCH(read_fill_rows, SMALL_SIZE);
    OK(path_download());
    REQUIRE(is_sequence(matrix.columns, 2 * SMALL_SIZE, 0));
    int rows = 0;
    OK(devsym_read(registry, "read_product", &matrix.rows, &rows, sizeof rows));
    ck_assert_int_eq(rows, SMALL_SIZE);
}

SIZED_TEST(a_read_follows_an_asynchronous_upload_and_reads_no_host_memory) {
    int_array *array = new_array(n, 0);
    int *const data = array->data, *out = new_filled(n, -1);
    REGISTER_OBJECT("array", int_array, array);
    devsym_stream stream = test_stream_create();
    OK(devsym_upload_async(registry, NULL, 0, stream));
    array->data = WILD(int);
    OK(devsym_read(registry, "array", data + 1, out, (n - 1) * sizeof(int)));
    REQUIRE(is_sequence(out, n - 1, 1) && out[n - 1] == -1);
    test_stream_destroy(stream);
}

TEST(a_scratch_array_is_reached_by_its_field) {
    read_search *search = upload_search(), *device = DEVICE_STRUCT(read_search, "read_found");
    fill_on_device(PEEK(device->work), 4, 1);
    fill_on_device(PEEK(device->spare), 4, 2);
    int *work = NULL;
    OK(devsym_read(registry, "read_found", &search->work, &work, sizeof work));
    REQUIRE(device_is_filled(work, 4, 1));
    SWAP_ON_DEVICE(device->work, device->spare);
    OK(devsym_read(registry, "read_found", &search->work, &work, sizeof work));
    REQUIRE(device_is_filled(work, 4, 2));
    FAILS(devsym_read(registry, "read_found", search->work, &work, sizeof work),
          DEVSYM_ERROR_ARGUMENT, "pass the address of its field");
}

TEST(a_bad_read_writes_nothing) {
    int out[20];
    fill(out, 20, -1);
    int_array *late = new_array(1, 0);
    read_search *search = upload_search();
    REGISTER_OBJECT("late", int_array, late);
    FAILS(devsym_read(registry, "late", late, out, 4), DEVSYM_ERROR_STATE, "read \"late\"");
    FAILS(devsym_read(registry, "other", search, out, 4), DEVSYM_ERROR_NOT_FOUND, "\"other\"");
    FAILS(devsym_read(registry, "read_found", search, NULL, 4), DEVSYM_ERROR_ARGUMENT, "`out`");
    FAILS(devsym_read(registry, "read_found", late, out, 4), DEVSYM_ERROR_ARGUMENT, "does not lie");
    FAILS(devsym_read(registry, "read_found", search->hits, out, 17 * sizeof(int)),
          DEVSYM_ERROR_ARGUMENT, "the range of 68 bytes at");
    FAILS(devsym_read(registry, "read_found", search->hits, out, SIZE_MAX), DEVSYM_ERROR_ARGUMENT,
          "does not lie");
    const char *before = REMEMBER(search, 1);
    FAILS(devsym_read(registry, "read_found", search, search, sizeof *search),
          DEVSYM_ERROR_ARGUMENT, "covers a described pointer");
    OK(devsym_read(registry, "read_found", search->hits + 16, out, 0));
    REQUIRE(is_filled(out, 20, -1) && IS_AS_REMEMBERED(search, 1, before));
}
