/* Kernels may exchange the pointers of scratch, outputs and arrays. Each field keeps the contents
 * that it has on the device, and no transfer delivers another's. */
#include "support/particles.h"
#include "support/paths.h"
#include "support/snapshots.h"

/* ---- What a program may do between two kernels ---------------------------------------------- */

static void upload(void) {
    OK(path_upload());
}

static void download(void) {
    OK(path_download());
}

static void download_and_upload(void) {
    download();
    upload();
}

static void save_and_restore(void) {
    OK(restore_all(save_all()));
}

static void restore_and_transfer(void) {
    save_and_restore();
    download_and_upload();
}

static void trim_and_download(void) {
    OK(devsym_trim(registry));
    download();
}

/* The first leaves the host behind the device; each of the others keeps what kernels wrote. */
static void (*const interludes[])(void) = {
    upload,           download, download_and_upload, save_and_restore, restore_and_transfer,
    trim_and_download};

enum {
    INTERLUDES = sizeof interludes / sizeof *interludes,
    STEPS = 7
};

/* ---- Rings of buffers ----------------------------------------------------------------------- */

enum {
    MAX_BUFFERS = 4,
    BUFFER_INTS = PARTICLE_INTS
};

/* The first `arrays` buffers have host memory, and the others are scratch. */
typedef struct {
    int count, arrays, are_outputs;
    int *buffers[MAX_BUFFERS];
} ring;

DEVSYM_TYPE(ring, r) {
    for (int i = 0; i < r->count; i++) {
        if (i >= r->arrays) {
            DEVSYM_ARRAY(r->buffers[i], BUFFER_INTS, DEVSYM_SCRATCH);
        } else if (r->are_outputs) {
            DEVSYM_ARRAY(r->buffers[i], BUFFER_INTS, DEVSYM_OUTPUT);
        } else {
            DEVSYM_ARRAY(r->buffers[i], BUFFER_INTS);
        }
    }
}

DEVSYM_GLOBAL(ring, scratch_ring);
#define RING "scratch_ring"

DEVSYM_KERNEL(advance, size_t i) {
    scratch_ring.buffers[scratch_ring.count - 1][i] = scratch_ring.buffers[0][i] + 1;
}

DEVSYM_KERNEL(rotate, size_t only) {
    (void)only;
    int *newest = scratch_ring.buffers[scratch_ring.count - 1];
    for (int i = scratch_ring.count - 1; i > 0; i--) {
        scratch_ring.buffers[i] = scratch_ring.buffers[i - 1];
    }
    scratch_ring.buffers[0] = newest;
}

/* After n steps, buffer i holds n - i, or 0 if it has not been written yet. */
static void take_step(void) {
    DEVSYM_LAUNCH(advance, BUFFER_INTS);
    DEVSYM_LAUNCH(rotate, 1);
}

static int value_after(int steps, int buffer) {
    return steps > buffer ? steps - buffer : 0;
}

static ring *upload_ring(int count, int arrays, bool are_outputs) {
    ring *r = NEW(ring, 1);
    r->count = count;
    r->arrays = arrays;
    r->are_outputs = are_outputs;
    for (int i = 0; i < count; i++) {
        r->buffers[i] = i < arrays ? NEW(int, BUFFER_INTS) : WILD(int);
    }
    REGISTER(RING, ring, r);
    upload();
    return r;
}

static bool buffer_holds(int buffer, int value) {
    return device_is_filled(PEEK(DEVICE_STRUCT(ring, RING)->buffers[buffer]), BUFFER_INTS, value);
}

/* With two arrays, which of them gets which host buffer is the library's choice. */
static void require_ring_on_host(const ring *r, const ring *at_first, int steps) {
    for (int i = 0; i < r->count; i++) {
        int holders = 0;
        for (int k = 0; k < r->arrays; k++) {
            holders += r->buffers[k] == at_first->buffers[i];
        }
        REQUIRE(i < r->arrays ? holders == 1 : r->buffers[i] == WILD(int));
    }
    for (int i = 0; i < r->arrays; i++) {
        REQUIRE(is_filled(r->buffers[i], BUFFER_INTS, value_after(steps, i)));
    }
}

