/* The array operations' host twin. */
#include "kernels/ops_walk.h"

#include <math.h>

extern const unsigned char *const devsym__ops_image;

/* One run of the walk's first axis. */
typedef struct {
    char *target;
    const char *source;
    devsym__axis axis;
} line;

#define IS_REAL(T) (DEVSYM__NUMBER_KIND(T) == DEVSYM__NUMBER_REAL)

/* Integers are multiplied as unsigned ones, which wrap as they do on the GPU. */
#define SCALE_ADD(T, factor, from, to)                                      \
    _Generic((T)0, float                                                    \
             : fmaf((float)(factor), (float)(from), (float)(to)), double    \
             : fma((double)(factor), (double)(from), (double)(to)), default \
             : (T)((uint64_t)(to) + (uint64_t)(factor) * (uint64_t)(from)))

/* `number` is the operation's value, or a reduction's result so far; it is returned, updated. */
#define LINE_FUNCTION(suffix, T)                                                                 \
    static devsym__number run_##suffix(devsym__op op, const line *at, devsym__number number) {   \
        for (int64_t i = 0; i < at->axis.extent; i++) {                                          \
            T *const to = (T *)at->target + i * at->axis.stride[0];                              \
            const T *const from = (const T *)at->source + i * at->axis.stride[1];                \
            if (devsym__op_reduces(op)) {                                                        \
                const devsym__number element = IS_REAL(T)                                        \
                                                   ? (devsym__number){.real = (double)*to}       \
                                                   : (devsym__number){.natural = (uint64_t)*to}; \
                number = devsym__combine(op, DEVSYM__NUMBER_KIND(T), number, element);           \
            } else if (op == DEVSYM__OP_COPY) {                                                  \
                *to = *from;                                                                     \
            } else {                                                                             \
                const T value = IS_REAL(T) ? (T)number.real : (T)number.natural;                 \
                *to = op == DEVSYM__OP_FILL ? value : SCALE_ADD(T, value, *from, *to);           \
            }                                                                                    \
        }                                                                                        \
        return number;                                                                           \
    }
DEVSYM__ELEMENT_TYPES(LINE_FUNCTION)

#define LINE_ENTRY(suffix, T) [DEVSYM__ELEMENT_##suffix] = run_##suffix,
static devsym__number (*const line_functions[])(devsym__op, const line *, devsym__number) = {
    DEVSYM__ELEMENT_TYPES(LINE_ENTRY)};

static void operate(const void *untyped) {
    const devsym__op_arguments *arguments = untyped;
    devsym__walk walk;
    if (!devsym__plan_walk(arguments, true, &walk)) {
        return;
    }
    const int64_t element_bytes = arguments->element_bytes;
    devsym__number number = arguments->value;
    if (arguments->op == DEVSYM__OP_MIN || arguments->op == DEVSYM__OP_MAX) {
        /* Starts from the first element, which is the sum of a line of one. */
        const line first = {walk.data[0], walk.data[0], {1, {1, 1}}};
        number = line_functions[arguments->element](DEVSYM__OP_SUM, &first, number);
    }
    for (int64_t i = 0; i < walk.lines; i++) {
        int64_t offsets[2];
        devsym__walk_offsets(&walk, i, 0, offsets);
        const line next = {walk.data[0] + offsets[0] * element_bytes,
                           walk.data[1] + offsets[1] * element_bytes, walk.axes[0]};
        number = line_functions[arguments->element](arguments->op, &next, number);
    }
    arguments->outcome->partials[0] = number;
    arguments->outcome->partial_count = 1;
}

const devsym__kernel devsym__ops_kernel = {"devsym__operate", &devsym__ops_image, operate,
                                           sizeof(devsym__op_arguments)};
