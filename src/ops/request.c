/* Encodes an operation for the kernel, and words the kernel's verdict. */
#include "ops/request.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

const char *devsym__op_verb(devsym__op op) {
    static const char *const verbs[] = {[DEVSYM__OP_FILL] = "fill",
                                        [DEVSYM__OP_COPY] = "copy",
                                        [DEVSYM__OP_SCALE_ADD] = "scale_add",
                                        [DEVSYM__OP_SUM] = "sum",
                                        [DEVSYM__OP_MIN] = "min",
                                        [DEVSYM__OP_MAX] = "max"};
    return verbs[op];
}

/* ---- From the call to the kernel ------------------------------------------------------------ */

static bool encode_real(long double value, size_t element_bytes, devsym__number *number) {
    number->real = element_bytes == sizeof(float) ? (float)value : (double)value;
    return !isinf(number->real) || isinf(value);
}

static bool encode_integer(long double value, const devsym__array_type *type,
                           devsym__number *number) {
    const long double half = (long double)((uint64_t)1 << (8 * type->element_bytes - 1));
    const long double least = type->number_kind == DEVSYM__NUMBER_SIGNED ? -half : 0;
    if (!(value >= least && value < least + 2 * half)) {
        return false;
    }
    if (value < 0) {
        number->integer = (int64_t)value;
        return (long double)number->integer == value;
    }
    number->natural = (uint64_t)value;
    return (long double)number->natural == value;
}

static devsym_status encode_number(long double value, const devsym__array_type *type,
                                   devsym__number *number) {
    const bool fits = type->number_kind == DEVSYM__NUMBER_REAL
                          ? encode_real(value, type->element_bytes, number)
                          : encode_integer(value, type, number);
    return fits ? DEVSYM_OK
                : DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "an element of type %s cannot hold %.20Lg",
                               type->element_name, value);
}

static void add_range(devsym__operand *operand, devsym__range range) {
    if (operand->range_count < DEVSYM__OPS_MAX_RANGES) {
        operand->ranges[operand->range_count++] =
            (devsym__op_range){range.start, range.start + range.size_bytes};
    }
}

/* The memory that `data` was last known to point into comes first, so it always has a place. */
static void add_ranges(devsym__operand *operand, const devsym__symbol *symbol) {
    const devsym__table *table = &symbol->mapping->table;
    const devsym__record *data =
        devsym__record_at(&table->records, operand->root, DEVSYM__ROLE_POINTER, NULL);
    const devsym__block *known = data && devsym__has_target(data)
                                     ? devsym__block_at(&table->blocks, data->start, NULL)
                                     : NULL;
    if (symbol->adopted) {
        add_range(operand, symbol->adopted->content);
    }
    if (known) {
        add_range(operand, devsym__range_of_block(known));
    }
    /* The rest of a mapping with several members may be the others'. */
    for (size_t i = 0; symbol->mapping->members.count == 1 &&
                       i < devsym__min(table->blocks.count, DEVSYM__OPS_MAX_RANGES);
         i++) {
        const devsym__block *block = &table->blocks.items[i];
        if (block != known && !(block->flags & (DEVSYM__BLOCK_ROOT | DEVSYM__BLOCK_DEAD))) {
            add_range(operand, devsym__range_of_block(block));
        }
    }
}

static devsym_status encode_operand(devsym__engine *engine, const devsym__symbol *symbol,
                                    devsym__operand *operand, const devsym__array_type **type) {
    DEVSYM__TRY(devsym__check_state(symbol, true));
    *type = devsym__array_type_of(symbol->type);
    if (!*type || (*type)->element == DEVSYM__TENSOR_ELEMENT) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "its type is %s; operations take the ready-made types of "
                            "<devsym/array.h> and <devsym/grid.h>",
                            symbol->type->name);
    }
    operand->root = symbol->root->content.start;
    operand->is_grid = (*type)->is_grid;
    DEVSYM__TRY(devsym__need_records(engine, symbol->mapping));
    add_ranges(operand, symbol);
    return DEVSYM_OK;
}

