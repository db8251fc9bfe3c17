/* Buffers that kernels exchange, and outputs whose size changes. Nothing may be lost in silence. */
#include "support/paths.h"
#include "support/rows.h"

#include <devsym/snapshot.h>

enum {
    COUNT = 16
};

/* ---- Two globals ---------------------------------------------------------------------------- */

DEVSYM_GLOBAL(int_array, buffers_front);
DEVSYM_GLOBAL(int_array, buffers_back);
DEVSYM_GLOBAL(int_array, buffers_third);

/* Afterwards the device's front has 2s, and its back 1s. */
static void upload_and_exchange(int_array *front, int_array *back) {
    REGISTER("buffers_front", int_array, front);
    REGISTER("buffers_back", int_array, back);
    OK(devsym_upload_all(registry));
    SWAP_ON_DEVICE(DEVICE_STRUCT(int_array, "buffers_front")->data,
                   DEVICE_STRUCT(int_array, "buffers_back")->data);
}

static bool global_is_filled(const char *name, int value) {
    return device_is_filled(PEEK(DEVICE_STRUCT(int_array, name)->data), COUNT, value);
}

TEST(an_upload_of_one_of_two_exchanged_globals_leaves_the_other_alone) {
    int_array *front = new_slice(new_filled(COUNT, 1), COUNT);
    upload_and_exchange(front, new_slice(new_filled(COUNT, 2), COUNT));
    fill(front->data, COUNT, 9);
    OK(devsym_upload(registry, "buffers_front"));
    REQUIRE(global_is_filled("buffers_front", 9) && global_is_filled("buffers_back", 1));
}

TEST(a_release_of_one_of_two_exchanged_globals_leaves_the_other_alone) {
    upload_and_exchange(new_slice(new_filled(COUNT, 1), COUNT),
                        new_slice(new_filled(COUNT, 2), COUNT));
    OK(devsym_release(registry, "buffers_front"));
    REGISTER_OBJECT("newcomer", int_array, new_slice(new_filled(COUNT, 9), COUNT));
    OK(devsym_upload(registry, "newcomer"));
    REQUIRE(global_is_filled("buffers_back", 1));
}

TEST(an_array_that_passes_through_a_second_global_outlives_both) {
    REGISTER("buffers_third", int_array, new_slice(new_filled(COUNT, 3), COUNT));
    upload_and_exchange(new_slice(new_filled(COUNT, 1), COUNT),
                        new_slice(new_filled(COUNT, 2), COUNT));
    OK(devsym_release(registry, "buffers_front"));
    SWAP_ON_DEVICE(DEVICE_STRUCT(int_array, "buffers_back")->data,
                   DEVICE_STRUCT(int_array, "buffers_third")->data);
    OK(devsym_release(registry, "buffers_back"));
    static const char *const newcomers[] = {"first", "second", "third"};
    for (size_t i = 0; i < 3; i++) {
        REGISTER_OBJECT(newcomers[i], int_array, new_slice(new_filled(COUNT, 9), COUNT));
        OK(devsym_upload(registry, newcomers[i]));
    }
    REQUIRE(global_is_filled("buffers_third", 1));
}

static const char *const ring[] = {"buffers_front", "buffers_back", "buffers_third"};

/* It takes any memory that has just been freed. */
static void upload_a_newcomer(void) {
    REGISTER_OBJECT("newcomer", int_array, new_slice(new_filled(COUNT, -1), COUNT));
    OK(devsym_upload(registry, "newcomer"));
    OK(devsym_release(registry, "newcomer"));
}

