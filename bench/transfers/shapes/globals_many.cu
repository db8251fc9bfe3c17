/* The benchmark's globals, and the kernels that check what arrived by reading through them. */
#include "transfers/movers/mover.h"

#include <devsym/kernel.h>

/* clang-format off */
#define TEN(X, p) X(p##0) X(p##1) X(p##2) X(p##3) X(p##4) X(p##5) X(p##6) X(p##7) X(p##8) X(p##9)
#define HUNDRED(X, p)                                                \
    TEN(X, p##0) TEN(X, p##1) TEN(X, p##2) TEN(X, p##3) TEN(X, p##4) \
    TEN(X, p##5) TEN(X, p##6) TEN(X, p##7) TEN(X, p##8) TEN(X, p##9)
#define THOUSAND(X, p)                                                                   \
    HUNDRED(X, p##0) HUNDRED(X, p##1) HUNDRED(X, p##2) HUNDRED(X, p##3) HUNDRED(X, p##4) \
    HUNDRED(X, p##5) HUNDRED(X, p##6) HUNDRED(X, p##7) HUNDRED(X, p##8) HUNDRED(X, p##9)
/* clang-format on */

#define DEFINE_ARRAY(name) DEVSYM_GLOBAL(word_array, name);
#define ADDRESS_OF(name) &name,

THOUSAND(DEFINE_ARRAY, array_)
DEVSYM_GLOBAL(ragged, table_global);
DEVSYM_GLOBAL(linked_list, list_global);
DEVSYM_GLOBAL(mesh, mesh_global);

static __device__ word_array *array_addresses[MAX_ARRAYS] = {THOUSAND(ADDRESS_OF, array_)};

const void *root_symbol(shape_kind kind, size_t index) {
    static const void *const array_symbols[MAX_ARRAYS] = {THOUSAND(ADDRESS_OF, array_)};
    if (kind == SHAPE_ARRAYS) {
        return array_symbols[index];
    }
    return kind == SHAPE_ROWS ? (const void *)&table_global : (const void *)&list_global;
}

const void *mesh_symbol(void) {
    return &mesh_global;
}

namespace {

constexpr unsigned block_threads = 256, max_blocks = 1024, max_stretches = 64;

struct key_change {
    uint32_t expected, next;
};

struct tally {
    unsigned long long right_words, faults;
};

/* Stretch i has the nodes from first_index[i] to just before first_index[i + 1]. */
struct list_stretches {
    list_node *start[max_stretches + 1];
    size_t first_index[max_stretches + 1];
};

__device__ tally device_tally;

__device__ void check_word(tally &seen, uint32_t &word, key_change keys, size_t block, size_t i) {
    const bool is_right = word == WORD_AT(keys.expected, block, i);
    seen.right_words += is_right;
    seen.faults += !is_right;
    word = WORD_AT(keys.next, block, i);
}

__device__ void report(tally seen) {
    if (seen.right_words) {
        atomicAdd(&device_tally.right_words, seen.right_words);
    }
    if (seen.faults) {
        atomicAdd(&device_tally.faults, seen.faults);
    }
}

/* blockIdx.y picks the global. */
__global__ void check_arrays(key_change keys) {
    const word_array array = *array_addresses[blockIdx.y];
    const size_t stride = (size_t)gridDim.x * blockDim.x;
    tally seen = {0, 0};
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < array.count; i += stride) {
        check_word(seen, array.data[i], keys, blockIdx.y, i);
    }
    report(seen);
}

__global__ void check_rows(key_change keys) {
    const ragged table = table_global;
    tally seen = {0, 0};
    for (int row = (int)blockIdx.x; row < table.rows; row += (int)gridDim.x) {
        for (int i = (int)threadIdx.x; i < table.length[row]; i += (int)blockDim.x) {
            check_word(seen, table.row[row][i], keys, (size_t)row, (size_t)i);
        }
    }
    report(seen);
}

/* One block for each stretch, and one thread for each word of a node. */
__global__ void check_list(key_change keys, list_stretches stretches) {
    const unsigned stretch = blockIdx.x;
    list_node *node = stretch == 0 ? list_global.head : stretches.start[stretch];
    tally seen = {0, 0};
    for (size_t i = stretches.first_index[stretch]; node && i < stretches.first_index[stretch + 1];
         i++) {
        check_word(seen, node->words[threadIdx.x], keys, i, threadIdx.x);
        node = node->next;
    }
    seen.faults += node != stretches.start[stretch + 1];
    report(seen);
}

unsigned at_most(size_t count, unsigned limit) {
    return count < limit ? (unsigned)count : limit;
}

} // namespace

bool check_globals(workload *w, uint32_t next_key, void *(*locate_node)(workload *, size_t)) {
    const size_t count = w->shape.block_count;
    const key_change keys = {w->device_key, next_key};
    tally total = {0, 0};
    CUDA(cudaMemcpyToSymbol(device_tally, &total, sizeof total));
    if (w->shape.kind == SHAPE_ARRAYS) {
        const dim3 blocks(at_most(w->block_words / block_threads + 1, max_blocks), (unsigned)count);
        check_arrays<<<blocks, block_threads>>>(keys);
    } else if (w->shape.kind == SHAPE_ROWS) {
        check_rows<<<at_most(count, max_blocks), 64>>>(keys);
    } else {
        const unsigned stretch_count = at_most(count, max_stretches);
        list_stretches stretches = {};
        for (unsigned i = 1; i <= stretch_count; i++) {
            const size_t first = count * i / stretch_count;
            stretches.first_index[i] = first;
            stretches.start[i] = first < count ? (list_node *)locate_node(w, first) : NULL;
        }
        check_list<<<stretch_count, NODE_WORDS>>>(keys, stretches);
    }
    CUDA(cudaGetLastError());
    CUDA(cudaMemcpyFromSymbol(&total, device_tally, sizeof total));
    return total.faults == 0 && total.right_words == count * w->block_words;
}
