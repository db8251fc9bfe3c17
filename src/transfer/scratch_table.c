/* Lists the slots of an upload's scratch table. */
#include "transfer/scratch_table.h"

#include "transfer/plan.h"

typedef struct {
    devsym__scratch_slot slot;
    devsym__segment field;
} listed_slot;

typedef struct {
    const devsym__table *old;
    DEVSYM__VECTOR(listed_slot) listed;
    devsym__index sizes, holders; /* of the scratch blocks, and the addresses of their holders */
    size_t hints[2];
} lister;

static devsym__segment field_at(const devsym__payload *holder, uint64_t address) {
    return devsym__segment_of(holder, 0, (devsym__range){address, sizeof(void *)});
}

/* Adds the record if it is scratch or, with `wants_array`, an array that a kernel may have
 * exchanged with scratch: one of its size, or beside it. */
static devsym_status consider(lister *self, const devsym__record *record, bool wants_array) {
    const uint32_t roles =
        record->roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_VIEW | DEVSYM__ROLE_SCRATCH);
    if (roles != (DEVSYM__ROLE_POINTER | (wants_array ? 0 : DEVSYM__ROLE_SCRATCH)) ||
        !record->start) {
        return DEVSYM_OK;
    }
    const devsym__block *block =
        devsym__block_at(&self->old->blocks, record->start, &self->hints[0]);
    const uint64_t holder =
        devsym__block_at(&self->old->blocks, record->address, &self->hints[1])->device;
    if (!block || block->device != record->start || (block->flags & DEVSYM__BLOCK_ROOT)) {
        return DEVSYM_OK;
    }
    if (!wants_array) {
        DEVSYM__TRY(devsym__index_add(&self->sizes, block->size_bytes, 0));
        DEVSYM__TRY(devsym__index_add(&self->holders, holder, 0));
    } else if (!devsym__index_find(&self->sizes, block->size_bytes) &&
               !devsym__index_find(&self->holders, holder)) {
        return DEVSYM_OK;
    }
    const uint64_t lead_bytes = record->start - record->value;
    return DEVSYM__PUSH(
        &self->listed,
        (listed_slot){{block->device, block->size_bytes, lead_bytes, lead_bytes,
                       wants_array ? DEVSYM__SLOT_ARRAY : DEVSYM__SLOT_LEAVES, 0, 0, 0},
                      field_at(devsym__payload_at(self->old, holder), record->address)});
}

/* Each block keeps its first slot, so the pointers with room come first. One that the host's counts
 * leave no room may still be in use on the device. */
static devsym_status consider_all(lister *self, bool wants_array) {
    for (int has_room = 1; has_room >= 0; has_room--) {
        DEVSYM__EACH(record, &self->old->records) {
            if ((record->room_bytes > 0) == has_room) {
                DEVSYM__TRY(consider(self, record, wants_array));
            }
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__list_slots(devsym__scratch_table *table, const devsym__table *old) {
    lister self = {.old = old};
    DEVSYM__SCOPE(&self.listed, &self.sizes, &self.holders);
    DEVSYM__TRY(consider_all(&self, false));
    DEVSYM__TRY(DEVSYM__SORT(&self.sizes));
    DEVSYM__TRY(DEVSYM__SORT(&self.holders));
    if (self.listed.count > 0) {
        DEVSYM__TRY(consider_all(&self, true));
    }
    DEVSYM__TRY(DEVSYM__SORT(&self.listed));
    DEVSYM__EACH(listed, &self.listed) {
        if (listed == self.listed.items || listed[-1].slot.block != listed->slot.block) {
            listed->field.offset = table->slots.count * sizeof(uint64_t);
            DEVSYM__TRY(DEVSYM__PUSH(&table->old_fields, listed->field));
            DEVSYM__TRY(DEVSYM__PUSH(&table->slots, listed->slot));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__keep_scratch(devsym__scratch_table *table, uint64_t block,
                                   const devsym__payload *holder, uint64_t field,
                                   uint64_t lead_bytes) {
    const size_t number = DEVSYM__FLOOR(&table->slots, block);
    devsym__scratch_slot *slot = table->slots.count > 0 ? &table->slots.items[number] : NULL;
    if (!slot || slot->block != block || slot->kind != DEVSYM__SLOT_LEAVES) {
        return DEVSYM_OK;
    }
    slot->kind = DEVSYM__SLOT_STAYS;
    slot->new_lead_bytes = lead_bytes;
    devsym__segment segment = field_at(holder, field);
    segment.offset = number * sizeof(uint64_t);
    return DEVSYM__PUSH(&table->new_fields, segment);
}

void devsym__scratch_table_destroy(devsym__scratch_table *table) {
    free(table->slots.items);
    free(table->old_fields.items);
    free(table->new_fields.items);
    *table = (devsym__scratch_table){0};
}
