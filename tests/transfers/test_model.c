/* Random pointer graphs with overlaps and cycles, under random calls, against a simple model.
 *
 * The model knows no pointers and no payloads. A `world` is the whole graph, by index. An upload
 * call gives its symbols one private copy of the host's world, which kernels then edit, and a
 * download copies back what the symbols reach in it. test_model_roles.c has the model of inputs,
 * outputs and scratch. */
#include "support/cases.h"
#include "support/paths.h"
#include "support/snapshots.h"
#include "transfers/random_steps.h"

enum {
    ROOTS = 4, /* the first nodes are the symbols' structs, and nothing points to them */
    NODES = 16,
    LINKS = 2,
    UNITS = 96, /* arrays start and end on whole units of one shared buffer */
    NONE = -1
};

typedef struct node {
    struct node *links[LINKS];
    int *data;
    int count, value;
} node;

static int false_readings;

/* No cell is ever 0. Kernels change `value`, and so which of the arrays are read. */
DEVSYM_TYPE(node, n) {
    DEVSYM_ARRAY(n->data, n->count);
    if (n->count > 0 && n->value % 4 == 0) {
        false_readings += n->data[n->value % n->count] == 0 || n->data[n->count - 1] == 0;
    }
    for (int k = 0; k < LINKS; k++) {
        DEVSYM_CHILD(node, n->links[k]);
    }
}

DEVSYM_GLOBAL(node, model_0);
DEVSYM_GLOBAL(node, model_1);
static const char *const names[ROOTS] = {"model_0", "model_1", "object 2", "object 3"};

/* ---- The model ------------------------------------------------------------------------------ */

typedef struct {
    int links[LINKS];
    int first, units, value;
} model_node;

typedef struct {
    model_node nodes[NODES];
    int cells[UNITS]; /* every int of a unit has the same value */
} world;

typedef struct {
    bool nodes[NODES], cells[UNITS];
} footprint;

typedef struct {
    world now;
    footprint uploaded[ROOTS];
    bool was_reshaped; /* by a kernel, so that who holds which payload is no longer known */
    world at_upload;
} device_copy;

static world host;
static device_copy *copy_of[ROOTS]; /* NULL before an upload */
static int references[ROOTS];

static void reach(const world *w, int index, footprint *seen) {
    if (index == NONE || seen->nodes[index]) {
        return;
    }
    const model_node *m = &w->nodes[index];
    seen->nodes[index] = true;
    for (int u = 0; u < m->units; u++) {
        seen->cells[m->first + u] = true;
    }
    for (int k = 0; k < LINKS; k++) {
        reach(w, m->links[k], seen);
    }
}

static footprint footprint_of(const world *w, int root) {
    footprint seen;
    memset(&seen, 0, sizeof seen);
    reach(w, root, &seen);
    return seen;
}

static bool overlap(const footprint *a, const footprint *b) {
    bool found = false;
    for (int i = 0; i < UNITS; i++) {
        found = found || (a->cells[i] && b->cells[i]) || (i < NODES && a->nodes[i] && b->nodes[i]);
    }
    return found;
}

static bool same_shape(const model_node *a, const model_node *b) {
    return a->links[0] == b->links[0] && a->links[1] == b->links[1] && a->units == b->units &&
           (a->units == 0 || a->first == b->first);
}

/* One bit for each status that the download of the set of symbols may fail with. */
static unsigned download_faults(unsigned set) {
    unsigned faults = 0;
    for (int s = 0; s < ROOTS; s++) {
        if (!(set >> s & 1)) {
            continue;
        }
        if (!copy_of[s]) {
            faults |= 1u << DEVSYM_ERROR_STATE;
            continue;
        }
        const footprint mine = footprint_of(&copy_of[s]->now, s);
        for (int i = 0; i < NODES; i++) {
            if (mine.nodes[i] && !same_shape(&host.nodes[i], &copy_of[s]->now.nodes[i])) {
                faults |= 1u << DEVSYM_ERROR_SHAPE;
            }
        }
        for (int t = 0; t < s; t++) {
            if ((set >> t & 1) && copy_of[t] && copy_of[t] != copy_of[s]) {
                const footprint theirs = footprint_of(&copy_of[t]->now, t);
                faults |= (unsigned)overlap(&mine, &theirs) << DEVSYM_ERROR_STATE;
            }
        }
    }
    return faults;
}

