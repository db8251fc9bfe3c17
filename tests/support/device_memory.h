/* Reads and writes at device addresses, in a kernel's place. A test that follows the device's own
 * pointers sees what a kernel would, whatever the library believes about them. */
#ifndef TESTS_DEVICE_MEMORY_H
#define TESTS_DEVICE_MEMORY_H

#include "support/cases.h"

/* The device address of a symbol's struct. Take its fields' addresses, but do not read them. */
#define DEVICE_STRUCT(T, name) ((T *)device_address(name, NULL))

/* The value of an lvalue in device memory, and an assignment to one. */
#define PEEK(lvalue) (*FETCH(__typeof__(lvalue), &(lvalue), 1))
#define POKE(lvalue, value)                                         \
    do {                                                            \
        __typeof__(lvalue) new_value = (value);                     \
        test_write_device(&(lvalue), &new_value, sizeof new_value); \
    } while (0)

/* Exchanges two lvalues, in device memory and in host memory. */
#define SWAP_ON_DEVICE(a, b)                \
    do {                                    \
        __typeof__(a) value_of_a = PEEK(a); \
        POKE(a, PEEK(b));                   \
        POKE(b, value_of_a);                \
    } while (0)
#define SWAP_ON_HOST(a, b)              \
    do {                                \
        __typeof__(a) value_of_a = (a); \
        (a) = (b);                      \
        (b) = value_of_a;               \
    } while (0)

static inline int *fill(int *values, int count, int value) {
    for (int i = 0; i < count; i++) {
        values[i] = value;
    }
    return values;
}

static inline int *new_filled(int count, int value) {
    return fill(NEW(int, count), count, value);
}

static inline void fill_on_device(int *device, int count, int value) {
    int *values = (int *)malloc(sizeof(int) * count + 1);
    REQUIRE(values);
    test_write_device(device, fill(values, count, value), sizeof(int) * count);
    free(values);
}

static inline bool device_is_filled(const int *device, int count, int value) {
    int *values = (int *)malloc(sizeof(int) * count + 1);
    REQUIRE(values);
    test_read_device(values, device, sizeof(int) * count);
    const bool is_right = is_filled(values, count, value);
    free(values);
    return is_right;
}

/* A copy of host memory as it is now, to show later that a call wrote none of it. */
#define REMEMBER(pointer, count) remember(pointer, sizeof *(pointer) * (size_t)(count))
#define IS_AS_REMEMBERED(pointer, count, remembered) \
    (memcmp((const char *)(pointer), remembered, sizeof *(pointer) * (size_t)(count)) == 0)

static inline const char *remember(const void *host, size_t size_bytes) {
    return (const char *)memcpy(NEW(char, size_bytes), host, size_bytes);
}

#endif
