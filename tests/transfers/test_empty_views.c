/* Empty arrays with views, such as a {begin, end} pair, which kernels drain and sort. */
#include "support/device_memory.h"
#include "support/paths.h"

typedef struct {
    int *begin, *end;
} slice;

DEVSYM_TYPE(slice, s) {
    DEVSYM_ARRAY(s->begin, s->end - s->begin);
    DEVSYM_VIEW(s->end);
}

typedef struct {
    slice *rows;
    int count;
} slice_table;

DEVSYM_TYPE(slice_table, t) {
    DEVSYM_ARRAY_OF(slice, t->rows, t->count);
}

static slice *host_rows;

/* Slices of one buffer, of 2, 0 and 1 elements. Returns the device's rows. */
static slice *upload_slices(int *values) {
    static const int offsets[] = {0, 2, 2, 3};
    slice_table *table = NEW(slice_table, 1);
    table->rows = host_rows = NEW(slice, table->count = 3);
    for (int i = 0; i < 3; i++) {
        host_rows[i].begin = values + offsets[i];
        host_rows[i].end = values + offsets[i + 1];
    }
    REGISTER_OBJECT("table", slice_table, table);
    OK(path_upload());
    return PEEK(DEVICE_STRUCT(slice_table, "table")->rows);
}

static bool has_lengths(const slice *device, int first, int second, int third) {
    const int lengths[] = {first, second, third};
    bool has_all = true;
    for (int i = 0; i < 3; i++) {
        const slice row = PEEK(device[i]);
        has_all &= row.end - row.begin == lengths[i] &&
                   host_rows[i].end - host_rows[i].begin == lengths[i];
    }
    return has_all;
}

PATH_TEST(an_empty_slice_between_two_others_is_empty_on_the_device) {
    const slice *device = upload_slices(new_sequence(3, 0));
    REQUIRE(has_lengths(device, 2, 0, 1));
    OK(path_download());
    REQUIRE(has_lengths(device, 2, 0, 1));
}

PATH_TEST(drained_slices_stay_empty_in_a_sort) {
    slice *device = upload_slices(new_sequence(3, 0));
    POKE(device[0].end, PEEK(device[0].begin));
    SWAP_ON_DEVICE(device[0], device[1]);
    OK(path_download());
    REQUIRE(has_lengths(device, 0, 0, 1));
    POKE(device[2].end, PEEK(device[2].begin));
    OK(path_download());
    SWAP_ON_DEVICE(device[0], device[2]);
    OK(path_download());
    REQUIRE(has_lengths(device, 0, 0, 0));
}

PATH_TEST(an_empty_slice_at_the_end_of_its_buffer_may_be_sorted) {
    int *values = new_sequence(3, 0);
    upload_slices(values);
    host_rows[1].begin = host_rows[1].end = values + 3;
    OK(path_upload());
    slice *device = PEEK(DEVICE_STRUCT(slice_table, "table")->rows);
    SWAP_ON_DEVICE(device[0], device[1]);
    OK(path_download());
    REQUIRE(has_lengths(device, 0, 2, 1) && host_rows[1].begin == values);
}

typedef struct {
    int *data, *cursor;
    int count;
} cursor_row;

typedef struct {
    cursor_row *rows;
} cursor_pair;

DEVSYM_TYPE(cursor_row, r) {
    DEVSYM_ARRAY(r->data, r->count);
    DEVSYM_VIEW(r->cursor);
}

DEVSYM_TYPE(cursor_pair, p) {
    DEVSYM_ARRAY_OF(cursor_row, p->rows, 2);
}

PATH_TEST(a_sort_leaves_no_view_of_an_empty_row_behind) {
    cursor_pair *host = NEW(cursor_pair, 1);
    cursor_row *rows = host->rows = NEW(cursor_row, 2);
    rows[0].data = rows[0].cursor = new_sequence(4, 0);
    const int *full = rows[1].data = new_sequence(rows[1].count = 2, 0);
    REGISTER_OBJECT("pair", cursor_pair, host);
    OK(path_upload());
    cursor_row *device = PEEK(DEVICE_STRUCT(cursor_pair, "pair")->rows);
    SWAP_ON_DEVICE(device[0], device[1]);
    OK(path_download());
    REQUIRE(rows[0].data == full && rows[0].count == 2 && !rows[0].cursor);
    OK(path_upload());
}

PATH_TEST(a_view_keeps_its_target_beside_an_empty_array_of_the_same_address) {
    cursor_pair *host = NEW(cursor_pair, 1);
    cursor_row *rows = host->rows = NEW(cursor_row, 2);
    rows[0].data = new_sequence(rows[0].count = 8, 0);
    rows[1].data = rows[1].cursor = rows[0].data + 5;
    REGISTER_OBJECT("pair", cursor_pair, host);
    OK(path_upload());
    const cursor_row *device = PEEK(DEVICE_STRUCT(cursor_pair, "pair")->rows);
    REQUIRE(PEEK(device[1].cursor) == PEEK(device[0].data) + 5);
    OK(path_download());
    REQUIRE(rows[1].data == rows[0].data + 5 && rows[1].cursor == rows[1].data);
}
