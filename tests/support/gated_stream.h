/* A stream that a test can hold shut, and small kernels to queue in it. While the gate is shut,
 * work that lacks a dependency runs too early, and a call that waits for the stream cannot return
 * until the gate gives up, which open_gate reports. No outcome depends on being fast. */
#ifndef TESTS_GATED_STREAM_H
#define TESTS_GATED_STREAM_H

#include "support/harness.h"

#ifdef __cplusplus
extern "C" {
#endif

/* compute-sanitizer waits for kernels where CUDA would not, so it has to skip these. */
#define GATED_TEST SLOW_TEST

typedef struct {
    uint32_t *data;
    int count;
} stream_words;

DEVSYM_TYPE(stream_words, words) {
    DEVSYM_ARRAY(words->data, words->count);
}

/* Lasts as long as the test. */
stream_words new_stream_words(int count, uint32_t seed);
void fill_stream_words(const stream_words *words, uint32_t seed);

/* Depends on the count, and on each word and its place. 0 for an empty array. */
uint64_t stream_words_checksum(const stream_words *words);

/* The checksum after fill_stream_words(seed), or after queue_add has brought a seed up to this. */
uint64_t seed_checksum(int count, uint32_t seed);

typedef struct {
    devsym_stream stream;
    struct gate_state *state;
} gated_stream;

/* Creating and destroying may wait for all kernels: do neither while a gate is shut. */
gated_stream gated_stream_create(void);
gated_stream gated_default_stream(void);
void gated_stream_destroy(gated_stream);

/* Waits for the stream, then queues a kernel that runs until open_gate, or gives up in seconds. */
void shut_gate(gated_stream);

/* Gives misordered work time to run, fails the test if the gate gave up, and opens it. */
void open_gate(gated_stream);

/* For calls that are meant to block: queues a kernel that takes 30 ms. */
void queue_delay(gated_stream);

/* Kernels on the struct at the device address `words`. At most 64 may be pending. */
void queue_add(gated_stream, stream_words *words, uint32_t amount);
void queue_set_count(gated_stream, stream_words *words, int count);
void queue_set_data(gated_stream, stream_words *words, uintptr_t address);

/* The result is there once the stream has been synchronised. */
const uint64_t *queue_checksum(gated_stream, stream_words *words);

/* Queues a checksum and waits for it. */
uint64_t device_checksum(gated_stream, stream_words *words);

/* Where a global is on the device, found without devsym's help. */
#define DEVICE_WORDS(global) device_words_at(&(global))
stream_words *device_words_at(stream_words *global);

#ifdef __cplusplus
}
#endif

#endif
