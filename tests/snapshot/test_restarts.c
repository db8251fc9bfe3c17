/* A program restarts by building and uploading its data as for a first run, and then restoring.
 * Whatever kernels did to the shape before the save, downloads work afterwards. */
#include "support/particles.h"
#include "support/paths.h"
#include "support/rows.h"
#include "support/snapshots.h"

enum {
    ROWS = 6,
    EDITED = 100, /* what the first run's kernels add to every element */
    LONG_STEP = 700,
    WHOLE = -1
};

/* The rows that kernels leave: which of the first run's each one is, and how much of it. */
typedef struct {
    int count;
    int source[ROWS];
    int length[ROWS];
} outcome;

#define ALL_WHOLE \
    { WHOLE, WHOLE, WHOLE, WHOLE, WHOLE, WHOLE }

static const outcome drops[] = {
    {5, {0, 1, 2, 3, 4}, ALL_WHOLE},
    {5, {1, 2, 3, 4, 5}, ALL_WHOLE},
    {2, {1, 4}, ALL_WHOLE},
    {0, {0}, ALL_WHOLE},
};

static const outcome cuts[] = {
    {6, {0, 1, 2, 3, 4, 5}, {WHOLE, 2, WHOLE, WHOLE, WHOLE, 1}},
    {6, {0, 1, 2, 3, 4, 5}, {0, WHOLE, 0, WHOLE, WHOLE, WHOLE}},
    {6, {0, 1, 2, 3, 4, 5}, {0, 0, 0, 0, 0, 0}},
};

static const outcome sorts[] = {
    {6, {0, 2, 1, 3, 4, 5}, ALL_WHOLE},
    {6, {5, 4, 3, 2, 1, 0}, ALL_WHOLE},
    {6, {1, 2, 3, 4, 5, 0}, ALL_WHOLE},
};

/* In the first two, a cut row would also fit the only array that a later row fits. */
static const outcome mixtures[] = {
    {6, {5, 4, 3, 2, 1, 0}, {1, 1, 1, WHOLE, WHOLE, WHOLE}},
    {6, {1, 2, 3, 4, 0, 5}, {1, 1, 1, 1, 1, WHOLE}},
    {3, {5, 0, 3}, {WHOLE, 0, 2}},
};

/* ---- Containers of rows --------------------------------------------------------------------- */

/* `rows_of` lists a host struct's rows and returns their number. `rearrange` is the kernel: it
 * gives the device's struct these rows, which were at the places `plan->source`. */
typedef struct {
    void *(*register_new)(int step);
    int (*rows_of)(void *host, int_array *rows);
    void (*rearrange)(const outcome *plan, const int_array *rows);
} container;

static void *register_table(int step) {
    row_table *table = new_row_table(ROWS, step);
    REGISTER_OBJECT("s", row_table, table);
    return table;
}

static int rows_of_table(void *host, int_array *rows) {
    const row_table *table = (const row_table *)host;
    for (int i = 0; i < table->count; i++) {
        rows[i] = table->rows[i];
    }
    return table->count;
}

static void rearrange_table(const outcome *plan, const int_array *rows) {
    row_table *device = DEVICE_STRUCT(row_table, "s");
    test_write_device(PEEK(device->rows), rows, sizeof *rows * plan->count);
    POKE(device->count, plan->count);
}

static void *register_ragged(int step) {
    ragged *table = new_ragged(ROWS);
    for (int i = 0; i < ROWS; i++) {
        const int_array row = new_row(i, step);
        table->row[i] = row.data;
        table->length[i] = row.count;
    }
    REGISTER_OBJECT("s", ragged, table);
    return table;
}

static int rows_of_ragged(void *host, int_array *rows) {
    const ragged *table = (const ragged *)host;
    for (int i = 0; i < table->rows; i++) {
        rows[i].data = table->row[i];
        rows[i].count = table->length[i];
    }
    return table->rows;
}

static void rearrange_ragged(const outcome *plan, const int_array *rows) {
    ragged *device = DEVICE_STRUCT(ragged, "s");
    const ragged table = PEEK(*device);
    for (int i = 0; i < plan->count; i++) {
        POKE(table.row[i], rows[i].data);
        POKE(table.length[i], rows[i].count);
    }
    POKE(device->rows, plan->count);
}

