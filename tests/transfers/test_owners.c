/* Who keeps outputs and scratch when the host changes shape. An output stays with its host array,
 * and scratch with the struct at the same host address; failing that, with the field and index. */
#include "support/particles.h"
#include "support/paths.h"

enum {
    COUNT = 5,
    ROOM = 8,
    NEWCOMER = 50,
    NOBODY = -1 /* as an owner: the array is zero */
};

static void require_owner(particle *device, int index, role array_role, int owner) {
    ck_assert_msg(
        device_array_holds(device, array_role, owner == NOBODY ? 0 : mark_of(owner, array_role)),
        "the %s at index %d is not that of particle %d",
        array_role == ROLE_OUTPUT ? "output" : "scratch", index, owner);
}

/* Uploads twice, since an upload with no change must keep what the first one gave out. */
static void require_owners(particle *(*particle_at)(int), int count, const int *outputs,
                           const int *scratch) {
    for (int round = 0; round < 2; round++) {
        OK(path_upload());
        for (int i = 0; i < count; i++) {
            require_owner(particle_at(i), i, ROLE_OUTPUT, outputs[i]);
            require_owner(particle_at(i), i, ROLE_SCRATCH, scratch[i]);
        }
        OK(path_download());
    }
}

static const int unmoved[] = {0, 1, 2, 3, 4, NOBODY};
static const int without_the_second[] = {0, 2, 3, 4};
static const int after_a_newcomer[] = {NOBODY, 0, 1, 2, 3, 4};
static const int reversed[] = {4, 3, 2, 1, 0};

#define ERASE(container, index)                                             \
    memmove((container)->items + (index), (container)->items + (index) + 1, \
            sizeof *(container)->items * (size_t)(--(container)->count - (index)))

#define PREPEND(container, item)                                            \
    do {                                                                    \
        memmove((container)->items + 1, (container)->items,                 \
                sizeof *(container)->items * (size_t)(container)->count++); \
        (container)->items[0] = (item);                                     \
    } while (0)

/* As realloc does. */
#define MOVE(T, items) ((items) = (T *)memcpy(NEW(T, ROOM), items, sizeof(T) * ROOM))

/* ---- An array of structs -------------------------------------------------------------------- */

static particle_array *start_array(int step) {
    particle_array *array = new_particle_array(COUNT, ROOM, step);
    upload_and_mark(array);
    return array;
}

PATH_TEST(an_appended_struct_starts_with_zeros) {
    particle_array *array = start_array(100);
    array->items[array->count++] = *new_particle(NEWCOMER, PARTICLE_INTS);
    require_owners(device_particle, COUNT + 1, unmoved, unmoved);
}

PATH_TEST(structs_that_moved_to_make_room_keep_their_arrays) {
    particle_array *array = start_array(100);
    MOVE(particle, array->items);
    array->items[array->count++] = *new_particle(NEWCOMER, PARTICLE_INTS);
    require_owners(device_particle, COUNT + 1, unmoved, unmoved);
}

PATH_TEST(after_an_erase_outputs_follow_and_scratch_stays_in_place) {
    particle_array *array = start_array(0);
    ERASE(array, 1);
    require_owners(device_particle, COUNT - 1, without_the_second, unmoved);
    REQUIRE_PAYLOADS(1 + ROLES * (COUNT - 1),
                     (sizeof(particle) + sizeof(int) * ROLES * PARTICLE_INTS) * (COUNT - 1));
}

PATH_TEST(after_an_erase_and_a_move_scratch_stays_with_its_index) {
    particle_array *array = start_array(0);
    MOVE(particle, array->items);
    ERASE(array, 1);
    require_owners(device_particle, COUNT - 1, without_the_second, unmoved);
}

PATH_TEST(an_array_that_starts_later_keeps_scratch_by_address) {
    particle_array *array = start_array(0);
    array->items += 2;
    array->count -= 2;
    require_owners(device_particle, COUNT - 2, unmoved + 2, unmoved + 2);
}

PATH_TEST(an_inserted_struct_takes_no_output_that_is_still_owned) {
    particle_array *array = start_array(0);
    PREPEND(array, *new_particle(NEWCOMER, PARTICLE_INTS));
    require_owners(device_particle, COUNT + 1, after_a_newcomer, unmoved);
}

PATH_TEST(outputs_that_the_host_sorted_follow_their_arrays) {
    particle_array *array = start_array(0);
    SWAP_ON_HOST(array->items[0], array->items[4]);
    SWAP_ON_HOST(array->items[1], array->items[3]);
    require_owners(device_particle, COUNT, reversed, unmoved);
    for (int i = 0; i < COUNT; i++) {
        const int *output = array->items[i].arrays[ROLE_OUTPUT];
        REQUIRE(is_filled(output, PARTICLE_INTS, mark_of(reversed[i], ROLE_OUTPUT)));
    }
}

