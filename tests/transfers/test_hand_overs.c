/* Arrays that a kernel or the host removes, moves or hands to another field, over several calls. */
#include "support/device_memory.h"
#include "support/paths.h"
#include "support/snapshots.h"

PATH_TEST(an_array_handed_to_the_symbol_before_it_stays_with_that) {
    int_array *taker = new_array(4, 0), *giver = new_array(4, 100);
    REGISTER_OBJECT("taker", int_array, taker);
    REGISTER_OBJECT("giver", int_array, giver);
    OK(path_upload());
    int_array *first = DEVICE_STRUCT(int_array, "taker"),
              *second = DEVICE_STRUCT(int_array, "giver");
    const int_array empty = {NULL, 0};
    POKE(*first, PEEK(*second));
    POKE(*second, empty);
    OK(path_download());
    OK(path_download());
    *giver = *new_array(4, 500);
    OK(devsym_upload(registry, "giver"));
    OK(devsym_download(registry, "taker"));
    ck_assert_int_eq(taker->data[0], 100);
}

/* ---- Optional arrays ------------------------------------------------------------------------ */

typedef struct {
    int *bias, *weights;
    int count, weight_count;
} optional_layer;

DEVSYM_TYPE(optional_layer, l) {
    DEVSYM_ARRAY(l->weights, l->weight_count);
    DEVSYM_ARRAY(l->bias, l->bias ? l->count : 0);
}

typedef struct {
    optional_layer *layers;
    int count;
} optional_net;

DEVSYM_TYPE(optional_net, n) {
    DEVSYM_ARRAY_OF(optional_layer, n->layers, n->count, DEVSYM_WITH(n));
}

PATH_TEST(an_optional_array_that_a_kernel_removed_is_gone_on_the_host) {
    int *const weights = new_sequence(2, 0);
    optional_layer layers[] = {{new_sequence(4, 0), NULL, 4, 0},
                               {new_sequence(4, 0), weights, 4, 2}};
    optional_net net = {layers, 2};
    REGISTER_OBJECT("net", optional_net, &net);
    OK(path_upload());
    const optional_layer removed = {NULL, NULL, 1000, 0};
    POKE(PEEK(*DEVICE_STRUCT(optional_net, "net")).layers[1], removed);
    for (int round = 0; round < 2; round++) {
        OK(path_download());
        REQUIRE(layers[0].bias && !layers[1].bias && layers[1].count == 1000);
        REQUIRE(layers[1].weights == weights && layers[1].weight_count == 0);
    }
}

/* The device has NULL in both layers, so it cannot tell which of them has memory on the host. */
PATH_TEST(a_count_cannot_come_back_beside_the_pointer_of_an_empty_optional_array) {
    int *const unused = new_sequence(1, 0);
    for (int has_other_changes = 0; has_other_changes < 2; has_other_changes++) {
        optional_layer layers[] = {{NULL, new_sequence(2, 0), 5, 2}, {unused, NULL, 0, 0}};
        optional_net net = {layers, 2};
        REGISTER_OBJECT("net", optional_net, &net);
        OK(path_upload());
        OK(path_download());
        optional_layer *device = PEEK(*DEVICE_STRUCT(optional_net, "net")).layers;
        POKE(device[0].count, 0);
        POKE(device[1].count, 5);
        POKE(device[0].weight_count, 2 - has_other_changes);
        FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA,
              "layers[1].bias is NULL but its count is 5");
        REQUIRE(layers[0].count == 5 && layers[1].count == 0 && layers[1].bias == unused);

        POKE(device[1].count, 0);
        OK(path_download());
        REQUIRE(layers[0].count == 0 && layers[1].bias == unused);
        OK(devsym_release(registry, "net"));
    }
}

typedef struct {
    int *keys, *values;
    int count;
} optional_pair;

DEVSYM_TYPE(optional_pair, p) {
    const int count = p->values ? p->count : 0;
    DEVSYM_ARRAY(p->keys, count);
    DEVSYM_ARRAY(p->values, count);
}

PATH_TEST(arrays_that_depend_on_one_pointer_are_removed_together) {
    optional_pair pair = {new_sequence(3, 0), new_sequence(3, 10), 3};
    REGISTER_OBJECT("pair", optional_pair, &pair);
    OK(path_upload());
    const optional_pair removed = {NULL, NULL, 3};
    POKE(*DEVICE_STRUCT(optional_pair, "pair"), removed);
    for (int round = 0; round < 2; round++) {
        OK(path_download());
        REQUIRE(!pair.keys && !pair.values && pair.count == 3);
    }
}

/* ---- Views ---------------------------------------------------------------------------------- */

typedef struct {
    int *begin, *end;
    int *other;
    int other_count;
} bounded;

