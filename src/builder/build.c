/* Checks the user's layouts, and turns them into tables. */
#include "builder/table.h"

#include <stdio.h>
#include <string.h>

static const devsym__number_type numbers[] = {
    {"int8", 1, 1, DEVSYM__LEAF_SIGNED},        {"int16", 2, 2, DEVSYM__LEAF_SIGNED},
    {"int32", 4, 4, DEVSYM__LEAF_SIGNED},       {"int64", 8, 8, DEVSYM__LEAF_SIGNED},
    {"uint8", 1, 1, DEVSYM__LEAF_UNSIGNED},     {"uint16", 2, 2, DEVSYM__LEAF_UNSIGNED},
    {"uint32", 4, 4, DEVSYM__LEAF_UNSIGNED},    {"uint64", 8, 8, DEVSYM__LEAF_UNSIGNED},
    {"float16", 2, 2, DEVSYM__LEAF_FLOATING},   {"bfloat16", 2, 2, DEVSYM__LEAF_BFLOAT},
    {"float32", 4, 4, DEVSYM__LEAF_FLOATING},   {"float64", 8, 8, DEVSYM__LEAF_FLOATING},
    {"complex64", 8, 4, DEVSYM__LEAF_FLOATING}, {"complex128", 16, 8, DEVSYM__LEAF_FLOATING},
    {"bool", 1, 1, DEVSYM__LEAF_INTEGER}};

enum {
    DIRECTED = DEVSYM__OPTION_INPUT | DEVSYM__OPTION_OUTPUT,
    PLACED = DIRECTED | DEVSYM__OPTION_ALIGN | DEVSYM__OPTION_UNSHARED,
    /* For the Python package, whose Array is a member that stands for a pointer and a count. */
    FIELD_HANDLE = 1 << 30,
    FIELD_OPTIONS = DEVSYM_FIELD_INPUT | DEVSYM_FIELD_OUTPUT | DEVSYM_FIELD_SCRATCH |
                    DEVSYM_FIELD_UNSHARED | FIELD_HANDLE
};

/* What each kind of field is, and what it takes. */
static const struct {
    uint16_t statement;
    uint32_t options;
    bool has_element, has_count, is_inline;
} kinds[] = {[DEVSYM_FIELD_VALUE] = {DEVSYM__KIND_MEMBER, DIRECTED | DEVSYM__OPTION_HANDLE, true,
                                     false, true},
             [DEVSYM_FIELD_ARRAY] = {DEVSYM__KIND_ARRAY,
                                     PLACED | DEVSYM__OPTION_SCRATCH | DEVSYM__OPTION_FIRST |
                                         DEVSYM__OPTION_CAPACITY,
                                     true, true, false},
             [DEVSYM_FIELD_CHILD] = {DEVSYM__KIND_CHILD, PLACED | DEVSYM__OPTION_SCRATCH, true,
                                     false, false},
             [DEVSYM_FIELD_STRING] = {DEVSYM__KIND_STRING, PLACED, false, false, false},
             [DEVSYM_FIELD_VIEW] = {DEVSYM__KIND_VIEW, 0, false, false, false},
             [DEVSYM_FIELD_FOREIGN] = {DEVSYM__KIND_FOREIGN, 0, false, false, false},
             [DEVSYM_FIELD_FLEXIBLE] = {DEVSYM__KIND_FLEXIBLE, DIRECTED | DEVSYM__OPTION_CAPACITY,
                                        true, true, false},
             [DEVSYM_FIELD_HOST_ONLY] = {DEVSYM__KIND_HOST_ONLY, 0, true, false, true}};

static devsym_status refuse(const devsym__built_table *table, const devsym__built_field *field,
                            const char *cause) {
    return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "%s.%s %s", table->built.type.name, field->name,
                        cause);
}

static bool is_alignment(size_t bytes) {
    return bytes > 0 && bytes <= DEVSYM__MAX_ALIGNMENT && !(bytes & (bytes - 1));
}

static const devsym__number_type *find_number(const char *name) {
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        if (strcmp(numbers[i].name, name) == 0) {
            return &numbers[i];
        }
    }
    return NULL;
}

static devsym__built_table *find_table(devsym__built_table *all, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) {
        if (strcmp(all[i].built.type.name, name) == 0) {
            return &all[i];
        }
    }
    return NULL;
}

