/* Lists a tape's statements as field records, and compares them with saved ones. */
#include "snapshot/types.h"

#include "base/hash.h"
#include "base/index.h"
#include "snapshot/checksum.h"
#include "snapshot/layouts.h"
#include "trace/path.h"

#include <inttypes.h>
#include <stdio.h>

typedef devsym__described_field statement;

typedef struct {
    const devsym__tape *tape;
    devsym__described_fields *fields;
    statement *latest;  /* for each of the tape's statements */
    devsym__hash table; /* those that are listed, with no offsets */
} lister;

static devsym_status add_field(lister *self, const devsym__visit *visit, size_t root,
                               size_t entry) {
    const devsym__tape *tape = self->tape;
    const devsym__statement *own = devsym__statement_of(tape, entry);
    statement field = {root, devsym__type_of_visit(tape, visit), own->key.site, 0};
    statement *latest = &self->latest[own - tape->statements.items];

    if (!field.site || (own->roles & DEVSYM__ROLE_ROOT) ||
        (latest->owner == field.owner && latest->root == root)) {
        return DEVSYM_OK;
    }
    *latest = field;
    if (DEVSYM__HASH_FIND(self->table, field)) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__NEED(devsym__hash_add(&self->table, &field, sizeof field, sizeof field)));
    const uint64_t address = tape->entries.items[entry].field,
                   anchor = devsym__anchor_of(own->roles, address);
    const devsym__range objects = devsym__objects_of(tape, visit);
    field.offset = anchor - objects.start < objects.size_bytes
                       ? (anchor - objects.start) % field.owner->size_bytes + (address - anchor)
                       : DEVSYM__OUTSIDE_OWNER;
    return DEVSYM__PUSH(self->fields, field);
}

