/* What kernels change comes back; what cannot come back is an error that leaves the host alone. */
#include "support/cases.h"

#include <stdio.h>

typedef struct {
    int *now, *next, *cursor;
    int now_count, next_count;
    double time;
} buffers;

DEVSYM_TYPE(buffers, b) {
    DEVSYM_ARRAY(b->now, b->now_count);
    DEVSYM_ARRAY(b->next, b->next_count);
    DEVSYM_VIEW(b->cursor);
}

#define BUFFERS "edits_buffers"
DEVSYM_GLOBAL(buffers, edits_buffers);
DEVSYM_GLOBAL(ragged, edits_table);

DEVSYM_KERNEL(bump_buffers, size_t i) {
    edits_buffers.now[i] += 100;
    edits_buffers.next[i] += 100;
    if (i == 0) {
        edits_buffers.time += 0.5;
    }
}

DEVSYM_KERNEL(swap_buffers, size_t only) {
    (void)only;
    int *now = edits_buffers.now;
    edits_buffers.now = edits_buffers.next;
    edits_buffers.next = now;
}

/* On return the host counts up from 0 and 10, and the device from 100 and 110. */
static buffers *start_buffers(int n) {
    buffers *b = NEW(buffers, 1);
    b->now = new_sequence(n, 0);
    b->next = new_sequence(n, 10);
    b->cursor = b->now;
    b->now_count = b->next_count = n;
    REGISTER(BUFFERS, buffers, b);
    OK(devsym_upload(registry, BUFFERS));
    DEVSYM_LAUNCH(bump_buffers, n);
    return b;
}

static void download_twice(void) {
    OK(devsym_download_all(registry));
    OK(devsym_download_all(registry)); /* the new shape is now the recorded one */
}

SIZED_TEST(a_lowered_count_comes_back_and_nothing_past_it) {
    buffers *b = start_buffers(n);
    const int *next = b->next;
    SET_ON_DEVICE(BUFFERS, b->now_count, n / 2);
    SET_ON_DEVICE(BUFFERS, b->next_count, 0);
    download_twice();
    REQUIRE(b->time == 0.5 && b->now_count == n / 2 && b->next_count == 0 && b->next == next);
    REQUIRE(is_sequence(b->now, n / 2, 100) && is_sequence(b->now + n / 2, n - n / 2, n / 2));
    REQUIRE(is_sequence(next, n, 10));
}

SIZED_TEST(swapped_buffers_come_back_as_host_addresses) {
    buffers *b = start_buffers(n);
    const int *first = b->now, *second = b->next;
    DEVSYM_LAUNCH(swap_buffers, 1);
    download_twice();
    REQUIRE(b->now == second && b->next == first && b->cursor == first);
    REQUIRE(is_sequence(first, n, 100) && is_sequence(second, n, 110));

    OK(devsym_upload_all(registry));
    DEVSYM_LAUNCH(bump_buffers, n);
    DEVSYM_LAUNCH(swap_buffers, 1);
    download_twice();
    REQUIRE(b->now == first && b->next == second);
    REQUIRE(is_sequence(first, n, 200) && is_sequence(second, n, 210));
    REQUIRE_PAYLOADS(2, 2 * sizeof(int) * n);
}

SIZED_TEST(a_moved_view_comes_back) {
    buffers *b = start_buffers(n);
    const buffers device = ON_DEVICE(BUFFERS, *b);
    int *const on_device[] = {device.now + 3, device.next + n - 1, NULL, device.next + 1};
    int *const on_host[] = {b->now + 3, b->next + n - 1, NULL, b->next + 1};
    for (int i = 0; i < 4; i++) {
        SET_ON_DEVICE(BUFFERS, b->cursor, on_device[i]);
        OK(devsym_download_all(registry));
        REQUIRE(b->cursor == on_host[i]);
    }
}

/* With a size that leaves no padding, the end of one payload could be the start of the next. */
TEST(a_view_moved_just_past_its_array_comes_back) {
    for (int n = 4; n <= 256; n *= 4) {
        buffers *b = start_buffers(n);
        const buffers device = ON_DEVICE(BUFFERS, *b);
        SET_ON_DEVICE(BUFFERS, b->cursor, device.now + n);
        OK(devsym_download_all(registry));
        REQUIRE(b->cursor == b->now + n);
        OK(devsym_release(registry, BUFFERS));
    }
}

/* The download must fail and write nothing, not even to a sound symbol in the same call. */
static void require_untouched(const buffers *b, devsym_status status, const char *field) {
    buffers *before = (buffers *)memcpy(NEW(buffers, 1), b, sizeof *b);
    int_array *sound = new_array(5, 0);
    REGISTER_OBJECT("a_sound_one", int_array, sound);
    OK(devsym_upload(registry, "a_sound_one"));
    sound->data[0] = -1;
    const char *names[] = {"a_sound_one", BUFFERS};
    FAILS(devsym_download_list(registry, names, 2), status, field);
    REQUIRE(strstr(devsym_error_message(), "\"" BUFFERS "\""));
    REQUIRE(memcmp((const char *)before, (const char *)b, sizeof *b) == 0 && sound->data[0] == -1);
    OK(devsym_release(registry, "a_sound_one"));
}

