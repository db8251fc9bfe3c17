/* Plays another framework: it owns device memory, lends it out, and counts what comes back. */
#ifndef TESTS_PRODUCER_H
#define TESTS_PRODUCER_H

#include "interop/dlpack_abi.h"
#include "support/harness.h"

#include <devsym/interop.h>

#ifdef __CUDACC__
#define OWN_DEVICE kDLCUDA
#else
#define OWN_DEVICE kDLCPU
#endif

/* Lasts as long as the test. Its memory holds 0, 1, 2 and so on, and is freed when it comes back,
 * so that a sanitizer sees any later use. */
typedef struct {
    float *data;
    int returns;
    int64_t extents[8], strides[8];
    struct DLManagedTensorVersioned versioned;
    struct DLManagedTensor legacy;
} loan;

static inline void take_back(void *owner) {
    loan *lent = (loan *)owner;
#ifdef __CUDACC__
    REQUIRE(cudaFree(lent->data) == cudaSuccess);
#else
    free(lent->data);
#endif
    lent->data = NULL;
    lent->returns++;
}

static inline void delete_versioned_loan(struct DLManagedTensorVersioned *tensor) {
    take_back(tensor->manager_ctx);
}

static inline void delete_legacy_loan(struct DLManagedTensor *tensor) {
    take_back(tensor->manager_ctx);
}

/* Both tensors start as dense, of rank 1, and share their extents and strides. */
static inline loan *lend(int count) {
    loan *lent = NEW(loan, 1);
    float *numbers = NEW(float, count);
    for (int i = 0; i < count; i++) {
        numbers[i] = (float)i;
    }
#ifdef __CUDACC__
    REQUIRE(cudaMalloc(&lent->data, count * sizeof(float)) == cudaSuccess);
#else
    lent->data = (float *)malloc(count * sizeof(float));
#endif
    test_write_device(lent->data, numbers, count * sizeof(float));
    lent->extents[0] = count;
    lent->strides[0] = 1;
    const DLTensor tensor = {lent->data,    {OWN_DEVICE, 0}, 1, {kDLFloat, 32, 1},
                             lent->extents, lent->strides,   0};
    const struct DLManagedTensorVersioned versioned = {
        {1, 0}, lent, delete_versioned_loan, 0, tensor};
    const struct DLManagedTensor legacy = {tensor, lent, delete_legacy_loan};
    lent->versioned = versioned;
    lent->legacy = legacy;
    return lent;
}

static inline float float_on_device(const void *data, int64_t index) {
    float value;
    test_read_device(&value, (const float *)data + index, sizeof value);
    return value;
}

#endif