static devsym_status copy_name(const char *name, const char *what, size_t index, const char *owner,
                               char **copy) {
    const size_t length = name ? devsym__identifier_length(name) : 0;
    if (length == 0 || name[length]) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the name of %s %zu of %s is no C identifier",
                            what, index, owner);
    }
    if (length > DEVSYM__MAX_IDENTIFIER_BYTES) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT, "the name of %s %zu of %s has more than %d bytes",
                            what, index, owner, DEVSYM__MAX_IDENTIFIER_BYTES);
    }
    *copy = devsym__allocate(length + 1, 1);
    if (!*copy) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    memcpy(*copy, name, length + 1);
    return DEVSYM_OK;
}

static devsym_status start_table(devsym__built_table *table, const devsym_layout *layout) {
    const size_t index = (size_t)(table - table->all);
    char *name = NULL;
    DEVSYM__TRY(copy_name(layout->name, "struct", index, "the call", &name));
    table->built =
        (devsym__built_type){{name, layout->size_bytes, layout->alignment, devsym__interpret,
                              DEVSYM__TYPE_PARALLEL | DEVSYM__TYPE_LOCAL | DEVSYM__TYPE_RIGID |
                                  DEVSYM__TYPE_UNIFORM | DEVSYM__TYPE_BUILT,
                              NULL, &table->layout},
                             devsym__list_built_read_only};
    if (find_number(name) || find_table(table->all, index, name)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "two types are called %s", name);
    }
    if (!is_alignment(layout->alignment) || layout->size_bytes == 0 ||
        layout->size_bytes % layout->alignment) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "%s has a size of %zu and an alignment of %zu; the size must be a "
                            "positive multiple of the alignment, a power of two up to %d",
                            name, layout->size_bytes, layout->alignment, DEVSYM__MAX_ALIGNMENT);
    }
    if (layout->size_bytes >= (uint64_t)1 << 41 || layout->field_count > DEVSYM__MAX_BUILT_FIELDS) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT, "%s has 2 TiB or more, or more than %d fields",
                            name, DEVSYM__MAX_BUILT_FIELDS);
    }
    if (layout->field_count > 0 &&
        (!layout->fields || layout->field_bytes != sizeof(devsym_field))) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_ARGUMENT,
            "%s has NULL `fields`, or `field_bytes` other than sizeof(devsym_field)", name);
    }
    table->fields = devsym__allocate_zeroed(layout->field_count + 1, sizeof *table->fields);
    table->field_count = table->fields ? layout->field_count : 0;
    return table->fields ? DEVSYM_OK : DEVSYM_ERROR_NO_MEMORY;
}

static devsym_status read_element(const devsym__built_table *table, devsym__built_field *field,
                                  const char *element) {
    if (!element == kinds[field->kind].has_element) {
        return refuse(table, field, element ? "takes no element type" : "has no element type");
    }
    field->number = element ? find_number(element) : NULL;
    field->element = element ? find_table(table->all, table->all_count, element) : NULL;
    if (element && !field->number && !field->element) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_NOT_FOUND,
            "%s.%s has the element type \"%.80s\", which is no number and no struct "
            "of this call",
            table->built.type.name, field->name, element);
    }
    return field->kind == DEVSYM_FIELD_CHILD && !field->element
               ? refuse(table, field, "is a child, so its element must be a struct")
               : DEVSYM_OK;
}