TEST(globals_keep_their_contents_through_random_exchanges_uploads_and_releases) {
    int_array *hosts[3];
    int expected[3] = {0, 0, 0}; /* 0 while it is not registered */
    uint64_t state = 26;
    for (int step = 1; step <= 400; step++) {
        const size_t own = test_random(&state) % 3, other = (own + 1) % 3;
        const uint64_t action = expected[own] ? test_random(&state) % 6 : 0;
        if (!expected[own]) {
            hosts[own] = new_slice(new_filled(COUNT, 0), COUNT);
            OK(devsym_register(registry, ring[own], DEVSYM_TYPE_OF(int_array), hosts[own]));
        }
        if (action < 2) {
            fill(hosts[own]->data, COUNT, expected[own] = step);
            OK(devsym_upload(registry, ring[own]));
        } else if (action == 2) {
            OK(devsym_release(registry, ring[own]));
            expected[own] = 0;
        } else if (expected[other]) {
            SWAP_ON_DEVICE(DEVICE_STRUCT(int_array, ring[own])->data,
                           DEVICE_STRUCT(int_array, ring[other])->data);
            SWAP_ON_HOST(expected[own], expected[other]);
        }
        upload_a_newcomer();
        for (size_t i = 0; i < 3; i++) {
            REQUIRE(!expected[i] || global_is_filled(ring[i], expected[i]));
        }
    }
}

TEST(a_loan_lasts_while_its_holder_has_put_the_pointer_elsewhere) {
    REGISTER("buffers_third", int_array, new_slice(new_filled(COUNT, 3), COUNT));
    upload_and_exchange(new_slice(new_filled(COUNT, 1), COUNT),
                        new_slice(new_filled(COUNT, 2), COUNT));
    OK(devsym_release(registry, "buffers_front"));
    int **field = &DEVICE_STRUCT(int_array, "buffers_back")->data;
    const int *lent = PEEK(*field);
    POKE(*field, NULL);
    OK(devsym_release(registry, "buffers_third"));
    OK(devsym_trim(registry));
    upload_a_newcomer();
    REQUIRE(device_is_filled(lent, COUNT, 1));
}

TEST(arrays_that_are_handed_over_one_after_another_do_not_pile_up) {
    REGISTER("buffers_front", int_array, new_slice(new_filled(1 << 18, 1), 1 << 18));
    REGISTER("buffers_back", int_array, new_slice(NULL, 0));
    OK(devsym_upload_all(registry));
    int_array *front = DEVICE_STRUCT(int_array, "buffers_front");
    for (int step = 0; step < 40; step++) {
        POKE(*DEVICE_STRUCT(int_array, "buffers_back"), PEEK(*front));
        POKE(front->data, NULL);
        OK(devsym_upload(registry, "buffers_front"));
    }
    REQUIRE(global_is_filled("buffers_back", 1));
    ck_assert_uint_lt(STAT(RESERVED_BYTES), 16 << 20);
}

TEST(a_download_of_the_global_that_gave_its_array_away_does_not_hide_that) {
    int_array *front = new_slice(new_filled(COUNT, 1), COUNT);
    REGISTER("buffers_front", int_array, front);
    REGISTER("buffers_back", int_array, new_slice(NULL, 0));
    OK(devsym_upload_all(registry));
    SWAP_ON_DEVICE(*DEVICE_STRUCT(int_array, "buffers_front"),
                   *DEVICE_STRUCT(int_array, "buffers_back"));
    OK(devsym_download(registry, "buffers_front"));
    *front = *new_slice(new_filled(COUNT, 9), COUNT);
    OK(devsym_upload(registry, "buffers_front"));
    REQUIRE(global_is_filled("buffers_front", 9) && global_is_filled("buffers_back", 1));
}

typedef struct {
    int *work;
} workspace;

DEVSYM_TYPE(workspace, w) {
    DEVSYM_ARRAY(w->work, COUNT, DEVSYM_SCRATCH);
}

DEVSYM_GLOBAL(workspace, buffers_left);
DEVSYM_GLOBAL(workspace, buffers_right);

