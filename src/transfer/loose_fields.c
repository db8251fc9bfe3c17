/* Finds the addresses in a tape's objects that no statement describes. Most objects are cleared by
 * their own entries, and only the rest are looked up among the patches. */
#include "base/chunks.h"
#include "trace/leaves.h"
#include "transfer/loose.h"

enum {
    WORD_BYTES = sizeof(void *),
    NEAR_WORDS = 64
};

typedef struct {
    const devsym__tape *tape;
    const devsym__patches *patches;
    devsym__index
        foreign;      /* keys only: the device addresses of foreign fields, which have no patch */
    bool has_untyped; /* elements or members whose own layouts must be searched */
    devsym__loose_fields found[DEVSYM__MAX_CHUNKS];
    bool lacks_memory[DEVSYM__MAX_CHUNKS];
} finder;

/* One thread's search of some objects that an entry leads to. */
typedef struct {
    finder *all;
    size_t chunk, hint;
    uint32_t entry;
    uint64_t object, shift;
    uint64_t described_words; /* of the object, by its own entries */
} search;

static const devsym__layout *with_addresses(const devsym__layout *layout) {
    return layout && layout->has_addresses ? layout : NULL;
}

/* The C++ layer describes every address of its types, but for those in members with a DEVSYM_TYPE.
 */
static const devsym__layout *searched_layout(const devsym__tape *tape, size_t entry) {
    const devsym__statement *statement = devsym__statement_of(tape, entry);
    if (statement->type
            ? statement->type->flags & DEVSYM__TYPE_COMPLETE
            : !(statement->roles & DEVSYM__ROLE_SENT) || (statement->roles & DEVSYM__ROLE_FIXED)) {
        return NULL;
    }
    return with_addresses(devsym__layout_at(tape, entry));
}

static void search_object(search *self, const devsym__layout *layout, uint64_t offset);

static void search_leaf(search *self, const devsym__leaf *leaf, uint64_t offset) {
    finder *all = self->all;
    if (leaf->inner) {
        search_object(self, leaf->inner, offset);
        return;
    }
    if (offset / WORD_BYTES < NEAR_WORDS && (self->described_words >> offset / WORD_BYTES & 1)) {
        return;
    }
    const uint64_t device = self->object + offset + self->shift;
    /* A container counts as described if any part of it is. */
    for (uint64_t at = device; at < device + leaf->size_bytes; at += WORD_BYTES) {
        if (devsym__field_holding(all->patches, all->tape, at, &self->hint).end ||
            devsym__index_find(&all->foreign, at)) {
            return;
        }
    }
    const devsym__loose_field field = {self->object + offset, device, self->object, leaf,
                                       self->entry};
    all->lacks_memory[self->chunk] |= DEVSYM__PUSH(&all->found[self->chunk], field) != DEVSYM_OK;
}

static void search_object(search *self, const devsym__layout *layout, uint64_t offset) {
    for (const devsym__leaf *leaf = layout->leaves; leaf < layout->leaves + layout->leaf_count;
         leaf++) {
        const bool has_any = leaf->inner ? leaf->inner->has_addresses : devsym__is_address(leaf);
        for (size_t i = 0; has_any && i < leaf->count; i++) {
            search_leaf(self, leaf, offset + leaf->offset + i * leaf->size_bytes);
        }
    }
}

/* The words of the first object that its entries describe. Moves `*next` past those entries. */
static inline uint64_t described_words(const devsym__tape *tape, size_t *next, size_t end,
                                       devsym__range rest, uint64_t object_bytes) {
    uint64_t words = 0;
    for (; *next < end; ++*next) {
        const devsym__statement *statement = devsym__statement_of(tape, *next);
        const uint64_t offset = tape->entries.items[*next].field - rest.start;
        if (offset >= object_bytes && offset < rest.size_bytes && statement->key.site) {
            break;
        }
        if (offset < devsym__min(object_bytes, (uint64_t)NEAR_WORDS * WORD_BYTES)) {
            words |= statement->described_words << offset / WORD_BYTES;
        }
    }
    return words;
}