static devsym_status read_options(const devsym__built_table *table, devsym__built_field *field,
                                  const devsym_field *given) {
    field->options = (given->options & DEVSYM_FIELD_INPUT ? DEVSYM__OPTION_INPUT : 0) |
                     (given->options & DEVSYM_FIELD_OUTPUT ? DEVSYM__OPTION_OUTPUT : 0) |
                     (given->options & DEVSYM_FIELD_SCRATCH ? DEVSYM__OPTION_SCRATCH : 0) |
                     (given->options & DEVSYM_FIELD_UNSHARED ? DEVSYM__OPTION_UNSHARED : 0) |
                     (given->options & FIELD_HANDLE ? DEVSYM__OPTION_HANDLE : 0) |
                     (given->first ? DEVSYM__OPTION_FIRST : 0) |
                     (given->capacity ? DEVSYM__OPTION_CAPACITY : 0) |
                     (given->alignment ? DEVSYM__OPTION_ALIGN : 0);
    const bool is_number = field->kind == DEVSYM_FIELD_VALUE && field->number;
    if ((given->options & ~(uint64_t)FIELD_OPTIONS) ||
        (field->options & ~(uint64_t)(is_number ? 0 : kinds[field->kind].options)) ||
        (given->length && !kinds[field->kind].is_inline && !devsym__has_rows(field)) ||
        (given->row_count && (!devsym__has_rows(field) || (field->options & ~(uint64_t)PLACED)))) {
        return refuse(table, field, "has an option or a length that does not apply to its kind");
    }
    if (__builtin_popcountll(field->options & (DIRECTED | DEVSYM__OPTION_SCRATCH)) > 1) {
        return refuse(table, field, "may be only one of an input, an output and scratch");
    }
    if (given->alignment && !is_alignment(given->alignment)) {
        return refuse(table, field, "has an alignment that is no power of two up to 4096");
    }
    const bool has_count = kinds[field->kind].has_count && !given->length;
    return !given->count == has_count
               ? refuse(table, field, given->count ? "takes no count" : "has no count")
               : DEVSYM_OK;
}

/* Sets the field's size and its sites. A kernel may load a complex number in one piece, so that is
 * its alignment as an element. */
static devsym_status place_field(const devsym__built_table *table, devsym__built_field *field) {
    const devsym_type *own = &table->built.type;
    const devsym_type *element = field->element ? &field->element->built.type : NULL;
    const devsym__number_type *number = field->number;
    const size_t element_bytes = element ? element->size_bytes : number ? number->size_bytes : 1;
    const bool is_inline = kinds[field->kind].is_inline;
    const bool is_flexible = field->kind == DEVSYM_FIELD_FLEXIBLE;
    const size_t alignment = !is_inline && !is_flexible ? sizeof(void *)
                             : element                  ? element->alignment
                             : number                   ? number->alignment
                                                        : 1;
    field->size_bytes = is_flexible ? 0 : sizeof(void *);
    if (__builtin_mul_overflow(devsym__max(field->length, 1),
                               is_inline ? element_bytes : field->size_bytes, &field->size_bytes) ||
        !devsym__fits(field->offset, field->size_bytes, own->size_bytes) ||
        (is_flexible && field->offset == 0)) {
        return refuse(table, field, "does not fit in its struct");
    }
    if (field->offset % alignment || own->alignment < alignment) {
        return refuse(table, field, "is not aligned, or needs more alignment than its struct has");
    }
    const char *text = devsym__has_rows(field) ? field->row_name : field->name;
    field->site.site = (devsym__site){
        .kind = kinds[field->kind].statement,
        .element_bytes = field->kind == DEVSYM_FIELD_HOST_ONLY ? field->size_bytes : element_bytes,
        .alignment = element ? element->alignment : element_bytes,
        .text = text,
        .flags = DEVSYM__SITE_BUILT |
                 (number && devsym__is_floating(number) ? DEVSYM__SITE_FLOATING : 0)};
    field->foreign_site.site =
        (devsym__site){DEVSYM__KIND_FOREIGN, 0, 1, 1, NULL, text, DEVSYM__SITE_BUILT, NULL};
    field->rows_site.site = (devsym__site){.kind = DEVSYM__KIND_ARRAY,
                                           .element_bytes = sizeof(void *),
                                           .alignment = sizeof(void *),
                                           .text = field->name,
                                           .flags = DEVSYM__SITE_BUILT};
    return DEVSYM_OK;
}

/* A flexible member reaches past every other field's start. */
static uint64_t end_of(const devsym__built_field *field) {
    return field->kind == DEVSYM_FIELD_FLEXIBLE ? UINT64_MAX : field->offset + field->size_bytes;
}

/* A row's statement has the text that a compiled description would give it. */
static devsym_status name_rows(devsym__built_field *field) {
    const size_t size_bytes = strlen(field->name) + sizeof "[i]";
    if (!(field->row_name = devsym__allocate(size_bytes, 1))) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    (void)snprintf(field->row_name, size_bytes, "%s[i]", field->name);
    return DEVSYM_OK;
}

