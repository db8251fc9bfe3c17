/* Builds the scene, and walks it on the host and on the device. */
#include "faults/scene.h"

DEVSYM_GLOBAL(model, sweep_model);
DEVSYM_CONSTANT(model, sweep_peer);
DEVSYM_GLOBAL(devsym_array_i32, sweep_left);

enum {
    ARENA_BYTES = 1 << 20,
    ARRAY_COUNT = 100,
    PACKET_CAPACITY = 16
};

scene_roots scene;
static uint64_t arena[ARENA_BYTES / sizeof(uint64_t)];
static size_t arena_words;

static void *take(size_t size_bytes) {
    const size_t words = size_bytes / sizeof *arena + 2;
    REQUIRE(arena_words + words <= sizeof arena / sizeof *arena);
    arena_words += words;
    return memset(arena + arena_words - words, 0, words * sizeof *arena);
}
#define TAKE(T, count) ((T *)take(sizeof(T) * (size_t)(count)))

int *new_numbers(int count) {
    int *numbers = TAKE(int, count);
    for (int i = 0; i < count; i++) {
        numbers[i] = (int)arena_words + i;
    }
    return numbers;
}

int scene_interruptions;

int value_count(const model *m) {
    __atomic_add_fetch(&scene_interruptions, 1, __ATOMIC_SEQ_CST);
    const int count = m->rows ? ((const volatile int *)m->offsets)[m->rows / 2] : 0;
    __atomic_sub_fetch(&scene_interruptions, 1, __ATOMIC_SEQ_CST);
    return count;
}

static void build_model(model *m, int rows) {
    m->rows = rows;
    m->table = new_numbers(rows);
    m->offsets = new_numbers(rows + 1);
    m->offsets[rows / 2] = rows;
    m->values = new_numbers(rows);
    m->cursor = m->values + 3;
    m->results = new_numbers(rows);
    m->scratch_count = rows;
    m->items = TAKE(item, ITEM_CAPACITY);
    m->item_count = ITEM_CAPACITY - 2;
    for (int i = 0; i < m->item_count; i++) {
        m->items[i].ids = new_numbers(ID_CAPACITY);
        m->items[i].count = i % ID_CAPACITY;
        m->items[i].work_count = i % 4 == 1 ? 2 : 0;
        m->items[i].found = new_numbers(m->items[i].work_count);
    }
    m->width = 3;
    for (int i = 0; i < CELLS; i++) {
        cell *first = TAKE(cell, 1);
        first->values = new_numbers(m->width);
        first->next = m->cells;
        m->cells = first;
    }
    m->label = (char *)memcpy(take(8), "a label", 8);
    m->handle = m;
}

static void *address_of(const devsym__global *global) {
    void *address = NULL;
    REQUIRE(global->locate(&address) == 0);
    return address;
}

void build_scene(int rows) {
    arena_words = 0;
    scene.main = TAKE(model, 1);
    build_model(scene.main, rows);
    scene.peer = TAKE(model, 1);
    scene.peer->peer = scene.main;
    scene.peer->cells = scene.main->cells;
    scene.peer->width = scene.main->width;
    scene.left = TAKE(devsym_array_i32, 1);
    scene.right = TAKE(devsym_const_array_i32, 1);
    scene.left->data = new_numbers(ARRAY_COUNT);
    scene.right->data = new_numbers(ARRAY_COUNT);
    scene.left->count = scene.right->count = ARRAY_COUNT;
    scene.message = (packet *)new_numbers(1 + PACKET_CAPACITY);
    scene.message->count = PACKET_CAPACITY / 2;

    const void *zeros = TAKE(model, 1);
    test_write_device(address_of(&devsym__global_sweep_model), zeros, sizeof(model));
    test_write_device(address_of(&devsym__global_sweep_peer), zeros, sizeof(model));
    test_write_device(address_of(&devsym__global_sweep_left), zeros, sizeof(devsym_array_i32));
}

void register_scene(void) {
    OK(devsym_register(registry, "sweep_model", DEVSYM_TYPE_OF(model), scene.main));
    OK(devsym_register(registry, "sweep_peer", DEVSYM_TYPE_OF(model), scene.peer));
    OK(devsym_register(registry, "sweep_left", DEVSYM_TYPE_OF(devsym_array_i32), scene.left));
    OK(devsym_register_object(registry, "right", DEVSYM_TYPE_OF(devsym_const_array_i32),
                              scene.right));
    OK(devsym_register_object(registry, "packet", DEVSYM_TYPE_OF(packet), scene.message));
}

static uint64_t mix(uint64_t digest, uint64_t word) {
    digest = (digest ^ word) * 0x9E3779B97F4A7C15u;
    return digest ^ digest >> 29;
}

/* Not instrumented: under a sanitizer, this loop would take most of the sweep's time. */
__attribute__((no_sanitize("address", "undefined"))) uint64_t
digest_of_bytes(uint64_t digest, const void *bytes, size_t size_bytes) {
    uint64_t sum = 0, weighted_sum = size_bytes;
    for (size_t done = 0; done + sizeof(uint64_t) <= size_bytes; done += sizeof(uint64_t)) {
        uint64_t word;
        __builtin_memcpy(&word, (const char *)bytes + done, sizeof word);
        sum += word;
        weighted_sum += sum;
    }
    uint64_t rest = 0;
    memcpy(&rest, (const char *)bytes + size_bytes / sizeof rest * sizeof rest,
           size_bytes % sizeof rest);
    return mix(mix(mix(digest, sum), weighted_sum), rest);
}

