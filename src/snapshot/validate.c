/* True checksums only show that the bytes are those that were saved. Whether they fit this
 * program's descriptions shows by running those, which must come to exactly the saved pointers. */
#include "snapshot/restore.h"
#include "snapshot/types.h"

#define REFUSE(text)                       \
    DEVSYM__FAIL(DEVSYM_ERROR_FORMAT, text \
                 "; the snapshot is damaged, or was saved with another description or context")

static devsym_status set_target(const devsym__reading *reading, devsym__finding *finding,
                                const devsym__block *target, uint64_t start) {
    devsym__step *step = &finding->step;
    const uint64_t offset = start - target->device;
    if (!(step->statement->roles & DEVSYM__ROLE_SCRATCH) !=
            !(target->flags & DEVSYM__BLOCK_SCRATCH) ||
        ((target->flags & DEVSYM__BLOCK_SCRATCH) && offset != 0)) {
        return REFUSE("is scratch in only one of the description and the snapshot");
    }
    if (offset > target->size_bytes) {
        return REFUSE("reaches outside its payload");
    }
    if ((step->statement->roles & DEVSYM__ROLE_FIXED) &&
        start % step->statement->key.site->alignment != 0) {
        return REFUSE("is a container whose elements are misaligned");
    }
    finding->place.start = start;
    step->start =
        target->flags & DEVSYM__BLOCK_SCRATCH ? 0 : devsym__copy_of(&reading->mirror, start, 0);
    if (step->statement->roles & DEVSYM__ROLE_STRING) {
        step->size_bytes = step->room_bytes =
            strnlen((const char *)step->start, target->size_bytes - offset) + 1;
    }
    return step->room_bytes <= target->size_bytes - offset ? DEVSYM_OK
                                                           : REFUSE("reaches outside its payload");
}

/* ---- What C++ adds -------------------------------------------------------------------------- */

static const devsym__record *saved_at(const devsym__reading *reading, uint64_t field) {
    return devsym__record_at(&reading->survey.table->records, field, 0, NULL);
}

static bool is_pointer(const devsym__record *saved) {
    return saved && (saved->roles & DEVSYM__ROLE_POINTER);
}

static devsym_status follow_word(const devsym__record *saved, devsym__step *step) {
    const devsym__statement *statement = step->statement;
    step->start = devsym__load_word(step->field, statement->element_bytes);
    if (statement->key.site->flags & DEVSYM__SITE_DEVICE_ADDRESS) {
        return REFUSE("owns device memory, which no snapshot holds");
    }
    const bool is_code = (statement->roles & DEVSYM__ROLE_CODE) && statement->key.argument;
    const bool is_as_saved =
        is_code ? saved && (saved->roles & DEVSYM__ROLE_CODE) &&
                      saved->room_bytes == statement->key.argument + statement->key.word
                : !saved;
    return is_as_saved ? DEVSYM_OK
                       : REFUSE("does not hold the size or the code address that was saved");
}

/* The description is about to ask the target for its class. */
static devsym_status follow_virtual(const devsym__reading *reading, const devsym__record *saved,
                                    const devsym__step *step) {
    const devsym__record *table = is_pointer(saved) ? saved_at(reading, saved->value) : NULL;
    return (table ? table->site != NULL : !saved && !devsym__load_address(step->field))
               ? DEVSYM_OK
               : REFUSE("does not lead to an object of a registered class");
}

static bool has_ends(const devsym__reading *reading, const devsym__record *saved,
                     const devsym__finding *finding) {
    for (uint64_t at = sizeof(void *); at < 3 * sizeof(void *); at += sizeof(void *)) {
        const devsym__record *end = saved ? saved_at(reading, finding->place.field + at) : NULL;
        if (saved ? !is_pointer(end) || finding->step.size_bytes == 0 ||
                        end->value != saved->value + finding->step.size_bytes
                  : devsym__load_address(finding->step.field + at) != 0) {
            return false;
        }
    }
    return true;
}

/* ---- The trace ------------------------------------------------------------------------------ */

static devsym_status follow(const devsym__guide *guide, devsym__finding *finding) {
    const devsym__reading *reading = (const devsym__reading *)guide;
    const devsym__table *table = reading->survey.table;
    devsym__step *step = &finding->step;
    const uint32_t roles = step->statement->roles;
    if (!devsym__place_field(reading, finding)) {
        return REFUSE("lies outside the symbol's memory");
    }
    if (roles & DEVSYM__ROLE_GROWABLE) {
        return REFUSE("is a growable, which no snapshot holds");
    }
    if (!(roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_FOREIGN | DEVSYM__ROLE_FIXED))) {
        return step->room_bytes > 0
                   ? set_target(reading, finding, devsym__holder_of(reading, finding),
                                finding->place.field)
                   : DEVSYM_OK;
    }
    const devsym__record *saved = devsym__record_at(&table->records, finding->place.field, roles,
                                                    &finding->hints[DEVSYM__RECORD_HINT]);
    if (roles & (DEVSYM__ROLE_WORD | DEVSYM__ROLE_MEMBER)) {
        return roles & DEVSYM__ROLE_WORD ? follow_word(saved, step)
                                         : follow_virtual(reading, saved, step);
    }
    if ((roles & DEVSYM__ROLE_ENDS) && !has_ends(reading, saved, finding)) {
        return REFUSE("is a vector whose ends were not saved with it");
    }
    if (!is_pointer(saved) || (roles & DEVSYM__ROLE_FOREIGN)) {
        if (devsym__load_address(step->field)) {
            return REFUSE("holds something that was not saved as such a pointer");
        }
        const bool has_elements =
            step->room_bytes > 0 && (roles & (DEVSYM__ROLE_COUNTED | DEVSYM__ROLE_SCRATCH));
        step->size_bytes = step->room_bytes = 0;
        return has_elements ? REFUSE("is NULL, but has elements") : DEVSYM_OK;
    }
    const devsym__block *target =
        devsym__block_at(&table->blocks, saved->start, &finding->hints[DEVSYM__TARGET_HINT]);
    const uint64_t start = saved->value + step->lead_bytes;
    if ((roles & DEVSYM__ROLE_COUNTED) && step->room_bytes == 0) {
        return devsym__min(start, saved->value) - target->device <= target->size_bytes ||
                       start - target->device <= target->size_bytes
                   ? DEVSYM_OK
                   : REFUSE("reaches outside its payload");
    }
    return set_target(reading, finding, target, start);
}

