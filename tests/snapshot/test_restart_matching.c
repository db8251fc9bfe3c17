/* Which host memory a restored payload is bound to, where a wrong choice would go unnoticed. */
#include "support/paths.h"
#include "support/rows.h"
#include "support/snapshots.h"

/* ---- Random lists, with inputs that say which node is which --------------------------------- */

typedef struct {
    const char *name;
    int grade;
} tag;

DEVSYM_TYPE(tag, t) {
    DEVSYM_STRING(t->name);
}

typedef struct item {
    struct item *next, *previous;
    const char *label;
    const tag *kind;
    int_array row;
    int key;
} item;

DEVSYM_TYPE(item, i) {
    DEVSYM_CHILD(item, i->next);
    DEVSYM_VIEW(i->previous);
    DEVSYM_STRING(i->label);
    DEVSYM_CHILD(tag, i->kind);
    DEVSYM_MEMBER(int_array, i->row);
}

enum {
    ITEMS = 12,
    SEEDS = 25
};

static const char *text_of(int key, char first) {
    return (const char *)memset(NEW(char, 4), first + key, 1 + (size_t)key % 2);
}

static int length_of(int key) {
    return 1 + key * 7 % 5;
}

static item *upload_items(void) {
    reopen_on_path();
    item *head = NEW(item, 1), *last = head;
    for (int key = 0; key < ITEMS; key++) {
        item *next = last->next = NEW(item, 1);
        tag *kind = NEW(tag, 1);
        kind->name = text_of(key, 'A');
        next->previous = last;
        next->label = text_of(key, 'a');
        next->kind = kind;
        next->row.data = new_filled(length_of(key), -1);
        next->row.count = length_of(key);
        next->key = key;
        last = next;
    }
    REGISTER_OBJECT("s", item, head);
    OK(path_upload());
    return head;
}

/* Relinks the first `count` of `keys`, fills each row with its key and cuts it to its length. */
static void relink_on_device(const int *keys, const int *lengths, int count) {
    item *last = DEVICE_STRUCT(item, "s"), *items[ITEMS];
    for (int i = 0; i < ITEMS; i++) {
        items[i] = PEEK((i ? items[i - 1] : last)->next);
    }
    for (int i = 0; i < count; i++) {
        item *next = items[keys[i]];
        POKE(last->next, next);
        POKE(next->previous, last);
        POKE(next->row.count, lengths[i]);
        fill_on_device(PEEK(next->row.data), lengths[i], keys[i]);
        last = next;
    }
    POKE(last->next, NULL);
}

static void require_items(const item *last, const int *keys, const int *lengths, int count) {
    for (int i = 0; i < count; i++, last = last->next) {
        const item *next = last->next;
        REQUIRE(next && next->previous == last && next->key == keys[i]);
        REQUIRE(next->row.count == lengths[i] && is_filled(next->row.data, lengths[i], keys[i]));
        ck_assert_str_eq(next->label, text_of(keys[i], 'a'));
        ck_assert_str_eq(next->kind->name, text_of(keys[i], 'A'));
    }
    REQUIRE(!last->next);
}

PATH_TEST(relinked_nodes_come_back_with_their_own_inputs) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        uint64_t state = seed;
        int keys[ITEMS], lengths[ITEMS];
        for (int i = 0; i < ITEMS; i++) {
            const int other = (int)(test_random(&state) % (uint64_t)(i + 1));
            keys[i] = i;
            SWAP_ON_HOST(keys[i], keys[other]);
        }
        for (int i = 0; i < ITEMS; i++) {
            lengths[i] = (int)(test_random(&state) % (uint64_t)(length_of(keys[i]) + 1));
        }
        const int count = seed % 3 ? (int)(test_random(&state) % ITEMS) : ITEMS;
        upload_items();
        relink_on_device(keys, lengths, count);
        if (seed % 2) {
            OK(path_download());
            OK(path_upload());
        }
        const snapshot saved = save_all();

        const item *head = upload_items();
        OK(restore_all(saved));
        if (seed % 4 < 2) {
            OK(restore_all(save_all()));
        }
        OK(path_download());
        require_items(head, keys, lengths, count);
        OK(path_upload());
        OK(path_download());
        require_items(head, keys, lengths, count);
        release_all();
        REQUIRE_PAYLOADS(0, 0);
    }
}

