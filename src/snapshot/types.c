/* Lists a graph's statements as field records, and compares them with saved ones. */
#include "snapshot/types.h"

#include "graph/path.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The owner is the outermost struct: a member's fields count as those of the struct around it. */
typedef struct {
    const devsym_type *owner;
    const devsym__site *site;
    uint64_t offset;
} statement;

typedef DEVSYM__VECTOR(statement) statements;

/* Statements mostly recur in order, so the search starts at the last one found. */
static bool find(const statements *list, const devsym_type *owner, const devsym__site *site,
                 size_t *cursor) {
    for (size_t tried = 0; tried < list->count; tried++) {
        if (list->items[*cursor].site == site && list->items[*cursor].owner == owner) {
            return true;
        }
        *cursor = *cursor + 1 < list->count ? *cursor + 1 : 0;
    }
    return false;
}

static uint64_t offset_in(const devsym__graph *graph, const devsym__field *field,
                          const devsym_type *owner, devsym__range objects) {
    /* A flexible member may start just past its struct. */
    const uint64_t past = field->statement->kind == DEVSYM__KIND_FLEXIBLE;
    const uint64_t offset = devsym__field_address(graph, field) - past - objects.start;
    return offset < objects.size_bytes ? offset % owner->size_bytes + past : DEVSYM__OUTSIDE_OWNER;
}

/* The graph's first `edge_count` edges must be live. */
static devsym_status list_statements(statements *list, const devsym_type *owner,
                                     const devsym__graph *graph, uint32_t edge_count) {
    size_t cursor = 0, visit = 0;
    for (uint32_t i = 0; i < edge_count; i++) {
        for (; visit < devsym__visit_count(graph) && devsym__visit_at(graph, visit).first_edge <= i;
             visit++) {
            owner = devsym__field_at(graph, devsym__visit_at(graph, visit).edge).statement->type;
        }
        const devsym__field field = devsym__field_at(graph, i);
        if (field.holder != DEVSYM__NO_BLOCK &&
            !find(list, owner, field.statement->site, &cursor)) {
            const devsym__range objects =
                devsym__objects_of(graph, i, &(const devsym_type *){NULL});
            DEVSYM__TRY(DEVSYM__PUSH(list, (statement){owner, field.statement->site,
                                                       offset_in(graph, &field, owner, objects)}));
        }
    }
    return DEVSYM_OK;
}

static const char *element_name_of(const devsym__site *site) {
    const devsym_type *type = devsym__site_type(site);
    return type ? type->name : "";
}

/* All but the names. */
static devsym__field_record measure(const statement *field) {
    return (devsym__field_record){.kind = field->site->kind,
                                  .alignment = (uint16_t)field->site->alignment,
                                  .offset = field->offset,
                                  .element_bytes = field->site->element_bytes};
}

static devsym_status record_field(devsym__directory *directory, const statement *field) {
    devsym__field_record record = measure(field);
    DEVSYM__TRY(devsym__directory_add_name(directory, field->owner->name, &record.owner_name));
    DEVSYM__TRY(
        devsym__directory_add_name(directory, devsym__field_name(field->site), &record.name));
    DEVSYM__TRY(
        devsym__directory_add_name(directory, element_name_of(field->site), &record.element_name));
    return DEVSYM__PUSH(&directory->fields, record);
}

devsym_status devsym__record_types(devsym__directory *directory, const devsym__root *root,
                                   const devsym__graph *graph) {
    devsym__symbol_record record = {.type_bytes = root->type->size_bytes,
                                    .type_alignment = (uint32_t)root->type->alignment};
    DEVSYM__TRY(devsym__directory_add_name(directory, root->name, &record.name));
    DEVSYM__TRY(devsym__directory_add_name(directory, root->type->name, &record.type_name));
    statements list = {0};
    devsym_status status = list_statements(&list, root->type, graph, graph->live_edge_count);
    for (size_t i = 0; i < list.count && status == DEVSYM_OK; i++) {
        status = record_field(directory, &list.items[i]);
    }
    record.field_count = (uint32_t)list.count;
    free(list.items);
    DEVSYM__TRY(status);
    return DEVSYM__PUSH(&directory->symbols, record);
}

devsym_status devsym__compare_type(const devsym__directory *directory,
                                   const devsym__symbol_record *symbol, const devsym_type *type) {
    const char *saved_name = devsym__name_in(directory, symbol->type_name);
    if (strcmp(saved_name, type->name) != 0) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "its type is %s here, but %s in the snapshot",
                            type->name, saved_name);
    }
    if (symbol->type_bytes != type->size_bytes || symbol->type_alignment != type->alignment) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "the layout of %s differs: %zu bytes aligned to %zu here, but %" PRIu64
                            " aligned to %" PRIu32 " in the snapshot",
                            type->name, type->size_bytes, type->alignment, symbol->type_bytes,
                            symbol->type_alignment);
    }
    return DEVSYM_OK;
}

enum {
    TEXT_BYTES = 240
};

static void print_field(char text[TEXT_BYTES], const devsym__field_record *field,
                        const char *element_name) {
    static const char *const kinds[] = {"ARRAY",   "BYTES",  "CHILD",    "STRING",   "VIEW",
                                        "FOREIGN", "MEMBER", "FLEXIBLE", "HOST_ONLY"};
    char place[40] = "";
    if (field->offset != DEVSYM__OUTSIDE_OWNER) {
        (void)snprintf(place, sizeof place, " at offset %" PRIu64, field->offset);
    }
    (void)snprintf(text, TEXT_BYTES, "DEVSYM_%s%s of %s (size %" PRIu64 ", alignment %u)",
                   field->kind < sizeof kinds / sizeof *kinds ? kinds[field->kind] : "UNKNOWN",
                   place, *element_name ? element_name : "elements", field->element_bytes,
                   (unsigned)field->alignment);
}

static devsym_status compare_field(const devsym__directory *directory, size_t first_field,
                                   size_t field_count, const statement *field) {
    const devsym__field_record ours = measure(field), *namesake = NULL;
    const char *name = devsym__field_name(field->site);
    for (size_t i = first_field; i < first_field + field_count; i++) {
        const devsym__field_record *saved = &directory->fields.items[i];
        if (strcmp(devsym__name_in(directory, saved->name), name) != 0 ||
            strcmp(devsym__name_in(directory, saved->owner_name), field->owner->name) != 0) {
            continue;
        }
        if (saved->kind == ours.kind && saved->alignment == ours.alignment &&
            saved->offset == ours.offset && saved->element_bytes == ours.element_bytes &&
            strcmp(devsym__name_in(directory, saved->element_name), element_name_of(field->site)) ==
                0) {
            return DEVSYM_OK;
        }
        namesake = saved;
    }
    if (!namesake) {
        return DEVSYM_OK;
    }
    char here[TEXT_BYTES], there[TEXT_BYTES];
    print_field(here, &ours, element_name_of(field->site));
    print_field(there, namesake, devsym__name_in(directory, namesake->element_name));
    return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                        "the layout of %s differs: %s is %s here, but %s in the snapshot",
                        field->owner->name, name, here, there);
}

devsym_status devsym__compare_fields(const devsym__directory *directory, size_t first_field,
                                     size_t field_count, const devsym__root *root,
                                     const devsym__graph *graph) {
    statements list = {0};
    devsym_status status = list_statements(&list, root->type, graph, devsym__edge_count(graph));
    for (size_t i = 0; i < list.count && status == DEVSYM_OK; i++) {
        status = compare_field(directory, first_field, field_count, &list.items[i]);
    }
    free(list.items);
    return devsym__blame(status, root->name);
}