static void *register_list(int step) {
    row_node *head = new_row_list(ROWS, step);
    REGISTER_OBJECT("s", row_node, head);
    return head;
}

static int rows_of_list(void *host, int_array *rows) {
    int count = 0;
    for (const row_node *node = ((row_node *)host)->next; node; node = node->next) {
        REQUIRE(count < ROWS);
        rows[count++] = node->row;
    }
    return count;
}

static void rearrange_list(const outcome *plan, const int_array *rows) {
    row_node *last = DEVICE_STRUCT(row_node, "s"), *nodes[ROWS];
    for (int i = 0; i < ROWS; i++) {
        nodes[i] = PEEK((i ? nodes[i - 1] : last)->next);
    }
    for (int i = 0; i < plan->count; i++) {
        POKE(last->next, nodes[plan->source[i]]);
        last = nodes[plan->source[i]];
        POKE(last->row, rows[i]);
    }
    POKE(last->next, NULL);
}

static const container containers[] = {{register_table, rows_of_table, rearrange_table},
                                       {register_ragged, rows_of_ragged, rearrange_ragged},
                                       {register_list, rows_of_list, rearrange_list}};

/* ---- Two runs ------------------------------------------------------------------------------- */

typedef struct {
    const container *kind;
    void *host;
    int_array rows[ROWS]; /* as they were built */
} run;

static run start_run(const container *kind, int step) {
    release_all();
    run started = {kind, kind->register_new(step), {{NULL, 0}}};
    kind->rows_of(started.host, started.rows);
    OK(path_upload());
    return started;
}

static int length_in(const run *r, const outcome *plan, int index) {
    return plan->length[index] == WHOLE ? r->rows[plan->source[index]].count : plan->length[index];
}

static void run_kernels(const run *r, const outcome *plan) {
    int_array rows[ROWS];
    for (int i = 0; i < plan->count; i++) {
        const int_array *source = &r->rows[plan->source[i]];
        rows[i].data = (int *)device_address("s", source->data);
        rows[i].count = length_in(r, plan, i);
        add_on_device(rows[i].data, source->count, EDITED);
    }
    r->kind->rearrange(plan, rows);
}

/* Which of the host's arrays a row gets is the library's choice, if it is large enough. */
static void require_outcome(const run *r, const outcome *plan, int added) {
    int_array rows[ROWS];
    bool is_taken[ROWS] = {false};
    ck_assert_int_eq(r->kind->rows_of(r->host, rows), plan->count);
    for (int i = 0; i < plan->count; i++) {
        ck_assert_int_eq(rows[i].count, length_in(r, plan, i));
        int home = 0;
        while (home < ROWS && r->rows[home].data != rows[i].data) {
            home++;
        }
        REQUIRE(home < ROWS);
        if (rows[i].count > 0) {
            REQUIRE(!is_taken[home] && rows[i].count <= r->rows[home].count);
            REQUIRE(is_filled(rows[i].data, rows[i].count, plan->source[i] + 1 + added));
            is_taken[home] = true;
        }
    }
}

/* The second run goes on: a kernel, a range and a download. */
static void go_on(const run *r, const outcome *plan) {
    int_array rows[ROWS];
    const int count = r->kind->rows_of(r->host, rows);
    for (int i = 0; i < count; i++) {
        if (rows[i].count > 0) {
            add_on_device(device_address("s", rows[i].data), rows[i].count, EDITED);
            OK(devsym_download_range(registry, "s", rows[i].data, sizeof(int)));
            ck_assert_int_eq(rows[i].data[0], plan->source[i] + 1 + 2 * EDITED);
        }
    }
    OK(path_download());
    require_outcome(r, plan, 2 * EDITED);
}

static void restart(const container *kind, const outcome *plan, int step, bool downloads_first) {
    const run first = start_run(kind, step);
    run_kernels(&first, plan);
    if (downloads_first) {
        OK(path_download());
        require_outcome(&first, plan, EDITED);
    }
    const snapshot saved = save_all();

    const run second = start_run(kind, step);
    OK(restore_all(saved));
    OK(path_download());
    require_outcome(&second, plan, EDITED);
    go_on(&second, plan);
    const snapshot saved_again = save_all();

    const run third = start_run(kind, step);
    OK(restore_all(saved_again));
    OK(path_download());
    OK(path_upload());
    OK(path_download());
    require_outcome(&third, plan, 2 * EDITED);
}

