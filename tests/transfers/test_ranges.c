/* A range never leaves the host with a count past its array, and never strands the device's data.
 * Neither does a call that is refused. */
#include "support/device_memory.h"
#include "support/paths.h"
#include "support/rows.h"
#include "support/snapshots.h"

enum {
    MANY = 1100, /* more statements than a quick check runs, in more than a page of counts */
    TOO_MANY = 1000000
};

static const int places[] = {0, 200, MANY - 1};

enum {
    PLACES = sizeof places / sizeof *places
};

#define DOWNLOAD_RANGE(pointer, count) \
    devsym_download_range(registry, "s", pointer, sizeof *(pointer) * (size_t)(count))
#define UPLOAD_RANGE(pointer, count) \
    devsym_upload_range(registry, "s", pointer, sizeof *(pointer) * (size_t)(count))

static void upload_object(const devsym_type *type, void *host) {
    OK(devsym_register_object(registry, "s", type, host));
    OK(path_upload());
}

/* ---- Counts that a kernel raised ------------------------------------------------------------ */

/* `count` is at its array's extent, and lies in the `size_bytes` at `holder`. */
static void require_count_to_be_checked(int *count, void *holder, size_t size_bytes) {
    const int extent = *count, counts[] = {extent + 1, TOO_MANY, -1};
    int *on_device = (int *)device_address("s", count);
    const char *before = remember(holder, size_bytes);
    for (int i = 0; i < 3; i++) {
        POKE(*on_device, counts[i]);
        ck_assert_int_eq(DOWNLOAD_RANGE(count, 1), DEVSYM_ERROR_DEVICE_DATA);
        ck_assert_int_eq(DOWNLOAD_RANGE((char *)holder, size_bytes), DEVSYM_ERROR_DEVICE_DATA);
        REQUIRE(memcmp(holder, before, size_bytes) == 0);
    }
    POKE(*on_device, extent - 1);
    OK(DOWNLOAD_RANGE(count, 1));
    ck_assert_int_eq(*count, extent - 1);
    OK(path_download());
    ck_assert_int_eq(*count, extent - 1);
}

PATH_TEST(a_range_checks_the_count_of_any_row) {
    row_table *table = new_row_table(MANY, 0);
    upload_object(DEVSYM_TYPE_OF(row_table), table);
    for (int i = 0; i < PLACES; i++) {
        require_count_to_be_checked(&table->rows[places[i]].count, table->rows,
                                    sizeof *table->rows * MANY);
    }
    require_count_to_be_checked(&table->count, table, sizeof *table);
}

PATH_TEST(a_range_checks_any_length_in_an_array_of_lengths) {
    ragged *table = new_ragged(MANY);
    upload_object(DEVSYM_TYPE_OF(ragged), table);
    for (int i = 0; i < PLACES; i++) {
        require_count_to_be_checked(&table->length[places[i]], table->length, sizeof(int) * MANY);
    }
}

PATH_TEST(a_range_checks_the_count_of_any_node) {
    row_node *head = new_row_list(MANY, 0);
    upload_object(DEVSYM_TYPE_OF(row_node), head);
    for (int i = 0; i < PLACES; i++) {
        row_node *node = head;
        for (int k = 0; k <= places[i]; k++) {
            node = node->next;
        }
        require_count_to_be_checked(&node->row.count, node, sizeof *node);
    }
}

typedef struct {
    int *weights;
} blade;

/* Each of the last three fields is, or holds, a count of something else. */
typedef struct {
    int *entries;
    blade *blades;
    int_array member;
    int *offsets;
    int width;
} rotor;

enum {
    OFFSETS = 5,
    WIDTH = 3
};

DEVSYM_TYPE(blade, b) {
    DEVSYM_ARRAY(b->weights, DEVSYM_CONTEXT(rotor)->width);
}

DEVSYM_TYPE(rotor, r) {
    DEVSYM_MEMBER(int_array, r->member);
    DEVSYM_ARRAY(r->offsets, OFFSETS);
    DEVSYM_ARRAY(r->entries, r->offsets[OFFSETS - 1]);
    DEVSYM_ARRAY_OF(blade, r->blades, 1, DEVSYM_WITH(r));
}

typedef struct {
    rotor *rotors;
} turbine;

DEVSYM_TYPE(turbine, t) {
    DEVSYM_ARRAY_OF(rotor, t->rotors, MANY);
}

static rotor *upload_rotors(void) {
    turbine *t = NEW(turbine, 1);
    t->rotors = NEW(rotor, MANY);
    for (int i = 0; i < MANY; i++) {
        const rotor r = {NEW(int, OFFSETS), NEW(blade, 1), *new_array(WIDTH, 0),
                         new_sequence(OFFSETS, 1), WIDTH};
        r.blades->weights = NEW(int, WIDTH);
        t->rotors[i] = r;
    }
    upload_object(DEVSYM_TYPE_OF(turbine), t);
    return t->rotors;
}

