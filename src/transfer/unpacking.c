#include "transfer/unpacking.h"

#include "store/rebind.h"

/* Whose ranges to list: the symbols' own bindings, or with `drafts` those. */
typedef struct {
    const devsym__layout *layout; /* marked */
    devsym__symbols symbols;
    const devsym__binding *drafts;
    bool with_capacity;
} writable_query;

static devsym_status add_writable(const writable_query *query, size_t number, devsym__index *ranges,
                                  devsym__index *input_members) {
    const devsym__layout *layout = query->layout;
    const devsym__symbol *symbol = query->symbols.items[number];
    const devsym__binding *binding = query->drafts ? &query->drafts[number] : &symbol->binding;
    DEVSYM__TRY(DEVSYM__RESERVE(ranges, (size_t)binding->shape.link_count + 1));
    ranges->items[ranges->count++] =
        (devsym__entry){layout->units.items[number].offset, symbol->type->size_bytes};
    for (size_t i = 0; i < binding->shape.link_count; i++) {
        const devsym__link *link = &binding->shape.links[i];
        const devsym__place place = binding->places[i];
        if (devsym__is_input_member(link)) {
            DEVSYM__TRY(devsym__index_add(input_members,
                                          devsym__offset_of(layout, place.holder, link->slot),
                                          link->site->element_bytes));
        } else if (place.target && devsym__is_writable(link) &&
                   devsym__layout_has(layout, place.target)) {
            const devsym__reach reach = devsym__reach_of(binding->shape.details, link);
            ranges->items[ranges->count++] =
                (devsym__entry){devsym__offset_of(layout, place.target, reach.start),
                                query->with_capacity ? reach.capacity_bytes : reach.used_bytes};
        }
    }
    return DEVSYM_OK;
}

/* Lists, as offsets, the memory that the bindings own and may write back, fields included. */
static devsym_status list_writable(const writable_query *query, devsym__index *ranges) {
    devsym__index input_members = {0};
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < query->symbols.count && status == DEVSYM_OK; i++) {
        status = add_writable(query, i, ranges, &input_members);
    }
    if (status == DEVSYM_OK) {
        status = devsym__join_ranges(ranges);
    }
    if (status == DEVSYM_OK) {
        status = devsym__join_ranges(&input_members);
    }
    if (status == DEVSYM_OK) {
        status = devsym__subtract_ranges(ranges, &input_members);
    }
    free(input_members.items);
    return status;
}

static const char *owner_of(const devsym__layout *layout, devsym__symbols symbols,
                            uint64_t offset) {
    const devsym__unit *unit = devsym__unit_at(layout, offset, 1);
    const devsym__payload *payload = unit->payload;
    if (payload->flags & DEVSYM__PAYLOAD_ROOT) {
        return symbols.items[unit - layout->units.items]->name;
    }
    for (size_t i = 1; i < symbols.count; i++) {
        for (size_t j = 0; j < symbols.items[i]->binding.reached_count; j++) {
            if (symbols.items[i]->binding.reached[j] == payload) {
                return symbols.items[i]->name;
            }
        }
    }
    return symbols.items[0]->name;
}

/* Symbols that were uploaded apart have separate payloads for memory that they share. */
static devsym_status refuse_double_writes(const devsym__cargo *cargo, const devsym__layout *layout,
                                          devsym__symbols symbols) {
    devsym__index by_host = {0};
    DEVSYM__TRY(DEVSYM__RESERVE(&by_host, cargo->spans.count));
    for (; by_host.count < cargo->spans.count; by_host.count++) {
        by_host.items[by_host.count] =
            (devsym__entry){cargo->spans.items[by_host.count].host, by_host.count};
    }
    devsym_status status = DEVSYM__SORT(&by_host);
    for (size_t i = 1; i < by_host.count && status == DEVSYM_OK; i++) {
        const devsym__span first = cargo->spans.items[by_host.items[i - 1].value];
        const devsym__span second = cargo->spans.items[by_host.items[i].value];
        if (second.host < first.host + first.size_bytes) {
            status = DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                                  "it and \"%s\" have separate copies of the same host memory, at "
                                  "%p; download them one at a time, or upload them together",
                                  owner_of(layout, symbols, first.offset), (void *)second.host);
            devsym__set_culprit(owner_of(layout, symbols, second.offset));
        }
    }
    free(by_host.items);
    return status;
}

