/* The kernels that transfers use. They share one image, so that one load gets them all. */
#include "kernels/move.h"
#include "kernels/scratch.h"

constexpr unsigned warp_threads = 32;

/* Loads a whole batch before storing any of it: over PCIe, a load takes a microsecond. */
template <class Word>
static __device__ void copy_words(uint64_t to, uint64_t from, unsigned count, unsigned lane) {
    constexpr unsigned batch = 8;
    for (unsigned first = lane; first < count; first += batch * warp_threads) {
        Word words[batch] = {};
#pragma unroll
        for (unsigned i = 0; i < batch; i++) {
            if (from && first + i * warp_threads < count) {
                words[i] = reinterpret_cast<const Word *>(from)[first + i * warp_threads];
            }
        }
#pragma unroll
        for (unsigned i = 0; i < batch; i++) {
            if (first + i * warp_threads < count) {
                reinterpret_cast<Word *>(to)[first + i * warp_threads] = words[i];
            }
        }
    }
}

/* `to` and `from` are equal modulo the word size. The ends go byte by byte. */
template <class Word> static __device__ void copy_bytes(const devsym__move &move, unsigned lane) {
    const unsigned size = (unsigned)move.size_bytes;
    const unsigned head = min(size, (unsigned)(-move.to % sizeof(Word)));
    const unsigned words = (size - head) / sizeof(Word);
    const unsigned tail = head + words * sizeof(Word);
    copy_words<Word>(move.to + head, move.from ? move.from + head : 0, words, lane);
    const unsigned byte = lane < head ? lane : tail + lane - head;
    if (byte < size) {
        reinterpret_cast<char *>(move.to)[byte] =
            move.from ? reinterpret_cast<const char *>(move.from)[byte] : 0;
    }
}

extern "C" __global__ void __launch_bounds__(DEVSYM__MOVE_THREADS)
    devsym__move_all(const __grid_constant__ devsym__move_arguments arguments) {
    const uint64_t index = ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x) / warp_threads;
    if (index >= arguments.count) {
        return;
    }
    const devsym__move move = arguments.table ? arguments.table[index] : arguments.moves[index];
    const unsigned lane = threadIdx.x % warp_threads;
    const uint64_t skew = move.from ? move.to - move.from : 0;
    if (skew % sizeof(uint4) == 0) {
        copy_bytes<uint4>(move, lane);
    } else if (skew % sizeof(unsigned) == 0) {
        copy_bytes<unsigned>(move, lane);
    } else {
        copy_bytes<char>(move, lane);
    }
}

extern "C" __global__ void __launch_bounds__(DEVSYM__SCRATCH_THREADS)
    devsym__resolve_slots(const __grid_constant__ devsym__scratch_arguments table) {
    bool has_moved = false;
    for (uint32_t i = threadIdx.x; i < table.count; i += blockDim.x) {
        has_moved |= devsym__find_source(&table, i);
    }
    has_moved = __syncthreads_or(has_moved);
    if (threadIdx.x == 0) {
        *table.swap_count = 0;
        if (has_moved) {
            devsym__assign_blocks(&table);
        }
    }
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < table.count; i += blockDim.x) {
        devsym__set_value(&table, i);
    }
}

template <class Word> static __device__ void exchange(uint64_t first, uint64_t second) {
    const Word held = *reinterpret_cast<Word *>(first);
    *reinterpret_cast<Word *>(first) = *reinterpret_cast<Word *>(second);
    *reinterpret_cast<Word *>(second) = held;
}

/* A thread has the same offsets in every swap, so swaps that share a block stay in order. */
extern "C" __global__ void __launch_bounds__(DEVSYM__SCRATCH_THREADS)
    devsym__swap_blocks(const __grid_constant__ devsym__scratch_arguments table) {
    __shared__ uint64_t count;
    if (threadIdx.x == 0) {
        count = *table.swap_count;
    }
    __syncthreads();
    const uint64_t first = ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x) * sizeof(uint4);
    const uint64_t stride = (uint64_t)gridDim.x * blockDim.x * sizeof(uint4);
    for (uint64_t i = 0; i < count; i++) {
        const devsym__scratch_swap swap = table.swaps[i];
        for (uint64_t at = first; at < swap.size_bytes; at += stride) {
            const uint64_t end = min(at + sizeof(uint4), swap.size_bytes);
            if ((swap.first | swap.second | end) % sizeof(uint4) == 0) {
                exchange<uint4>(swap.first + at, swap.second + at);
                continue;
            }
            for (uint64_t byte = at; byte < end; byte++) {
                exchange<char>(swap.first + byte, swap.second + byte);
            }
        }
    }
}
