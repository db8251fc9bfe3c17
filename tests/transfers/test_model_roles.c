/* Random reshaping of structs with inputs, outputs and scratch, by kernels and by the host, against
 * a model that knows no payloads: only what each field holds, on the host and on the device. */
#include "support/particles.h"
#include "support/paths.h"
#include "support/snapshots.h"
#include "transfers/random_steps.h"

enum {
    MAX_ROWS = 7,
    SHORT_UNIT_INTS = 400,
    LONG_UNIT_INTS = 17000,
    MAX_UNITS = 3,
    NOT_FOUND = -1
};

typedef struct {
    particle **rows;
    int count;
} swarm;

static int false_readings;

/* No input is ever 0. This reads the input of every other row. */
DEVSYM_TYPE(swarm, s) {
    DEVSYM_ARRAY(s->rows, s->count);
    for (int i = 0; i < s->count; i++) {
        DEVSYM_ARRAY(s->rows[i], 1);
        DEVSYM_MEMBER(particle, *s->rows[i]);
        const particle *p = s->rows[i];
        false_readings += p->id % 2 && p->arrays[ROLE_INPUT][p->count - 1] == 0;
    }
}

/* ---- The model ------------------------------------------------------------------------------ */

/* The first `filled` elements have the value, and the others are zero. */
typedef struct {
    int value, filled;
} contents;

typedef struct {
    int id, count;
    contents arrays[ROLES];
} model_row;

typedef struct {
    model_row row;
    const particle *owner;   /* the host struct that this row belongs to */
    const int *output_array; /* the host array that its output belongs to */
    contents host_input;     /* what the host's version of its input holds */
} device_row;

typedef struct {
    device_row rows[MAX_ROWS];
    int count;
    bool has_moved_rows, has_moved_scratch; /* by kernels, since the last transfer */
} device_state;

static swarm *host;
static model_row host_rows[MAX_ROWS];
static device_state device;

static const contents zeros = {0, 0};

static contents new_contents(int count) {
    const contents c = {1 + below(100000), count};
    return c;
}

static bool holds(const int *values, int count, contents c) {
    return is_filled(values, c.filled, c.value) &&
           is_filled(values + c.filled, count - c.filled, 0);
}

static bool host_has_struct(const particle *owner) {
    bool found = false;
    for (int i = 0; i < host->count; i++) {
        found = found || host->rows[i] == owner;
    }
    return found;
}

static bool host_has_output(const int *array) {
    bool found = false;
    for (int i = 0; i < host->count; i++) {
        found = found || host->rows[i]->arrays[ROLE_OUTPUT] == array;
    }
    return found;
}

/* It stays with its struct, else with its index. When resized, it keeps its prefix. */
static contents inherited_scratch(int index) {
    const particle *p = host->rows[index];
    int from =
        index < device.count && !host_has_struct(device.rows[index].owner) ? index : (int)NOT_FOUND;
    for (int i = 0; i < device.count; i++) {
        from = device.rows[i].owner == p ? i : from;
    }
    contents kept = from == NOT_FOUND ? zeros : device.rows[from].row.arrays[ROLE_SCRATCH];
    kept.filled = kept.filled < p->count ? kept.filled : p->count;
    return kept;
}

/* It stays with its host array, else with its field if the size is the same. */
static contents inherited_output(int index) {
    const particle *p = host->rows[index];
    for (int i = 0; i < device.count; i++) {
        if (device.rows[i].output_array == p->arrays[ROLE_OUTPUT]) {
            return device.rows[i].row.arrays[ROLE_OUTPUT];
        }
    }
    for (int i = 0; i < device.count; i++) {
        const device_row *old = &device.rows[i];
        if (old->owner == p && !host_has_output(old->output_array) && old->row.count == p->count) {
            return old->row.arrays[ROLE_OUTPUT];
        }
    }
    return zeros;
}

static void note_transfer(void) {
    for (int i = 0; i < device.count; i++) {
        device.rows[i].owner = host->rows[i];
        device.rows[i].output_array = host->rows[i]->arrays[ROLE_OUTPUT];
        device.rows[i].host_input = host_rows[i].arrays[ROLE_INPUT];
    }
    device.has_moved_rows = device.has_moved_scratch = false;
}

