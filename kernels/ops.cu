#include "kernels/ops_walk.h"

#include <type_traits>

/* Arithmetic takes at most four elements at a time, which keeps the code for narrow types small. */
template <class T, bool is_arithmetic>
constexpr int word_elements = is_arithmetic && sizeof(T) < 4 ? 4 : 16 / sizeof(T);

template <class T, int count> struct alignas(count * sizeof(T)) word_of { T at[count]; };

static __device__ int64_t thread_number() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ int64_t thread_count() {
    return (int64_t)gridDim.x * blockDim.x;
}

/* What an operation does to its operands, so that nothing moves more often than it must. */
template <bool reads_target, bool writes_target, bool reads_source> struct traffic {
    template <class T> static constexpr int width = word_elements<T, reads_target>;

    /* Calls visit(target, source) for the elements of the first `count` of `batch` words, which lie
     * a step apart. All are loaded before any is stored, which keeps the memory busy. */
    template <int batch, class Word, class Visit>
    static __device__ void visit_words(Word *target, int64_t target_step, const Word *source,
                                       int64_t source_step, int count, Visit visit) {
        Word to[batch] = {}, from[batch] = {};
#pragma unroll
        for (int k = 0; k < batch; k++) {
            if (reads_target && k < count) {
                to[k] = target[k * target_step];
            }
            if (reads_source && k < count) {
                from[k] = source[k * source_step];
            }
        }
#pragma unroll
        for (int k = 0; k < batch; k++) {
            if (k < count) {
#pragma unroll
                for (size_t e = 0; e < sizeof(Word) / sizeof *to->at; e++) {
                    visit(to[k].at[e], from[k].at[e]);
                }
                if (writes_target) {
                    target[k * target_step] = to[k];
                }
            }
        }
    }
};

/* Dense operands that are aligned alike move in whole words, and only their ends one by one. The
 * blocks take turns with runs of words. */
template <class Traffic, class T, class Visit>
static __device__ void visit_dense(T *target, const T *source, int64_t count, Visit visit) {
    constexpr int width = Traffic::template width<T>, batch = 4, step = DEVSYM__OPS_THREADS;
    using word = word_of<T, width>;
    const int64_t head = min(count, (int64_t)(-(uintptr_t)target % sizeof(word) / sizeof(T)));
    const int64_t words = (count - head) / width, in_words = words * width;
#pragma unroll 1
    for (int64_t i = (int64_t)blockIdx.x * batch * step + threadIdx.x; i < words;
         i += batch * thread_count()) {
        const int own_words = min((int64_t)batch, (words - i - 1) / step + 1);
        Traffic::template visit_words<batch>((word *)(target + head) + i, step,
                                             (const word *)(source + head) + i, step, own_words,
                                             visit);
    }
    const int64_t thread = thread_number();
    if (thread < count - in_words) {
        const int64_t i = thread < head ? thread : thread + in_words;
        Traffic::template visit_words<1>((word_of<T, 1> *)target + i, 0,
                                         (const word_of<T, 1> *)source + i, 0, 1, visit);
    }
}

/* Where a thread's elements start in the two operands, and how many there are. */
struct share {
    int64_t offsets[2];
    int count;
};

/* A team of threads takes turns along each line of the first axis. Out of line, because every type
 * and operation would otherwise carry the divisions. */
static __device__ __noinline__ share share_of(const devsym__walk *walk, int64_t job, int64_t team,
                                              int batch) {
    const int64_t length = walk->axes[0].extent, line = job / team, first = job - line * team;
    share own;
    devsym__walk_offsets(walk, line, first, own.offsets);
    own.count = batch;
    while (first + (own.count - 1) * team >= length) {
        own.count--;
    }
    return own;
}

template <class Traffic, class T, class Visit>
static __device__ void visit_strided(const devsym__walk &walk, Visit visit) {
    constexpr int batch = sizeof(T) < 8 ? 8 : 4;
    using word = word_of<T, 1>;
    const devsym__axis axis = walk.axes[0];
    const int64_t team = (axis.extent - 1) / batch + 1, jobs = walk.lines * team;
#pragma unroll 1
    for (int64_t job = thread_number(); job < jobs; job += thread_count()) {
        const share own = share_of(&walk, job, team, batch);
        Traffic::template visit_words<batch>(
            (word *)walk.data[0] + own.offsets[0], team * axis.stride[0],
            (const word *)walk.data[1] + own.offsets[1], team * axis.stride[1], own.count, visit);
    }
}