SIZED_TEST(wild_pointers_and_counts_are_refused) {
    buffers *b = start_buffers(n);
    const buffers sound = ON_DEVICE(BUFFERS, *b);
    const devsym_status refused = DEVSYM_ERROR_DEVICE_DATA;
    int *const pointers[] = {WILD(int), b->next, sound.next + 1, sound.next + n, NULL};
    for (int i = 0; i < 5; i++) {
        SET_ON_DEVICE(BUFFERS, b->next, pointers[i]);
        require_untouched(b, refused, "next");
    }
    SET_ON_DEVICE(BUFFERS, b->next, sound.next + 1); /* inside, but not at the start */
    SET_ON_DEVICE(BUFFERS, b->next_count, 2);
    require_untouched(b, refused, "next");

    SET_ON_DEVICE(BUFFERS, *b, sound);
    const int counts[] = {n + 1, -1, INT32_MAX};
    for (int i = 0; i < 3; i++) {
        SET_ON_DEVICE(BUFFERS, b->next_count, counts[i]);
        require_untouched(b, refused, "next");
    }
    void *copy = NULL;
    FAILS(devsym_download_copy(registry, BUFFERS, &copy), refused, "next");

    SET_ON_DEVICE(BUFFERS, *b, sound);
    SET_ON_DEVICE(BUFFERS, b->cursor, WILD(int));
    require_untouched(b, refused, "cursor");
    REQUIRE(!copy && is_sequence(b->now, n, 0) && is_sequence(b->next, n, 10));

    SET_ON_DEVICE(BUFFERS, *b, sound);
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(b->now, n, 100) && is_sequence(b->next, n, 110));
}

SIZED_TEST(a_host_that_changed_shape_is_refused) {
    buffers *b = start_buffers(n);
    const buffers sound = *b;
    int *const pointers[] = {NEW(int, n), sound.now, NULL};
    const int counts[] = {n - 1, n + 1, 0};
    for (int i = 0; i < 3; i++) {
        b->next = pointers[i];
        require_untouched(b, DEVSYM_ERROR_SHAPE, "next");
        *b = sound;
        b->next_count = counts[i];
        require_untouched(b, DEVSYM_ERROR_SHAPE, "next");
        *b = sound;
    }
    REQUIRE(is_sequence(b->now, n, 0) && is_sequence(b->next, n, 10));
    REQUIRE(is_filled(pointers[0], n, 0));
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(b->next, n, 110));
}

SIZED_TEST(a_pointer_swapped_between_symbols_needs_both) {
    int_array *a = new_array(n, 0), *b = new_array(n + 1, 50);
    const int_array old_a = *a, old_b = *b;
    REGISTER_OBJECT("a", int_array, a);
    REGISTER_OBJECT("b", int_array, b);
    OK(devsym_upload_all(registry));
    const int_array device_a = ON_DEVICE("a", *a), device_b = ON_DEVICE("b", *b);
    SET_ON_DEVICE("a", *a, device_b);
    SET_ON_DEVICE("b", *b, device_a);
    FAILS(devsym_download(registry, "a"), DEVSYM_ERROR_DEVICE_DATA, "data");
    download_twice();
    REQUIRE(a->data == old_b.data && a->count == n + 1 && b->data == old_a.data);

    OK(devsym_release(registry, "b")); /* the payloads changed owners too */
    REQUIRE_PAYLOADS(1, sizeof(int) * (n + 1));
    a->data[n] = -1;
    OK(devsym_download(registry, "a"));
    REQUIRE(is_sequence(a->data, n + 1, 50));
}

DEVSYM_KERNEL(shorten_rows, size_t i) {
    edits_table.row[i][0] = -1;
    edits_table.length[i]--;
}

static ragged *start_table(int n) {
    ragged *table = new_ragged(n);
    REGISTER("edits_table", ragged, table);
    OK(devsym_upload_all(registry));
    DEVSYM_LAUNCH(shorten_rows, n);
    return table;
}

SIZED_TEST(lowered_lengths_and_row_counts_come_back) {
    ragged *table = start_table(n);
    const int *cells = table->row[0], kept = n - 9;
    SET_ON_DEVICE("edits_table", table->rows, kept);
    download_twice();
    ck_assert_int_eq(table->rows, kept);
    for (int i = 0; i < n; i++) {
        const int first = i * ROW_STRIDE, length = i % 3 + (i >= kept);
        REQUIRE(table->length[i] == length && table->row[i] == cells + first);
        REQUIRE(cells[first] == (i < kept && length > 0 ? -1 : first));
    }
}

SIZED_TEST(a_fault_in_the_last_row_leaves_every_row_alone) {
    ragged *table = start_table(n);
    const int last = n - 1;
    char path[32];
    snprintf(path, sizeof path, "row[%d]", last);
    SET_ON_DEVICE("edits_table", table->length[last], 4);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, path);
    SET_ON_DEVICE("edits_table", table->length[last], 1);
    SET_ON_DEVICE("edits_table", table->row[last], WILD(int));
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, path);
    SET_ON_DEVICE("edits_table", table->rows, n + 1);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, "length");
    table->length[last]++;
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_SHAPE, "row[");
    table->length[last]--;
    REQUIRE(table->rows == n && is_sequence(table->row[0], n * ROW_STRIDE, 0));
    for (int i = 0; i < n; i++) {
        REQUIRE(table->length[i] == 1 + i % 3);
    }
}