/* ---- Transfers ------------------------------------------------------------------------------ */

static void upload(void) {
    EXPECT(path_upload() == DEVSYM_OK);
    device_state next = device;
    next.count = host->count;
    for (int i = 0; i < host->count; i++) {
        next.rows[i].row = host_rows[i];
        next.rows[i].row.arrays[ROLE_OUTPUT] = inherited_output(i);
        next.rows[i].row.arrays[ROLE_SCRATCH] = inherited_scratch(i);
    }
    device = next;
    note_transfer();
}

static void download(void) {
    EXPECT(path_download() == DEVSYM_OK);
    EXPECT(host->count == device.count);
    for (int i = 0; i < device.count; i++) {
        EXPECT(host->rows[i] == device.rows[i].owner);
        host_rows[i] = device.rows[i].row;
        host_rows[i].arrays[ROLE_INPUT] = device.rows[i].host_input;
    }
    note_transfer();
}

/* Ranges and host edits name host memory, so the host first learns where kernels moved things. */
static void catch_up(void) {
    if (device.has_moved_rows || device.has_moved_scratch) {
        download();
    }
}

static void transfer_range(void) {
    catch_up();
    const int i = below(host->count), r = ROLE_DATA + below(2);
    int *array = host->rows[i]->arrays[r];
    const size_t size_bytes = sizeof(int) * host_rows[i].count;
    if (r == ROLE_DATA && below(2)) {
        EXPECT(devsym_upload_range(registry, "swarm", array, size_bytes) == DEVSYM_OK);
        device.rows[i].row.arrays[r] = host_rows[i].arrays[r];
    } else {
        EXPECT(devsym_download_range(registry, "swarm", array, size_bytes) == DEVSYM_OK);
        host_rows[i].arrays[r] = device.rows[i].row.arrays[r];
    }
}

static void copy_and_compare(void) {
    void *copy = NULL;
    EXPECT(devsym_download_copy(registry, "swarm", &copy) == DEVSYM_OK);
    const swarm *s = (const swarm *)copy;
    EXPECT(s->count == device.count);
    for (int i = 0; i < device.count; i++) {
        const model_row *m = &device.rows[i].row;
        EXPECT(s->rows[i]->id == m->id && !s->rows[i]->arrays[ROLE_SCRATCH]);
        for (int r = 0; r < ROLE_SCRATCH; r++) {
            EXPECT(holds(s->rows[i]->arrays[r], m->count, m->arrays[r]));
        }
    }
    devsym_free_copy(copy);
}

static void trim(void) {
    EXPECT(devsym_trim(registry) == DEVSYM_OK);
}

/* ---- Kernels -------------------------------------------------------------------------------- */

static swarm *device_swarm(void) {
    return DEVICE_STRUCT(swarm, "swarm");
}

static particle *row_on_device(int index) {
    particle **rows = PEEK(device_swarm()->rows);
    return PEEK(rows[index]);
}

static void write_in_kernel(void) {
    const int i = below(device.count), r = below(ROLES);
    model_row *m = &device.rows[i].row;
    m->arrays[r] = new_contents(m->count);
    fill_on_device(PEEK(row_on_device(i)->arrays[r]), m->count, m->arrays[r].value);
}

static void swap_array_with_scratch(void) {
    const int i = below(device.count);
    particle *p = row_on_device(i);
    contents *arrays = device.rows[i].row.arrays;
    SWAP_ON_DEVICE(p->arrays[ROLE_DATA], p->arrays[ROLE_SCRATCH]);
    SWAP_ON_HOST(arrays[ROLE_DATA], arrays[ROLE_SCRATCH]);
    device.has_moved_scratch = true;
}

static void swap_scratch(void) {
    const int i = below(device.count), k = below(device.count);
    model_row *a = &device.rows[i].row, *b = &device.rows[k].row;
    if (a->count == b->count) {
        SWAP_ON_DEVICE(row_on_device(i)->arrays[ROLE_SCRATCH],
                       row_on_device(k)->arrays[ROLE_SCRATCH]);
        SWAP_ON_HOST(a->arrays[ROLE_SCRATCH], b->arrays[ROLE_SCRATCH]);
        device.has_moved_scratch = true;
    }
}

