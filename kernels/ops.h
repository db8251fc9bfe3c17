/* The kernel behind <devsym/ops.h>. It reads its operands' structs on the device, checks them, and
 * leaves an outcome in pinned host memory. A failed check writes nothing else. */
#ifndef DEVSYM_KERNELS_OPS_H
#define DEVSYM_KERNELS_OPS_H

#include "base/array_types.h"

enum {
    DEVSYM__OPS_THREADS = 512,
    DEVSYM__OPS_MAX_BLOCKS = 256, /* each plans the walk anew, so all should run at once */
    DEVSYM__OPS_MAX_RANGES = 16
};

typedef enum {
    DEVSYM__OP_FILL,
    DEVSYM__OP_COPY,
    DEVSYM__OP_SCALE_ADD,
    DEVSYM__OP_SUM,
    DEVSYM__OP_MIN,
    DEVSYM__OP_MAX
} devsym__op;

/* A number in the widest type of its devsym__number_kind. */
typedef union {
    double real;
    int64_t integer;
    uint64_t natural;
} devsym__number;

typedef enum {
    DEVSYM__OP_DONE,
    DEVSYM__OP_BAD_SHAPE,    /* a negative count, a bad rank or an overflow */
    DEVSYM__OP_BAD_POINTER,  /* NULL, misaligned, or in none of the ranges */
    DEVSYM__OP_PAST_THE_END, /* the elements leave the range that `data` points into */
    DEVSYM__OP_SHAPES_DIFFER,
    DEVSYM__OP_TARGET_REPEATS, /* several indices of the target may be one element */
    DEVSYM__OP_OVERLAP,
    DEVSYM__OP_EMPTY
} devsym__op_verdict;

typedef struct {
    devsym__op_verdict verdict;
    int operand;            /* the one at fault */
    uint64_t room_elements; /* for DEVSYM__OP_PAST_THE_END */
    devsym_shape shapes[2]; /* as read; an array has rank 1 */
    unsigned partial_count;
    devsym__number partials[DEVSYM__OPS_MAX_BLOCKS]; /* of a reduction, for the host to combine */
} devsym__op_outcome;

typedef struct {
    uint64_t start, end;
} devsym__op_range;

typedef struct {
    uint64_t root; /* the device address of the struct */
    bool is_grid;
    unsigned range_count;
    devsym__op_range ranges[DEVSYM__OPS_MAX_RANGES]; /* where its elements may lie */
} devsym__operand;

/* Operand 0 is the target, or what is reduced. Only a copy and a scale-and-add have operand 1. */
typedef struct {
    devsym__op op;
    devsym__number_type element;
    devsym__number_kind number_kind;
    unsigned element_bytes;
    devsym__number value; /* to fill with, the factor, or zero for a reduction */
    devsym__op_outcome *outcome;
    devsym__operand operands[2];
} devsym__op_arguments;

DEVSYM__INLINE bool devsym__op_has_source(devsym__op op) {
    return op == DEVSYM__OP_COPY || op == DEVSYM__OP_SCALE_ADD;
}

DEVSYM__INLINE bool devsym__op_reduces(devsym__op op) {
    return op >= DEVSYM__OP_SUM;
}

/* One step of a reduction. Integer sums wrap, and a NaN wins every comparison. */
DEVSYM__INLINE devsym__number devsym__combine(devsym__op op, devsym__number_kind kind,
                                              devsym__number a, devsym__number b) {
    if (op == DEVSYM__OP_SUM) {
        if (kind == DEVSYM__NUMBER_REAL) {
            a.real += b.real;
        } else {
            a.natural += b.natural;
        }
        return a;
    }
    if (kind == DEVSYM__NUMBER_REAL) {
        return b.real != b.real || (op == DEVSYM__OP_MIN ? b.real < a.real : b.real > a.real) ? b
                                                                                              : a;
    }
    const bool is_less =
        kind == DEVSYM__NUMBER_SIGNED ? b.integer < a.integer : b.natural < a.natural;
    return is_less == (op == DEVSYM__OP_MIN) ? b : a;
}

#ifndef __CUDACC__
#include "backend/backend.h"
extern const devsym__kernel devsym__ops_kernel;
#endif

#endif