static void turn_ring(int count, int arrays, bool are_outputs) {
    for (int interlude = arrays > 0; interlude < INTERLUDES; interlude++) {
        const ring *r = upload_ring(count, arrays, are_outputs), at_first = *r;
        for (int steps = 1; steps <= STEPS; steps++) {
            take_step();
            interludes[interlude]();
            for (int i = 0; i < count; i++) {
                ck_assert_msg(buffer_holds(i, value_after(steps, i)),
                              "interlude %d, step %d: buffer %d is wrong", interlude, steps, i);
            }
            REQUIRE_PAYLOADS(count, sizeof(int) * BUFFER_INTS * count);
        }
        download();
        require_ring_on_host(r, &at_first, STEPS);
        release_all();
        REQUIRE_PAYLOADS(0, 0);
    }
}

PATH_TEST(two_scratch_buffers_may_be_swapped) {
    turn_ring(2, 0, false);
}

PATH_TEST(three_scratch_buffers_may_be_rotated) {
    turn_ring(3, 0, false);
}

PATH_TEST(an_array_swapped_with_scratch_comes_back) {
    turn_ring(2, 1, false);
}

PATH_TEST(an_output_swapped_with_scratch_comes_back) {
    turn_ring(2, 1, true);
}

PATH_TEST(an_array_rotated_with_two_scratch_buffers_comes_back) {
    turn_ring(3, 1, false);
}

PATH_TEST(two_arrays_rotated_with_scratch_come_back) {
    turn_ring(3, 2, false);
    turn_ring(4, 2, false);
}

PATH_TEST(an_upload_over_a_swapped_array_keeps_the_scratch_fields_contents) {
    ring *r = upload_ring(2, 1, false);
    for (int round = 1; round <= 3; round++) {
        fill(r->buffers[0], BUFFER_INTS, 100 * round);
        upload();
        REQUIRE(buffer_holds(0, 100 * round) && buffer_holds(1, 100 * (round - 1)));
        take_step();
    }
}

PATH_TEST(a_copy_has_the_array_that_was_swapped_with_scratch) {
    upload_ring(2, 1, false);
    take_step();
    void *copy = NULL;
    OK(devsym_download_copy(registry, RING, &copy));
    const ring *r = (const ring *)copy;
    REQUIRE(is_filled(r->buffers[0], BUFFER_INTS, 1) && !r->buffers[1]);
    devsym_free_copy(copy);
    REQUIRE(buffer_holds(0, 1) && buffer_holds(1, 0));
}

PATH_TEST(a_new_run_goes_on_from_a_ring_that_was_saved_in_mid_turn) {
    for (int arrays = 0; arrays < 3; arrays++) {
        upload_ring(3, arrays, false);
        take_step();
        take_step();
        const snapshot saved = save_all();
        reopen_on_path();
        const ring *r = upload_ring(3, arrays, false), at_first = *r;
        OK(restore_all(saved));
        take_step();
        take_step();
        download();
        REQUIRE(buffer_holds(0, 4) && buffer_holds(1, 3) && buffer_holds(2, 2));
        require_ring_on_host(r, &at_first, 4);
        release_all();
    }
}

PATH_TEST(ranges_and_addresses_follow_an_array_into_what_was_scratch) {
    ring *r = upload_ring(2, 1, false);
    take_step();
    download();
    int *on_device = PEEK(DEVICE_STRUCT(ring, RING)->buffers[0]), *on_host = r->buffers[0];
    ck_assert_ptr_eq(device_address(RING, on_host), on_device);
    fill_on_device(on_device, BUFFER_INTS, 8);
    OK(devsym_download_range(registry, RING, on_host, sizeof(int) * BUFFER_INTS));
    REQUIRE(is_filled(on_host, BUFFER_INTS, 8));
    fill(on_host, BUFFER_INTS, 9);
    OK(devsym_upload_range(registry, RING, on_host, sizeof(int) * BUFFER_INTS));
    REQUIRE(buffer_holds(0, 9) && buffer_holds(1, 0));
}