static void model_download(int s) {
    const world *from = &copy_of[s]->now;
    const footprint seen = footprint_of(from, s);
    for (int i = 0; i < NODES; i++) {
        if (seen.nodes[i]) {
            const int first = from->nodes[i].units ? from->nodes[i].first : host.nodes[i].first;
            host.nodes[i] = from->nodes[i];
            host.nodes[i].first = first;
        }
    }
    for (int u = 0; u < UNITS; u++) {
        host.cells[u] = seen.cells[u] ? from->cells[u] : host.cells[u];
    }
}

static unsigned users_of(const device_copy *copy) {
    unsigned set = 0;
    for (int s = 0; s < ROOTS; s++) {
        set |= (unsigned)(copy_of[s] == copy) << s;
    }
    return set;
}

/* Each node is a payload, and so is each run of units that some array spans without a break. */
static uint64_t live_payloads(const device_copy *copy) {
    bool node_is_live[NODES] = {false}, cell_is_live[UNITS] = {false}, joins_next[UNITS] = {false};
    for (int s = 0; s < ROOTS; s++) {
        const bool holds = copy_of[s] == copy || copy->was_reshaped;
        for (int i = 0; i < NODES; i++) {
            const model_node *m = &copy->at_upload.nodes[i];
            node_is_live[i] |= holds && copy->uploaded[s].nodes[i];
            for (int u = 0; copy->uploaded[s].nodes[i] && u < m->units; u++) {
                cell_is_live[m->first + u] |= holds;
                joins_next[m->first + u] |= u + 1 < m->units;
            }
        }
    }
    uint64_t count = 0;
    for (int i = ROOTS; i < NODES; i++) {
        count += node_is_live[i];
    }
    bool run_is_live = false;
    for (int u = 0; u < UNITS; u++) {
        run_is_live |= cell_is_live[u];
        count += run_is_live && !joins_next[u];
        run_is_live &= joins_next[u];
    }
    return count;
}

/* ---- The real thing ------------------------------------------------------------------------- */

static node *nodes;
static int *cells;
static int unit_ints;
static int downloads_done, downloads_refused, ranges_done, restores_done;

static int *unit_at(int unit) {
    return cells + (size_t)unit * unit_ints;
}

static node real_node(const model_node *m) {
    node n = {{NULL, NULL}, unit_at(m->first), m->units * unit_ints, m->value};
    for (int k = 0; k < LINKS; k++) {
        n.links[k] = m->links[k] == NONE ? NULL : &nodes[m->links[k]];
    }
    return n;
}

static void shape_on_host(int index, int least_units) {
    model_node *m = &host.nodes[index];
    for (int k = 0; k < LINKS; k++) {
        m->links[k] = below(5) < 2 ? ROOTS + below(NODES - ROOTS) : NONE;
    }
    m->units = least_units + below(10);
    m->first = below(UNITS - m->units + 1);
    m->value = below(1000);
    nodes[index] = real_node(m);
}

static void write_on_host(int unit) {
    host.cells[unit] = 1 + below(1000);
    for (int i = 0; i < unit_ints; i++) {
        unit_at(unit)[i] = host.cells[unit];
    }
}

/* A path is a list of links in the bits of a number, ended by a 1 bit or a NULL link. */
DEVSYM_FUNCTION node *follow(node *n, int path) {
    for (; path > 1 && n->links[path & 1]; path >>= 1) {
        n = n->links[path & 1];
    }
    return n;
}

static int model_follow(const world *w, int index, int path) {
    for (; path > 1 && w->nodes[index].links[path & 1] != NONE; path >>= 1) {
        index = w->nodes[index].links[path & 1];
    }
    return index;
}

DEVSYM_KERNEL(add_at, size_t i, node *root, int path, int amount) {
    node *n = follow(root, path);
    *(i < (size_t)n->count ? &n->data[i] : &n->value) += amount;
}

DEVSYM_KERNEL(reshape_at, size_t only, node *root, int path, int link, int to_path, int count) {
    (void)only;
    node *n = follow(root, path), *target = follow(root, to_path);
    n->links[link] = target == root ? NULL : target;
    n->count = count;
}

static size_t list_of(unsigned set, const char **list) {
    size_t count = 0;
    for (int s = 0; s < ROOTS; s++) {
        if (set >> s & 1) {
            list[count++] = names[s];
        }
    }
    return count;
}

static void upload(unsigned set) {
    const char *list[ROOTS];
    EXPECT(path_upload_list(list, list_of(set, list)) == DEVSYM_OK);
    device_copy *copy = NEW(device_copy, 1);
    copy->now = copy->at_upload = host;
    for (int s = 0; s < ROOTS; s++) {
        if (set >> s & 1) {
            copy_of[s] = copy;
            copy->uploaded[s] = footprint_of(&host, s);
        }
    }
}