DEVSYM_TYPE(bounded, b) {
    DEVSYM_ARRAY(b->begin, b->end - b->begin);
    DEVSYM_VIEW(b->end);
    DEVSYM_ARRAY(b->other, b->other_count);
}

PATH_TEST(an_empty_array_between_two_pointers_comes_back_with_both) {
    int *const unused = new_sequence(1, 0);
    bounded pair = {unused, unused, new_sequence(3, 0), 3};
    REGISTER_OBJECT("pair", bounded, &pair);
    OK(path_upload());
    for (int count = 3; count > 0; count--) {
        POKE(DEVICE_STRUCT(bounded, "pair")->other_count, count);
        OK(path_download());
        REQUIRE(pair.begin == unused && pair.end == unused && pair.other_count == count);
    }
}

typedef struct {
    int *first, *second;
} two_arrays;

DEVSYM_TYPE(two_arrays, t) {
    DEVSYM_ARRAY(t->first, 4);
    DEVSYM_ARRAY(t->second, 4);
}

typedef struct {
    int *at, *own;
    int count;
} bookmark;

DEVSYM_TYPE(bookmark, b) {
    DEVSYM_VIEW(b->at);
    DEVSYM_ARRAY(b->own, b->count);
}

PATH_TEST(a_view_of_another_symbols_end_is_never_taken_for_the_next_array) {
    int *const memory = new_sequence(64, 0);
    two_arrays arrays = {memory, memory + 32};
    bookmark mark = {NULL, NULL, 0};
    REGISTER_OBJECT("arrays", two_arrays, &arrays);
    REGISTER_OBJECT("mark", bookmark, &mark);
    OK(path_upload());
    POKE(DEVICE_STRUCT(bookmark, "mark")->at, PEEK(*DEVICE_STRUCT(two_arrays, "arrays")).first + 4);
    OK(path_download());
    REQUIRE(mark.at == memory + 4);

    mark.at = NULL;
    OK(devsym_upload(registry, "arrays"));
    OK(devsym_upload(registry, "mark"));
    POKE(DEVICE_STRUCT(bookmark, "mark")->at, PEEK(*DEVICE_STRUCT(two_arrays, "arrays")).first + 4);
    FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, "at was moved by a kernel to the end of one");
}

PATH_TEST(a_view_that_the_host_set_is_noticed_after_a_reading) {
    bookmark mark = {NULL, new_sequence(8, 0), 8};
    REGISTER_OBJECT("mark", bookmark, &mark);
    OK(path_upload());
    POKE(DEVICE_STRUCT(bookmark, "mark")->count, 6);
    OK(path_download());
    mark.at = mark.own + 2;
    FAILS(path_download(), DEVSYM_ERROR_SHAPE, "at changed on the host");
}

/* ---- Outputs and scratch -------------------------------------------------------------------- */

typedef struct {
    int *values;
    int count;
} found_values;

DEVSYM_TYPE(found_values, f) {
    DEVSYM_ARRAY(f->values, f->count, DEVSYM_OUTPUT);
}

PATH_TEST(an_output_stays_with_its_host_elements_and_no_others) {
    int *const memory = NEW(int, 8);
    found_values found = {memory, 8};
    REGISTER_OBJECT("found", found_values, &found);
    OK(path_upload());
    test_write_device(device_address("found", memory), new_sequence(8, 1), 8 * sizeof(int));
    found.values += 2;
    found.count -= 2;
    OK(path_upload());
    found.values--;
    OK(path_upload());
    OK(path_download());
    REQUIRE(memory[1] == 0 && memory[2] == 3 && memory[6] == 7);

    found.values = new_sequence(found.count = 5, 1);
    OK(path_upload());
    OK(path_download());
    REQUIRE(is_filled(found.values, 5, 0));
}

typedef struct {
    found_values *items;
    int count;
} found_table;

DEVSYM_TYPE(found_table, t) {
    DEVSYM_ARRAY_OF(found_values, t->items, t->count);
}

PATH_TEST(an_output_keeps_its_elements_when_its_start_and_its_holder_both_move) {
    int *const memory = NEW(int, 8);
    found_values before[] = {{memory, 8}, {NEW(int, 3), 3}};
    found_table table = {before, 2};
    REGISTER_OBJECT("table", found_table, &table);
    OK(path_upload());
    test_write_device(device_address("table", memory), new_sequence(8, 1), 8 * sizeof(int));
    test_write_device(device_address("table", before[1].values), new_sequence(3, 1),
                      3 * sizeof(int));
    found_values after[] = {{memory + 2, 6}, {new_sequence(3, 1), 3}};
    table.items = after;
    OK(path_upload());
    OK(path_download());
    REQUIRE(memory[2] == 3 && memory[7] == 8 && is_filled(after[1].values, 3, 0));
}

typedef struct {
    int *now, *work;
    int count;
} worked_row;