/* ---- Arrays of structs ---------------------------------------------------------------------- */

enum {
    PARTICLES = 5
};

static void reverse_on_device(void) {
    for (int i = 0; i < PARTICLES / 2; i++) {
        SWAP_ON_DEVICE(*device_particle(i), *device_particle(PARTICLES - 1 - i));
    }
}

static void sort_with_every_interlude(int step) {
    for (int interlude = 1; interlude < INTERLUDES; interlude++) {
        particle_array *array = new_particle_array(PARTICLES, PARTICLES, step);
        upload_and_mark(array);
        reverse_on_device();
        interludes[interlude]();
        download();
        for (int i = 0; i < PARTICLES; i++) {
            const int id = PARTICLES - 1 - i;
            for (int r = ROLE_DATA; r < ROLES; r++) {
                REQUIRE(device_array_holds(device_particle(i), r, mark_of(id, r)));
            }
            const particle *p = &array->items[i];
            REQUIRE(p->id == id && p->count == PARTICLE_INTS + step * id);
            REQUIRE(is_filled(p->arrays[ROLE_DATA], p->count, mark_of(id, ROLE_DATA)));
            REQUIRE(is_filled(p->arrays[ROLE_OUTPUT], p->count, mark_of(id, ROLE_OUTPUT)));
        }
        release_all();
    }
}

PATH_TEST(sorted_structs_take_their_scratch_along) {
    sort_with_every_interlude(0);
}

PATH_TEST(sorted_structs_take_scratch_of_different_sizes_along) {
    sort_with_every_interlude(100);
}

PATH_TEST(an_upload_over_sorted_structs_leaves_equal_scratch_where_it_is) {
    upload_and_mark(new_particle_array(PARTICLES, PARTICLES, 0));
    reverse_on_device();
    upload();
    for (int i = 0; i < PARTICLES; i++) {
        particle *p = device_particle(i);
        REQUIRE(PEEK(p->id) == i && device_array_holds(p, ROLE_DATA, NOT_DOWNLOADED));
        REQUIRE(device_array_holds(p, ROLE_SCRATCH, mark_of(PARTICLES - 1 - i, ROLE_SCRATCH)));
    }
}

PATH_TEST(an_upload_over_sorted_structs_gives_unequal_scratch_back) {
    upload_and_mark(new_particle_array(PARTICLES, PARTICLES, 100));
    reverse_on_device();
    upload();
    for (int i = 0; i < PARTICLES; i++) {
        REQUIRE(device_array_holds(device_particle(i), ROLE_SCRATCH, mark_of(i, ROLE_SCRATCH)));
    }
}

PATH_TEST(every_struct_may_swap_its_array_with_its_scratch) {
    particle_array *array = new_particle_array(PARTICLES, PARTICLES, 100);
    upload_and_mark(array);
    const char *items = REMEMBER(array->items, PARTICLES);
    for (int i = 0; i < PARTICLES; i++) {
        particle *p = device_particle(i);
        SWAP_ON_DEVICE(p->arrays[ROLE_DATA], p->arrays[ROLE_SCRATCH]);
    }
    download_and_upload();
    REQUIRE(IS_AS_REMEMBERED(array->items, PARTICLES, items));
    for (int i = 0; i < PARTICLES; i++) {
        const particle *p = &array->items[i];
        REQUIRE(is_filled(p->arrays[ROLE_DATA], p->count, mark_of(i, ROLE_SCRATCH)));
        REQUIRE(device_array_holds(device_particle(i), ROLE_SCRATCH, mark_of(i, ROLE_DATA)));
    }
}

PATH_TEST(an_array_swapped_with_smaller_scratch_is_refused) {
    particle_array *array = new_particle_array(2, 2, 100);
    upload_and_mark(array);
    int **data = &device_particle(1)->arrays[ROLE_DATA];
    int **scratch = &device_particle(0)->arrays[ROLE_SCRATCH];
    SWAP_ON_DEVICE(*data, *scratch);
    FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, "items[");
    REQUIRE(is_filled(array->items[1].arrays[ROLE_DATA], array->items[1].count, NOT_DOWNLOADED));
    SWAP_ON_DEVICE(*data, *scratch);
    download();
    REQUIRE(came_back_as(&array->items[0], 0) && came_back_as(&array->items[1], 1));
}