/* Whether each object's entries repeat the first object's, which end at `second`. */
static bool are_alike(const devsym__tape *tape, const devsym__visit *visit, size_t second,
                      size_t end, uint64_t object_bytes) {
    const size_t period = second - visit->first_entry;
    if (end - visit->first_entry != period * visit->object_count) {
        return false;
    }
    uint64_t differences = 0;
    for (const devsym__entry *entry = tape->entries.items + second, *before = entry - period;
         entry < tape->entries.items + end; entry++, before++) {
        differences |= (entry->field - before->field - object_bytes) |
                       (uint64_t)(entry->statement ^ before->statement);
    }
    return differences == 0;
}

static void search_visit(search *self, size_t number, const devsym__layout *layout) {
    const devsym__tape *tape = self->all->tape;
    const devsym__visit *visit = &tape->visits.items[number];
    const uint64_t object_bytes = layout->size_bytes;
    const size_t end = visit->column_count ? visit->first_entry + visit->column_count
                                           : devsym__end_of_visit(tape, number);
    devsym__range rest = {visit->address, visit->object_count * object_bytes};
    uint64_t words = 0;
    for (size_t next = visit->first_entry; rest.size_bytes > 0;
         rest = (devsym__range){rest.start + object_bytes, rest.size_bytes - object_bytes}) {
        if (!visit->column_count || rest.start == visit->address) {
            words = described_words(tape, &next, end, rest, object_bytes);
        }
        if ((layout->address_words & ~words) || layout->has_far_addresses) {
            *self = (search){self->all,     self->chunk, self->hint,
                             visit->parent, rest.start,  devsym__shift_of(tape, visit->parent),
                             words};
            search_object(self, layout, 0);
        } else if (visit->column_count || (rest.start == visit->address &&
                                           are_alike(tape, visit, next, end, object_bytes))) {
            return;
        }
    }
}

/* Patches do not overlap, so a table of pointers with as many patches as pointers has no other. */
static bool is_full_table(const finder *all, const devsym__layout *layout, devsym__range device) {
    const uint64_t first = devsym__make_patch(device.start, 0, 0).key,
                   end = devsym__make_patch(devsym__end_of(device), 0, 0).key;
    return layout->size_bytes == WORD_BYTES &&
           DEVSYM__RANK(all->patches, end) - DEVSYM__RANK(all->patches, first) ==
               device.size_bytes / WORD_BYTES;
}

/* For elements with no description, and for members of an object that has no layout to search. */
static void search_entry(search *self, const devsym__visit *visit, size_t entry) {
    const devsym__tape *tape = self->all->tape;
    const devsym__step step = devsym__step_at(tape, entry);
    const devsym__place place = tape->places.items[entry];
    const bool is_member = step.statement->roles & DEVSYM__ROLE_MEMBER;
    const devsym__layout *layout =
        is_member || !step.statement->type ? searched_layout(tape, entry) : NULL;
    if (!layout || (is_member ? searched_layout(tape, visit->parent) != NULL
                              : is_full_table(self->all, layout,
                                              (devsym__range){place.start, step.size_bytes}))) {
        return;
    }
    const uint64_t first = is_member ? step.field : step.start;
    const uint64_t stride_bytes =
        is_member ? devsym__type_of_visit(tape, visit)->size_bytes : layout->size_bytes;
    const uint64_t count = !is_member            ? step.size_bytes / stride_bytes
                           : visit->column_count ? visit->object_count
                                                 : 1;
    *self = (search){self->all,  self->chunk,
                     self->hint, (uint32_t)entry,
                     first,      (is_member ? place.field : place.start) - first,
                     0};
    for (uint64_t i = 0; i < count; i++, self->object += stride_bytes) {
        search_object(self, layout, 0);
    }
}

static void search_visits(void *argument, devsym__chunk chunk) {
    search self = {.all = argument, .chunk = chunk.number};
    const devsym__tape *tape = self.all->tape;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const devsym__layout *layout = searched_layout(tape, tape->visits.items[i].parent);
        if (layout) {
            search_visit(&self, i, layout);
        }
    }
}