typedef struct {
    int rows;
    int *offsets, *entries;
} packed_rows;

DEVSYM_TYPE(packed_rows, p) {
    DEVSYM_ARRAY(p->offsets, p->rows + 1);
    DEVSYM_ARRAY(p->entries, p->offsets[p->rows]);
}

SIZED_TEST(a_length_at_the_end_of_an_integer_array_is_checked) {
    const int rows = 4 * n;
    packed_rows p = {rows, new_sequence(rows + 1, 0), new_sequence(rows, 0)};
    REGISTER_OBJECT("packed", packed_rows, &p);
    OK(devsym_upload_all(registry));
    add_on_device(device_address("packed", p.entries), rows, 7);
    add_on_device(device_address("packed", p.offsets), rows + 1, 1);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, "entries");
    REQUIRE(is_sequence(p.offsets, rows + 1, 0) && is_sequence(p.entries, rows, 0));
    add_on_device(device_address("packed", p.offsets), rows + 1, -4);
    download_twice();
    REQUIRE(is_sequence(p.offsets, rows + 1, -3) && is_sequence(p.entries, rows - 3, 7));
    REQUIRE(is_sequence(p.entries + rows - 3, 3, rows - 3));
}

typedef struct item {
    struct item *next;
    int value;
} item;

DEVSYM_TYPE(item, i) {
    DEVSYM_CHILD(item, i->next);
}

DEVSYM_GLOBAL(item, edits_list);

/* Reverses the first `kept` nodes, and drops the rest. */
DEVSYM_KERNEL(reverse_front, size_t only, int kept) {
    (void)only;
    item *reversed = NULL;
    for (item *node = edits_list.next, *next; node; node = next) {
        next = node->next;
        node->value = -1;
        if (kept-- > 0) {
            node->next = reversed;
            reversed = node;
        }
    }
    edits_list.next = reversed;
}

SIZED_TEST(a_relinked_list_comes_back_without_its_unlinked_nodes) {
    const int count = n / 3, kept = count - 4;
    item *nodes = NEW(item, count);
    for (int i = 0; i + 1 < count; i++) {
        nodes[i].next = &nodes[i + 1];
    }
    item head = {nodes, 0};
    REGISTER("edits_list", item, &head);
    OK(devsym_upload_all(registry));
    DEVSYM_LAUNCH(reverse_front, 1, kept);
    download_twice();
    REQUIRE(head.next == &nodes[kept - 1] && !nodes[0].next);
    for (int i = 1; i < count - 1; i++) {
        REQUIRE(nodes[i].next == &nodes[i < kept ? i - 1 : i + 1]);
        REQUIRE(nodes[i].value == (i < kept ? -1 : 0));
    }
    SET_ON_DEVICE("edits_list", head.next, NULL);
    download_twice();
    REQUIRE(!head.next);
}

typedef struct {
    int_array bulk;
    int is_pointer;
    union {
        int *pointer;
        int64_t number;
    } as;
} tagged;

DEVSYM_TYPE(tagged, t) {
    DEVSYM_MEMBER(int_array, t->bulk);
    if (t->is_pointer) {
        DEVSYM_ARRAY(t->as.pointer, 1);
    }
}

SIZED_TEST(a_tag_may_not_change_which_fields_are_pointers) {
    tagged *t = NEW(tagged, 1);
    t->bulk = *new_array(n, 0);
    t->as.number = 42;
    REGISTER_OBJECT("tagged", tagged, t);
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("tagged", t->is_pointer, 1);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, "as.pointer");
    REQUIRE(!t->is_pointer && t->as.number == 42);

    int *pointer = NEW(int, 1);
    t->is_pointer = 1;
    t->as.pointer = pointer;
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("tagged", t->is_pointer, 0);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, "as.pointer");
    REQUIRE(t->is_pointer && t->as.pointer == pointer);

    SET_ON_DEVICE("tagged", t->as.pointer, NULL);
    download_twice();
    REQUIRE(!t->is_pointer && !t->as.pointer);
}

typedef struct {
    int_array bulk;
    char *text;
} labelled;

DEVSYM_TYPE(labelled, l) {
    DEVSYM_MEMBER(int_array, l->bulk);
    DEVSYM_STRING(l->text);
}

SIZED_TEST(a_string_may_shrink_but_must_keep_an_end) {
    char text[] = "abcde";
    labelled l = {*new_array(n, 0), text};
    REGISTER_OBJECT("labelled", labelled, &l);
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("labelled", text[5], 'f');
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, "text");
    ck_assert_str_eq(text, "abcde");
    SET_ON_DEVICE("labelled", text[2], '\0');
    download_twice();
    ck_assert_str_eq(text, "ab");
}