/* ---- Inputs that differ --------------------------------------------------------------------- */

typedef struct {
    const int *length;
    int *row[2];
} const_ragged;

DEVSYM_TYPE(const_ragged, t) {
    DEVSYM_ARRAY(t->length, 2);
    for (int i = 0; i < 2; i++) {
        DEVSYM_ARRAY(t->row[i], t->length[i]);
    }
}

static const_ragged *upload_const_ragged(int first_length, int second_length, int value) {
    release_all();
    int *length = NEW(int, 2);
    const_ragged *table = NEW(const_ragged, 1);
    table->length = length;
    table->row[0] = new_filled(length[0] = first_length, value);
    table->row[1] = new_filled(length[1] = second_length, value);
    REGISTER_OBJECT("s", const_ragged, table);
    OK(devsym_upload_all(registry));
    return table;
}

TEST(counts_in_an_input_must_be_the_hosts) {
    static const int lengths[][2] = {{3, 4}, {3, 2}};
    upload_const_ragged(2, 3, 1);
    const snapshot saved = save_all();
    for (int i = 0; i < 2; i++) {
        const const_ragged *table = upload_const_ragged(lengths[i][0], lengths[i][1], 0);
        const char *before = REMEMBER(table, 1);
        OK(restore_all(saved));
        ck_assert_int_eq(devsym_download_all(registry), DEVSYM_ERROR_SHAPE);
        REQUIRE(IS_AS_REMEMBERED(table, 1, before) && is_filled(table->row[0], 3, 0));
        ck_assert(are_equal(save_all(), saved));
    }
}

typedef struct {
    int_array array;
} input_member;

DEVSYM_TYPE(input_member, m) {
    DEVSYM_MEMBER(int_array, m->array, DEVSYM_INPUT);
}

TEST(an_array_whose_count_cannot_come_back_does_not_fit_a_longer_one) {
    input_member shorter = {*new_array(5, 0)}, longer = {*new_array(9, 0)};
    REGISTER_OBJECT("s", input_member, &shorter);
    OK(devsym_upload_all(registry));
    const snapshot saved = save_all();
    release_all();
    REGISTER_OBJECT("s", input_member, &longer);
    OK(devsym_upload_all(registry));
    OK(restore_all(saved));
    ck_assert_int_eq(devsym_download_all(registry), DEVSYM_ERROR_SHAPE);
}

typedef struct {
    row_table table;
    const int *forcing;
} forced_table;

DEVSYM_TYPE(forced_table, t) {
    DEVSYM_MEMBER(row_table, t->table);
    DEVSYM_ARRAY(t->forcing, 5);
}

static forced_table *upload_forced_table(int forcing) {
    release_all();
    forced_table *host = NEW(forced_table, 1);
    host->table = *new_row_table(3, 2);
    host->forcing = new_filled(5, forcing);
    REGISTER_OBJECT("s", forced_table, host);
    OK(devsym_upload_all(registry));
    return host;
}

TEST(an_input_that_changed_during_the_run_does_not_prevent_a_restart) {
    upload_forced_table(9);
    row_table *device = &DEVICE_STRUCT(forced_table, "s")->table;
    int_array *rows = PEEK(device->rows);
    POKE(rows[0], PEEK(rows[2]));
    POKE(device->count, 2);
    const snapshot saved = save_all();
    const forced_table *host = upload_forced_table(0);
    OK(restore_all(saved));
    REQUIRE(device_is_filled(PEEK(DEVICE_STRUCT(forced_table, "s")->forcing), 5, 9));
    OK(devsym_download_all(registry));
    const int_array first = host->table.rows[0];
    REQUIRE(host->table.count == 2 && first.count == SHORTEST_ROW + 4);
    REQUIRE(is_filled(first.data, first.count, 3) && is_filled(host->forcing, 5, 0));
}

