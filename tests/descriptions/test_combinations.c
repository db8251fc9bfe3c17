/* Features that work alone, used together. */
#include "support/cases.h"

typedef struct {
    char *bytes;
    int64_t size_bytes;
} workspace;

DEVSYM_TYPE(workspace, w) {
    DEVSYM_ARRAY(w->bytes, w->size_bytes, DEVSYM_SCRATCH);
}

/* What is uploaded together with the ballast is stranded by its release, and so a trim moves it. */
static void add_ballast(void) {
    workspace *ballast = NEW(workspace, 1);
    ballast->size_bytes = 6 << 20;
    REGISTER_OBJECT("ballast", workspace, ballast);
}

static void release_ballast_and_trim(void) {
    OK(devsym_release(registry, "ballast"));
    OK(devsym_trim(registry));
    ck_assert_uint_le(STAT(RESERVED_BYTES), 4 << 20);
}

/* ---- Outputs and scratch -------------------------------------------------------------------- */

typedef struct stage {
    struct stage *next;
    int *scratch;
} stage;

DEVSYM_TYPE(stage, s) {
    DEVSYM_ARRAY(s->scratch, SMALL_SIZE, DEVSYM_SCRATCH);
    DEVSYM_CHILD(stage, s->next);
}

TEST(a_new_node_does_not_get_its_neighbours_scratch) {
    stage *head = NEW(stage, 1), *old = NEW(stage, 1), *inserted = NEW(stage, 1);
    head->next = old;
    REGISTER_OBJECT("head", stage, head);
    OK(devsym_upload_all(registry));
    add_on_device(ON_DEVICE("head", old->scratch), SMALL_SIZE, 7);
    head->next = inserted;
    inserted->next = old;
    OK(devsym_upload_all(registry));
    REQUIRE(is_filled(FETCH(int, ON_DEVICE("head", old->scratch), SMALL_SIZE), SMALL_SIZE, 7));
    REQUIRE(is_filled(FETCH(int, ON_DEVICE("head", inserted->scratch), SMALL_SIZE), SMALL_SIZE, 0));
}

typedef struct {
    int *results, *next_to_it, *cursor;
    int count;
} producer;

DEVSYM_TYPE(producer, p) {
    DEVSYM_ARRAY(p->results, p->count, DEVSYM_OUTPUT);
    DEVSYM_ARRAY(p->next_to_it, p->count);
    DEVSYM_VIEW(p->cursor);
}

static producer *new_producer(int count) {
    producer *p = NEW(producer, 1);
    p->count = count;
    p->results = new_sequence(count, 0);
    p->next_to_it = new_sequence(count, 0);
    return p;
}

SIZED_TEST(a_sharer_uploaded_alone_keeps_its_outputs) {
    producer *first = new_producer(n), *second = NEW(producer, 1);
    *second = *first;
    REGISTER_OBJECT("first", producer, first);
    REGISTER_OBJECT("second", producer, second);
    OK(devsym_upload_all(registry));
    add_on_device(device_address("first", first->results), n, 7);
    OK(devsym_upload(registry, "first"));
    add_on_device(device_address("first", first->results), n, 1);
    OK(devsym_download(registry, "first"));
    REQUIRE(is_filled(first->results, n, 8));
    OK(devsym_download(registry, "second"));
    REQUIRE(is_filled(first->results, n, 7));
}

TEST(setting_a_view_keeps_outputs_and_addresses) {
    producer *p = new_producer(SMALL_SIZE);
    REGISTER_OBJECT("p", producer, p);
    OK(devsym_upload_all(registry));
    void *results = device_address("p", p->results);
    add_on_device(results, SMALL_SIZE, 7);
    p->cursor = p->next_to_it + 1;
    OK(devsym_upload_all(registry));
    OK(devsym_download_all(registry));
    REQUIRE(is_filled(p->results, SMALL_SIZE, 7));
    ck_assert_ptr_eq(device_address("p", p->results), results);
}

TEST(a_view_that_was_null_may_come_back_just_past_an_array) {
    producer *p = new_producer(64);
    REGISTER_OBJECT("p", producer, p);
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("p", p->cursor, (int *)device_address("p", p->results) + 64);
    OK(devsym_download_all(registry));
    ck_assert_ptr_eq(p->cursor, p->results + 64);
}