static void download(unsigned set, unsigned faults) {
    const char *list[ROOTS];
    const devsym_status status = path_download_list(list, list_of(set, list));
    EXPECT(faults ? faults >> status & 1 : status == DEVSYM_OK);
    for (int s = 0; s < ROOTS && !faults; s++) {
        if (set >> s & 1) {
            model_download(s);
        }
    }
    *(faults ? &downloads_refused : &downloads_done) += 1;
}

static void edit_in_kernel(int s) {
    world *w = &copy_of[s]->now;
    node *root = (node *)device_address(names[s], NULL);
    const int path = 1 + below(31), amount = 1 + below(9);
    model_node *m = &w->nodes[model_follow(w, s, path)];
    DEVSYM_LAUNCH(add_at, m->units * unit_ints + 1, root, path, amount);
    m->value += amount;
    for (int u = 0; u < m->units; u++) {
        w->cells[m->first + u] += amount;
    }
}

/* Relinks a node and lowers its count, then downloads every symbol that may see the change. */
static void reshape_in_kernel(int s) {
    const unsigned set = users_of(copy_of[s]);
    if (download_faults(set)) {
        return;
    }
    world *w = &copy_of[s]->now;
    node *root = (node *)device_address(names[s], NULL);
    const int path = 1 + below(31), link = below(LINKS), to_path = 1 + below(31);
    const int target = model_follow(w, s, to_path);
    model_node *m = &w->nodes[model_follow(w, s, path)];
    m->links[link] = target == s ? NONE : target;
    m->units = below(m->units + 1);
    DEVSYM_LAUNCH(reshape_at, 1, root, path, link, to_path, m->units * unit_ints);
    copy_of[s]->was_reshaped = true;
    download(set, 0);
}

/* Moves one unit of an array, or one node's value, in either direction. */
static void transfer_range(int s) {
    if (download_faults(users_of(copy_of[s]))) {
        return;
    }
    world *w = &copy_of[s]->now;
    const int index = model_follow(w, s, 1 + below(31));
    model_node *m = &w->nodes[index];
    const int unit = m->units > 0 && below(3) ? m->first + below(m->units) : (int)NONE;
    int *start = unit == NONE ? &nodes[index].value : unit_at(unit);
    int *on_host = unit == NONE ? &host.nodes[index].value : &host.cells[unit];
    int *on_device = unit == NONE ? &m->value : &w->cells[unit];
    const size_t size_bytes = sizeof(int) * (unit == NONE ? 1 : unit_ints);
    if (below(2)) {
        EXPECT(devsym_upload_range(registry, names[s], start, size_bytes) == DEVSYM_OK);
        *on_device = *on_host;
    } else {
        EXPECT(devsym_download_range(registry, names[s], start, size_bytes) == DEVSYM_OK);
        *on_host = *on_device;
    }
    ranges_done++;
}

/* Saves the symbols that share a copy, lets a kernel edit it, and takes the edit back. */
static void roll_back(int s) {
    const char *list[ROOTS];
    const size_t count = list_of(users_of(copy_of[s]), list);
    const world at_save = copy_of[s]->now;
    snapshot saved = {NULL, 0};
    EXPECT(devsym_save_buffer(registry, list, count, (void **)&saved.bytes, &saved.size_bytes,
                              NULL) == DEVSYM_OK);
    edit_in_kernel(s);
    const devsym_status status = restore_all(saved);
    free(saved.bytes);
    EXPECT(status == DEVSYM_OK);
    copy_of[s]->now = at_save;
    restores_done++;
}

static void register_symbol(int s) {
    EXPECT((s < 2 ? devsym_register : devsym_register_object)(
               registry, names[s], DEVSYM_TYPE_OF(node), &nodes[s]) == DEVSYM_OK);
    references[s] = 1;
    copy_of[s] = NULL;
}

static void release(int s) {
    EXPECT(devsym_release(registry, names[s]) == DEVSYM_OK);
    if (--references[s] == 0) {
        EXPECT(devsym_release(registry, names[s]) == DEVSYM_ERROR_NOT_FOUND);
        register_symbol(s);
    }
}

static void take_random_step(void) {
    const int s = below(ROOTS), choice = below(115);
    const unsigned set = below(2) ? 1u << s : 1 + (unsigned)below((1 << ROOTS) - 1);
    if (choice < 20) {
        upload(set);
    } else if (choice < 45) {
        download(set, download_faults(set));
    } else if (choice < 50) {
        EXPECT(devsym_retain(registry, names[s]) == DEVSYM_OK);
        references[s]++;
    } else if (choice < 58) {
        release(s);
    } else if (choice < 64) {
        write_on_host(below(UNITS));
    } else if (choice < 68) {
        shape_on_host(below(NODES), 1);
    } else if (choice < 70) {
        EXPECT(devsym_trim(registry) == DEVSYM_OK);
    } else if (copy_of[s] && choice < 100) {
        (choice < 93 ? edit_in_kernel : reshape_in_kernel)(s);
    } else if (copy_of[s]) {
        (choice < 110 ? transfer_range : roll_back)(s);
    }
}