PATH_TEST(a_range_checks_the_count_of_any_member) {
    rotor *rotors = upload_rotors();
    for (int i = 0; i < PLACES; i++) {
        rotor *r = &rotors[places[i]];
        require_count_to_be_checked(&r->member.count, r, sizeof *r);
    }
}

PATH_TEST(a_range_checks_the_offsets_of_any_struct) {
    rotor *rotors = upload_rotors();
    for (int i = 0; i < PLACES; i++) {
        int *offsets = rotors[places[i]].offsets;
        require_count_to_be_checked(&offsets[OFFSETS - 1], offsets, sizeof(int) * OFFSETS);
    }
}

PATH_TEST(a_range_checks_a_count_that_reaches_children_as_their_context) {
    rotor *rotors = upload_rotors();
    for (int i = 0; i < PLACES; i++) {
        rotor *r = &rotors[places[i]];
        require_count_to_be_checked(&r->width, r, sizeof *r);
    }
}

/* ---- Rows that a kernel sorted -------------------------------------------------------------- */

static bool is_row(int_array row, int_array expected) {
    return row.data == expected.data && row.count == expected.count;
}

static void swap_rows_and_peek(int step, devsym_status expected) {
    for (int i = 0; i < PLACES; i++) {
        const int first = places[i] - (places[i] > 0);
        row_table *table = new_row_table(MANY, step);
        upload_object(DEVSYM_TYPE_OF(row_table), table);
        const int_array upper = table->rows[first], lower = table->rows[first + 1];
        int_array *rows = PEEK(DEVICE_STRUCT(row_table, "s")->rows);
        SWAP_ON_DEVICE(rows[first], rows[first + 1]);
        POKE(*PEEK(rows[first].data), -5);

        ck_assert_int_eq(DOWNLOAD_RANGE(table->rows, MANY), expected);
        REQUIRE(is_row(table->rows[first], upper) && is_row(table->rows[first + 1], lower));
        OK(path_download());
        REQUIRE(is_row(table->rows[first], lower) && is_row(table->rows[first + 1], upper));
        ck_assert_int_eq(lower.data[0], -5);
        release_all();
    }
}

PATH_TEST(a_range_over_sorted_rows_of_one_size_leaves_them_to_the_download) {
    swap_rows_and_peek(0, DEVSYM_OK);
}

/* The range would bring the longer row's count, and leave the shorter row's pointer beside it. */
PATH_TEST(a_range_over_sorted_rows_of_two_sizes_is_refused) {
    swap_rows_and_peek(1, DEVSYM_ERROR_DEVICE_DATA);
}

/* ---- Counts that the device never got ------------------------------------------------------- */

enum {
    BULK_INTS = 5000
};

typedef struct {
    row_table table;
    int_array bulk;
    int time;
} depot;

DEVSYM_TYPE(depot, d) {
    DEVSYM_MEMBER(int_array, d->bulk);
    DEVSYM_MEMBER(row_table, d->table);
}

static depot *upload_depot(void) {
    depot *d = NEW(depot, 1);
    d->table = *new_row_table(MANY, 0);
    d->bulk = *new_array(BULK_INTS, 0);
    upload_object(DEVSYM_TYPE_OF(depot), d);
    return d;
}

/* A kernel writes the last elements, which a lowered count would hide. */
static void write_the_ends(const depot *d) {
    SET_ON_DEVICE("s", d->bulk.data[BULK_INTS - 1], -5);
    SET_ON_DEVICE("s", d->table.rows[MANY - 1].data[SHORTEST_ROW - 1], -6);
}

static bool has_the_ends(const depot *d) {
    return d->bulk.count == BULK_INTS && d->bulk.data[BULK_INTS - 1] == -5 &&
           d->table.count == MANY && d->table.rows[MANY - 1].count == SHORTEST_ROW &&
           d->table.rows[MANY - 1].data[SHORTEST_ROW - 1] == -6;
}

static void require_nothing_stranded(const depot *d, int *count, int true_count) {
    ck_assert_int_eq(path_download(), DEVSYM_ERROR_SHAPE);
    REQUIRE(d->bulk.data[BULK_INTS - 1] == BULK_INTS - 1);
    void *copy = NULL;
    OK(devsym_download_copy(registry, "s", &copy));
    REQUIRE(has_the_ends((const depot *)copy));
    devsym_free_copy(copy);
    save_all();
    ck_assert_int_eq(path_download(), DEVSYM_ERROR_SHAPE);
    *count = true_count;
    OK(path_download());
    REQUIRE(has_the_ends(d));
}