static void exchange_scratch_and_release(const char *left, const char *right, bool downloads) {
    OK(devsym_upload_all(registry));
    fill_on_device(PEEK(DEVICE_STRUCT(workspace, left)->work), COUNT, 42);
    SWAP_ON_DEVICE(DEVICE_STRUCT(workspace, left)->work, DEVICE_STRUCT(workspace, right)->work);
    if (downloads) {
        OK(devsym_download_all(registry));
    }
    OK(devsym_release(registry, left));
    OK(devsym_upload(registry, right));
    REGISTER_OBJECT("newcomer", workspace, NEW(workspace, 1));
    OK(devsym_upload(registry, "newcomer"));
    const int *work = PEEK(DEVICE_STRUCT(workspace, right)->work);
    REQUIRE(work != PEEK(DEVICE_STRUCT(workspace, "newcomer")->work));
    REQUIRE(device_is_filled(work, COUNT, 42));
}

TEST(a_download_learns_that_two_objects_exchanged_scratch) {
    REGISTER_OBJECT("left", workspace, NEW(workspace, 1));
    REGISTER_OBJECT("right", workspace, NEW(workspace, 1));
    exchange_scratch_and_release("left", "right", true);
}

TEST(a_global_keeps_anothers_scratch_across_its_own_upload) {
    REGISTER("buffers_left", workspace, NEW(workspace, 1));
    REGISTER("buffers_right", workspace, NEW(workspace, 1));
    exchange_scratch_and_release("buffers_left", "buffers_right", false);
}

/* ---- Scratch -------------------------------------------------------------------------------- */

typedef struct {
    int *now, *next, *spare;
    int count;
} stepper;

DEVSYM_TYPE(stepper, s) {
    DEVSYM_ARRAY(s->now, s->count);
    DEVSYM_ARRAY(s->next, s->count, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(s->spare, s->count, DEVSYM_SCRATCH);
}

static stepper *upload_stepper(void) {
    stepper *s = NEW(stepper, 1);
    s->now = new_filled(s->count = COUNT, 1);
    REGISTER_OBJECT("s", stepper, s);
    OK(devsym_upload_all(registry));
    return s;
}

TEST(a_struct_by_value_has_the_scratch_pointers_that_the_device_has) {
    upload_stepper();
    stepper *device = DEVICE_STRUCT(stepper, "s"), value;
    SWAP_ON_DEVICE(device->next, device->spare);
    OK(devsym_device_value(registry, "s", &value, sizeof value));
    REQUIRE(value.next == PEEK(device->next) && value.spare == PEEK(device->spare));
}

TEST(ranges_follow_an_array_that_a_kernel_has_just_swapped_with_scratch) {
    stepper *s = upload_stepper();
    stepper *device = DEVICE_STRUCT(stepper, "s");
    fill_on_device(PEEK(device->next), COUNT, 7);
    SWAP_ON_DEVICE(device->now, device->next);
    OK(devsym_download_range(registry, "s", s->now, 4 * sizeof(int)));
    REQUIRE(is_filled(s->now, 4, 7) && is_filled(s->now + 4, COUNT - 4, 1));
    OK(devsym_upload_range(registry, "s", fill(s->now, COUNT, 3), COUNT * sizeof(int)));
    REQUIRE(device_is_filled(PEEK(device->now), COUNT, 3) &&
            device_is_filled(PEEK(device->next), COUNT, 1));
}

/* ---- Outputs -------------------------------------------------------------------------------- */

typedef struct {
    int *found;
    int count;
} results;

DEVSYM_TYPE(results, r) {
    DEVSYM_ARRAY(r->found, r->count, DEVSYM_OUTPUT);
}

PATH_TEST(an_output_keeps_its_prefix_when_its_count_changes) {
    results *r = NEW(results, 1);
    r->found = new_filled(2 * COUNT, -1);
    r->count = COUNT;
    REGISTER_OBJECT("r", results, r);
    OK(path_upload());
    fill_on_device(PEEK(DEVICE_STRUCT(results, "r")->found), COUNT, 7);
    r->count = 3;
    OK(path_upload());
    r->count = 2 * COUNT;
    OK(path_upload());
    OK(path_download());
    REQUIRE(is_filled(r->found, 3, 7) && is_filled(r->found + 3, 2 * COUNT - 3, 0));
}

typedef struct {
    results *previous;
} sequel;

DEVSYM_TYPE(sequel, s) {
    DEVSYM_CHILD(results, s->previous, DEVSYM_INPUT);
}

PATH_TEST(an_output_below_an_input_is_an_input) {
    sequel *s = NEW(sequel, 1);
    s->previous = NEW(results, 1);
    s->previous->found = new_filled(s->previous->count = COUNT, 4);
    REGISTER_OBJECT("s", sequel, s);
    OK(path_upload());
    int *device = PEEK(PEEK(DEVICE_STRUCT(sequel, "s")->previous)->found);
    REQUIRE(device_is_filled(device, COUNT, 4));
    fill_on_device(device, COUNT, 5);
    OK(path_download());
    REQUIRE(is_filled(s->previous->found, COUNT, 4));
}

/* ---- Emptied fields, and restores ----------------------------------------------------------- */

PATH_TEST(a_sort_that_moves_an_empty_row_leaves_each_array_in_one_row) {
    row_table *table = new_row_table(3, 1);
    int *const arrays[] = {table->rows[0].data, table->rows[1].data};
    table->rows[2].data = NULL;
    table->rows[2].count = 0;
    REGISTER_OBJECT("table", row_table, table);
    OK(path_upload());
    int_array *rows = PEEK(DEVICE_STRUCT(row_table, "table")->rows);
    SWAP_ON_DEVICE(rows[0], rows[2]);
    POKE(rows[1].count, 0);
    OK(path_download());
    REQUIRE(!table->rows[0].data && table->rows[1].data == arrays[1] &&
            table->rows[2].data == arrays[0]);
}

TEST(a_restore_that_does_not_fit_is_not_answered_with_advice_to_upload) {
    int_array *row = new_array(COUNT, 0);
    REGISTER_OBJECT("row", int_array, row);
    OK(devsym_upload_all(registry));
    void *saved = NULL;
    size_t size_bytes = 0;
    OK(devsym_save_buffer(registry, NULL, 0, &saved, &size_bytes, NULL));
    *row = *new_array(2, 0);
    OK(devsym_upload_all(registry));
    OK(devsym_restore_buffer(registry, NULL, 0, saved, size_bytes, NULL));
    free(saved);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_SHAPE, "does not fit the host's arrays");
    REQUIRE(!strstr(devsym_error_message(), "upload again") &&
            device_has_sequence("row", COUNT, 0));
}

