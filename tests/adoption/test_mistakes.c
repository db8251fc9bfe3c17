/* Ordinary mistakes and unlucky names, which must give the right result or a clear error. */
#include "support/device_memory.h"
#include "support/paths.h"

#include <devsym/grid.h>

/* ---- Names ---------------------------------------------------------------------------------- */

#define DESCRIBE(T)                    \
    typedef struct {                   \
        int *values;                   \
        double rest[8];                \
    } T;                               \
    DEVSYM_TYPE(T, self) {             \
        DEVSYM_ARRAY(self->values, 2); \
    }                                  \
    DEVSYM_GLOBAL(T, mistakes_##T)

DESCRIBE(type);
DESCRIBE(object);
DESCRIBE(tracer);

typedef short count, shape;
DEVSYM_ARRAY_TYPE(mistakes_counts, count);
DEVSYM_GRID_TYPE(mistakes_shapes, shape);

/* One global's name is another's with a suffix. */
DEVSYM_GLOBAL(type, mistakes_type_link);
DEVSYM_GLOBAL(type, mistakes_type_locate);

TEST(a_struct_may_have_any_name) {
    ck_assert_uint_eq(DEVSYM_TYPE_OF(type)->size_bytes, sizeof(type));
    ck_assert_uint_eq(DEVSYM_TYPE_OF(object)->size_bytes, sizeof(object));
    ck_assert_uint_eq(DEVSYM_TYPE_OF(tracer)->size_bytes, sizeof(tracer));
    type host = {new_sequence(2, 0), {0, 0, 0, 0, 0, 0, 0, 8}};
    REGISTER("mistakes_type", type, &host);
    OK(devsym_upload_all(registry));
    host.rest[7] = 0;
    OK(devsym_download_all(registry));
    REQUIRE(host.rest[7] == 8);
}

struct mistakes_link {
    struct mistakes_link *next;
    int value;
};

DEVSYM_DECLARE_TYPE(struct mistakes_link);
DEVSYM_TYPE(struct mistakes_link, link) {
    DEVSYM_CHILD(struct mistakes_link, link->next);
}

DEVSYM_GLOBAL(struct mistakes_link, mistakes_head);

TEST(a_struct_needs_no_typedef) {
    struct mistakes_link *tail = NEW(struct mistakes_link, 1), head = {tail, 1};
    REGISTER("mistakes_head", struct mistakes_link, &head);
    OK(DEVSYM_BIND(registry, struct mistakes_link, mistakes_head, &head));
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("mistakes_head", tail->value, 9);
    OK(devsym_download_all(registry));
    ck_assert_int_eq(tail->value, 9);
}

typedef struct {
    int *__restrict__ values;
} mistakes_restricted;

DEVSYM_TYPE(mistakes_restricted, r) {
    DEVSYM_ARRAY(r->values, 3);
}

TEST(a_restrict_pointer_can_be_described) {
    mistakes_restricted host = {new_sequence(3, 0)};
    REGISTER_OBJECT("restricted", mistakes_restricted, &host);
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(1, 3 * sizeof(int));
}

/* ---- Contexts ------------------------------------------------------------------------------- */

typedef struct {
    int *values;
    int is_careful;
} mistakes_row;

/* UBSan would end the program before the library could catch the read. */
#ifdef IS_SANITIZED
__attribute__((noinline, no_sanitize("undefined")))
#endif
static int
count_of(const int_array *owner) {
    return owner->count; // NOLINT(clang-analyzer-core.NullDereference)
}

DEVSYM_TYPE(mistakes_row, row) {
    const int_array *owner = DEVSYM_CONTEXT(int_array);
    DEVSYM_ARRAY(row->values, row->is_careful && !owner ? 1 : count_of(owner));
}

TEST(a_missing_context_is_an_error_unless_the_description_expects_it) {
    mistakes_row row = {new_sequence(4, 0), 0};
    REGISTER_OBJECT("row", mistakes_row, &row);
    FAILS(devsym_upload_all(registry), DEVSYM_ERROR_DESCRIPTION, "DEVSYM_CONTEXT");
    row.is_careful = 1;
    OK(devsym_upload_all(registry));
    OK(devsym_download_all(registry));
    REQUIRE_PAYLOADS(1, sizeof(int));
    row.is_careful = 0;
    OK(devsym_set_context(registry, "row", new_array(4, 0)));
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(1, 4 * sizeof(int));
    OK(devsym_set_context(registry, "row", NULL));
    REQUIRE(devsym_download_all(registry) != DEVSYM_OK);
    REQUIRE(devsym_upload_all(registry) == DEVSYM_ERROR_DESCRIPTION);
}

/* ---- Device memory in the wrong place ------------------------------------------------------- */

#ifdef __CUDACC__
TEST(a_device_address_given_as_an_array_is_an_error) {
    int_array array = {NULL, LARGE_SIZE};
    REQUIRE(cudaMalloc(&array.data, LARGE_SIZE * sizeof(int)) == cudaSuccess);
    REGISTER_OBJECT("array", int_array, &array);
    FAILS(devsym_upload_all(registry), DEVSYM_ERROR_DESCRIPTION, "is a device address");
    REQUIRE(cudaFree(array.data) == cudaSuccess);
}
#endif

static DEVSYM__DEVICE int mistakes_heap[4];
DEVSYM_GLOBAL(ragged, mistakes_table);

DEVSYM_KERNEL(mistakes_allocate, size_t i) {
    /* The array's start could be the address just past the global. */
    mistakes_table.row[5 + i] = mistakes_heap + 1;
}

PATH_TEST(memory_that_a_kernel_found_elsewhere_is_named_with_its_index) {
    REGISTER("mistakes_table", ragged, new_ragged(9));
    OK(path_upload());
    DEVSYM_LAUNCH(mistakes_allocate, 1);
    FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, "row[5] ");
    REQUIRE(strstr(devsym_error_message(), "DEVSYM_CAPACITY"));
}