DEVSYM_TYPE(worked_row, r) {
    DEVSYM_ARRAY(r->now, r->count);
    DEVSYM_ARRAY(r->work, r->count, DEVSYM_SCRATCH);
}

typedef struct {
    worked_row rows[2];
} worked_rows;

DEVSYM_TYPE(worked_rows, t) {
    DEVSYM_MEMBER(worked_row, t->rows[0]);
    DEVSYM_MEMBER(worked_row, t->rows[1]);
}

PATH_TEST(buffers_may_be_flipped_after_a_sort_into_an_empty_rows_place) {
    worked_rows *host = NEW(worked_rows, 1);
    host->rows[1].now = new_filled(16, 1);
    host->rows[1].count = 16;
    REGISTER_OBJECT("pair", worked_rows, host);
    OK(path_upload());
    worked_row *rows = DEVICE_STRUCT(worked_rows, "pair")->rows;
    SWAP_ON_DEVICE(rows[0], rows[1]);
    fill_on_device(PEEK(rows[0].work), 16, 7);
    SWAP_ON_DEVICE(rows[0].now, rows[0].work);
    OK(path_download());
    REQUIRE(host->rows[0].count == 16 && host->rows[0].now[15] == 7 && host->rows[1].count == 0);
}

PATH_TEST(a_row_with_elements_has_its_scratch_after_a_sort_with_an_empty_one) {
    for (int downloads = 0; downloads < 2; downloads++) {
        worked_rows host = {{{new_sequence(4, 0), NULL, 4}, {NULL, NULL, 0}}};
        REGISTER_OBJECT("rows", worked_rows, &host);
        OK(path_upload());
        worked_row *rows = DEVICE_STRUCT(worked_rows, "rows")->rows;
        POKE(*PEEK(rows[0]).work, 7);
        SWAP_ON_DEVICE(rows[0], rows[1]);
        OK(downloads ? path_download() : DEVSYM_OK);
        OK(path_upload());
        const worked_row full = PEEK(rows[downloads]);
        REQUIRE(full.count == 4 && full.work && PEEK(*full.work) == 7);
        OK(devsym_release(registry, "rows"));
    }
}

TEST(a_read_follows_an_array_that_was_swapped_with_scratch) {
    worked_row host = {new_sequence(4, 0), NULL, 4};
    REGISTER_OBJECT("row", worked_row, &host);
    OK(devsym_upload_all(registry));
    worked_row *row = DEVICE_STRUCT(worked_row, "row");
    POKE(PEEK(*row).work[1], 7);
    SWAP_ON_DEVICE(row->now, row->work);
    int value = 0;
    OK(devsym_read(registry, "row", &host.now[1], &value, sizeof value));
    ck_assert_int_eq(value, 7);
}

/* ---- Swaps ---------------------------------------------------------------------------------- */

typedef struct {
    int count;
    int *rows[3];
} few_rows;

DEVSYM_TYPE(few_rows, f) {
    for (int i = 0; i < f->count; i++) {
        DEVSYM_ARRAY(f->rows[i], 2);
    }
}

PATH_TEST(structs_with_different_numbers_of_pointers_swap_round_a_third) {
    static const char *const names[] = {"one", "two", "three"};
    int *const shared = new_sequence(2, 0);
    few_rows hosts[] = {{1, {shared}},
                        {2, {shared, new_sequence(2, 10)}},
                        {3, {shared, new_sequence(2, 20), new_sequence(2, 30)}}};
    for (int i = 0; i < 3; i++) {
        REGISTER_OBJECT(names[i], few_rows, &hosts[i]);
    }
    OK(path_upload());
    OK(devsym_swap(registry, "three", "one"));
    POKE(*PEEK(*DEVICE_STRUCT(few_rows, "one")).rows[2], 7);
    POKE(*PEEK(*DEVICE_STRUCT(few_rows, "two")).rows[1], 8);
    OK(path_download());
    REQUIRE(hosts[0].count == 3 && hosts[0].rows[1][0] == 20 && hosts[0].rows[2][0] == 7);
    REQUIRE(hosts[1].rows[1][0] == 8 && hosts[2].count == 1 && hosts[2].rows[0] == shared);
}

PATH_TEST(a_pointer_past_a_lowered_count_outlasts_a_restore) {
    int *const last = new_sequence(2, 20);
    few_rows host = {3, {new_sequence(2, 0), new_sequence(2, 10), last}};
    REGISTER_OBJECT("rows", few_rows, &host);
    OK(path_upload());
    POKE(DEVICE_STRUCT(few_rows, "rows")->count, 2);
    OK(restore_all(save_all()));
    for (int round = 0; round < 3; round++) {
        OK(path_download());
        REQUIRE(host.count == 2 && host.rows[2] == last);
    }
}