devsym_status devsym__encode_request(devsym__engine *engine, const devsym__request *request,
                                     devsym__symbols operands, devsym__op_arguments *arguments) {
    const devsym__array_type *type = NULL, *source_type = NULL;
    *arguments = (devsym__op_arguments){.op = request->op};
    DEVSYM__TRY(encode_operand(engine, operands.items[0], &arguments->operands[0], &type));
    if (type->is_read_only && !devsym__op_reduces(request->op)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "its type, %s, is read-only", type->name);
    }
    if (devsym__op_has_source(request->op)) {
        const devsym__symbol *source = operands.items[operands.count - 1];
        DEVSYM__TRY(devsym__blame(
            encode_operand(engine, source, &arguments->operands[1], &source_type), source->name));
        if (source_type->element != type->element) {
            return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                                "its elements are %s, but those of \"%s\" are %s",
                                type->element_name, source->name, source_type->element_name);
        }
    }
    arguments->element = type->element;
    arguments->number_kind = type->number_kind;
    arguments->element_bytes = (unsigned)type->element_bytes;
    return encode_number(request->value, type, &arguments->value);
}

/* ---- From the kernel to the caller ---------------------------------------------------------- */

typedef struct {
    char text[DEVSYM_MAX_RANK * sizeof " x -9223372036854775808"];
} extents_text;

/* Such as "7 x 143". The rank must be valid. */
static extents_text extents_of(const devsym_shape *shape) {
    extents_text extents = {"0"};
    size_t length = 0;
    for (int d = 0; d < shape->rank; d++) {
        length += (size_t)snprintf(extents.text + length, sizeof extents.text - length,
                                   "%s%" PRId64, d > 0 ? " x " : "", shape->extent[d]);
    }
    return extents;
}

static devsym_status explain_refusal(const devsym__request *request,
                                     const devsym__op_outcome *outcome, const char *preface) {
    const devsym_shape *shape = &outcome->shapes[outcome->operand];
    switch (outcome->verdict) {
    case DEVSYM__OP_BAD_SHAPE:
        if (shape->rank < 0 || shape->rank > DEVSYM_MAX_RANK) {
            return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA, "%sits rank on the device is %" PRId64,
                                preface, shape->rank);
        }
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "%sits count on the device, %s, is negative or its span overflows",
                            preface, extents_of(shape).text);
    case DEVSYM__OP_BAD_POINTER:
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "%son the device, `data` does not point to an element of the symbol's "
                            "memory; if a kernel exchanged it with another symbol's, download both "
                            "first or use devsym_swap",
                            preface);
    case DEVSYM__OP_PAST_THE_END:
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "%sit spans %" PRId64
                            " elements on the device, but has room for %" PRIu64,
                            preface, devsym__span_of(shape).count, outcome->room_elements);
    case DEVSYM__OP_SHAPES_DIFFER:
        return DEVSYM__FAIL(
            DEVSYM_ERROR_TYPE, "%sit has %s elements on the device, but \"%s\" has %s", preface,
            extents_of(shape).text, request->names[1], extents_of(&outcome->shapes[1]).text);
    case DEVSYM__OP_TARGET_REPEATS:
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "%sits strides may give one element several indices, which a target "
                            "must not have",
                            preface);
    case DEVSYM__OP_OVERLAP:
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "%sit may share elements with \"%s\" at other indices; go through a "
                            "third symbol",
                            preface, request->names[1]);
    default:
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "%sit has no elements", preface);
    }
}

devsym_status devsym__answer_request(const devsym__request *request, devsym__number_kind kind,
                                     const devsym__op_outcome *outcome, const char *preface) {
    if (outcome->verdict != DEVSYM__OP_DONE) {
        return devsym__blame(explain_refusal(request, outcome, preface),
                             request->names[outcome->operand]);
    }
    if (devsym__op_reduces(request->op)) {
        devsym__number total = outcome->partials[0];
        for (unsigned i = 1; i < outcome->partial_count; i++) {
            total = devsym__combine(request->op, kind, total, outcome->partials[i]);
        }
        *request->result = kind == DEVSYM__NUMBER_REAL     ? (long double)total.real
                           : kind == DEVSYM__NUMBER_SIGNED ? (long double)total.integer
                                                           : (long double)total.natural;
    }
    return DEVSYM_OK;
}
