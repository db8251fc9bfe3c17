/* Parses the expressions of built types.
 *
 *     sum     = product {("+" | "-") product}
 *     product = factor {"*" factor}
 *     factor  = integer | "-" factor | "(" sum ")" | name {("." | "->") name} ["[" sum "]"]
 */
#include "builder/table.h"

#include <string.h>

typedef struct {
    devsym__built_table *table;
    const devsym__built_field *owner;
    const char *text, *at;
    int depth;
    bool is_of_row;
} parser;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

size_t devsym__identifier_length(const char *text) {
    static const char letters[] = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    return is_digit(*text) ? 0 : strspn(text, letters);
}

static devsym_status refuse(const parser *self, devsym_status status, const char *cause) {
    return DEVSYM__FAIL(status, "%s.%s: at character %td of \"%s\", %s",
                        self->table->built.type.name, self->owner->name, self->at - self->text + 1,
                        self->text, cause);
}

static char peek(parser *self) {
    self->at += strspn(self->at, " \t\r\n");
    return *self->at;
}

static bool take(parser *self, char wanted) {
    const bool is_there = peek(self) == wanted;
    self->at += is_there;
    return is_there;
}

static devsym_status emit(parser *self, devsym__node node, uint32_t *result) {
    DEVSYM__TRY(DEVSYM__PUSH(&self->table->nodes, node));
    *result = (uint32_t)self->table->nodes.count;
    return DEVSYM_OK;
}

static devsym_status parse_sum(parser *self, uint32_t *result);

static devsym_status parse_enclosed(parser *self, char closer, uint32_t *result) {
    DEVSYM__TRY(parse_sum(self, result));
    return take(self, closer) ? DEVSYM_OK
                              : refuse(self, DEVSYM_ERROR_ARGUMENT,
                                       closer == ')' ? "a ) is missing" : "a ] is missing");
}

static devsym_status parse_integer(parser *self, uint32_t *result) {
    if (self->at[0] == '0' && is_digit(self->at[1])) {
        return refuse(self, DEVSYM_ERROR_ARGUMENT, "an integer starts with 0, but is decimal");
    }
    int64_t value = 0;
    for (; is_digit(*self->at); self->at++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *self->at - '0', &value)) {
            return refuse(self, DEVSYM_ERROR_ARGUMENT, "an integer overflows");
        }
    }
    return emit(self, (devsym__node){.operation = DEVSYM__CONSTANT, .value = value}, result);
}

static devsym_status parse_name(parser *self, const devsym__built_table *table,
                                devsym__built_field **field) {
    (void)peek(self);
    const size_t length = devsym__identifier_length(self->at);
    for (size_t i = 0; i < table->field_count; i++) {
        if (strncmp(table->fields[i].name, self->at, length) == 0 &&
            !table->fields[i].name[length]) {
            *field = &table->fields[i];
            self->at += length;
            return DEVSYM_OK;
        }
    }
    return refuse(self, DEVSYM_ERROR_ARGUMENT,
                  length ? "there is no such field" : "an integer, a field or a ( is missing");
}

static devsym_status check_shared(parser *self, uint64_t options) {
    return options & (DEVSYM__OPTION_OUTPUT | DEVSYM__OPTION_SCRATCH)
               ? refuse(self, DEVSYM_ERROR_ARGUMENT,
                        "an output or scratch is indexed, which the two sides do not share")
               : DEVSYM_OK;
}

/* An expression reads an array only after its statement has vouched for it, on either side. */
static devsym_status mark_indexed(parser *self, devsym__built_field *array) {
    if (array >= self->owner) {
        return refuse(self, DEVSYM_ERROR_ARGUMENT,
                      "an array is indexed that does not come before this field");
    }
    if (!array->bounds && self->table->indexed_count == DEVSYM__MAX_INDEXED_ARRAYS) {
        return refuse(self, DEVSYM_ERROR_LIMIT, "the struct indexes more than 16 arrays");
    }
    array->bounds = array->bounds ? array->bounds : ++self->table->indexed_count;
    return DEVSYM_OK;
}

static bool take_arrow(parser *self) {
    const bool is_there = peek(self) == '-' && self->at[1] == '>';
    self->at += is_there ? 2 : 0;
    return is_there;
}

/* Follows "." and "->" to the last name, and fills in all of its node but the operation and the
 * index. `*options` gets those of all the fields on the way. */
static devsym_status parse_path(parser *self, devsym__node *node, devsym__built_field **last,
                                uint64_t *options) {
    for (const devsym__built_table *table = self->table;; table = (*last)->element) {
        DEVSYM__TRY(parse_name(self, table, last));
        const devsym__built_field *field = node->field = *last;
        *options |= field->options;
        node->value += (int64_t)field->offset;
        node->is_input = *options & DEVSYM__OPTION_INPUT;
        node->is_described = !node->right && table == self->table && field < self->owner;
        if (field->kind == DEVSYM_FIELD_CHILD && take_arrow(self)) {
            DEVSYM__TRY(check_shared(self, *options));
            devsym__node child = *node;
            child.operation = DEVSYM__LOAD_CHILD;
            *node = (devsym__node){0};
            DEVSYM__TRY(emit(self, child, &node->right));
        } else if (field->kind != DEVSYM_FIELD_VALUE || !field->element || field->length ||
                   !take(self, '.')) {
            return DEVSYM_OK;
        }
    }
}