typedef struct {
    int *work;
    int count;
} sized_workspace;

typedef struct {
    sized_workspace *rows;
    int *table; /* an input, beside which records keep their largest counts */
} workspaces;

DEVSYM_TYPE(sized_workspace, w) {
    DEVSYM_ARRAY(w->work, w->count, DEVSYM_SCRATCH);
}

DEVSYM_TYPE(workspaces, w) {
    DEVSYM_ARRAY_OF(sized_workspace, w->rows, 3);
    DEVSYM_ARRAY(w->table, 1, DEVSYM_INPUT);
}

TEST(an_emptied_row_has_no_claim_on_the_scratch_that_left_it) {
    workspaces *host = NEW(workspaces, 1);
    host->rows = NEW(sized_workspace, 3);
    host->table = NEW(int, 1);
    host->rows[0].count = host->rows[1].count = COUNT;
    REGISTER_OBJECT("all", workspaces, host);
    OK(devsym_upload_all(registry));
    sized_workspace *rows = PEEK(DEVICE_STRUCT(workspaces, "all")->rows);
    fill_on_device(PEEK(rows[1].work), COUNT, 7);
    SWAP_ON_DEVICE(rows[1], rows[2]);
    OK(devsym_download_all(registry));
    SWAP_ON_DEVICE(rows[0], rows[1]);
    OK(devsym_upload_all(registry));
    rows = PEEK(DEVICE_STRUCT(workspaces, "all")->rows);
    REQUIRE(device_is_filled(PEEK(rows[2].work), COUNT, 7));
}