static devsym_status list_fields(lister *self) {
    const devsym__tape *tape = self->tape;
    for (size_t number = 0, root = 0; number < tape->visits.count; number++) {
        const devsym__visit *visit = &tape->visits.items[number];
        root += number > 0 && (devsym__roles_of(tape, visit->parent) & DEVSYM__ROLE_ROOT);
        for (size_t i = visit->first_entry;
             i < devsym__min(devsym__end_of_visit(tape, number), tape->entries.count); i++) {
            DEVSYM__TRY(add_field(self, visit, root, i));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__list_fields(const devsym__tape *tape, devsym__described_fields *fields) {
    lister self = {tape, fields, devsym__allocate_zeroed(tape->statements.count, sizeof(statement)),
                   NULL};
    const devsym_status status = self.latest ? list_fields(&self) : DEVSYM_ERROR_NO_MEMORY;
    devsym__hash_clear(&self.table);
    free(self.latest);
    return status;
}

static const char *element_name_of(const devsym__site *site) {
    const devsym_type *type = devsym__site_type(site);
    return type ? type->name : "";
}

/* All but the names. A member's site may leave out the padding at its end. */
static devsym__field_record measure(const statement *field) {
    const devsym__site *site = field->site;
    const bool is_member =
        site->kind == DEVSYM__KIND_MEMBER || site->kind == DEVSYM__KIND_HOST_ONLY;
    return (devsym__field_record){
        .kind = field->site->kind,
        .alignment = (uint16_t)field->site->alignment,
        .offset = field->offset,
        .element_bytes =
            is_member ? devsym__align(site->element_bytes, site->alignment) : site->element_bytes};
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
                                   const devsym__described_fields *fields, size_t *next,
                                   size_t root_number) {
    devsym__symbol_record record = {.type_bytes = root->type->size_bytes,
                                    .type_alignment = (uint32_t)root->type->alignment};
    DEVSYM__TRY(devsym__directory_add_name(directory, root->name, &record.name));
    DEVSYM__TRY(devsym__directory_add_name(directory, root->type->name, &record.type_name));
    for (; *next < fields->count && fields->items[*next].root == root_number;
         ++*next, record.field_count++) {
        DEVSYM__TRY(record_field(directory, &fields->items[*next]));
    }
    return DEVSYM__PUSH(&directory->symbols, record);
}

devsym_status devsym__record_layouts(devsym__directory *directory, const devsym__tape *tape,
                                     const devsym__described_fields *fields) {
    for (size_t i = 0; i < tape->roots.count; i++) {
        DEVSYM__TRY(devsym__record_leaves(directory, i,
                                          (devsym__contents){tape->roots.items[i].layout, NULL}));
    }
    for (size_t i = 0; i < fields->count; i++) {
        DEVSYM__TRY(devsym__record_leaves(directory, tape->roots.count + i,
                                          devsym__contents_of(fields->items[i].site)));
    }
    return DEVSYM_OK;
}

devsym_status devsym__compare_type(const devsym__directory *directory, size_t number,
                                   const devsym__root *root) {
    const devsym__symbol_record *symbol = &directory->symbols.items[number];
    const devsym_type *type = root->type;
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
    return devsym__compare_leaves(directory, number, (devsym__contents){root->layout, NULL},
                                  type->name);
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

static uint64_t hash_of(const char *owner_name, const char *name) {
    return XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(owner_name, strlen(owner_name)));
}

static uint64_t hash_of_place(const char *owner_name, uint64_t offset) {
    return XXH3_64bits_withSeed(&offset, sizeof offset,
                                XXH3_64bits(owner_name, strlen(owner_name)));
}

static devsym_status compare_elements(const devsym__directory *directory,
                                      const devsym__field_record *saved, const statement *field) {
    char what[TEXT_BYTES];
    (void)snprintf(what, sizeof what, "an element of %s in %s", devsym__field_name(field->site),
                   field->owner->name);
    return devsym__compare_leaves(
        directory, directory->symbols.count + (size_t)(saved - directory->fields.items),
        devsym__contents_of(field->site), what);
}

/* A field may have been renamed, but its elements must still be those of some field at its offset.
 */
static devsym_status compare_renamed(const devsym__directory *directory, const devsym__index *keys,
                                     const statement *field) {
    const uint64_t hash = hash_of_place(field->owner->name, field->offset);
    devsym_status status = DEVSYM_OK;
    for (size_t rank = field->offset == DEVSYM__OUTSIDE_OWNER ? 0 : DEVSYM__RANK(keys, hash);
         rank > 0 && keys->items[rank - 1].key == hash; rank--) {
        const devsym__field_record *saved = &directory->fields.items[keys->items[rank - 1].value];
        if (saved->offset == field->offset && saved->kind == field->site->kind &&
            (status = compare_elements(directory, saved, field)) != DEVSYM_ERROR_TYPE) {
            break;
        }
    }
    return status;
}

/* `keys` finds the symbol's saved fields, by name and by place. */
static devsym_status compare_field(const devsym__directory *directory, const devsym__index *keys,
                                   const statement *field) {
    const devsym__field_record ours = measure(field), *namesake = NULL;
    const char *name = devsym__field_name(field->site);
    const uint64_t hash = hash_of(field->owner->name, name);
    devsym_status status = DEVSYM_OK;
    for (size_t rank = DEVSYM__RANK(keys, hash); rank > 0 && keys->items[rank - 1].key == hash;
         rank--) {
        const devsym__field_record *saved = &directory->fields.items[keys->items[rank - 1].value];
        if (strcmp(devsym__name_in(directory, saved->name), name) != 0 ||
            strcmp(devsym__name_in(directory, saved->owner_name), field->owner->name) != 0) {
            continue;
        }
        if (saved->kind == ours.kind && saved->alignment == ours.alignment &&
            saved->offset == ours.offset && saved->element_bytes == ours.element_bytes &&
            strcmp(devsym__name_in(directory, saved->element_name), element_name_of(field->site)) ==
                0) {
            status = compare_elements(directory, saved, field);
            /* Several fields may differ only in their leaves, as a variant's alternatives do. */
            if (status != DEVSYM_ERROR_TYPE) {
                return status;
            }
        }
        namesake = saved;
    }
    DEVSYM__TRY(status);
    if (!namesake) {
        return compare_renamed(directory, keys, field);
    }
    char here[TEXT_BYTES], there[TEXT_BYTES];
    print_field(here, &ours, element_name_of(field->site));
    print_field(there, namesake, devsym__name_in(directory, namesake->element_name));
    return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                        "the layout of %s differs: %s is %s here, but %s in the snapshot",
                        field->owner->name, name, here, there);
}

devsym_status devsym__compare_fields(const devsym__directory *directory, size_t first_field,
                                     size_t field_count, const devsym__described_fields *fields,
                                     size_t *next, size_t root_number) {
    DEVSYM__SCOPED devsym__index keys = {0};
    DEVSYM__TRY(DEVSYM__RESERVE(&keys, 2 * field_count));
    for (size_t i = first_field; i < first_field + field_count; i++) {
        const devsym__field_record *saved = &directory->fields.items[i];
        const char *owner_name = devsym__name_in(directory, saved->owner_name);
        keys.items[keys.count++] =
            (devsym__pair){hash_of(owner_name, devsym__name_in(directory, saved->name)), i};
        keys.items[keys.count++] = (devsym__pair){hash_of_place(owner_name, saved->offset), i};
    }
    DEVSYM__TRY(DEVSYM__SORT(&keys));
    for (; *next < fields->count && fields->items[*next].root == root_number; ++*next) {
        DEVSYM__TRY(compare_field(directory, &keys, &fields->items[*next]));
    }
    return DEVSYM_OK;
}