static devsym_status read_field(devsym__built_table *table, size_t index,
                                const devsym_field *given) {
    devsym__built_field *field = &table->fields[index];
    DEVSYM__TRY(copy_name(given->name, "field", index, table->built.type.name, &field->name));
    if ((size_t)given->kind >= sizeof kinds / sizeof *kinds) {
        return refuse(table, field, "is of an unknown kind");
    }
    field->kind = given->kind;
    field->offset = given->offset;
    field->length = given->length;
    field->alignment = given->alignment;
    field->table = table;
    const bool has_rows = field->kind == DEVSYM_FIELD_ARRAY && given->row_count;
    if (has_rows) {
        DEVSYM__TRY(name_rows(field));
    }
    DEVSYM__TRY(read_element(table, field, given->element));
    DEVSYM__TRY(read_options(table, field, given));
    DEVSYM__TRY(place_field(table, field));
    for (const devsym__built_field *other = table->fields; other < field; other++) {
        if (strcmp(other->name, field->name) == 0) {
            return refuse(table, field, "is given twice");
        }
        if (other->offset < end_of(field) && field->offset < end_of(other)) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "%s.%s overlaps %s", table->built.type.name,
                                field->name, other->name);
        }
    }
    return DEVSYM_OK;
}

/* Lists the fields that run a statement, which for a member depends on its own. */
static devsym_status list_described(devsym__built_table *table, uint32_t depth) {
    if (depth + table->nesting > DEVSYM__MAX_BUILT_NESTING + (table->nesting > 0)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT,
                            "%s is its own member, or members nest more than %d deep",
                            table->built.type.name, DEVSYM__MAX_BUILT_NESTING);
    }
    if (table->nesting) {
        return DEVSYM_OK;
    }
    uint32_t nesting = 0;
    for (size_t i = 0; i < table->field_count; i++) {
        const devsym__built_field *field = &table->fields[i];
        devsym__built_table *member = field->kind == DEVSYM_FIELD_VALUE ? field->element : NULL;
        if (member) {
            DEVSYM__TRY(list_described(member, depth + 1));
        }
        nesting = (uint32_t)devsym__max(nesting, member ? member->nesting : 0);
        if (field->kind != DEVSYM_FIELD_VALUE ||
            (member && (member->described.count > 0 || field->options))) {
            DEVSYM__TRY(DEVSYM__PUSH(&table->described, field));
        }
    }
    table->nesting = nesting + 1;
    return DEVSYM_OK;
}

static bool has_flexible(const devsym__built_table *table) {
    for (size_t i = 0; i < table->described.count; i++) {
        if (table->described.items[i]->kind == DEVSYM_FIELD_FLEXIBLE) {
            return true;
        }
    }
    return false;
}

static devsym_status finish_field(devsym__built_table *table, devsym__built_field *field,
                                  const devsym_field *given) {
    const devsym__built_table *element =
        field->kind == DEVSYM_FIELD_HOST_ONLY ? NULL : field->element;
    const bool is_single = field->kind == DEVSYM_FIELD_VALUE || field->kind == DEVSYM_FIELD_CHILD;
    /* Structs of numbers alone are plain elements, which need no visit each. */
    field->site.type =
        element && (is_single || element->described.count > 0) ? &element->built.type : NULL;
    if (element && field->kind != DEVSYM_FIELD_CHILD && has_flexible(element)) {
        return refuse(table, field, "has no room for the flexible member of its element type");
    }
    if (field->kind == DEVSYM_FIELD_FLEXIBLE && field->site.type) {
        return refuse(table, field, "is a flexible member, whose elements may hold numbers only");
    }
    const char *const texts[] = {given->count, given->capacity, given->first, given->row_count};
    uint32_t *const expressions[] = {&field->count, &field->capacity, &field->first,
                                     &field->row_count};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        const bool is_of_row = expressions[i] == &field->row_count;
        if (texts[i]) {
            DEVSYM__TRY(
                devsym__parse_expression(table, field, texts[i], is_of_row, expressions[i]));
        }
    }
    if (given->row_count && given->count) {
        table->built.type.flags &= ~(uint64_t)DEVSYM__TYPE_LOCAL;
    }
    /* The tracer takes these traits from a struct whose member or string lacks them. */
    if (given->count || given->row_count) {
        table->built.type.flags &= ~(uint64_t)(DEVSYM__TYPE_RIGID | DEVSYM__TYPE_UNIFORM);
    }
    return DEVSYM_OK;
}