/* A GPU places such allocations side by side, and refuses a copy that runs from one to the next. */
SLOW_TEST(arrays_that_fill_whole_allocations_move_apart) {
    const int count = 4 << 20;
    const char *const names[] = {"a", "b", "c"};
    int_array *arrays[3];
    for (int i = 0; i < 3; i++) {
        arrays[i] = new_array(count, i);
        REGISTER_OBJECT(names[i], int_array, arrays[i]);
    }
    for (int round = 0; round < 2; round++) {
        OK(devsym_upload_all(registry));
        memset(arrays[1]->data, 0, sizeof(int) * count);
        OK(devsym_download_all(registry));
        REQUIRE(is_sequence(arrays[1]->data, count, 1));
    }
    OK(devsym_release_list(registry, NULL, 0));
    for (int i = 0; i < 3; i++) {
        workspace *w = NEW(workspace, 1);
        w->size_bytes = (int64_t)sizeof(int) * count;
        REGISTER_OBJECT(names[i], workspace, w);
    }
    OK(devsym_upload_all(registry));
    REQUIRE(is_filled(FETCH(int, FETCH(workspace, device_address("b", NULL), 1)->bytes, count),
                      count, 0));
}

/* ---- Ranges --------------------------------------------------------------------------------- */

typedef struct {
    int steps;
    int_array settings;
    int more_steps;
} run;

DEVSYM_TYPE(run, r) {
    DEVSYM_MEMBER(int_array, r->settings, DEVSYM_INPUT);
}

TEST(downloads_leave_an_input_member_alone) {
    run *r = NEW(run, 1);
    r->settings = *new_array(SMALL_SIZE, 0);
    REGISTER_OBJECT("r", run, r);
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("r", r->steps, 1);
    SET_ON_DEVICE("r", r->more_steps, 2);
    SET_ON_DEVICE("r", r->settings.count, 3);
    OK(devsym_download_range(registry, "r", r, sizeof *r));
    REQUIRE(r->steps == 1 && r->more_steps == 2 && r->settings.count == SMALL_SIZE);
    SET_ON_DEVICE("r", r->steps, 4);
    OK(devsym_download_all(registry));
    REQUIRE(r->steps == 4 && r->settings.count == SMALL_SIZE);
    OK(devsym_download_all(registry));
}

typedef struct {
    double coefficients[2000];
    int_array array;
} wide;

DEVSYM_TYPE(wide, w) {
    DEVSYM_MEMBER(int_array, w->array);
}

TEST(the_scalars_of_a_large_struct_may_not_bring_a_count_past_its_extent) {
    wide *w = NEW(wide, 1);
    w->array = *new_array(SMALL_SIZE, 0);
    REGISTER_OBJECT("w", wide, w);
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("w", w->coefficients[1], 1.0);
    SET_ON_DEVICE("w", w->array.count, SMALL_SIZE + 1);
    FAILS(devsym_download_range(registry, "w", w, sizeof *w), DEVSYM_ERROR_DEVICE_DATA, "extent");
    REQUIRE(w->array.count == SMALL_SIZE && w->coefficients[1] == 0);
    SET_ON_DEVICE("w", w->array.count, 5);
    OK(devsym_download_range(registry, "w", w, sizeof *w));
    REQUIRE(w->array.count == 5 && w->coefficients[1] == 1);
}

/* ---- Flexible members ----------------------------------------------------------------------- */

typedef struct {
    int_array extra;
    int64_t count;
    __extension__ int words[0];
} message;

DEVSYM_TYPE(message, m) {
    DEVSYM_MEMBER(int_array, m->extra);
    DEVSYM_FLEXIBLE(m->words, m->count);
}

static message *new_message(int count) {
    message *m = (message *)test_allocate(sizeof(message) + sizeof(int) * 2 * (size_t)count, 16);
    m->count = count;
    return m;
}

TEST(a_flexible_member_cannot_be_swapped_even_when_empty) {
    message *emptied = new_message(200), *empty = new_message(0);
    REGISTER_OBJECT("emptied", message, emptied);
    REGISTER_OBJECT("empty", message, empty);
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("emptied", emptied->count, 0);
    OK(devsym_download_all(registry));
    FAILS(devsym_swap(registry, "emptied", "empty"), DEVSYM_ERROR_STATE, "flexible member");
    OK(devsym_download_all(registry));
}

typedef struct {
    message *latest;
} mailbox;

DEVSYM_TYPE(mailbox, box) {
    DEVSYM_CHILD(message, box->latest);
}