/* Shares the elements out among the threads of the launch. */
template <class T, bool reads_target, bool writes_target, bool reads_source, class Visit>
static __device__ void for_each_element(const devsym__walk &walk, Visit visit) {
    using Traffic = traffic<reads_target, writes_target, reads_source>;
    const size_t word_bytes = Traffic::template width<T> * sizeof(T);
    if (walk.lines == 1 && walk.axes[0].stride[0] == 1 && walk.axes[0].stride[1] == 1 &&
        ((uintptr_t)walk.data[0] - (uintptr_t)walk.data[1]) % word_bytes == 0) {
        visit_dense<Traffic>((T *)walk.data[0], (const T *)walk.data[1], walk.axes[0].extent,
                             visit);
    } else {
        visit_strided<Traffic, T>(walk, visit);
    }
}

template <class T> static __device__ devsym__number widen(T element) {
    devsym__number number;
    if constexpr (std::is_floating_point_v<T>) {
        number.real = element;
    } else {
        number.natural = (uint64_t)element;
    }
    return number;
}

/* Bits is the unsigned type of the elements' size. */
template <class Bits>
static __device__ __noinline__ void overwrite(const devsym__op_arguments &arguments,
                                              const devsym__walk &walk) {
    if (arguments.op == DEVSYM__OP_COPY) {
        for_each_element<Bits, false, true, true>(walk, [](Bits &to, Bits from) { to = from; });
        return;
    }
    const Bits value = arguments.element == DEVSYM__ELEMENT_f32
                           ? __float_as_uint(arguments.value.real)
                           : arguments.value.natural;
    for_each_element<Bits, false, true, false>(walk, [=](Bits &to, Bits) { to = value; });
}

/* T is a real or an unsigned type: signed integers wrap to the same bits. */
template <class T>
static __device__ __noinline__ void scale_add(devsym__number factor, const devsym__walk &walk) {
    for_each_element<T, true, true, true>(walk, [=](T &to, T from) {
        if constexpr (std::is_floating_point_v<T>) {
            to = fma((T)factor.real, from, to);
        } else {
            to += factor.natural * from;
        }
    });
}

/* Leaves the block's result in thread 0. The order is fixed, so a sum is the same in every run. */
static __device__ __noinline__ devsym__number combine_block(devsym__op op, devsym__number_kind kind,
                                                            devsym__number own) {
    __shared__ devsym__number partials[DEVSYM__OPS_THREADS];
    partials[threadIdx.x] = own;
    for (unsigned half = DEVSYM__OPS_THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) {
            own = devsym__combine(op, kind, own, partials[threadIdx.x + half]);
            partials[threadIdx.x] = own;
        }
    }
    return own;
}

template <class T>
static __device__ __noinline__ void reduce(const devsym__op_arguments &arguments,
                                           const devsym__walk &walk) {
    constexpr devsym__number_kind kind = DEVSYM__NUMBER_KIND(T);
    const devsym__op op = arguments.op;
    /* Any element will do as the start of a minimum or a maximum. */
    devsym__number result =
        widen(op == DEVSYM__OP_SUM ? T() : *reinterpret_cast<T *>(walk.data[0]));
    for_each_element<T, true, false, false>(
        walk, [&](T &element, T) { result = devsym__combine(op, kind, result, widen(element)); });
    result = combine_block(op, kind, result);
    if (threadIdx.x == 0) {
        arguments.outcome->partials[blockIdx.x] = result;
    }
    if (threadIdx.x == 0 && blockIdx.x == 0) {
        arguments.outcome->partial_count = gridDim.x;
    }
}

template <class T>
static __device__ void run(const devsym__op_arguments &arguments, const devsym__walk &walk) {
    using bits = std::conditional_t<
        sizeof(T) == 1, uint8_t,
        std::conditional_t<sizeof(T) == 2, uint16_t,
                           std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;
    if (devsym__op_reduces(arguments.op)) {
        reduce<T>(arguments, walk);
    } else if (arguments.op == DEVSYM__OP_SCALE_ADD) {
        scale_add<std::conditional_t<std::is_floating_point_v<T>, T, bits>>(arguments.value, walk);
    } else {
        overwrite<bits>(arguments, walk);
    }
}

static __device__ __noinline__ bool plan(const devsym__op_arguments &arguments,
                                         devsym__walk &walk) {
    return devsym__plan_walk(&arguments, blockIdx.x == 0, &walk);
}

/* One kernel serves every operation, so only the first of them has anything to load. */
extern "C" __global__ void __launch_bounds__(DEVSYM__OPS_THREADS, 2)
    devsym__operate(const __grid_constant__ devsym__op_arguments arguments) {
    __shared__ devsym__walk walk;
    if (__syncthreads_or(threadIdx.x == 0 && !plan(arguments, walk))) {
        return;
    }
    switch (arguments.element) {
#define RUN_AS(suffix, T)          \
    case DEVSYM__ELEMENT_##suffix: \
        return run<T>(arguments, walk);
        DEVSYM__ELEMENT_TYPES(RUN_AS)
    }
}
