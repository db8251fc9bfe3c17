/* Turns an operation's structs into a checked walk over their elements, for the kernel and its host
 * twin alike. Kernels may have written anything to the structs, so nothing in them is trusted. */
#ifndef DEVSYM_KERNELS_OPS_WALK_H
#define DEVSYM_KERNELS_OPS_WALK_H

#include "kernels/ops.h"

typedef struct {
    int64_t extent;
    int64_t stride[2]; /* of each operand, in elements */
} devsym__axis;

/* The axes go by operand 0's strides, which are not negative, from the smallest up. There is at
 * least one. Without a source, operand 1 repeats operand 0. */
typedef struct {
    int64_t lines; /* runs of the first axis; 0 if there are no elements */
    char *data[2];
    int rank;
    devsym__axis axes[DEVSYM_MAX_RANK];
} devsym__walk;

/* The offsets, in the two operands, of element `index` of line number `line`. */
DEVSYM__INLINE void devsym__walk_offsets(const devsym__walk *walk, int64_t line, int64_t index,
                                         int64_t offsets[2]) {
    offsets[0] = index * walk->axes[0].stride[0];
    offsets[1] = index * walk->axes[0].stride[1];
    for (int d = 1; d < walk->rank; d++) {
        const devsym__axis *axis = &walk->axes[d];
        const int64_t rest = d + 1 < walk->rank ? line / axis->extent : 0;
        offsets[0] += (line - rest * axis->extent) * axis->stride[0];
        offsets[1] += (line - rest * axis->extent) * axis->stride[1];
        line = rest;
    }
}

/* Reads the struct as a grid of bytes, and checks that its elements lie in one of its ranges. */
DEVSYM__INLINE devsym__op_verdict devsym__read_operand(const devsym__operand *operand,
                                                       uint64_t element_bytes, devsym_grid_u8 *grid,
                                                       devsym__op_range *bytes,
                                                       uint64_t *room_elements) {
    if (operand->is_grid) {
        *grid = *(const devsym_grid_u8 *)operand->root;
    } else {
        const devsym_array_u8 array = *(const devsym_array_u8 *)operand->root;
        const devsym_grid_u8 line = {array.data, {1, {0}, {array.count}, {1}}};
        *grid = line;
    }
    const devsym__span span = devsym__span_of(&grid->shape);
    if (span.count <= 0) {
        return span.count == 0 ? DEVSYM__OP_DONE : DEVSYM__OP_BAD_SHAPE;
    }
    const uint64_t data = (uint64_t)grid->data;
    const uint64_t before = (uint64_t)-span.first,
                   from_data_on = (uint64_t)(span.first + span.count);
    devsym__op_verdict verdict = DEVSYM__OP_BAD_POINTER;
    for (unsigned i = 0; i < operand->range_count && data % element_bytes == 0; i++) {
        const devsym__op_range range = operand->ranges[i];
        if (data < range.start || data >= range.end) {
            continue;
        }
        if (before <= (data - range.start) / element_bytes &&
            from_data_on <= (range.end - data) / element_bytes) {
            bytes->start = data - before * element_bytes;
            bytes->end = data + from_data_on * element_bytes;
            return DEVSYM__OP_DONE;
        }
        *room_elements = (range.end - (before ? range.start : data)) / element_bytes;
        verdict = DEVSYM__OP_PAST_THE_END;
    }
    return verdict;
}

DEVSYM__INLINE bool devsym__have_same_extents(const devsym_shape *a, const devsym_shape *b) {
    if (a->rank == 0 || b->rank == 0) {
        return devsym_shape_count(a) == devsym_shape_count(b);
    }
    bool are_same = a->rank == b->rank;
    for (int d = 0; are_same && d < a->rank; d++) {
        are_same = a->extent[d] == b->extent[d];
    }
    return are_same;
}

/* The order of the elements is free, so this picks the one that suits operand 0's memory. */
DEVSYM__INLINE void devsym__sort_axes(devsym__walk *walk, const devsym_grid_u8 grids[2],
                                      int64_t element_bytes) {
    for (int d = 0; d < grids[0].shape.rank; d++) {
        devsym__axis axis = {grids[0].shape.extent[d],
                             {grids[0].shape.stride[d], grids[1].shape.stride[d]}};
        if (axis.extent == 1) {
            continue;
        }
        const bool runs_backwards = axis.stride[0] < 0;
        for (int k = 0; runs_backwards && k < 2; k++) {
            walk->data[k] += (axis.extent - 1) * axis.stride[k] * element_bytes;
            axis.stride[k] = -axis.stride[k];
        }
        int at = walk->rank++;
        for (; at > 0 && walk->axes[at - 1].stride[0] > axis.stride[0]; at--) {
            walk->axes[at] = walk->axes[at - 1];
        }
        walk->axes[at] = axis;
    }
}