/* Follows the pointers itself, so it sees what a kernel would see. */
typedef struct {
    bool is_on_device;
    scene_state state;
} walker;

static void *read_bytes(walker *self, void *copy, const void *address, size_t size_bytes) {
    self->state.addresses = mix(self->state.addresses, (uint64_t)address);
    if (size_bytes > 0 && self->is_on_device) {
        test_read_device(copy, address, size_bytes);
    } else if (size_bytes > 0) {
        memcpy(copy, address, size_bytes);
    }
    return copy;
}

/* The result lasts until the next call. */
static const int *walk_ints(walker *self, uint64_t *digest, const int *address, int64_t count) {
    static int copy[ARENA_BYTES / sizeof(int)];
    const size_t size_bytes = (size_t)count * sizeof(int);
    REQUIRE(size_bytes <= sizeof copy);
    *digest = digest_of_bytes(*digest, read_bytes(self, copy, address, size_bytes), size_bytes);
    return copy;
}

static void walk_model(walker *self, const model *address) {
    uint64_t *sent = &self->state.sent;
    model m;
    read_bytes(self, &m, address, sizeof m);
    *sent = mix(mix(*sent, (uint64_t)(m.cursor ? m.cursor - m.values : -1)), m.peer != NULL);
    if (m.rows) {
        walk_ints(self, sent, m.table, m.rows);
        walk_ints(self, sent, m.values, walk_ints(self, sent, m.offsets, m.rows + 1)[m.rows / 2]);
        walk_ints(self, sent, (const int *)m.label, m.label ? 2 : 0);
        walk_ints(self, &self->state.kept, m.results, m.rows);
        walk_ints(self, &self->state.kept, m.scratch, self->is_on_device ? m.scratch_count : 0);
        walk_ints(self, &self->state.kept, m.spare, self->is_on_device ? m.rows : 0);
    }
    item items[ITEM_CAPACITY] = {{NULL, NULL, NULL, 0, 0}};
    read_bytes(self, items, m.items, (size_t)m.item_count * sizeof *items);
    for (int i = 0; i < m.item_count; i++) {
        walk_ints(self, sent, items[i].ids, items[i].count);
        walk_ints(self, &self->state.kept, items[i].found, items[i].work_count);
        walk_ints(self, &self->state.kept, items[i].work,
                  self->is_on_device ? items[i].work_count : 0);
    }
    for (cell current = {m.cells, NULL}; current.next;) {
        read_bytes(self, &current, current.next, sizeof current);
        walk_ints(self, sent, current.values, m.width);
    }
}

static void walk_array(walker *self, const void *address) {
    devsym_array_i32 array;
    read_bytes(self, &array, address, sizeof array);
    walk_ints(self, &self->state.sent, array.data, array.count);
}

static void walk_packet(walker *self, const void *address) {
    const int count = walk_ints(self, &self->state.sent, (const int *)address, 1)[0];
    walk_ints(self, &self->state.sent, (const int *)address + 1, count);
}

static walker new_walker(bool is_on_device) {
    const walker fresh = {is_on_device, {0, 0, 0, 0, false}};
    return fresh;
}

/* NULL unless the symbol is uploaded. */
static void *find_struct(walker *self, const char *name) {
    void *address = NULL;
    if (registry && devsym_device_pointer(registry, name, NULL, &address) == DEVSYM_ERROR_STATE) {
        self->state.has_stale_symbol |= strstr(devsym_error_message(), "stale") != NULL;
    }
    return address;
}

scene_state observe_scene(void) {
    walker self = new_walker(true);
    self.state.host = digest_of_bytes(0, arena, arena_words * sizeof *arena);
    const void *right = find_struct(&self, "right"), *message = find_struct(&self, "packet");
    find_struct(&self, "sweep_model");
    find_struct(&self, "sweep_peer");
    find_struct(&self, "sweep_left");
    find_struct(&self, "extra");
    if (self.state.has_stale_symbol) {
        return self.state;
    }
    walk_model(&self, (const model *)address_of(&devsym__global_sweep_model));
    walk_model(&self, (const model *)address_of(&devsym__global_sweep_peer));
    walk_array(&self, address_of(&devsym__global_sweep_left));
    if (right) {
        walk_array(&self, right);
    }
    if (message) {
        walk_packet(&self, message);
    }
    return self.state;
}

uint64_t digest_of_host(void) {
    walker self = new_walker(false);
    walk_model(&self, scene.main);
    walk_model(&self, scene.peer);
    walk_array(&self, scene.left);
    walk_array(&self, scene.right);
    walk_packet(&self, scene.message);
    return self.state.sent;
}

uint64_t digest_of_model(const model *m, bool is_on_device) {
    walker self = new_walker(is_on_device);
    walk_model(&self, m);
    return mix(self.state.sent, self.state.kept);
}
