/* Finds memory for drafts. A payload that would die with the old mappings is offered first. Writing
 * over it is safe, since an upload writes only after all checks, and in the order of its stream. */
#include "transfer/inherit.h"

typedef struct {
    uint64_t key; /* what a round looks for */
    devsym__block block;
    devsym__payload *payload;
} offer;

typedef DEVSYM__VECTOR(offer) offers;

/* ---- Old memory ----------------------------------------------------------------------------- */

static bool is_free(const devsym__payload *payload) {
    return payload && payload->references == 1 && !payload->is_struct;
}

static devsym_status add_offer(offers *list, const devsym__table *table,
                               const devsym__block *block) {
    devsym__payload *payload = devsym__payload_at(table, block->device);
    return is_free(payload) && !payload->is_packed ? DEVSYM__PUSH(list, (offer){0, *block, payload})
                                                   : DEVSYM_OK;
}

static devsym_status list_offers(offers *list, devsym__party party) {
    const devsym__table *table = &party.mapping->table;
    size_t count = 0, hint = 0;
    if (devsym__is_whole(party)) {
        DEVSYM__EACH(item, &table->payloads) {
            const devsym__block *block = devsym__block_at(&table->blocks, item->key, &hint);
            if (block) {
                DEVSYM__TRY(add_offer(list, table, block));
            }
        }
        return DEVSYM_OK;
    }
    const uint32_t *numbers = devsym__find_unshared(party, false, &count);
    for (size_t i = party.symbols.count; i < count; i++) {
        DEVSYM__TRY(add_offer(list, table, &table->blocks.items[numbers[i]]));
    }
    return DEVSYM_OK;
}

static bool take(const offer *offered, devsym__loner *loner) {
    const uint32_t alignment = 1u << loner->block.alignment_bits;
    if (loner->payload || !is_free(offered->payload) ||
        offered->block.size_bytes != loner->block.size_bytes ||
        ((offered->block.flags ^ loner->block.flags) &
         (DEVSYM__BLOCK_KEPT | DEVSYM__BLOCK_SCRATCH)) ||
        offered->block.device % alignment != loner->phase) {
        return false;
    }
    loner->payload = offered->payload;
    loner->payload->references++;
    loner->payload->alignment = (uint32_t)devsym__max(loner->payload->alignment, alignment);
    return loner->is_inherited = true;
}

/* Scratch takes the memory that has its contents. */
static devsym_status take_scratch(devsym__inheritance *self, offers *list) {
    DEVSYM__EACH(offered, list) {
        offered->key = offered->block.device;
    }
    DEVSYM__TRY(DEVSYM__SORT(list));
    DEVSYM__EACH(heir, &self->bequests) {
        const offer *offered = &list->items[DEVSYM__FLOOR(list, heir->record->start)];
        if ((heir->record->roles & DEVSYM__ROLE_SCRATCH) && offered->key == heir->record->start) {
            const uint64_t loner = devsym__tape_of(heir->draft)->places.items[heir->entry].start;
            take(offered, &heir->draft->loners.items[loner]);
        }
    }
    return DEVSYM_OK;
}

/* Offers with one key are taken from the last one down, and each keeps the count of those left. */
static devsym_status take_by(devsym__inheritance *self, offers *list, bool is_by_host) {
    size_t count = 0;
    DEVSYM__EACH(offered, list) {
        offered->key = is_by_host ? offered->block.host : offered->block.size_bytes;
        list->items[count] = *offered;
        count += is_free(offered->payload) && offered->block.host &&
                 (is_by_host || !(offered->block.flags & DEVSYM__BLOCK_KEPT));
    }
    list->count = count;
    DEVSYM__TRY(DEVSYM__SORT(list));
    DEVSYM__SCOPED uint32_t *taken = devsym__allocate_zeroed(count + 1, sizeof *taken);
    DEVSYM__TRY(DEVSYM__NEED(taken));
    DEVSYM__EACH(draft, self->drafts) {
        DEVSYM__EACH(loner, &draft->loners) {
            const uint64_t key = is_by_host ? loner->block.host : loner->block.size_bytes;
            const size_t rank = DEVSYM__RANK(list, key), left = rank - taken[rank];
            if (left > 0 && list->items[left - 1].key == key &&
                !(loner->block.flags & DEVSYM__BLOCK_ROOT)) {
                taken[rank] += take(&list->items[left - 1], loner);
            }
        }
    }

    return DEVSYM_OK;
}