/* ---- Globals that were never written -------------------------------------------------------- */

static DEVSYM__DEVICE int_array mistakes_preset = {NULL, 7};
DEVSYM_EXPOSE(int_array, mistakes_preset);

DEVSYM_KERNEL(mistakes_look, size_t i, int *out) {
    out[i] = mistakes_preset.count;
}

TEST(no_way_of_releasing_zeroes_a_global_that_was_never_written) {
    for (int way = 0; way < 4; way++) {
        REGISTER("mistakes_preset", int_array, new_slice(NULL, 3));
        if (way == 3) {
            FAILS(devsym_upload_all(registry), DEVSYM_ERROR_DESCRIPTION, "is NULL");
        }
        OK(way == 0   ? devsym_release(registry, "mistakes_preset")
           : way == 1 ? devsym_release_async(registry, NULL, 0, NULL)
                      : DEVSYM_OK);
        reopen_registry(NULL);
    }
    int_array *out = new_array(1, 0);
    REGISTER_OBJECT("out", int_array, out);
    OK(devsym_upload_all(registry));
    DEVSYM_LAUNCH(mistakes_look, 1, (int *)device_address("out", out->data));
    OK(devsym_download_all(registry));
    ck_assert_int_eq(out->data[0], 7);
}

/* ---- Strided grids -------------------------------------------------------------------------- */

enum {
    CELLS = 400,
    ORIGIN = 200
};

/* Marks a grid's elements in `is_element`, whose index is that of the host array. */
static void mark_elements(const devsym_shape *form, int d, int64_t at, bool *is_element) {
    if (d == form->rank) {
        is_element[at] = true;
        return;
    }
    for (int64_t i = 0; i < form->extent[d]; i++) {
        mark_elements(form, d + 1, at + i * form->stride[d], is_element);
    }
}

PATH_TEST(a_download_writes_exactly_the_elements_of_any_grid) {
    uint64_t state = 5;
    int *cells = NEW(int, CELLS);
    devsym_grid_i32 grid = {cells + ORIGIN, {0, {0}, {0}, {0}}};
    REGISTER_OBJECT("grid", devsym_grid_i32, &grid);
    for (int trial = 0; trial < 150; trial++) {
        grid.shape.rank = 1 + (int64_t)(test_random(&state) % 4);
        for (int d = 0; d < 4; d++) {
            grid.shape.extent[d] = 1 + (int64_t)(test_random(&state) % 4);
            grid.shape.stride[d] =
                (int64_t)(test_random(&state) % 31) / (1 + trial % 4) - 15 / (1 + trial % 4);
        }
        bool is_element[CELLS] = {false};
        mark_elements(&grid.shape, 0, ORIGIN, is_element);
        fill(cells, CELLS, 1);
        OK(path_upload());
        fill(cells, CELLS, 2);
        OK(path_download());
        for (int i = 0; i < CELLS; i++) {
            REQUIRE(cells[i] == (is_element[i] ? 1 : 2));
        }
    }
}

PATH_TEST(interleaved_grids_each_write_their_own_elements) {
    int *cells = new_filled(30, 1);
    devsym_grid_i32 first = {cells, DEVSYM_SHAPE(0, 9)}, second = {cells + 1, DEVSYM_SHAPE(0, 9)};
    first.shape.stride[0] = second.shape.stride[0] = 3;
    REGISTER_OBJECT("first", devsym_grid_i32, &first);
    REGISTER_OBJECT("second", devsym_grid_i32, &second);
    OK(path_upload());
    const char *const name = "second";
    for (int is_alone = 0; is_alone < 2; is_alone++) {
        fill(cells, 30, 2);
        OK(is_alone ? path_download_list(&name, 1) : path_download());
        for (int i = 0; i < 30; i++) {
            REQUIRE(cells[i] == (i % 3 == 1 || (i % 3 == 0 && !is_alone) ? 1 : 2));
        }
    }
}