/* Only rows of one size may wait for their download: an upload would give the others' back. */
static void swap_structs(void) {
    const int i = below(device.count), k = below(device.count);
    SWAP_ON_DEVICE(*row_on_device(i), *row_on_device(k));
    SWAP_ON_HOST(device.rows[i], device.rows[k]);
    SWAP_ON_HOST(device.rows[i].owner, device.rows[k].owner);
    device.has_moved_rows = true;
    if (device.rows[i].row.count != device.rows[k].row.count) {
        download();
    }
}

static void swap_pointers(void) {
    const int i = below(device.count), k = below(device.count);
    particle **rows = PEEK(device_swarm()->rows);
    SWAP_ON_DEVICE(rows[i], rows[k]);
    SWAP_ON_HOST(device.rows[i], device.rows[k]);
    download();
}

static void drop_last_row(void) {
    if (device.count > 1) {
        catch_up();
        POKE(device_swarm()->count, --device.count);
        download();
        upload();
    }
}

/* Which input a sorted row is tied to after a restore is not promised, so none is sorted here. */
static void roll_back(void) {
    if (device.has_moved_rows) {
        download();
    }
    const device_state at_save = device;
    snapshot saved = {NULL, 0};
    EXPECT(devsym_save_buffer(registry, NULL, 0, (void **)&saved.bytes, &saved.size_bytes, NULL) ==
           DEVSYM_OK);
    write_in_kernel();
    swap_scratch();
    const devsym_status status = restore_all(saved);
    free(saved.bytes);
    EXPECT(status == DEVSYM_OK);
    device = at_save;
}

/* ---- Mistakes, each of which is then undone ------------------------------------------------- */

static void raise_count_in_kernel(void) {
    catch_up();
    const int i = below(device.count), count = device.rows[i].row.count;
    POKE(row_on_device(i)->count, count + 1);
    EXPECT((below(2) ? path_download()
                     : devsym_download_range(registry, "swarm", host->rows[i], sizeof(particle))) ==
           DEVSYM_ERROR_DEVICE_DATA);
    POKE(row_on_device(i)->count, count);
}

static void lower_count_on_host(void) {
    int *count = below(2) ? &host->count : &host->rows[below(host->count)]->count;
    --*count;
    EXPECT(path_download() == DEVSYM_ERROR_SHAPE);
    ++*count;
}

/* ---- The host ------------------------------------------------------------------------------- */

static int next_id, unit_ints, size_choices;

static void write_array(int index, int array_role) {
    model_row *m = &host_rows[index];
    m->arrays[array_role] = new_contents(m->count);
    fill(host->rows[index]->arrays[array_role], m->count, m->arrays[array_role].value);
}

static void write_on_host(void) {
    write_array(below(host->count), ROLE_DATA + below(2));
}

/* New arrays, in a new struct or in the one that is there. */
static void renew_row(int index, bool keeps_struct) {
    model_row *m = &host_rows[index];
    m->id = next_id++;
    m->count = unit_ints * (1 + below(size_choices));
    particle *p = new_particle(m->id, m->count);
    if (keeps_struct) {
        *host->rows[index] = *p;
    } else {
        host->rows[index] = p;
    }
    for (int r = 0; r < ROLE_SCRATCH; r++) {
        write_array(index, r);
    }
}

static void swap_host_rows(int i, int k) {
    SWAP_ON_HOST(host->rows[i], host->rows[k]);
    SWAP_ON_HOST(host_rows[i], host_rows[k]);
}

static void insert_row(int index) {
    renew_row(host->count++, false);
    for (int i = host->count - 1; i > index; i--) {
        swap_host_rows(i, i - 1);
    }
}

static void erase_row(int index) {
    host->count--;
    for (int i = index; i < host->count; i++) {
        swap_host_rows(i, i + 1);
    }
}

