/* A struct with one array in each role, and two containers of it. Each array is filled with a value
 * that tells its owner and its role, so that a test can see whose contents ended up where. */
#ifndef TESTS_PARTICLES_H
#define TESTS_PARTICLES_H

#include "support/device_memory.h"

typedef enum {
    ROLE_INPUT,
    ROLE_DATA,
    ROLE_OUTPUT,
    ROLE_SCRATCH,
    ROLES
} role;

typedef struct {
    int id, count;
    int *arrays[ROLES];
} particle;

DEVSYM_TYPE(particle, p) {
    DEVSYM_ARRAY(p->arrays[ROLE_INPUT], p->count, DEVSYM_INPUT);
    DEVSYM_ARRAY(p->arrays[ROLE_DATA], p->count);
    DEVSYM_ARRAY(p->arrays[ROLE_OUTPUT], p->count, DEVSYM_OUTPUT);
    DEVSYM_ARRAY(p->arrays[ROLE_SCRATCH], p->count, DEVSYM_SCRATCH);
}

typedef struct {
    particle *items;
    int count;
} particle_array;

DEVSYM_TYPE(particle_array, a) {
    DEVSYM_ARRAY_OF(particle, a->items, a->count);
}

typedef struct {
    particle **items;
    int count;
} particle_pointers;

DEVSYM_TYPE(particle_pointers, p) {
    DEVSYM_ARRAY(p->items, p->count);
    for (int i = 0; i < p->count; i++) {
        DEVSYM_CHILD(particle, p->items[i]);
    }
}

enum {
    PARTICLE_INTS = 1500, /* more than a page, and no multiple of one */
    NOT_DOWNLOADED = -1
};

/* What a kernel writes in the array of this role of the particle with this id. Never 0. */
static inline int mark_of(int id, int array_role) {
    return 10 * (id + 1) + array_role;
}

static inline particle *new_particle(int id, int count) {
    particle *p = NEW(particle, 1);
    p->id = id;
    p->count = count;
    p->arrays[ROLE_INPUT] = new_filled(count, mark_of(id, ROLE_INPUT));
    p->arrays[ROLE_DATA] = new_filled(count, NOT_DOWNLOADED);
    p->arrays[ROLE_OUTPUT] = new_filled(count, NOT_DOWNLOADED);
    p->arrays[ROLE_SCRATCH] = WILD(int);
    return p;
}

/* Particle i has the id i, and `step` more elements than the one before. */
static inline particle_array *new_particle_array(int count, int room, int step) {
    particle_array *array = NEW(particle_array, 1);
    array->items = NEW(particle, room);
    for (; array->count < count; array->count++) {
        array->items[array->count] =
            *new_particle(array->count, PARTICLE_INTS + step * array->count);
    }
    return array;
}

static inline void mark_on_device(particle *device) {
    const particle p = PEEK(*device);
    for (int r = ROLE_DATA; r < ROLES; r++) {
        fill_on_device(p.arrays[r], p.count, mark_of(p.id, r));
    }
}

/* Registers and uploads the array as "particles", and marks each of them. */
static inline void upload_and_mark(particle_array *array) {
    REGISTER_OBJECT("particles", particle_array, array);
    OK(devsym_upload_all(registry));
    particle *items = PEEK(DEVICE_STRUCT(particle_array, "particles")->items);
    for (int i = 0; i < array->count; i++) {
        mark_on_device(&items[i]);
    }
}

static inline particle *device_particle(int index) {
    return PEEK(DEVICE_STRUCT(particle_array, "particles")->items) + index;
}

static inline bool device_array_holds(particle *device, int array_role, int value) {
    const particle p = PEEK(*device);
    return device_is_filled(p.arrays[array_role], p.count, value);
}

/* Whether a host particle has what mark_on_device gave the particle with this id. */
static inline bool came_back_as(const particle *p, int id) {
    bool is_right = p->id == id && p->arrays[ROLE_SCRATCH] == WILD(int);
    for (int r = 0; r < ROLE_SCRATCH; r++) {
        is_right = is_right && is_filled(p->arrays[r], p->count, mark_of(id, r));
    }
    return is_right;
}

#endif