/* Gives the table and its fields their layouts. */
static devsym_status list_leaves(devsym__built_table *table) {
    devsym__layout *layout = &table->layout;
    *layout =
        (devsym__layout){.size_bytes = table->built.type.size_bytes,
                         .is_learnt = true,
                         .leaves = devsym__allocate(table->field_count, sizeof *layout->leaves)};
    DEVSYM__TRY(DEVSYM__NEED(layout->leaves));
    for (devsym__built_field *field = table->fields; field < table->fields + table->field_count;
         field++) {
        const devsym__number_type *number = field->number;
        devsym__leaf leaf = {.count = 1};
        if (field->kind == DEVSYM_FIELD_HOST_ONLY || (!number && !field->element)) {
            continue;
        }
        if (number) {
            leaf = (devsym__leaf){
                0,   number->alignment, number->size_bytes / number->alignment, number->kind, NULL,
                NULL};
        } else {
            leaf = (devsym__leaf){0,
                                  field->element->built.type.size_bytes,
                                  1,
                                  DEVSYM__LEAF_STRUCT,
                                  &field->element->layout,
                                  NULL};
        }
        field->element_leaf = leaf;
        field->element_layout = (devsym__layout){.size_bytes = leaf.count * leaf.size_bytes,
                                                 .leaves = &field->element_leaf,
                                                 .leaf_count = 1,
                                                 .is_learnt = true};
        field->site.site.layout = number ? &field->element_layout : leaf.inner;
        if (field->kind == DEVSYM_FIELD_VALUE) {
            leaf.offset = field->offset;
            leaf.count = field->size_bytes / leaf.size_bytes;
            leaf.name = field->name;
            layout->leaves[layout->leaf_count++] = leaf;
        }
    }
    return devsym__sort(layout->leaves, layout->leaf_count, sizeof *layout->leaves);
}

/* Each pass needs the one before it done for all types, since they refer to each other. */
static devsym_status fill_tables(devsym__built_table *all, const devsym_layout *layouts,
                                 size_t count) {
    for (size_t i = 0; i < count; i++) {
        DEVSYM__TRY(start_table(&all[i], &layouts[i]));
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < all[i].field_count; j++) {
            DEVSYM__TRY(read_field(&all[i], j, &layouts[i].fields[j]));
        }
    }
    for (size_t i = 0; i < count; i++) {
        DEVSYM__TRY(list_described(&all[i], 0));
        DEVSYM__TRY(list_leaves(&all[i]));
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < all[i].field_count; j++) {
            DEVSYM__TRY(finish_field(&all[i], &all[i].fields[j], &layouts[i].fields[j]));
        }
    }
    return DEVSYM_OK;
}

static void free_tables(devsym__built_table *all) {
    for (devsym__built_table *table = all; table < all + all->all_count; table++) {
        for (size_t i = 0; i < table->field_count; i++) {
            free(table->fields[i].name);
            free(table->fields[i].row_name);
        }
        free(table->fields);
        free(table->layout.leaves);
        free((void *)table->described.items);
        free(table->nodes.items);
        free((void *)table->built.type.name);
    }
    free(all);
}

static devsym_status build(const devsym_layout *layouts, size_t count, const devsym_type **types) {
    DEVSYM__TRY(DEVSYM__REQUIRE(layouts));
    DEVSYM__TRY(DEVSYM__REQUIRE(types));
    if (count == 0 || count > DEVSYM__MAX_BUILT_TYPES) {
        return DEVSYM__FAIL(count ? DEVSYM_ERROR_LIMIT : DEVSYM_ERROR_ARGUMENT,
                            "a call builds 1 to %d types, not %zu", DEVSYM__MAX_BUILT_TYPES, count);
    }
    devsym__built_table *all = devsym__allocate_zeroed(count, sizeof *all);
    DEVSYM__TRY(DEVSYM__NEED(all));
    for (size_t i = 0; i < count; i++) {
        all[i].all = all;
        all[i].all_count = count;
    }
    const devsym_status status = fill_tables(all, layouts, count);
    if (status != DEVSYM_OK) {
        free_tables(all);
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        types[i] = &all[i].built.type;
    }
    return DEVSYM_OK;
}

devsym_status devsym_build_types(const devsym_layout *layouts, size_t count,
                                 const devsym_type **types) {
    return devsym__conclude(build(layouts, count, types), "build_types", NULL);
}

void devsym_free_types(const devsym_type *type) {
    if (type && devsym__as_built(type)) {
        free_tables(((const devsym__built_table *)type)->all);
    }
}