PATH_TEST(an_output_moved_to_new_host_memory_keeps_its_contents) {
    particle_array *array = start_array(100);
    for (int i = 1; i < COUNT; i += 2) {
        array->items[i].arrays[ROLE_OUTPUT] = NEW(int, array->items[i].count);
    }
    require_owners(device_particle, COUNT, unmoved, unmoved);
}

PATH_TEST(a_new_output_of_another_size_is_zero) {
    static const int outputs[] = {0, 1, NOBODY, 3, 4};
    particle_array *array = start_array(100);
    array->items[2] = *new_particle(2, PARTICLE_INTS);
    require_owners(device_particle, COUNT, outputs, unmoved);
}

PATH_TEST(a_struct_that_was_dropped_for_one_upload_returns_with_zeros) {
    static const int owners[] = {0, 1, 2, 3, NOBODY};
    particle_array *array = start_array(0);
    array->count--;
    OK(path_upload());
    array->count++;
    require_owners(device_particle, COUNT, owners, owners);
}

PATH_TEST(a_host_may_append_after_a_kernel_sorted) {
    static const int owners[] = {4, 1, 2, 3, 0, NOBODY};
    particle_array *array = start_array(100);
    SWAP_ON_DEVICE(*device_particle(0), *device_particle(4));
    OK(path_download());
    MOVE(particle, array->items);
    array->items[array->count++] = *new_particle(NEWCOMER, PARTICLE_INTS);
    require_owners(device_particle, COUNT + 1, owners, owners);
}

PATH_TEST(a_host_may_append_without_downloading_swapped_scratch) {
    static const int scratch[] = {4, 1, 2, 3, 0, NOBODY};
    particle_array *array = start_array(0);
    SWAP_ON_DEVICE(device_particle(0)->arrays[ROLE_SCRATCH],
                   device_particle(4)->arrays[ROLE_SCRATCH]);
    array->items[array->count++] = *new_particle(NEWCOMER, PARTICLE_INTS);
    require_owners(device_particle, COUNT + 1, unmoved, scratch);
}

/* ---- An array of pointers to structs -------------------------------------------------------- */

static particle *pointed_particle(int index) {
    particle **items = PEEK(DEVICE_STRUCT(particle_pointers, "pointers")->items);
    return PEEK(items[index]);
}

static particle_pointers *start_pointers(void) {
    particle_pointers *pointers = NEW(particle_pointers, 1);
    pointers->items = NEW(particle *, ROOM);
    for (; pointers->count < COUNT; pointers->count++) {
        pointers->items[pointers->count] = new_particle(pointers->count, PARTICLE_INTS);
    }
    REGISTER_OBJECT("pointers", particle_pointers, pointers);
    OK(path_upload());
    for (int i = 0; i < COUNT; i++) {
        mark_on_device(pointed_particle(i));
    }
    return pointers;
}

PATH_TEST(children_keep_their_arrays_after_an_erase) {
    particle_pointers *pointers = start_pointers();
    ERASE(pointers, 1);
    require_owners(pointed_particle, COUNT - 1, without_the_second, without_the_second);
}

PATH_TEST(a_new_first_child_takes_nothing_from_the_old_one) {
    particle_pointers *pointers = start_pointers();
    MOVE(particle *, pointers->items);
    PREPEND(pointers, new_particle(NEWCOMER, PARTICLE_INTS));
    require_owners(pointed_particle, COUNT + 1, after_a_newcomer, after_a_newcomer);
}

PATH_TEST(children_that_the_host_sorted_keep_their_arrays) {
    particle_pointers *pointers = start_pointers();
    SWAP_ON_HOST(pointers->items[0], pointers->items[4]);
    SWAP_ON_HOST(pointers->items[1], pointers->items[3]);
    require_owners(pointed_particle, COUNT, reversed, reversed);
}

PATH_TEST(a_child_that_replaces_another_takes_over_its_scratch_alone) {
    static const int outputs[] = {0, 1, NOBODY, 3, 4};
    particle_pointers *pointers = start_pointers();
    pointers->items[2] = new_particle(NEWCOMER, PARTICLE_INTS);
    require_owners(pointed_particle, COUNT, outputs, unmoved);
}

PATH_TEST(a_symbol_uploaded_without_its_neighbour_keeps_its_arrays) {
    REGISTER_OBJECT("neighbour", particle, new_particle(NEWCOMER, PARTICLE_INTS));
    particle_pointers *pointers = start_pointers();
    mark_on_device(DEVICE_STRUCT(particle, "neighbour"));
    ERASE(pointers, 1);
    OK(devsym_upload(registry, "pointers"));
    require_owners(pointed_particle, COUNT - 1, without_the_second, without_the_second);
    require_owner(DEVICE_STRUCT(particle, "neighbour"), 0, ROLE_OUTPUT, NEWCOMER);
    require_owner(DEVICE_STRUCT(particle, "neighbour"), 0, ROLE_SCRATCH, NEWCOMER);
}

