/* Device memory and work stay in proportion to the data, however it came to have its shape. */
#include "support/device_memory.h"
#include "support/paths.h"

#include <devsym/ops.h>
#include <stdio.h>

static uint64_t description_runs;

/* ---- Tables that change before each upload -------------------------------------------------- */

enum {
    UPLOADS = 700,
    ROW_INTS = 4
};

/* Large, so that a few hundred outgrown arrays of them are more than the library may keep. */
typedef struct {
    int *data, *work;
    char notes[1008];
} wide_row;

DEVSYM_TYPE(wide_row, r) {
    DEVSYM_ARRAY(r->data, ROW_INTS);
    DEVSYM_ARRAY(r->work, ROW_INTS, DEVSYM_SCRATCH);
}

typedef struct {
    wide_row *rows;
    int count;
} wide_table;

DEVSYM_TYPE(wide_table, t) {
    DEVSYM_ARRAY_OF(wide_row, t->rows, t->count);
}

/* The manual allows 64 MiB of empty allocations, beside what is in use. */
static void require_modest_reserve(void) {
    ck_assert_uint_le(STAT(RESERVED_BYTES), 4 * STAT(PAYLOAD_BYTES) + (68 << 20));
}

static wide_row *rows_on_device(void) {
    return PEEK(DEVICE_STRUCT(wide_table, "table")->rows);
}

/* Row i gets i + 1 in its data from the host, and in its scratch from a kernel. */
static void grow_table(void (*prepare)(wide_table *)) {
    wide_table *table = NEW(wide_table, 1);
    table->rows = NEW(wide_row, UPLOADS);
    REGISTER_OBJECT("table", wide_table, table);
    for (int i = 0; i < UPLOADS; i++) {
        if (prepare) {
            prepare(table);
        }
        table->rows[table->count++].data = new_filled(ROW_INTS, i + 1);
        OK(path_upload());
        fill_on_device(PEEK(rows_on_device()[i].work), ROW_INTS, i + 1);
        require_modest_reserve();
    }
    for (int i = 0; i < UPLOADS; i++) {
        const wide_row row = PEEK(rows_on_device()[i]);
        REQUIRE(device_is_filled(row.data, ROW_INTS, i + 1));
        REQUIRE(device_is_filled(row.work, ROW_INTS, i + 1));
    }
}

SLOW_TEST(appended_rows_do_not_pin_outgrown_arrays) {
    grow_table(NULL);
}

SLOW_TEST(rows_appended_in_a_stream_do_not_pin_outgrown_arrays) {
    take_path(PATH_IN_A_STREAM);
    grow_table(NULL);
}

static wide_row *spare_rows;

static void move_rows(wide_table *table) {
    memcpy(spare_rows, table->rows, sizeof *table->rows * table->count);
    SWAP_ON_HOST(spare_rows, table->rows);
}

SLOW_TEST(rows_that_move_as_they_grow_do_not_pin_outgrown_arrays) {
    spare_rows = NEW(wide_row, UPLOADS);
    grow_table(move_rows);
}

static void download_first(wide_table *table) {
    REQUIRE(table->count == 0 || path_download() == DEVSYM_OK);
}

SLOW_TEST(rows_appended_between_downloads_do_not_pin_outgrown_arrays) {
    grow_table(download_first);
}

SLOW_TEST(new_symbols_do_not_pin_the_old_sizes_of_a_buffer_beside_them) {
    int_array *buffer = new_slice(NEW(int, 100000 + UPLOADS), 100000);
    REGISTER_OBJECT("buffer", int_array, buffer);
    for (int i = 0; i < UPLOADS; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        REGISTER_OBJECT(name, int_array, new_array(ROW_INTS, i));
        buffer->count++;
        OK(devsym_upload_all(registry));
        require_modest_reserve();
    }
    REQUIRE(device_has_sequence("0", ROW_INTS, 0));
}

/* ---- Long queues ---------------------------------------------------------------------------- */

enum {
    QUEUED = 2000,
    MAX_WORK_FOR_EACH = 8
};

typedef struct {
    int *data;
} counted_row;

DEVSYM_TYPE(counted_row, r) {
    description_runs++;
    DEVSYM_ARRAY(r->data, ROW_INTS);
}

SLOW_TEST(each_of_many_queued_downloads_costs_the_same) {
    static char names[QUEUED][16];
    counted_row *rows = NEW(counted_row, QUEUED);
    for (int i = 0; i < QUEUED; i++) {
        snprintf(names[i], sizeof names[i], "%d", i);
        rows[i].data = new_filled(ROW_INTS, i + 1);
        REGISTER_OBJECT(names[i], counted_row, &rows[i]);
    }
    OK(devsym_upload_all(registry));
    const uint64_t calls = STAT(DEVICE_CALLS), bytes = STAT(DOWNLOADED_BYTES);
    description_runs = 0;
    for (int i = 0; i < QUEUED; i++) {
        const char *name = names[i];
        fill(rows[i].data, ROW_INTS, 0);
        OK(devsym_download_async(registry, &name, 1, NULL));
    }
    OK(devsym_wait(registry, NULL));
    ck_assert_uint_le(description_runs, (uint64_t)MAX_WORK_FOR_EACH * QUEUED);
    ck_assert_uint_le(STAT(DEVICE_CALLS) - calls, (uint64_t)MAX_WORK_FOR_EACH * QUEUED);
    ck_assert_uint_le(STAT(DOWNLOADED_BYTES) - bytes, (uint64_t)1024 * QUEUED);
    for (int i = 0; i < QUEUED; i++) {
        REQUIRE(is_filled(rows[i].data, ROW_INTS, i + 1));
    }
}

