/* The two-symbol program's globals. CUDA loads a file's module when it is first used, so they are
 * kept apart from the thousand others. */
#include "transfers/movers/mover.h"

#include <devsym/kernel.h>

DEVSYM_GLOBAL(word_array, cold_0);
DEVSYM_GLOBAL(word_array, cold_1);

static __device__ unsigned cold_right_words;

static __global__ void count_right_words(uint32_t key) {
    const word_array array = blockIdx.x == 0 ? cold_0 : cold_1;
    for (size_t i = threadIdx.x; i < array.count; i += blockDim.x) {
        atomicAdd(&cold_right_words, array.data[i] == WORD_AT(key, blockIdx.x, i) ? 1u : 0u);
    }
}

const void *cold_symbol(void) {
    return &cold_0;
}

bool check_cold_globals(const workload *w) {
    unsigned right_words = 0;
    CUDA(cudaMemcpyToSymbol(cold_right_words, &right_words, sizeof right_words));
    count_right_words<<<2, 256>>>(w->host_key);
    CUDA(cudaGetLastError());
    CUDA(cudaMemcpyFromSymbol(&right_words, cold_right_words, sizeof right_words));
    return right_words == 2 * w->block_words;
}