/* The packed blocks go where the first symbol's were, so equal blocks keep their addresses. */
static void take_packed(devsym__draft *draft, uint64_t mark) {
    const devsym__mapping *old = draft->symbols.items[0]->mapping;
    for (size_t i = 0; old && old->mark == mark && i < old->table.payloads.count; i++) {
        devsym__payload *payload = (devsym__payload *)old->table.payloads.items[i].value;
        if (!is_free(payload) || !payload->is_packed) {
            continue;
        }
        const uint64_t room_bytes = devsym__end_of(payload->owned) - payload->content.start;
        if (draft->packed_bytes <= room_bytes && room_bytes / 2 <= draft->packed_bytes + 8 &&
            payload->content.start % draft->packed_alignment == 0) {
            draft->packed = payload;
            payload->content.size_bytes =
                devsym__max(payload->content.size_bytes, draft->packed_bytes);
            payload->references++;
        }
        return;
    }
}

static devsym_status take_old_memory(devsym__inheritance *self, offers *list) {
    const uint64_t mark = ++self->engine->last_id;
    DEVSYM__EACH(party, self->replaced) {
        party->mapping->mark = devsym__is_whole(*party) ? mark : 0;
        const bool is_stale = devsym__any_stale(party->symbols);
        const size_t first = list->count;
        DEVSYM__TRY(list_offers(list, *party));
        /* Nothing is known of a stale symbol's contents. */
        for (size_t i = first; is_stale && i < list->count; i++) {
            list->items[i].block.host *= !(list->items[i].block.flags & DEVSYM__BLOCK_KEPT);
        }
    }
    DEVSYM__EACH(draft, self->drafts) {
        if (draft->packed_bytes > 0) {
            take_packed(draft, mark);
        }
    }
    if (list->count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(take_scratch(self, list));
    DEVSYM__TRY(take_by(self, list, true));
    return take_by(self, list, false);
}

/* ---- New memory ----------------------------------------------------------------------------- */

/* A struct keeps its place, unless its flexible member changed size. */
static devsym_status keep_struct(devsym__engine *engine, devsym__loner *loner,
                                 const devsym__symbol *symbol) {
    if (symbol->root->content.size_bytes == loner->block.size_bytes) {
        loner->payload = symbol->root;
        loner->payload->references++;
        loner->is_inherited = true;
        return DEVSYM_OK;
    }
    return devsym__check_resize(engine, symbol);
}

/* Payloads of one lifetime share an allocation, so that none keeps another's memory from going. */
typedef enum {
    STRUCTS,
    SENT_BLOCKS,
    LARGE_BLOCKS, /* of a call that also replaces other memory */
    KEPT_BLOCKS
} lifetime;

static devsym_status add_wishes(devsym__inheritance *self, lifetime wanted,
                                devsym__wishes *wishes) {
    const bool is_mixed = self->drafts->count > 1 && self->replaced->count > 0;
    DEVSYM__EACH(draft, self->drafts) {
        if (wanted == SENT_BLOCKS && draft->packed_bytes > 0 && !draft->packed) {
            DEVSYM__TRY(
                DEVSYM__PUSH(wishes, (devsym__wish){draft->packed_bytes, draft->packed_alignment, 0,
                                                    false, &draft->packed}));
        }
        DEVSYM__EACH(loner, &draft->loners) {
            const devsym__block block = loner->block;
            const lifetime own = block.flags & DEVSYM__BLOCK_ROOT   ? STRUCTS
                                 : block.flags & DEVSYM__BLOCK_KEPT ? KEPT_BLOCKS
                                 : is_mixed                         ? LARGE_BLOCKS
                                                                    : SENT_BLOCKS;
            if (own == wanted && !loner->payload) {
                DEVSYM__TRY(DEVSYM__PUSH(
                    wishes,
                    (devsym__wish){block.size_bytes, 1u << block.alignment_bits, loner->phase,
                                   draft->has_tails || own == STRUCTS, &loner->payload}));
            }
        }
    }
    return DEVSYM_OK;
}

/* A few structs go just before their arrays, so that one copy moves both. */
static devsym_status take_new_memory(devsym__inheritance *self, devsym__wishes *wishes) {
    devsym__pool *pool = &self->engine->pool;
    DEVSYM__TRY(add_wishes(self, STRUCTS, wishes));
    size_t first = wishes->count;
    DEVSYM__TRY(add_wishes(self, SENT_BLOCKS, wishes));
    uint64_t size_bytes = 0;
    DEVSYM__EACH(wish, wishes) {
        size_bytes += wish->size_bytes;
    }
    first = size_bytes > DEVSYM__MAX_BYTES_BESIDE_STRUCTS ? first : 0;
    DEVSYM__TRY(devsym__grant(pool, &(devsym__wishes){wishes->items, first, 0}));
    if (wishes->count > first) {
        DEVSYM__TRY(devsym__grant(
            pool, &(devsym__wishes){wishes->items + first, wishes->count - first, 0}));
    }
    for (lifetime wanted = LARGE_BLOCKS; wanted <= KEPT_BLOCKS; wanted++) {
        wishes->count = 0;
        DEVSYM__TRY(add_wishes(self, wanted, wishes));
        DEVSYM__TRY(devsym__grant(pool, wishes));
    }
    return DEVSYM_OK;
}

devsym_status devsym__house_drafts(devsym__inheritance *self) {
    DEVSYM__EACH(draft, self->drafts) {
        for (size_t i = 0; i < draft->symbols.count; i++) {
            DEVSYM__TRY(
                keep_struct(self->engine, &draft->loners.items[i], draft->symbols.items[i]));
        }
    }
    DEVSYM__SCOPED offers list = {0};
    DEVSYM__SCOPED devsym__wishes wishes = {0};
    DEVSYM__TRY(take_old_memory(self, &list));
    DEVSYM__TRY(take_new_memory(self, &wishes));
    DEVSYM__EACH(draft, self->drafts) {
        for (size_t i = 0; i < draft->symbols.count; i++) {
            draft->loners.items[i].payload->is_struct = true;
        }
        if (draft->packed) {
            draft->packed->is_packed = true;
            draft->packed->alignment =
                (uint32_t)devsym__max(draft->packed->alignment, draft->packed_alignment);
        }
    }
    return DEVSYM_OK;
}

/* ---- Contents ------------------------------------------------------------------------------- */

/* Outputs that overlap would each copy the bytes that they share. */
static devsym_status join_copies(devsym__segments *copies) {
    DEVSYM__TRY(DEVSYM__SORT(copies));
    size_t count = 0;
    DEVSYM__EACH(copy, copies) {
        devsym__segment *last = count > 0 ? &copies->items[count - 1] : NULL;
        const uint64_t distance = last ? copy->offset - last->offset : 0;
        if (last && distance < last->size_bytes && copy->device - last->device == distance) {
            last->size_bytes = devsym__max(last->size_bytes, distance + copy->size_bytes);
        } else {
            copies->items[count++] = *copy;
        }
    }
    copies->count = count;
    return DEVSYM_OK;
}

devsym_status devsym__list_preludes(devsym__inheritance *self) {
    DEVSYM__EACH(draft, self->drafts) {
        DEVSYM__EACH(loner, &draft->loners) {
            const devsym__block block = loner->block;
            if ((block.flags & DEVSYM__BLOCK_KEPT) && !loner->is_inherited) {
                DEVSYM__TRY(DEVSYM__PUSH(
                    &self->zeros, (devsym__segment){0, block.device, block.size_bytes, NULL}));
            }
        }
    }
    DEVSYM__EACH(heir, &self->bequests) {
        const devsym__tape *tape = devsym__tape_of(heir->draft);
        const uint64_t dropped_bytes = heir->moved_bytes > 0 ? (uint64_t)heir->moved_bytes : 0;
        const uint64_t added_bytes = dropped_bytes - (uint64_t)heir->moved_bytes;
        const devsym__segment copy = {
            heir->record->start + dropped_bytes,
            tape->places.items[heir->entry].start + added_bytes,
            devsym__min(devsym__step_at(tape, heir->entry).room_bytes - added_bytes,
                        heir->record->room_bytes - dropped_bytes),
            NULL};
        if (copy.offset != copy.device && copy.size_bytes > 0) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->copies, copy));
        }
    }
    return join_copies(&self->copies);
}

void devsym__inheritance_destroy(devsym__inheritance *self) {
    devsym__survey_destroy(&self->survey);
    devsym__discard(self->bequests.items);
    devsym__discard(self->zeros.items);
    devsym__discard(self->copies.items);
}
