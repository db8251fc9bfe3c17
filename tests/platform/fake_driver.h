/* A stand-in for libcuda.so.1 with one device, whose memory is the heap. Work is done at once, and
 * no code loads. It follows the driver's documents where devsym depends on them. */
#ifndef TESTS_FAKE_DRIVER_H
#define TESTS_FAKE_DRIVER_H

#include <stdbool.h>
#include <stdint.h>

/* A context's handle is its address. So is that of its one stream. */
typedef struct {
    unsigned long long id;
    unsigned flags;
    int synchronizations, frees; /* made while it was current */
} fake_context;

extern struct fake_driver {
    fake_context primary, green, other;
    fake_context *stack[8]; /* `stack[depth]` is current */
    int depth;
    int allocations;      /* of device memory, live */
    int copies;           /* so far */
    unsigned event_flags; /* of the last event made */
    uint64_t pinned_start, pinned_bytes;
    bool is_pinned_read_only, is_in_host_function, is_blocking_stream_capturing;
} fake;

#endif