/* ---- A list --------------------------------------------------------------------------------- */

typedef struct bead {
    struct bead *next;
    particle body;
} bead;

DEVSYM_TYPE(bead, b) {
    DEVSYM_CHILD(bead, b->next);
    DEVSYM_MEMBER(particle, b->body);
}

static particle *bead_particle(int index) {
    bead *b = DEVICE_STRUCT(bead, "beads");
    for (int i = 0; i <= index; i++) {
        b = PEEK(b->next);
    }
    return &b->body;
}

static void prepend_bead(bead *head, int id) {
    bead *b = NEW(bead, 1);
    b->body = *new_particle(id, PARTICLE_INTS);
    b->next = head->next;
    head->next = b;
}

static bead *start_beads(void) {
    bead *head = NEW(bead, 1);
    for (int id = COUNT - 1; id >= 0; id--) {
        prepend_bead(head, id);
    }
    REGISTER_OBJECT("beads", bead, head);
    OK(path_upload());
    for (int i = 0; i < COUNT; i++) {
        mark_on_device(bead_particle(i));
    }
    return head;
}

PATH_TEST(nodes_keep_their_arrays_when_one_is_put_in_front) {
    prepend_bead(start_beads(), NEWCOMER);
    require_owners(bead_particle, COUNT + 1, after_a_newcomer, after_a_newcomer);
}

PATH_TEST(nodes_keep_their_arrays_when_one_is_unlinked) {
    bead *first = start_beads()->next;
    first->next = first->next->next;
    require_owners(bead_particle, COUNT - 1, without_the_second, without_the_second);
}

/* ---- Parallel arrays of pointers ------------------------------------------------------------ */

typedef struct {
    int count, has_prelude;
    int *prelude;
    int **scratch, **outputs;
} columns;

DEVSYM_TYPE(columns, c) {
    if (c->has_prelude) {
        DEVSYM_ARRAY(c->prelude, PARTICLE_INTS, DEVSYM_SCRATCH);
    }
    DEVSYM_ARRAY(c->scratch, c->count);
    DEVSYM_ARRAY(c->outputs, c->count);
    for (int i = 0; i < c->count; i++) {
        DEVSYM_ARRAY(c->scratch[i], PARTICLE_INTS, DEVSYM_SCRATCH);
    }
    for (int i = 0; i < c->count; i++) {
        DEVSYM_ARRAY(c->outputs[i], PARTICLE_INTS, DEVSYM_OUTPUT);
    }
}

static columns *start_columns(void) {
    columns *c = NEW(columns, 1);
    c->count = COUNT;
    c->scratch = NEW(int *, ROOM);
    c->outputs = NEW(int *, ROOM);
    for (int i = 0; i < ROOM; i++) {
        c->outputs[i] = NEW(int, PARTICLE_INTS);
    }
    REGISTER_OBJECT("columns", columns, c);
    OK(path_upload());
    const columns device = PEEK(*DEVICE_STRUCT(columns, "columns"));
    for (int i = 0; i < COUNT; i++) {
        fill_on_device(PEEK(device.scratch[i]), PARTICLE_INTS, mark_of(i, ROLE_SCRATCH));
        fill_on_device(PEEK(device.outputs[i]), PARTICLE_INTS, mark_of(i, ROLE_OUTPUT));
    }
    return c;
}

static void require_columns_to_keep_their_index(const columns *c) {
    OK(path_upload());
    OK(path_download());
    const columns device = PEEK(*DEVICE_STRUCT(columns, "columns"));
    for (int i = 0; i < c->count; i++) {
        const bool is_old = i < COUNT;
        REQUIRE(device_is_filled(PEEK(device.scratch[i]), PARTICLE_INTS,
                                 is_old ? mark_of(i, ROLE_SCRATCH) : 0));
        REQUIRE(is_filled(c->outputs[i], PARTICLE_INTS, is_old ? mark_of(i, ROLE_OUTPUT) : 0));
    }
    REQUIRE(!c->has_prelude || device_is_filled(device.prelude, PARTICLE_INTS, 0));
}

PATH_TEST(parallel_arrays_may_grow_and_shrink) {
    for (int change = 0; change < 4; change++) {
        columns *c = start_columns();
        c->count += change & 1 ? 2 : -2;
        if (change & 2) {
            MOVE(int *, c->scratch);
            MOVE(int *, c->outputs);
        }
        require_columns_to_keep_their_index(c);
        release_all();
    }
}

PATH_TEST(a_new_statement_in_front_takes_no_scratch_from_later_ones) {
    columns *c = start_columns();
    c->has_prelude = 1;
    MOVE(int *, c->scratch);
    require_columns_to_keep_their_index(c);
}