/* ---- Single structs ------------------------------------------------------------------------- */

static particle *upload_particle(const char *name, int id) {
    particle *p = new_particle(id, PARTICLE_INTS);
    REGISTER_OBJECT(name, particle, p);
    upload();
    return p;
}

PATH_TEST(two_symbols_of_one_call_may_swap_their_scratch) {
    upload_particle("a", 0);
    upload_particle("b", 1);
    particle *a = DEVICE_STRUCT(particle, "a"), *b = DEVICE_STRUCT(particle, "b");
    mark_on_device(a);
    mark_on_device(b);
    SWAP_ON_DEVICE(a->arrays[ROLE_SCRATCH], b->arrays[ROLE_SCRATCH]);
    download_and_upload();
    REQUIRE(device_array_holds(b, ROLE_SCRATCH, mark_of(0, ROLE_SCRATCH)));
    OK(devsym_release(registry, "b"));
    OK(devsym_trim(registry));
    REQUIRE_PAYLOADS(ROLES, sizeof(int) * PARTICLE_INTS * ROLES);
    a = DEVICE_STRUCT(particle, "a");
    REQUIRE(device_array_holds(a, ROLE_SCRATCH, mark_of(1, ROLE_SCRATCH)));
}

static void swap_input_with(role other) {
    const particle *p = upload_particle("p", 0), at_first = *p;
    particle *device = DEVICE_STRUCT(particle, "p");
    mark_on_device(device);
    fill_on_device(PEEK(device->arrays[ROLE_INPUT]), PARTICLE_INTS, 77);
    SWAP_ON_DEVICE(device->arrays[ROLE_INPUT], device->arrays[other]);

    const devsym_status status = path_download();
    REQUIRE(is_filled(at_first.arrays[ROLE_INPUT], PARTICLE_INTS, mark_of(0, ROLE_INPUT)));
    for (int r = ROLE_DATA; r <= ROLE_OUTPUT; r++) {
        const int on_device = r == (int)other ? 77 : mark_of(0, r);
        const int expected = status == DEVSYM_OK ? on_device : (int)NOT_DOWNLOADED;
        REQUIRE(is_filled(p->arrays[r], PARTICLE_INTS, expected));
    }
    if (status != DEVSYM_OK) {
        ck_assert_int_eq(status, DEVSYM_ERROR_DEVICE_DATA);
        REQUIRE(IS_AS_REMEMBERED(p, 1, &at_first));
        SWAP_ON_DEVICE(device->arrays[ROLE_INPUT], device->arrays[other]);
        download();
        REQUIRE(came_back_as(p, 0));
    }
}

PATH_TEST(an_input_swapped_with_an_output_is_delivered_or_refused) {
    swap_input_with(ROLE_OUTPUT);
}

PATH_TEST(an_input_swapped_with_an_array_is_delivered_or_refused) {
    swap_input_with(ROLE_DATA);
}

PATH_TEST(an_input_swapped_with_scratch_is_delivered_or_refused) {
    swap_input_with(ROLE_SCRATCH);
}

PATH_TEST(an_array_swapped_with_an_output_comes_back) {
    const particle *p = upload_particle("p", 0);
    particle *device = DEVICE_STRUCT(particle, "p");
    mark_on_device(device);
    SWAP_ON_DEVICE(device->arrays[ROLE_DATA], device->arrays[ROLE_OUTPUT]);
    download_and_upload();
    download();
    REQUIRE(is_filled(p->arrays[ROLE_DATA], PARTICLE_INTS, mark_of(0, ROLE_OUTPUT)));
    REQUIRE(is_filled(p->arrays[ROLE_OUTPUT], PARTICLE_INTS, mark_of(0, ROLE_DATA)));
}