/* Fills an empty vector. A pointer that a count of 0 hides stays as it was saved. */
static devsym_status list_records(devsym__restorer *self, devsym__records *records) {
    DEVSYM__TRY(
        devsym__add_records(records, &self->reading.shape.tape, NULL, self->engine->workers));
    size_t hint = 0;
    uint64_t ends_limit = 0;
    DEVSYM__EACH(saved, &self->loaded.records) {
        if (saved->address < ends_limit) {
            continue;
        }
        devsym__record *record = devsym__record_at(records, saved->address, saved->roles, &hint);
        if (!devsym__is_of_kind(record, saved->roles)) {
            return devsym__blame(
                REFUSE("it was saved with a pointer that no description here comes to"),
                self->symbols.count == 1 ? self->symbols.items[0]->name : NULL);
        }
        ends_limit = record->roles & DEVSYM__ROLE_ENDS ? saved->address + 3 * sizeof(void *) : 0;
        if (saved->roles & DEVSYM__ROLE_CODE) {
            record->value = saved->value;
        } else if (!record->start) {
            const devsym__block *target =
                devsym__block_at(&self->loaded.blocks, saved->start, NULL);
            record->value = saved->value;
            record->start =
                saved->value - target->device <= target->size_bytes ? saved->value : saved->start;
        }
    }
    return DEVSYM_OK;
}

static devsym_status compare_layouts(const devsym__restorer *self) {
    DEVSYM__SCOPED devsym__described_fields fields = {0};
    DEVSYM__TRY(devsym__list_fields(&self->reading.shape.tape, &fields));
    for (size_t i = 0, next = 0; i < self->symbols.count; i++) {
        const devsym__chosen *chosen = &self->chosen.items[i];
        DEVSYM__TRY(devsym__blame(
            devsym__compare_fields(&self->directory, chosen->first_field,
                                   self->directory.symbols.items[chosen->record].field_count,
                                   &fields, &next, i),
            self->symbols.items[i]->name));
    }
    return DEVSYM_OK;
}

/* A program that could not see a loose pointer has saved its value, which means nothing here. */
static devsym_status clear_loose(devsym__restorer *self) {
    DEVSYM__TRY(devsym__find_loose_by_records(&self->reading.shape.tape, &self->loaded.records,
                                              self->engine->workers, &self->loose));
    DEVSYM__SCOPED devsym__segments zeros = {0};
    DEVSYM__EACH(field, &self->loose) {
        DEVSYM__TRY(
            DEVSYM__PUSH(&zeros, (devsym__segment){0, field->device, sizeof(void *), NULL}));
    }
    return devsym__copy_on_device(self->engine, &zeros);
}

devsym_status devsym__validate(devsym__restorer *self) {
    devsym__reading *reading = &self->reading;
    reading->survey.table = &self->loaded;
    for (size_t i = 0; i < self->symbols.count; i++) {
        /* Foreign and loose pointers are NULL in a snapshot, as host-only ones are. Before its
         * first transfer, any type may have such fields. */
        const devsym__mapping *mapping = self->symbols.items[i]->mapping;
        const bool has_nulls =
            !mapping || (mapping->roles & DEVSYM__ROLE_FOREIGN) || mapping->loose.count > 0;
        reading->roles |= (mapping ? mapping->roles : 0) | (has_nulls ? DEVSYM__ROLE_HOST_ONLY : 0);
        DEVSYM__TRY(DEVSYM__PUSH(&reading->roots, devsym__root_of(self->symbols.items[i])));
        reading->roots.items[i].device = self->chosen.items[i].stand_in;
    }
    devsym_status status = devsym__trace_mirror(reading, follow, DEVSYM_ERROR_FORMAT);
    devsym__mirror_close(&reading->mirror);
    if (status != DEVSYM_ERROR_NO_MEMORY && status != DEVSYM_ERROR_DEVICE) {
        /* Another layout is the better explanation of a refusal. */
        DEVSYM__TRY(compare_layouts(self));
    }
    DEVSYM__TRY(status);
    DEVSYM__TRY(list_records(self, &reading->records));
    DEVSYM__EXCHANGE(&reading->records, &self->loaded.records);
    self->roles = reading->shape.tape.roles;
    size_t hint = 0;
    DEVSYM__EACH(record, &self->loaded.records) {
        if ((record->roles & DEVSYM__ROLE_KEPT) && record->start) {
            devsym__block_at(&self->loaded.blocks, record->start, &hint)->flags |=
                DEVSYM__BLOCK_KEPT;
        }
    }
    return clear_loose(self);
}