/* ---- Sizes and owners ----------------------------------------------------------------------- */

typedef struct {
    int *cursor;
    int count, values[1]; /* the first of `count`; C++ has no flexible members */
} flexible_buffer;

DEVSYM_TYPE(flexible_buffer, b) {
    DEVSYM_VIEW(b->cursor);
    DEVSYM_FLEXIBLE(b->values, b->count);
}

static int *values_of(flexible_buffer *buffer) {
    return (int *)((uintptr_t)buffer + offsetof(flexible_buffer, values));
}

static flexible_buffer *upload_buffer(int count, int value) {
    release_all();
    flexible_buffer *buffer = NEW(flexible_buffer, (size_t)count);
    buffer->count = count;
    buffer->cursor = fill(values_of(buffer), count, value) + value;
    REGISTER_OBJECT("s", flexible_buffer, buffer);
    OK(path_upload());
    return buffer;
}

PATH_TEST(a_shorter_flexible_member_fits_a_longer_one) {
    upload_buffer(6, 3);
    const snapshot saved = save_all();
    flexible_buffer *host = upload_buffer(20, 1);
    const void *address = device_address("s", NULL);
    OK(restore_all(saved));
    ck_assert_ptr_eq(device_address("s", NULL), address);
    OK(path_download());
    REQUIRE(host->count == 6 && host->cursor == values_of(host) + 3);
    REQUIRE(is_filled(values_of(host), 6, 3) && is_filled(values_of(host) + 6, 14, 1));
}

TEST(an_array_bound_to_another_symbols_memory_outlives_that_symbol) {
    snapshot saved = {NULL, 0};
    for (int is_restart = 0; is_restart < 2; is_restart++) {
        release_all();
        REGISTER_OBJECT("a", int_array, new_array(10, 0));
        REGISTER_OBJECT("b", int_array, new_array(20, 5));
        OK(devsym_upload_all(registry));
        if (!is_restart) {
            SWAP_ON_DEVICE(*DEVICE_STRUCT(int_array, "a"), *DEVICE_STRUCT(int_array, "b"));
            saved = save_all();
        }
    }
    OK(restore_all(saved));
    OK(devsym_release(registry, "b"));
    REGISTER_OBJECT("c", int_array, new_array(20, 70));
    OK(devsym_upload(registry, "c"));
    ck_assert(device_has_sequence("a", 20, 5));
}

typedef struct {
    int_array first, second;
} array_pair;

DEVSYM_TYPE(array_pair, p) {
    DEVSYM_MEMBER(int_array, p->first);
    DEVSYM_MEMBER(int_array, p->second);
}

/* The second array starts `shift` elements into the first. */
static array_pair *upload_overlap(int count, int shift, int first) {
    release_all();
    array_pair *pair = NEW(array_pair, 1);
    pair->first = *new_array(count, first);
    pair->second.data = pair->first.data + shift;
    pair->second.count = 2;
    REGISTER_OBJECT("s", array_pair, pair);
    OK(path_upload());
    return pair;
}

PATH_TEST(a_snapshot_that_fits_only_by_size_is_restored_whole_and_unbound) {
    upload_overlap(8, 3, 100);
    const snapshot saved = save_all();
    const array_pair *host = upload_overlap(12, 5, 0);
    OK(restore_all(saved));
    ck_assert_int_eq(path_download(), DEVSYM_ERROR_SHAPE);
    REQUIRE(is_sequence(host->first.data, 12, 0));
    REQUIRE_PAYLOADS(1, 8 * sizeof(int));
    ck_assert(are_equal(save_all(), saved));
}