static devsym_status load_cargo(devsym__cargo *cargo, const devsym__survey *survey,
                                devsym__symbols symbols, devsym__index *ranges) {
    DEVSYM__TRY(devsym__subtract_ranges(ranges, &survey->holes));
    DEVSYM__TRY(devsym__cargo_add_ranges(cargo, &survey->layout, ranges));
    DEVSYM__TRY(devsym__cargo_seal(cargo));
    return symbols.count > 1 ? refuse_double_writes(cargo, &survey->layout, symbols) : DEVSYM_OK;
}

devsym_status devsym__plan_unpacking(devsym__schedule *schedule, devsym__store *store,
                                     devsym__symbols symbols) {
    DEVSYM__TRY(devsym__survey_make(&schedule->survey, store, symbols));
    devsym__index ranges = {0};
    devsym_status status =
        list_writable(&(writable_query){&schedule->survey.layout, symbols, NULL, false}, &ranges);
    if (status == DEVSYM_OK) {
        status = load_cargo(&schedule->cargo, &schedule->survey, symbols, &ranges);
    }
    free(ranges.items);
    return status;
}

typedef struct {
    devsym__revision *revision;
    devsym__store *store;
    devsym__symbols symbols;
    devsym__survey *survey;
    devsym__index owned, written, new_holes; /* offset -> size */
} reviser;

static devsym_status list_changed_pointers(reviser *self, const devsym__binding *binding) {
    for (size_t i = 0; i < binding->shape.link_count; i++) {
        const devsym__link *link = &binding->shape.links[i];
        const uint64_t offset =
            devsym__offset_of(&self->survey->layout, binding->places[i].holder, link->slot);
        if ((link->flags & DEVSYM__LINK_HAS_VALUE) &&
            devsym__ranges_hold(&self->written, offset, sizeof(void *))) {
            DEVSYM__TRY(devsym__index_add(&self->revision->pointers, link->slot, link->value));
        }
    }
    return DEVSYM_OK;
}

static devsym_status revise(reviser *self, devsym__reading *reading) {
    devsym__revision *revision = self->revision;
    devsym__layout *layout = &self->survey->layout;
    devsym__layout_mark(layout, self->store);
    DEVSYM__TRY(list_writable(&(writable_query){layout, self->symbols, NULL, true}, &self->owned));
    for (size_t i = 0; i < reading->cleared.count; i++) {
        if (devsym__ranges_hold(&self->owned, reading->cleared.items[i].key, sizeof(void *))) {
            DEVSYM__TRY(devsym__index_add(&revision->pointers, reading->cleared.items[i].value, 0));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&revision->pointers));
    devsym__place *places = reading->places.items;
    reading->places.items = NULL;
    DEVSYM__TRY(devsym__redraft(&revision->draft, self->store, self->symbols, &reading->trace,
                                places, &revision->pointers));

    const devsym__binding *drafts = revision->draft.bindings;
    devsym__layout_mark(layout, self->store);
    DEVSYM__TRY(
        list_writable(&(writable_query){layout, self->symbols, drafts, false}, &self->written));
    DEVSYM__TRY(devsym__intersect_ranges(&self->written, &self->owned));
    for (size_t i = 0; i < self->symbols.count; i++) {
        DEVSYM__TRY(list_changed_pointers(self, &drafts[i]));
        DEVSYM__TRY(devsym__add_holes(layout, &drafts[i], &self->new_holes));
    }
    DEVSYM__TRY(devsym__join_ranges(&self->new_holes));
    DEVSYM__TRY(devsym__subtract_ranges(&self->written, &self->new_holes));
    return load_cargo(&revision->cargo, self->survey, self->symbols, &self->written);
}

devsym_status devsym__revise(devsym__revision *revision, devsym__store *store,
                             devsym__symbols symbols, devsym__survey *survey,
                             devsym__reading *reading) {
    *revision = (devsym__revision){0};
    reviser self = {.revision = revision, .store = store, .symbols = symbols, .survey = survey};
    const devsym_status status = revise(&self, reading);
    free(self.owned.items);
    free(self.written.items);
    free(self.new_holes.items);
    return status;
}

void devsym__revision_destroy(devsym__revision *revision) {
    devsym__cargo_destroy(&revision->cargo);
    devsym__draft_destroy(&revision->draft);
    free(revision->pointers.items);
}