TEST(a_struct_that_is_pointed_to_is_not_resized_away_from_its_arrays) {
    mailbox *box = NEW(mailbox, 1);
    box->latest = new_message(10);
    box->latest->extra = *new_array(SMALL_SIZE, 0);
    REGISTER_OBJECT("box", mailbox, box);
    REGISTER_OBJECT("latest", message, box->latest);
    OK(devsym_upload_all(registry));
    box->latest->count++;
    box->latest->extra.count--;
    FAILS(devsym_upload(registry, "latest"), DEVSYM_ERROR_STATE, "upload them together");
    REQUIRE(device_has_sequence("latest", SMALL_SIZE, 0));
    OK(devsym_upload_all(registry));
    ck_assert_ptr_eq(ON_DEVICE("box", box->latest), device_address("latest", NULL));
    REQUIRE(device_has_sequence("latest", SMALL_SIZE - 1, 0));
}

/* ---- Released symbols ----------------------------------------------------------------------- */

typedef struct {
    int_array *grid;
    int *values;
} field;

DEVSYM_TYPE(field, f) {
    DEVSYM_CHILD(int_array, f->grid);
    DEVSYM_ARRAY(f->values, f->grid->count);
}

TEST(a_symbol_outlives_the_symbol_that_it_points_to) {
    field *f = NEW(field, 1);
    f->grid = new_array(SMALL_SIZE, 0);
    f->values = new_sequence(SMALL_SIZE, 0);
    REGISTER_OBJECT("grid", int_array, f->grid);
    REGISTER_OBJECT("f", field, f);
    add_ballast();
    OK(devsym_upload_all(registry));
    OK(devsym_release(registry, "grid"));
    release_ballast_and_trim();
    ck_assert_int_eq(FETCH(int_array, ON_DEVICE("f", f->grid), 1)->count, 0);

    add_on_device(device_address("f", f->values), SMALL_SIZE, 5);
    OK(devsym_download(registry, "f"));
    REQUIRE(is_sequence(f->values, SMALL_SIZE, 5) && f->grid->count == SMALL_SIZE);
    void *copy = NULL;
    FAILS(devsym_download_copy(registry, "f", &copy), DEVSYM_ERROR_STATE,
          "grid points into a symbol that has been released");

    OK(devsym_upload(registry, "f"));
    OK(devsym_download_copy(registry, "f", &copy));
    REQUIRE(is_sequence(((field *)copy)->grid->data, SMALL_SIZE, 0));
    devsym_free_copy(copy);
}

/* ---- Capacities ----------------------------------------------------------------------------- */

enum {
    MOST_SLICES = 4
};

typedef struct {
    int_array *slices;
    int count;
} slice_list;

DEVSYM_TYPE(slice_list, list) {
    DEVSYM_ARRAY_OF(int_array, list->slices, list->count, DEVSYM_CAPACITY(MOST_SLICES));
}

SIZED_TEST(pointers_that_a_kernel_appended_follow_a_trim) {
    slice_list *list = NEW(slice_list, 1);
    list->slices = NEW(int_array, MOST_SLICES);
    int_array *owner = new_array(n, 0);
    REGISTER_OBJECT("list", slice_list, list);
    REGISTER_OBJECT("owner", int_array, owner);
    add_ballast();
    OK(devsym_upload_all(registry));
    int *const before = (int *)device_address("owner", owner->data);
    SET_ON_DEVICE("list", list->slices[0].data, before);
    SET_ON_DEVICE("list", list->slices[0].count, n - 1);
    SET_ON_DEVICE("list", list->count, 1);
    release_ballast_and_trim();
    ck_assert_ptr_ne(device_address("owner", owner->data), before);
    ck_assert_ptr_eq(ON_DEVICE("list", list->slices[0].data), device_address("owner", owner->data));
    OK(devsym_download_all(registry));
    REQUIRE(list->count == 1 && list->slices[0].data == owner->data);
}

TEST(a_clash_found_by_wait_names_a_symbol_that_is_already_released) {
    slice_list *list = NEW(slice_list, 1);
    list->slices = NEW(int_array, MOST_SLICES);
    REGISTER_OBJECT("list", slice_list, list);
    REGISTER_OBJECT("slice", int_array, list->slices);
    OK(devsym_upload(registry, "list"));
    OK(devsym_upload(registry, "slice"));
    SET_ON_DEVICE("list", list->count, 1);
    OK(devsym_download_async(registry, NULL, 0, NULL));
    OK(devsym_release_async(registry, NULL, 0, NULL));
    FAILS(devsym_wait(registry, NULL), DEVSYM_ERROR_STATE, "\"slice\"");
    ck_assert_int_eq(list->count, 0);
}