static void restart_after_each(const outcome *plans, size_t count) {
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < sizeof containers / sizeof *containers; k++) {
            for (int way = 0; way < 4; way++) {
                restart(&containers[k], &plans[i], way & 1 ? LONG_STEP : 0, way & 2);
            }
        }
    }
}

#define RESTART_AFTER_EACH(plans) restart_after_each(plans, sizeof(plans) / sizeof *(plans))

PATH_TEST(a_restart_works_after_kernels_dropped_rows) {
    RESTART_AFTER_EACH(drops);
}

PATH_TEST(a_restart_works_after_kernels_shortened_rows) {
    RESTART_AFTER_EACH(cuts);
}

PATH_TEST(a_restart_works_after_kernels_sorted_rows) {
    RESTART_AFTER_EACH(sorts);
}

PATH_TEST(a_restart_works_after_kernels_did_all_three) {
    RESTART_AFTER_EACH(mixtures);
}

PATH_TEST(a_snapshot_of_shorter_rows_fits_longer_ones) {
    static const outcome as_built = {6, {0, 1, 2, 3, 4, 5}, {4, 5, 6, 7, 8, 9}};
    const run first = start_run(&containers[0], 1);
    run_kernels(&first, &as_built);
    const snapshot saved = save_all();
    const run second = start_run(&containers[0], LONG_STEP);
    OK(restore_all(saved));
    OK(path_download());
    require_outcome(&second, &as_built, EDITED);
}

PATH_TEST(a_snapshot_with_rows_too_long_leaves_the_host_alone) {
    const run first = start_run(&containers[0], 2);
    run_kernels(&first, &sorts[1]);
    const snapshot saved = save_all();
    const run second = start_run(&containers[0], 1);
    OK(restore_all(saved));
    ck_assert_int_eq(path_download(), DEVSYM_ERROR_SHAPE);
    static const outcome untouched = {6, {0, 1, 2, 3, 4, 5}, ALL_WHOLE};
    require_outcome(&second, &untouched, 0);
    void *copy = NULL;
    OK(devsym_download_copy(registry, "s", &copy));
    const int_array longest = ((const row_table *)copy)->rows[0];
    REQUIRE(longest.count == first.rows[ROWS - 1].count);
    REQUIRE(is_filled(longest.data, longest.count, ROWS + EDITED));
    devsym_free_copy(copy);
}

/* ---- Other shapes --------------------------------------------------------------------------- */

PATH_TEST(a_restart_keeps_inputs_outputs_and_scratch_with_their_sorted_structs) {
    static const int survivors[] = {4, 1, 2, 3};
    upload_and_mark(new_particle_array(5, 5, 100));
    SWAP_ON_DEVICE(*device_particle(0), *device_particle(4));
    POKE(DEVICE_STRUCT(particle_array, "particles")->count, 4);
    const snapshot saved = save_all();

    reopen_on_path();
    particle_array *array = new_particle_array(5, 5, 100);
    REGISTER_OBJECT("particles", particle_array, array);
    OK(path_upload());
    OK(restore_all(saved));
    OK(path_download());
    OK(path_upload());
    ck_assert_int_eq(array->count, 4);
    for (int i = 0; i < 4; i++) {
        REQUIRE(came_back_as(&array->items[i], survivors[i]));
        for (int r = 0; r < ROLES; r++) {
            REQUIRE(device_array_holds(device_particle(i), r, mark_of(survivors[i], r)));
        }
    }
}

typedef struct branch {
    struct branch *parent, *sides[2];
    char *label;
    int key;
} branch;

DEVSYM_TYPE(branch, b) {
    DEVSYM_VIEW(b->parent);
    DEVSYM_CHILD(branch, b->sides[0]);
    DEVSYM_CHILD(branch, b->sides[1]);
    DEVSYM_STRING(b->label);
}

