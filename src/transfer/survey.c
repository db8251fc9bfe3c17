#include "transfer/survey.h"

/* Lengths mostly come from small arrays. Fetching them unasked saves a second round. */
#define SMALL_BYTES (64 * DEVSYM__KIB)
#define MOST_DIMENSION_BYTES 256
#define MOST_GUESSED_BYTES (256 * DEVSYM__KIB)

void devsym__survey_destroy(devsym__survey *survey) {
    devsym__layout_destroy(&survey->layout);
    free(survey->slots.items);
    free(survey->field_offsets);
    free(survey->holes.items);
    free(survey->eager.items);
    *survey = (devsym__survey){0};
}

static bool is_read_by_descriptions(const devsym__link *link, const devsym__payload *target) {
    return link->site->type || link->kind == DEVSYM__KIND_STRING ||
           (target->flags & DEVSYM__PAYLOAD_HOLDS_FIELDS);
}

static devsym_status lay_out_payload(devsym__layout *layout, devsym__store *store,
                                     devsym__payload *payload) {
    return devsym__layout_has(layout, payload) ||
                   (payload->flags & (DEVSYM__PAYLOAD_ROOT | DEVSYM__PAYLOAD_SCRATCH))
               ? DEVSYM_OK
               : devsym__layout_add(layout, store, payload);
}