/* ---- Sharing -------------------------------------------------------------------------------- */

typedef struct {
    int *values; /* indexed from FIRST_INDEX */
} window;

enum {
    FIRST_INDEX = 1 << 22
};

DEVSYM_TYPE(window, w) {
    DEVSYM_ARRAY(w->values, SMALL_SIZE, DEVSYM_FIRST(FIRST_INDEX));
}

typedef struct {
    window *inner;
} describer;

DEVSYM_TYPE(describer, d) {
    DEVSYM_CHILD(window, d->inner);
}

TEST(an_offset_pointer_follows_a_trim_when_a_sharer_sees_only_bytes) {
    int *values = new_sequence(SMALL_SIZE, 0);
    describer *d = NEW(describer, 1);
    d->inner = NEW(window, 1);
    d->inner->values = (int *)((uintptr_t)values - sizeof(int) * FIRST_INDEX);
    REGISTER_OBJECT("describer", describer, d);
    REGISTER_OBJECT("bytes", int_array, new_slice((int *)d->inner, 2));
    add_ballast();
    OK(devsym_upload_all(registry));
    release_ballast_and_trim();
    ck_assert_uint_eq((uintptr_t)ON_DEVICE("describer", d->inner->values) +
                          sizeof(int) * FIRST_INDEX,
                      (uintptr_t)device_address("describer", values));
    OK(devsym_download_all(registry));
}

/* The array ends where a struct of the same call begins. */
typedef struct {
    int values[4];
    int_array next_struct;
} neighbours;

typedef struct {
    int *begin, *end;
} span;

DEVSYM_TYPE(span, s) {
    DEVSYM_ARRAY(s->begin, s->begin ? 4 : 0);
    DEVSYM_VIEW(s->end);
}

TEST(a_view_between_an_array_and_a_struct_belongs_to_the_array_beside_it) {
    neighbours *both = NEW(neighbours, 1);
    span *owner = NEW(span, 1), *stranger = NEW(span, 1);
    owner->begin = both->values;
    owner->end = stranger->end = both->values + 4;
    REGISTER_OBJECT("owner", span, owner);
    REGISTER_OBJECT("stranger", span, stranger);
    REGISTER_OBJECT("struct", int_array, &both->next_struct);
    OK(devsym_upload_all(registry));
    ck_assert_ptr_eq(ON_DEVICE("owner", owner->end), ON_DEVICE("owner", owner->begin) + 4);
    ck_assert_ptr_eq(ON_DEVICE("stranger", stranger->end), device_address("struct", NULL));
}

/* ---- Swaps ---------------------------------------------------------------------------------- */

typedef struct {
    char *name;
    int *scratch, *results;
} labelled;

DEVSYM_TYPE(labelled, l) {
    DEVSYM_STRING(l->name);
    DEVSYM_ARRAY(l->scratch, SMALL_SIZE, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(l->results, SMALL_SIZE, DEVSYM_OUTPUT);
}

static labelled *new_labelled(const char *name) {
    labelled *l = NEW(labelled, 1);
    l->name = (char *)memcpy(NEW(char, strlen(name) + 1), name, strlen(name) + 1);
    l->results = new_sequence(SMALL_SIZE, 0);
    return l;
}

TEST(scratch_and_outputs_go_with_a_swap_through_uploads_and_trims) {
    labelled *first = new_labelled("first"), *second = new_labelled("the second");
    REGISTER_OBJECT("first", labelled, first);
    REGISTER_OBJECT("second", labelled, second);
    OK(devsym_set_context(registry, "second", first));
    add_ballast();
    OK(devsym_upload_all(registry));
    add_on_device(ON_DEVICE("first", first->scratch), SMALL_SIZE, 1);
    add_on_device(ON_DEVICE("first", first->results), SMALL_SIZE, 2);
    OK(devsym_swap(registry, "first", "second"));
    release_ballast_and_trim();
    OK(devsym_upload(registry, "second"));
    OK(devsym_download_all(registry));
    REQUIRE(is_filled(FETCH(int, ON_DEVICE("second", second->scratch), SMALL_SIZE), SMALL_SIZE, 1));
    REQUIRE(is_filled(second->results, SMALL_SIZE, 2) && is_filled(first->results, SMALL_SIZE, 0));
    ck_assert_str_eq(second->name, "first");
}