/* The root, and below it a chain of three to the right. */
static branch *upload_branches(void) {
    branch *root = NEW(branch, 1), *last = root;
    for (int key = 1; key <= 3; key++) {
        branch *next = last->sides[1] = NEW(branch, 1);
        next->parent = last;
        next->key = key;
        next->label = (char *)memset(NEW(char, 8), '0' + key, 3 + (size_t)key);
        last = next;
    }
    REGISTER_OBJECT("s", branch, root);
    OK(path_upload());
    return root;
}

PATH_TEST(a_restart_works_after_kernels_balanced_a_tree_and_cut_a_string) {
    upload_branches();
    branch *root = DEVICE_STRUCT(branch, "s"), *low = PEEK(root->sides[1]);
    branch *middle = PEEK(low->sides[1]);
    POKE(root->sides[1], middle);
    POKE(middle->parent, root);
    POKE(middle->sides[0], low);
    POKE(low->parent, middle);
    POKE(low->sides[1], NULL);
    char *label = PEEK(middle->label);
    POKE(label[1], '\0');
    const snapshot saved = save_all();

    reopen_on_path();
    const branch *host = upload_branches();
    OK(restore_all(saved));
    OK(path_download());
    const branch *top = host->sides[1], *left = top->sides[0], *right = top->sides[1];
    REQUIRE(top->key == 2 && top->parent == host && left && right);
    REQUIRE(left->key == 1 && left->parent == top && !left->sides[0] && !left->sides[1]);
    REQUIRE(right->key == 3 && right->parent == top);
    ck_assert_str_eq(top->label, "2");
    ck_assert_str_eq(left->label, "1111");
    ck_assert_str_eq(right->label, "333333");
}

PATH_TEST(a_restart_works_after_kernels_swapped_rows_between_symbols) {
    snapshot saved = {NULL, 0};
    for (int is_restart = 0; is_restart < 2; is_restart++) {
        reopen_on_path();
        int_array *a = new_array(10, 0), *b = new_array(20, 0);
        const int *shorter = a->data, *longer = b->data;
        REGISTER_OBJECT("a", int_array, a);
        REGISTER_OBJECT("b", int_array, b);
        OK(path_upload());
        if (is_restart) {
            OK(restore_all(saved));
        } else {
            add_on_device(device_address("b", longer), 20, EDITED);
            SWAP_ON_DEVICE(*DEVICE_STRUCT(int_array, "a"), *DEVICE_STRUCT(int_array, "b"));
            saved = save_all();
        }
        OK(path_download());
        REQUIRE(a->data == longer && a->count == 20 && is_sequence(longer, 20, EDITED));
        REQUIRE(b->data == shorter && b->count == 10);
    }
}

PATH_TEST(an_upload_after_a_restart_has_scratch_for_the_structs_that_were_dropped) {
    upload_and_mark(new_particle_array(3, 3, 0));
    POKE(DEVICE_STRUCT(particle_array, "particles")->count, 2);
    const snapshot saved = save_all();
    reopen_on_path();
    upload_and_mark(new_particle_array(3, 3, 0));
    OK(restore_all(saved));
    OK(path_upload());
    REQUIRE(PEEK(device_particle(2)->arrays[ROLE_SCRATCH]));
    mark_on_device(device_particle(2));
    for (int i = 0; i < 3; i++) {
        REQUIRE(device_array_holds(device_particle(i), ROLE_SCRATCH, mark_of(i, ROLE_SCRATCH)));
    }
}

TEST(restoring_one_of_two_sharers_parts_them_until_an_upload) {
    int_array *a = new_array(4, 0), *b = new_slice(a->data, 4);
    REGISTER_OBJECT("a", int_array, a);
    REGISTER_OBJECT("b", int_array, b);
    OK(devsym_upload_all(registry));
    OK(restore_one(save_all(), "a"));
    add_on_device(device_address("a", a->data), 4, EDITED);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_STATE, "separate copies");
    OK(devsym_download(registry, "a"));
    REQUIRE(is_sequence(a->data, 4, EDITED));
    OK(devsym_upload_all(registry));
    REQUIRE(device_address("a", a->data) == device_address("b", a->data));
    OK(devsym_download_all(registry));
}
