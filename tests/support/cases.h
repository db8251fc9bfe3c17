/* What the tests of blocking transfers share: one simple type, and ways to see the device. */
#ifndef TESTS_CASES_H
#define TESTS_CASES_H

#include "support/harness.h"

typedef struct {
    int *data;
    int count;
} int_array;

DEVSYM_TYPE(int_array, a) {
    DEVSYM_ARRAY(a->data, a->count);
}

typedef struct {
    int rows;
    int *length;
    int **row;
} ragged;

DEVSYM_TYPE(ragged, t) {
    DEVSYM_ARRAY(t->length, t->rows);
    DEVSYM_ARRAY(t->row, t->rows);
    for (int i = 0; i < t->rows; i++) {
        DEVSYM_ARRAY(t->row[i], t->length[i]);
    }
}

enum {
    SMALL_SIZE = 37,
    LARGE_SIZE = 300007,
    LEAST_STAGING_BYTES = 256 << 10
};

static inline void reopen_with(uint32_t flags, size_t staging_bytes) {
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.flags = flags;
    options.staging_bytes = staging_bytes;
    reopen_registry(&options);
}

/* SIZED_TEST(name) { ... } sees a size `n`, and runs three ways: small, small with copies alone,
 * and far larger than staging, where a download cannot hold everything that it must check. */
#define SIZED_TEST(name)                         \
    static void name##_sized(int n);             \
    TEST(name) {                                 \
        name##_sized(SMALL_SIZE);                \
    }                                            \
    TEST(name##_by_copies) {                     \
        reopen_with(DEVSYM_FLAG_COPIES_ONLY, 0); \
        name##_sized(SMALL_SIZE);                \
    }                                            \
    TEST(name##_past_staging) {                  \
        reopen_with(0, LEAST_STAGING_BYTES);     \
        name##_sized(LARGE_SIZE);                \
    }                                            \
    static void name##_sized(int n)

#define REGISTER(name, T, host) OK(devsym_register(registry, name, DEVSYM_TYPE_OF(T), host))
#define REGISTER_OBJECT(name, T, host) \
    OK(devsym_register_object(registry, name, DEVSYM_TYPE_OF(T), host))

static inline void release_all(void) {
    OK(devsym_release_list(registry, NULL, 0));
}

#define REQUIRE_PAYLOADS(count, bytes)                             \
    do {                                                           \
        ck_assert_uint_eq(STAT(PAYLOADS), (uint64_t)(count));      \
        ck_assert_uint_eq(STAT(PAYLOAD_BYTES), (uint64_t)(bytes)); \
    } while (0)

/* first, first + 1, ... */
static inline int *new_sequence(int count, int first) {
    int *values = NEW(int, count);
    for (int i = 0; i < count; i++) {
        values[i] = first + i;
    }
    return values;
}

static inline bool is_sequence(const int *values, int count, int first) {
    for (int i = 0; i < count; i++) {
        if (values[i] != first + i) {
            return false;
        }
    }
    return true;
}

static inline bool is_filled(const int *values, int count, int value) {
    for (int i = 0; i < count; i++) {
        if (values[i] != value) {
            return false;
        }
    }
    return true;
}

static inline int_array *new_slice(int *data, int count) {
    int_array *array = NEW(int_array, 1);
    array->data = data;
    array->count = count;
    return array;
}

static inline int_array *new_array(int count, int first) {
    return new_slice(new_sequence(count, first), count);
}

enum {
    ROW_STRIDE = 4
};

/* Row i has 1 to 3 elements, counting up from i * ROW_STRIDE. No two rows touch. */
static inline ragged *new_ragged(int rows) {
    ragged *table = NEW(ragged, 1);
    int *cells = new_sequence(rows * ROW_STRIDE, 0);
    table->rows = rows;
    table->length = NEW(int, rows);
    table->row = NEW(int *, rows);
    for (int i = 0; i < rows; i++) {
        table->length[i] = 1 + i % 3;
        table->row[i] = cells + (size_t)i * ROW_STRIDE;
    }
    return table;
}

/* A pointer that faults if anything follows it. */
#define WILD(T) ((T *)(uintptr_t)0x5A5A5A5A5A00)

static inline void *device_address(const char *name, const void *host) {
    void *device = NULL;
    OK(devsym_device_pointer(registry, name, host, &device));
    return device;
}

static inline void *fetch(const void *device, size_t size_bytes) {
    void *bytes = test_allocate(size_bytes, 16);
    test_read_device(bytes, device, size_bytes);
    return bytes;
}

/* A host copy of `count` elements at a device address. */
#define FETCH(T, device, count) ((T *)fetch(device, sizeof(T) * (size_t)(count)))

/* The device's value of a host lvalue in symbol `name`, and a kernel's assignment to it. */
#define ON_DEVICE(name, lvalue) (*FETCH(__typeof__(lvalue), device_address(name, &(lvalue)), 1))
#define SET_ON_DEVICE(name, lvalue, value)                                                \
    do {                                                                                  \
        __typeof__(lvalue) new_value = (value);                                           \
        test_write_device(device_address(name, &(lvalue)), &new_value, sizeof new_value); \
    } while (0)

/* Whether the device's array is first, first + 1, ... It asks only the device where that is. */
static inline bool device_has_sequence(const char *name, int count, int first) {
    const int_array *array = FETCH(int_array, device_address(name, NULL), 1);
    return array->count == count && is_sequence(FETCH(int, array->data, count), count, first);
}

/* Adds to `count` ints at a device address, as a kernel would. */
static inline void add_on_device(void *device, int count, int amount) {
    int *values = FETCH(int, device, count);
    for (int i = 0; i < count; i++) {
        values[i] += amount;
    }
    test_write_device(device, values, sizeof(int) * count);
}

#endif