static void compare_host(void) {
    for (int i = 0; i < NODES; i++) {
        const node expected = real_node(&host.nodes[i]), *n = &nodes[i];
        EXPECT(n->links[0] == expected.links[0] && n->links[1] == expected.links[1]);
        EXPECT(n->data == expected.data && n->count == expected.count);
        EXPECT(n->value == expected.value);
    }
    for (int u = 0; u < UNITS; u++) {
        EXPECT(is_filled(unit_at(u), unit_ints, host.cells[u]));
    }
}

/* Follows the device's own pointers; `places` has the address where each node was first met. */
static void compare_device(const world *w, int index, const node *place, const node **places) {
    EXPECT((index == NONE) == (place == NULL));
    if (index == NONE || places[index]) {
        EXPECT(index == NONE || places[index] == place);
        return;
    }
    places[index] = place;
    const model_node *m = &w->nodes[index];
    node n;
    test_read_device(&n, place, sizeof n);
    EXPECT(n.value == m->value && n.count == m->units * unit_ints);
    if (n.count > 0) {
        int last;
        test_read_device(&last, n.data + n.count - 1, sizeof last);
        EXPECT(last == w->cells[m->first + m->units - 1]);
    }
    for (int k = 0; k < LINKS; k++) {
        compare_device(w, m->links[k], n.links[k], places);
    }
}

static void compare_counts(void) {
    uint64_t payloads = 0;
    bool is_exact = true;
    for (int s = 0; s < ROOTS; s++) {
        const bool is_first_user = (users_of(copy_of[s]) & ((1u << s) - 1)) == 0;
        if (copy_of[s] && is_first_user) {
            payloads += live_payloads(copy_of[s]);
            is_exact = is_exact && !copy_of[s]->was_reshaped;
        }
    }
    EXPECT(is_exact ? STAT(PAYLOADS) == payloads : STAT(PAYLOADS) <= payloads);
}

static void run_seed(int steps) {
    start_seed();
    for (int i = 0; i < NODES; i++) {
        shape_on_host(i, 0);
    }
    for (int u = 0; u < UNITS; u++) {
        write_on_host(u);
    }
    for (int s = 0; s < ROOTS; s++) {
        register_symbol(s);
    }
    for (step_now = 0; step_now < steps; step_now++) {
        take_random_step();
        EXPECT(false_readings == 0);
        compare_host();
        compare_counts();
        const int s = below(ROOTS);
        if (copy_of[s]) {
            const node *places[NODES] = {NULL};
            compare_device(&copy_of[s]->now, s, (node *)device_address(names[s], NULL), places);
        }
    }
    for (int s = 0; s < ROOTS; s++) {
        for (; references[s] > 0; references[s]--) {
            OK(devsym_release(registry, names[s]));
        }
    }
    EXPECT(STAT(SYMBOLS) == 0 && STAT(PAYLOADS) == 0 && STAT(PAYLOAD_BYTES) == 0);
}

static void run_seeds(int first_seed, int seeds, int ints_in_a_unit) {
    const int steps = 150;
    unit_ints = ints_in_a_unit;
    nodes = NEW(node, NODES);
    cells = NEW(int, (size_t)UNITS *unit_ints);
    downloads_done = downloads_refused = ranges_done = restores_done = false_readings = 0;
    for (seed_now = first_seed; seed_now < first_seed + seeds; seed_now++) {
        run_seed(steps);
    }
    ck_assert_int_gt(downloads_done, seeds * steps / 20);
    ck_assert_int_gt(downloads_refused, seeds * steps / 50);
    ck_assert_int_gt(ranges_done, seeds * steps / 100);
    ck_assert_int_gt(restores_done, seeds * steps / 100);
}

PATH_TEST(random_graphs_match_the_model) {
    run_seeds(1 + 100 * (int)path_taken(), 12, 1);
}

/* Most arrays take several pages, so that some lie wholly behind guards. */
PATH_TEST(random_graphs_of_long_arrays_match_the_model) {
    run_seeds(1001 + 100 * (int)path_taken(), 4, 1067);
}

TEST(random_graphs_larger_than_staging_match_the_model) {
    take_path(PATH_BEHIND_GUARDS);
    run_seeds(2001, 4, 16001);
}
