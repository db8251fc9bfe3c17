#include "kernels/ops_walk.h"

#include <type_traits>

/* Arithmetic takes at most four elements at a time, which keeps the code for narrow types small. */
template <class T, bool is_arithmetic>
constexpr int word_elements = is_arithmetic && sizeof(T) < 4 ? 4 : 16 / sizeof(T);

template <class T, int count> struct alignas(count * sizeof(T)) word_of { T at[count]; };

/* Out of line, because every type and operation would otherwise carry its divisions. */
static __device__ __noinline__ longlong2 offsets_of(const devsym__walk *walk, int64_t i) {
    int64_t offsets[2];
    devsym__walk_offsets(walk, i, offsets);
    return {offsets[0], offsets[1]};
}

/* Shares the elements out among the threads of the launch, and calls visit(target, source) for
 * each. The flags say what `visit` does, so that a dense line moves in whole words and no more
 * often than it must. */
template <class T, bool reads_target, bool writes_target, bool reads_source, class Visit>
static __device__ void for_each_element(const devsym__walk &walk, Visit visit) {
    constexpr int width = word_elements<T, reads_target>;
    using word = word_of<T, width>;
    const int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t threads = (int64_t)gridDim.x * blockDim.x;
    T *const target = reinterpret_cast<T *>(walk.data[0]);
    const T *const source = reinterpret_cast<const T *>(walk.data[1]);
    const int64_t count = walk.count;
    int64_t head = count, words = 0;
    if (walk.rank == 1 && walk.axes[0].stride[0] == 1 && walk.axes[0].stride[1] == 1 &&
        ((uintptr_t)target - (uintptr_t)source) % sizeof(word) == 0) {
        head = min(count, (int64_t)(-(uintptr_t)target % sizeof(word) / sizeof(T)));
        words = (count - head) / width;
    }

    /* Two words at a time, both loaded before either is stored, keep the memory busy. */
    constexpr int batch = 2;
    word *const target_words = reinterpret_cast<word *>(target + head);
    const word *const source_words = reinterpret_cast<const word *>(source + head);
#pragma unroll 1
    for (int64_t first = thread; first < words; first += batch * threads) {
        word to[batch] = {}, from[batch] = {};
#pragma unroll
        for (int k = 0; k < batch; k++) {
            if (reads_target && first + k * threads < words) {
                to[k] = target_words[first + k * threads];
            }
            if (reads_source && first + k * threads < words) {
                from[k] = source_words[first + k * threads];
            }
        }
#pragma unroll
        for (int k = 0; k < batch && first + k * threads < words; k++) {
#pragma unroll
            for (int e = 0; e < width; e++) {
                visit(to[k].at[e], from[k].at[e]);
            }
            if (writes_target) {
                target_words[first + k * threads] = to[k];
            }
        }
    }

    /* The ends of a dense line, or all of any other walk. */
    const int64_t in_words = words * width;
#pragma unroll 1
    for (int64_t i = thread; i < count - in_words; i += threads) {
        const longlong2 offsets = offsets_of(&walk, i < head ? i : i + in_words);
        visit(target[offsets.x], reads_source ? source[offsets.y] : T());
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