static devsym_status parse_field(parser *self, uint32_t *result) {
    devsym__built_field *field = NULL;
    devsym__node node = {0};
    uint64_t options = 0;
    DEVSYM__TRY(parse_path(self, &node, &field, &options));
    const bool is_own = !node.right && field->table == self->table;
    const bool is_array =
        field->kind == DEVSYM_FIELD_ARRAY && !devsym__has_rows(field) && (is_own || node.right);
    if (!field->number || devsym__is_floating(field->number) ||
        (field->kind != DEVSYM_FIELD_VALUE && !is_array)) {
        return refuse(self, DEVSYM_ERROR_ARGUMENT,
                      "the field is no integer, nor an array of them in this struct or a child");
    }
    const bool needs_index = is_array || field->length;
    if (take(self, '[') != needs_index) {
        return refuse(self, DEVSYM_ERROR_ARGUMENT,
                      needs_index ? "an array has no index" : "a single integer has an index");
    }
    if (is_array && is_own) {
        DEVSYM__TRY(mark_indexed(self, field));
    }
    if (is_array) {
        DEVSYM__TRY(check_shared(self, options));
    }
    if (is_array || node.right) {
        self->table->built.type.flags &= ~(uint64_t)DEVSYM__TYPE_LOCAL;
    }
    if (needs_index) {
        DEVSYM__TRY(parse_enclosed(self, ']', &node.left));
    }
    node.operation = is_array ? DEVSYM__LOAD_ARRAY : DEVSYM__LOAD;
    return emit(self, node, result);
}

/* A field that is called `i` hides the index. */
static bool take_row_index(parser *self) {
    bool is_there =
        self->is_of_row && peek(self) == 'i' && devsym__identifier_length(self->at) == 1;
    for (size_t i = 0; is_there && i < self->table->field_count; i++) {
        is_there = strcmp(self->table->fields[i].name, "i") != 0;
    }
    self->at += is_there;
    return is_there;
}

static devsym_status parse_factor(parser *self, uint32_t *result) {
    if (self->depth++ > DEVSYM__MAX_EXPRESSION_DEPTH) {
        return refuse(self, DEVSYM_ERROR_LIMIT, "the nesting is deeper than 16");
    }
    if (take(self, '-')) {
        devsym__node negation = {.operation = DEVSYM__SUBTRACT};
        DEVSYM__TRY(parse_factor(self, &negation.right));
        DEVSYM__TRY(emit(self, negation, result));
    } else if (take_row_index(self)) {
        DEVSYM__TRY(emit(self, (devsym__node){.operation = DEVSYM__ROW_INDEX}, result));
    } else {
        DEVSYM__TRY(take(self, '(')        ? parse_enclosed(self, ')', result)
                    : is_digit(peek(self)) ? parse_integer(self, result)
                                           : parse_field(self, result));
    }
    self->depth--;
    return DEVSYM_OK;
}

static devsym_status parse_product(parser *self, uint32_t *result) {
    DEVSYM__TRY(parse_factor(self, result));
    while (take(self, '*')) {
        devsym__node node = {.operation = DEVSYM__MULTIPLY, .left = *result};
        DEVSYM__TRY(parse_factor(self, &node.right));
        DEVSYM__TRY(emit(self, node, result));
    }
    return DEVSYM_OK;
}

static devsym_status parse_sum(parser *self, uint32_t *result) {
    DEVSYM__TRY(parse_product(self, result));
    while (peek(self) == '+' || peek(self) == '-') {
        devsym__node node = {.operation = *self->at++ == '+' ? DEVSYM__ADD : DEVSYM__SUBTRACT,
                             .left = *result};
        DEVSYM__TRY(parse_product(self, &node.right));
        DEVSYM__TRY(emit(self, node, result));
    }
    return DEVSYM_OK;
}

devsym_status devsym__parse_expression(devsym__built_table *table, const devsym__built_field *owner,
                                       const char *text, bool is_of_row, uint32_t *expression) {
    if (strnlen(text, DEVSYM__MAX_EXPRESSION_BYTES + 1) > DEVSYM__MAX_EXPRESSION_BYTES) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT, "%s.%s has an expression of more than %d bytes",
                            table->built.type.name, owner->name, DEVSYM__MAX_EXPRESSION_BYTES);
    }
    parser self = {table, owner, text, text, 0, is_of_row};
    DEVSYM__TRY(parse_sum(&self, expression));
    return peek(&self) ? refuse(&self, DEVSYM_ERROR_ARGUMENT, "one of + - * is missing")
                       : DEVSYM_OK;
}