static void search_entries(void *argument, devsym__chunk chunk) {
    search self = {.all = argument, .chunk = chunk.number};
    const devsym__tape *tape = self.all->tape;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const devsym__statement *statement = devsym__statement_of(tape, i);
        if (statement->key.site && with_addresses(statement->key.site->layout) &&
            !(statement->roles & DEVSYM__ROLE_VISITS)) {
            const size_t visit =
                statement->roles & DEVSYM__ROLE_MEMBER ? devsym__visit_of(tape, i) : 0;
            search_entry(&self, &tape->visits.items[visit], i);
        }
    }
}

/* Learns the tape's layouts, and tells whether any has an address. */
static devsym_status learn_layouts(finder *self, bool *has_any) {
    const devsym__tape *tape = self->tape;
    bool has_blind_visits = false, has_members = false;
    for (size_t i = 1; i < tape->statements.count; i++) {
        const devsym__statement *statement = &tape->statements.items[i];
        devsym__layout *layout =
            statement->type ? statement->type->layout : statement->key.site->layout;
        const bool is_complete = statement->type ? statement->type->flags & DEVSYM__TYPE_COMPLETE
                                                 : statement->roles & DEVSYM__ROLE_FIXED;
        DEVSYM__TRY(devsym__need_layout(is_complete ? NULL : layout));
        const bool has_addresses = !is_complete && with_addresses(layout);
        *has_any |= has_addresses;
        self->has_untyped |=
            has_addresses && !statement->type && (statement->roles & DEVSYM__ROLE_SENT);
        has_members |= has_addresses && (statement->roles & DEVSYM__ROLE_MEMBER);
        has_blind_visits |= !has_addresses && (statement->roles & DEVSYM__ROLE_VISITS);
    }
    DEVSYM__EACH(root, &tape->roots) {
        DEVSYM__TRY(devsym__need_layout(root->layout));
        *has_any |= searched_layout(tape, root->entry) != NULL;
    }
    self->has_untyped |= has_members && has_blind_visits;
    return DEVSYM_OK;
}

static devsym_status run(finder *self, devsym__workers *workers, devsym__loose_fields *fields) {
    const devsym__tape *tape = self->tape;
    for (size_t i = 0; (tape->roles & DEVSYM__ROLE_FOREIGN) && i < tape->entries.count; i++) {
        if (devsym__roles_of(tape, i) & DEVSYM__ROLE_FOREIGN) {
            DEVSYM__TRY(devsym__index_add(&self->foreign, tape->places.items[i].field, 0));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, &self->foreign));
    devsym__for_heavy_chunks(workers, tape->visits.count, tape->entries.count, search_visits, self);
    if (self->has_untyped) {
        devsym__for_chunks(workers, tape->entries.count, search_entries, self);
    }
    for (size_t i = 0; i < devsym__chunk_count(tape->entries.count); i++) {
        if (self->lacks_memory[i]) {
            return DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY,
                                "out of host memory for a list of pointers");
        }
        DEVSYM__TRY(DEVSYM__APPEND(fields, self->found[i].items, self->found[i].count));
    }
    return DEVSYM_OK;
}

/* If `records` is not NULL, `patches` is empty, and is filled from those when it is needed. */
static devsym_status find(const devsym__tape *tape, devsym__patches *patches,
                          const devsym__records *records, devsym__workers *workers,
                          devsym__loose_fields *fields) {
    finder self = {.tape = tape, .patches = patches};
    bool has_any = false;
    DEVSYM__TRY(learn_layouts(&self, &has_any));
    if (!has_any) {
        return DEVSYM_OK;
    }
    if (records) {
        DEVSYM__TRY(devsym__patch_records(patches, records, workers));
    }
    const devsym_status status = run(&self, workers, fields);
    for (size_t i = 0; i < devsym__chunk_count(tape->entries.count); i++) {
        free(self.found[i].items);
    }
    free(self.foreign.items);
    return status;
}

devsym_status devsym__find_loose(const devsym__tape *tape, const devsym__patches *patches,
                                 devsym__workers *workers, devsym__loose_fields *fields) {
    return find(tape, &(devsym__patches){patches->items, patches->count, 0}, NULL, workers, fields);
}

devsym_status devsym__find_loose_by_records(const devsym__tape *tape,
                                            const devsym__records *records,
                                            devsym__workers *workers,
                                            devsym__loose_fields *fields) {
    DEVSYM__SCOPED devsym__patches patches = {0};
    return find(tape, &patches, records, workers, fields);
}