SLOW_TEST(each_of_many_queued_sums_costs_the_same) {
    devsym_array_i32 *array = NEW(devsym_array_i32, 1);
    array->data = new_filled(ROW_INTS, 1);
    array->count = ROW_INTS;
    REGISTER_OBJECT("array", devsym_array_i32, array);
    OK(devsym_upload_all(registry));
    const devsym_stream stream = test_stream_create();
    long double *sums = NEW(long double, QUEUED);
    const uint64_t calls = STAT(DEVICE_CALLS);
    for (int i = 0; i < QUEUED; i++) {
        OK(devsym_fill(registry, "array", i, stream));
        OK(devsym_sum(registry, "array", &sums[i], stream));
    }
    OK(devsym_wait(registry, stream));
    test_stream_destroy(stream);
    ck_assert_uint_le(STAT(DEVICE_CALLS) - calls, (uint64_t)MAX_WORK_FOR_EACH * QUEUED);
    require_modest_reserve();
    for (int i = 0; i < QUEUED; i++) {
        REQUIRE(sums[i] == ROW_INTS * i);
    }
}

/* ---- Counts larger than the device ---------------------------------------------------------- */

enum {
    FEW = 4
};

typedef struct {
    int *nothing;
} grain;

/* It reads nothing, so only the library can end a visit to trillions of them. Past a few runs it
 * fails instead, so that a test ends either way. */
DEVSYM_TYPE(grain, g) {
    if (++description_runs > 1000) {
        DEVSYM_ARRAY(g->nothing, -1);
    }
}

typedef enum {
    AS_STRUCTS,
    AS_INPUT_STRUCTS,
    AS_PLAIN_VALUES,
    AS_CAPACITY,
    AS_SCRATCH,
    MANNERS
} manner;

typedef struct heap {
    struct heap *below;
    grain *grains;
    int64_t count;
    manner how;
} heap;

DEVSYM_TYPE(heap, h) {
    DEVSYM_CHILD(heap, h->below);
    if (h->how == AS_STRUCTS) {
        DEVSYM_ARRAY_OF(grain, h->grains, h->count);
    } else if (h->how == AS_INPUT_STRUCTS) {
        DEVSYM_ARRAY_OF(grain, h->grains, h->count, DEVSYM_INPUT);
    } else if (h->how == AS_PLAIN_VALUES) {
        DEVSYM_ARRAY(h->grains, h->count);
    } else if (h->how == AS_CAPACITY) {
        DEVSYM_ARRAY_OF(grain, h->grains, h->count / 2, DEVSYM_CAPACITY(h->count));
    } else {
        DEVSYM_ARRAY(h->grains, h->count, DEVSYM_SCRATCH);
    }
}

static const int64_t vast_count = (int64_t)1 << 40; /* 8 TiB */

/* Static memory is low enough in the address space for a vast array to fit above it. The grains
 * come last, so that such an array overlaps nothing else that is described. */
static struct {
    heap root, child;
    grain grains[FEW];
} low_memory;

static heap *upload_heap(manner how, bool is_in_a_child) {
    memset(&low_memory, 0, sizeof low_memory);
    heap *root = &low_memory.root, *holder = is_in_a_child ? &low_memory.child : root;
    root->below = is_in_a_child ? holder : NULL;
    holder->grains = low_memory.grains;
    holder->count = FEW;
    holder->how = how;
    description_runs = 0;
    REGISTER_OBJECT("heap", heap, root);
    OK(devsym_upload_all(registry));
    description_runs = 0;
    return holder;
}

/* A replay may pass over the elements that were uploaded, but over no others. */
#define REQUIRE_FEW_VISITS() ck_assert_uint_le(description_runs, (uint64_t)4 * FEW)

TEST(a_count_larger_than_the_device_is_refused_before_its_elements_are_visited) {
    for (int choice = 0; choice < 2 * MANNERS; choice++) {
        heap *holder = upload_heap((manner)(choice / 2), choice % 2);
        const uint64_t payload_bytes = STAT(PAYLOAD_BYTES);
        holder->count = vast_count;
        const devsym_status status = devsym_upload_all(registry);
        REQUIRE_FEW_VISITS();
        REQUIRE(status == DEVSYM_ERROR_NO_MEMORY || status == DEVSYM_ERROR_LIMIT);
        ck_assert_uint_eq(STAT(PAYLOAD_BYTES), payload_bytes);
        holder->count = FEW;
        OK(devsym_download_all(registry));
        release_all();
    }
}

TEST(a_vast_count_from_a_kernel_is_refused_before_its_elements_are_visited) {
    heap *holder = upload_heap(AS_STRUCTS, true);
    SET_ON_DEVICE("heap", holder->count, vast_count);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, "grains");
    REQUIRE_FEW_VISITS();
    ck_assert_int_eq(holder->count, FEW);
}