static void reshape_on_host(void) {
    catch_up();
    const int i = below(host->count), k = below(host->count), choice = below(8);
    if (choice < 3 && host->count < MAX_ROWS) {
        insert_row(below(host->count + 1));
    } else if (choice < 4 && host->count > 1) {
        erase_row(i);
    } else if (choice < 5) {
        swap_host_rows(i, k);
    } else if (choice < 6) {
        SWAP_ON_HOST(*host->rows[i], *host->rows[k]);
        SWAP_ON_HOST(host_rows[i], host_rows[k]);
    } else {
        renew_row(i, choice == 6);
    }
    if (below(2)) {
        host->rows = (particle **)remember(host->rows, sizeof *host->rows * MAX_ROWS);
    }
    upload();
}

/* ---- The run -------------------------------------------------------------------------------- */

static void compare_host(void) {
    for (int i = 0; i < host->count; i++) {
        const particle *p = host->rows[i];
        EXPECT(p->id == host_rows[i].id && p->count == host_rows[i].count);
        EXPECT(p->arrays[ROLE_SCRATCH] == WILD(int));
        for (int r = 0; r < ROLE_SCRATCH; r++) {
            EXPECT(holds(p->arrays[r], p->count, host_rows[i].arrays[r]));
        }
    }
}

static void compare_device_row(int index) {
    const model_row *m = &device.rows[index].row;
    const particle p = PEEK(*row_on_device(index));
    EXPECT(p.id == m->id && p.count == m->count);
    for (int r = 0; r < ROLES; r++) {
        static int values[MAX_UNITS * LONG_UNIT_INTS];
        test_read_device(values, p.arrays[r], sizeof(int) * p.count);
        EXPECT(holds(values, p.count, m->arrays[r]));
    }
}

/* An action that is listed twice is taken twice as often. */
static void (*const actions[])(void) = {upload,
                                        upload,
                                        download,
                                        transfer_range,
                                        transfer_range,
                                        copy_and_compare,
                                        trim,
                                        roll_back,
                                        write_in_kernel,
                                        write_in_kernel,
                                        write_in_kernel,
                                        write_in_kernel,
                                        write_in_kernel,
                                        write_in_kernel,
                                        swap_scratch,
                                        swap_array_with_scratch,
                                        swap_structs,
                                        swap_pointers,
                                        drop_last_row,
                                        raise_count_in_kernel,
                                        write_on_host,
                                        reshape_on_host,
                                        reshape_on_host,
                                        reshape_on_host,
                                        lower_count_on_host};

static void run_seed(int steps) {
    start_seed();
    memset(&device, 0, sizeof device);
    next_id = false_readings = 0;
    size_choices = seed_now % 2 ? MAX_UNITS : 1;
    host = NEW(swarm, 1);
    host->rows = NEW(particle *, MAX_ROWS);
    while (host->count < MAX_ROWS / 2) {
        insert_row(0);
    }
    REGISTER_OBJECT("swarm", swarm, host);
    upload();
    for (step_now = 0; step_now < steps; step_now++) {
        actions[below(sizeof actions / sizeof *actions)]();
        EXPECT(false_readings == 0);
        EXPECT(STAT(PAYLOADS) == 1 + (1 + ROLES) * (uint64_t)device.count);
        compare_host();
        for (int i = 0; i < device.count; i++) {
            compare_device_row(i);
        }
    }
    release_all();
    EXPECT(STAT(PAYLOADS) == 0);
}

static void run_seeds(int first_seed, int seeds, int ints_in_a_unit) {
    unit_ints = ints_in_a_unit;
    for (seed_now = first_seed; seed_now < first_seed + seeds; seed_now++) {
        run_seed(200);
    }
}

PATH_TEST(random_owners_match_the_model) {
    run_seeds(1 + 100 * (int)path_taken(), 40, SHORT_UNIT_INTS);
}

/* Short arrays are fetched unasked, so only long ones make the description meet a guard. */
TEST(random_owners_of_long_arrays_match_the_model) {
    take_path(PATH_BEHIND_GUARDS);
    run_seeds(1001, 2, LONG_UNIT_INTS);
}