/* Joins each axis that continues the one before it, so that a dense grid becomes a line. */
DEVSYM__INLINE void devsym__join_axes(devsym__walk *walk) {
    const devsym__axis single = {1, {1, 1}};
    if (walk->rank == 0) {
        walk->axes[0] = single;
    }
    int last = 0;
    for (int d = 1; d < walk->rank; d++) {
        devsym__axis *inner = &walk->axes[last];
        if (walk->axes[d].stride[0] == inner->extent * inner->stride[0] &&
            walk->axes[d].stride[1] == inner->extent * inner->stride[1]) {
            inner->extent *= walk->axes[d].extent;
        } else {
            walk->axes[++last] = walk->axes[d];
        }
    }
    walk->rank = last + 1;
}

/* Whether each of operand 0's axes steps over all that the axes before it cover. */
DEVSYM__INLINE bool devsym__axes_nest(const devsym__walk *walk) {
    int64_t reach = 0;
    for (int d = 0; d < walk->rank; d++) {
        if (walk->axes[d].stride[0] <= reach) {
            return false;
        }
        reach += (walk->axes[d].extent - 1) * walk->axes[d].stride[0];
    }
    return true;
}

/* For operands whose spans meet: whether one element may have different indices in the two. With
 * equal strides the answer is exact, so one column of a grid can be copied to another. The distance
 * between the operands is then a sum of steps along the axes, and since those nest, each axis can
 * only take the quotient or one step more. */
DEVSYM__INLINE bool devsym__may_collide(const devsym__walk *walk, int64_t element_bytes) {
    for (int d = 0; d < walk->rank; d++) {
        if (walk->axes[d].stride[0] != walk->axes[d].stride[1]) {
            return true;
        }
    }
    const int64_t distance = (walk->data[1] - walk->data[0]) / element_bytes;
    for (unsigned one_more = 0; distance != 0 && one_more < 1u << walk->rank; one_more++) {
        int64_t left = distance;
        for (int d = walk->rank - 1; d >= 0; d--) {
            const devsym__axis *axis = &walk->axes[d];
            left = left < 0 ? -left : left;
            const int64_t steps = left / axis->stride[0] + (one_more >> d & 1);
            left -= (steps < axis->extent ? steps : axis->extent - 1) * axis->stride[0];
        }
        if (left == 0) {
            return true;
        }
    }
    return false;
}

DEVSYM__INLINE devsym__op_verdict devsym__pair_operands(const devsym__op_arguments *arguments,
                                                        const devsym_grid_u8 grids[2],
                                                        const devsym__op_range bytes[2],
                                                        devsym__walk *walk) {
    if (!devsym__have_same_extents(&grids[0].shape, &grids[1].shape)) {
        return DEVSYM__OP_SHAPES_DIFFER;
    }
    const int64_t count = devsym_shape_count(&grids[0].shape);
    walk->data[0] = (char *)grids[0].data;
    walk->data[1] = (char *)grids[1].data;
    walk->rank = 0;
    if (count > 0) {
        devsym__sort_axes(walk, grids, arguments->element_bytes);
    }
    devsym__join_axes(walk);
    walk->lines = count / walk->axes[0].extent;
    if (count == 0) {
        const bool has_no_answer =
            arguments->op == DEVSYM__OP_MIN || arguments->op == DEVSYM__OP_MAX;
        return has_no_answer ? DEVSYM__OP_EMPTY : DEVSYM__OP_DONE;
    }
    if (!devsym__op_has_source(arguments->op)) {
        return DEVSYM__OP_DONE;
    }
    if (!devsym__axes_nest(walk)) {
        return DEVSYM__OP_TARGET_REPEATS;
    }
    const bool spans_meet = bytes[0].start < bytes[1].end && bytes[1].start < bytes[0].end;
    return spans_meet && devsym__may_collide(walk, arguments->element_bytes) ? DEVSYM__OP_OVERLAP
                                                                             : DEVSYM__OP_DONE;
}

/* Returns whether to go on. Every block does this, and the one that `reports` writes the outcome.
 */
DEVSYM__INLINE bool devsym__plan_walk(const devsym__op_arguments *arguments, bool reports,
                                      devsym__walk *walk) {
    devsym_grid_u8 grids[2];
    devsym__op_range bytes[2] = {{0, 0}, {0, 0}};
    uint64_t room_elements = 0;
    int operand = 0;
    devsym__op_verdict verdict = devsym__read_operand(
        &arguments->operands[0], arguments->element_bytes, &grids[0], &bytes[0], &room_elements);
    grids[1] = grids[0];
    if (verdict == DEVSYM__OP_DONE && devsym__op_has_source(arguments->op)) {
        operand = 1;
        verdict = devsym__read_operand(&arguments->operands[1], arguments->element_bytes, &grids[1],
                                       &bytes[1], &room_elements);
    }
    if (verdict == DEVSYM__OP_DONE) {
        operand = 0;
        verdict = devsym__pair_operands(arguments, grids, bytes, walk);
    }
    if (reports && verdict != DEVSYM__OP_DONE) {
        devsym__op_outcome *outcome = arguments->outcome;
        outcome->verdict = verdict;
        outcome->operand = operand;
        outcome->room_elements = room_elements;
        outcome->shapes[0] = grids[0].shape;
        outcome->shapes[1] = grids[1].shape;
    }
    return verdict == DEVSYM__OP_DONE;
}

#endif