/* None of these ranges holds a count that the tests change. */
static devsym_status transfer_range(depot *d, int choice) {
    void *const starts[] = {&d->time, d->bulk.data, d->table.rows};
    const size_t sizes[] = {sizeof d->time, sizeof(int) * BULK_INTS / 2,
                            sizeof(int_array) * MANY / 2};
    char *start = (char *)starts[choice / 2];
    return choice % 2 ? UPLOAD_RANGE(start, sizes[choice / 2])
                      : DOWNLOAD_RANGE(start, sizes[choice / 2]);
}

static void lower_a_count_on_the_host(bool is_before_the_range) {
    for (int choice = 0; choice < 6; choice++) {
        for (int which = 0; which < 3; which++) {
            depot *d = upload_depot();
            write_the_ends(d);
            int *const counts[] = {&d->bulk.count, &d->table.count, &d->table.rows[MANY - 1].count};
            const int true_count = *counts[which];
            *counts[which] -= is_before_the_range;
            const devsym_status status = transfer_range(d, choice);
            REQUIRE(status == DEVSYM_OK || (is_before_the_range && status == DEVSYM_ERROR_SHAPE));
            *counts[which] = true_count - 1;
            require_nothing_stranded(d, counts[which], true_count);
            release_all();
        }
    }
}

PATH_TEST(a_count_lowered_on_the_host_after_a_range_strands_nothing) {
    lower_a_count_on_the_host(false);
}

PATH_TEST(a_count_lowered_on_the_host_before_a_range_strands_nothing) {
    lower_a_count_on_the_host(true);
}

PATH_TEST(a_range_that_carries_one_count_does_not_vouch_for_another) {
    depot *d = upload_depot();
    write_the_ends(d);
    d->table.rows[200].count--;
    OK(UPLOAD_RANGE(&d->table.rows[200], 1));
    d->bulk.count--;
    require_nothing_stranded(d, &d->bulk.count, BULK_INTS);
    ck_assert_int_eq(d->table.rows[200].count, SHORTEST_ROW - 1);
}

/* ---- Refusals ------------------------------------------------------------------------------- */

PATH_TEST(a_refused_range_upload_changes_nothing) {
    depot *d = upload_depot();
    write_the_ends(d);
    const snapshot before = save_all();
    for (int i = 0; i < PLACES; i++) {
        int_array *rows = d->table.rows, *neighbour = &rows[places[i] ? places[i] - 1 : 1];
        rows[places[i]].count++;
        neighbour->count--;
        ck_assert_int_eq(UPLOAD_RANGE(&rows[places[i]], 1), DEVSYM_ERROR_SHAPE);
        ck_assert_int_eq(UPLOAD_RANGE(rows, MANY), DEVSYM_ERROR_SHAPE);
        REQUIRE(are_equal(save_all(), before));
        rows[places[i]].count--;
        neighbour->count++;
    }
    OK(path_download());
    REQUIRE(has_the_ends(d));
}

PATH_TEST(a_refused_range_download_keeps_none_of_its_sound_counts) {
    depot *d = upload_depot();
    write_the_ends(d);
    int_array *rows = PEEK(DEVICE_STRUCT(depot, "s")->table.rows);
    for (int i = 0; i < PLACES - 1; i++) {
        POKE(rows[MANY - 1].count, 1);
        POKE(rows[places[i]].count, TOO_MANY);
        ck_assert_int_eq(DOWNLOAD_RANGE(d->table.rows, MANY), DEVSYM_ERROR_DEVICE_DATA);
        POKE(rows[MANY - 1].count, SHORTEST_ROW);
        POKE(rows[places[i]].count, SHORTEST_ROW);
        OK(path_download());
        REQUIRE(has_the_ends(d));
    }
}

PATH_TEST(a_download_refused_for_one_symbol_changes_no_record_of_another) {
    int_array *broken = new_array(SMALL_SIZE, 0);
    REGISTER_OBJECT("t", int_array, broken);
    depot *d = upload_depot();
    write_the_ends(d);
    OK(transfer_range(d, 2));
    const uint64_t payloads = STAT(PAYLOADS);
    SET_ON_DEVICE("s", d->table.count, 1);
    SET_ON_DEVICE("t", broken->count, TOO_MANY);
    FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, "\"t\"");
    ck_assert_uint_eq(STAT(PAYLOADS), payloads);
    SET_ON_DEVICE("s", d->table.count, MANY);
    OK(devsym_download(registry, "s"));
    REQUIRE(has_the_ends(d));
}