static devsym_status lay_out(devsym__survey *survey, devsym__store *store,
                             devsym__symbols symbols) {
    devsym__layout *layout = &survey->layout;
    size_t most_units = symbols.count;
    for (size_t i = 0; i < symbols.count; i++) {
        most_units += symbols.items[i]->binding.reached_count;
    }
    DEVSYM__TRY(devsym__layout_begin(layout, store, most_units));
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(devsym__layout_add(layout, store, symbols.items[i]->root));
    }
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__binding *binding = &symbols.items[i]->binding;
        for (size_t j = 0; j < binding->shape.link_count; j++) {
            const devsym__link *link = &binding->shape.links[j];
            devsym__payload *target = binding->places[j].target;
            if (target && link->kind != DEVSYM__KIND_VIEW &&
                (devsym__is_writable(link) || is_read_by_descriptions(link, target))) {
                DEVSYM__TRY(lay_out_payload(layout, store, target));
            }
        }
    }
    survey->inputs_offset = layout->size_bytes;
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__binding *binding = &symbols.items[i]->binding;
        for (size_t j = 0; j < binding->reached_count; j++) {
            DEVSYM__TRY(lay_out_payload(layout, store, binding->reached[j]));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__add_holes(const devsym__layout *layout, const devsym__binding *binding,
                                devsym__index *holes) {
    for (size_t i = 0; i < binding->shape.link_count; i++) {
        const devsym__link *link = &binding->shape.links[i];
        const devsym__payload *holder = binding->places[i].holder;
        if (holder && devsym__opaque_bytes(link)) {
            DEVSYM__TRY(devsym__index_add(holes, devsym__offset_of(layout, holder, link->slot),
                                          devsym__opaque_bytes(link)));
        }
    }
    return DEVSYM_OK;
}

static devsym__slot slot_of(const devsym__layout *layout, const devsym__binding *binding,
                            uint32_t index) {
    const devsym__link *link = &binding->shape.links[index];
    const devsym__payload *target = binding->places[index].target;
    devsym__slot slot = {.expected = devsym__device_value_of(binding, index), .link = index};
    if (devsym__is_scratch(link)) {
        slot.kind = DEVSYM__SLOT_SCRATCH;
    } else if (target && devsym__layout_has(layout, target)) {
        slot.kind = DEVSYM__SLOT_INSIDE;
        slot.twin = devsym__offset_of(layout, target, link->value);
    } else if (target) {
        slot.kind = DEVSYM__SLOT_OUTSIDE;
        slot.twin = link->value;
    }
    return slot;
}

/* Such as a tensor's shape. A description may divide by it, so it must never read as zeros. */
static bool may_hold_dimensions(const devsym__shape *shape, uint32_t index, devsym__reach reach) {
    return reach.used_bytes <= MOST_DIMENSION_BYTES && index + 1 < shape->link_count &&
           shape->links[index + 1].site != shape->links[index].site;
}

static devsym_status survey_links(devsym__survey *survey, devsym__symbol *symbol, uint32_t number,
                                  uint64_t *field_offsets, devsym__index *read) {
    const devsym__layout *layout = &survey->layout;
    const devsym__binding *binding = &symbol->binding;
    for (uint32_t i = 0; i < binding->shape.link_count; i++) {
        const devsym__link *link = &binding->shape.links[i];
        const devsym__place place = binding->places[i];
        if (!place.holder) {
            DEVSYM__TRY(devsym__build_lookup(symbol));
            const devsym__payload *holder = devsym__payload_at(symbol, link->slot, sizeof(void *));
            field_offsets[i] = holder ? devsym__offset_of(layout, holder, link->slot) : UINT64_MAX;
            continue;
        }
        field_offsets[i] = devsym__offset_of(layout, place.holder, link->slot);
        if (devsym__is_relocated(link)) {
            devsym__slot slot = slot_of(layout, binding, i);
            slot.offset = field_offsets[i];
            slot.symbol = number;
            survey->slots.items[survey->slots.count++] = slot;
        }
        const devsym__reach reach = devsym__reach_of(binding->shape.details, link);
        if (place.target && devsym__layout_has(layout, place.target) &&
            (link->site->type || link->kind == DEVSYM__KIND_STRING ||
             may_hold_dimensions(&binding->shape, i, reach))) {
            DEVSYM__TRY(devsym__index_add(
                read, devsym__offset_of(layout, place.target, reach.start), reach.used_bytes));
        }
    }
    return devsym__add_holes(layout, binding, &survey->holes);
}

/* Of the links that describe one slot, keeps one that has a target if any does. */
static devsym_status sort_slots(devsym__survey *survey) {
    DEVSYM__TRY(DEVSYM__SORT(&survey->slots));
    devsym__slot *slots = survey->slots.items;
    size_t kept = 0;
    for (size_t i = 0; i < survey->slots.count; i++) {
        if (kept == 0 || slots[kept - 1].offset != slots[i].offset) {
            slots[kept++] = slots[i];
        } else if (slots[kept - 1].kind == DEVSYM__SLOT_NULL) {
            slots[kept - 1] = slots[i];
        }
    }
    survey->slots.count = kept;
    return DEVSYM_OK;
}

static devsym_status survey_units(devsym__survey *survey, devsym__symbols symbols,
                                  devsym__index *read) {
    uint64_t guessed_bytes = 0;
    for (size_t i = 0; i < survey->layout.units.count; i++) {
        const devsym__unit unit = survey->layout.units.items[i];
        const devsym__fields *opaque = unit.payload->opaque;
        for (size_t j = 0; opaque && j < opaque->count; j++) {
            DEVSYM__TRY(devsym__index_add(&survey->holes, unit.offset + opaque->items[j].offset,
                                          opaque->items[j].size_bytes));
        }
        if (i < symbols.count) {
            DEVSYM__TRY(devsym__index_add(read, unit.offset, symbols.items[i]->type->size_bytes));
        } else if (unit.payload->size_bytes <= SMALL_BYTES && guessed_bytes < MOST_GUESSED_BYTES) {
            guessed_bytes += unit.payload->size_bytes;
            DEVSYM__TRY(devsym__index_add(read, unit.offset, unit.payload->size_bytes));
        }
    }
    return devsym__join_ranges(&survey->holes);
}

devsym_status devsym__survey_choose_eager(devsym__survey *survey, devsym__index *read) {
    for (size_t i = 0; i < survey->holes.count; i++) {
        DEVSYM__TRY(DEVSYM__PUSH(read, survey->holes.items[i]));
    }
    DEVSYM__TRY(DEVSYM__SORT(read));
    for (size_t i = 0; i < read->count; i++) {
        DEVSYM__TRY(devsym__add_window(&survey->eager, read->items[i].key, read->items[i].value));
    }
    return DEVSYM_OK;
}

static devsym_status make(devsym__survey *survey, devsym__store *store, devsym__symbols symbols,
                          devsym__index *read) {
    size_t link_count = 0;
    for (size_t i = 0; i < symbols.count; i++) {
        link_count += symbols.items[i]->binding.shape.link_count;
    }
    DEVSYM__TRY(lay_out(survey, store, symbols));
    DEVSYM__TRY(DEVSYM__RESERVE(&survey->slots, link_count));
    DEVSYM__TRY(DEVSYM__RESERVE(&survey->holes, link_count));
    survey->field_offsets = devsym__allocate(link_count, sizeof *survey->field_offsets);
    if (!survey->field_offsets) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    uint64_t *field_offsets = survey->field_offsets;
    for (uint32_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(survey_links(survey, symbols.items[i], i, field_offsets, read));
        field_offsets += symbols.items[i]->binding.shape.link_count;
    }
    DEVSYM__TRY(sort_slots(survey));
    DEVSYM__TRY(survey_units(survey, symbols, read));
    return devsym__survey_choose_eager(survey, read);
}

devsym_status devsym__survey_make(devsym__survey *survey, devsym__store *store,
                                  devsym__symbols symbols) {
    *survey = (devsym__survey){0};
    devsym__index read = {0}; /* offset -> size */
    const devsym_status status = make(survey, store, symbols, &read);
    free(read.items);
    return status;
}
