#include "transfer/reconcile.h"

#include "base/bytes.h"
#include "trace/replay.h"

#include <inttypes.h>

#define REFUSE(trace, ...) DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_DEVICE_DATA, __VA_ARGS__)

typedef struct {
    devsym__shadow *shadow;
    devsym__reading *reading;
    const devsym__layout *layout;
    devsym__index extents; /* shadow address -> size, of each range that was described */
    devsym__index on_host; /* for each link: its slot -> its value, as host addresses */
    bool *is_visited;      /* for each slot of the survey */
} examiner;

static uint64_t host_address(const examiner *self, const devsym__payload *payload, uint64_t twin) {
    return twin - devsym__shadow_address(self->shadow, payload, payload->host) + payload->host;
}

static devsym_status index_extents(examiner *self) {
    devsym__index *extents = &self->extents;
    for (size_t i = 0; i < self->shadow->symbols.count; i++) {
        const devsym__symbol *symbol = self->shadow->symbols.items[i];
        const devsym__binding *binding = &symbol->binding;
        DEVSYM__TRY(devsym__index_add(extents,
                                      self->shadow->base + self->layout->units.items[i].offset,
                                      symbol->type->size_bytes));
        for (size_t j = 0; j < binding->shape.link_count; j++) {
            const devsym__link *link = &binding->shape.links[j];
            const devsym__reach reach = devsym__reach_of(binding->shape.details, link);
            if (binding->places[j].target && reach.capacity_bytes && !devsym__is_scratch(link)) {
                DEVSYM__TRY(devsym__index_add(
                    extents,
                    devsym__shadow_address(self->shadow, binding->places[j].target, reach.start),
                    reach.capacity_bytes));
            }
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(extents));
    /* A search finds the last entry with a key, so that one must have the largest extent. */
    for (size_t i = 1; i < extents->count; i++) {
        if (extents->items[i].key == extents->items[i - 1].key) {
            extents->items[i].value =
                devsym__max(extents->items[i].value, extents->items[i - 1].value);
        }
    }
    return DEVSYM_OK;
}

static devsym_status refuse_count(devsym__trace *trace, const devsym__link *link,
                                  uint64_t extent_bytes) {
    const uint64_t element_bytes = link->site->element_bytes;
    return REFUSE(trace,
                  "has %" PRIu64 " elements on the device, past its extent of %" PRIu64
                  "; a kernel may raise a count only within a DEVSYM_CAPACITY",
                  devsym__reach_of(trace->details.items, link).capacity_bytes / element_bytes,
                  extent_bytes / element_bytes);
}

static devsym_status check_extent(const examiner *self, devsym__trace *trace, devsym__link *link) {
    const devsym__reach reach = devsym__reach_of(trace->details.items, link);
    const devsym__entry *extent = devsym__index_find(&self->extents, reach.start);
    if (link->kind == DEVSYM__KIND_FLEXIBLE && !extent) {
        return reach.capacity_bytes ? refuse_count(trace, link, 0) : DEVSYM_OK;
    }
    if (!extent || reach.start % link->site->alignment != 0) {
        return REFUSE(trace, "was pointed by a kernel at something other than the start of a "
                             "described range; only a DEVSYM_VIEW may point there");
    }
    if (link->kind == DEVSYM__KIND_STRING) {
        link->count = (int64_t)strnlen((const char *)link->value, extent->value) + 1;
        return (uint64_t)link->count <= extent->value
                   ? DEVSYM_OK
                   : REFUSE(trace, "is a string whose last zero byte a kernel overwrote");
    }
    return reach.capacity_bytes <= extent->value ? DEVSYM_OK
                                                 : refuse_count(trace, link, extent->value);
}

/* A described pointer, as the device has it. */
typedef struct {
    devsym__payload *target;
    uint64_t host;
    uint64_t wild; /* the pointer, if it leads into no payload */
} finding;

static devsym_status translate(examiner *self, const devsym__trace *trace, const devsym__link *link,
                               uint64_t device, finding *found) {
    const uint64_t lead_bytes = devsym__lead_bytes(trace->details.items, link);
    uint64_t twin = 0;
    DEVSYM__TRY(devsym__shadow_translate(self->shadow, device + lead_bytes, &found->target, &twin));
    if (found->target) {
        found->host = found->target->host + (device - found->target->device);
    } else {
        found->wild = device;
    }
    devsym__store_address(link->slot, twin ? twin - lead_bytes : 0);
    return DEVSYM_OK;
}

static devsym_status find_known(examiner *self, const devsym__trace *trace,
                                const devsym__link *link, size_t index, finding *found) {
    const devsym__slot *slot = &self->shadow->survey->slots.items[index];
    const devsym__entry *changed = devsym__index_find(&self->shadow->changed, index);
    self->is_visited[index] = true;
    if (changed) {
        return changed->value ? translate(self, trace, link, changed->value, found) : DEVSYM_OK;
    }
    const devsym__binding *old = &self->shadow->symbols.items[slot->symbol]->binding;
    if (devsym__is_scratch(link) == (slot->kind == DEVSYM__SLOT_SCRATCH)) {
        *found = (finding){old->places[slot->link].target, old->shape.links[slot->link].value, 0};
    }
    return DEVSYM_OK;
}

/* A field that was no described pointer at the last transfer. */
static devsym_status find_new(examiner *self, devsym__trace *trace, const devsym__link *link,
                              const devsym__payload *holder, finding *found) {
    const uint64_t value = devsym__is_scratch(link) ? 0 : devsym__load_address(link->slot);
    if (!value || !(link->flags & DEVSYM__LINK_HAS_VALUE)) {
        return DEVSYM_OK;
    }
    if (!(holder->flags & DEVSYM__PAYLOAD_PARTLY_SENT)) {
        return REFUSE(trace, "is a pointer on the device but was none at the last transfer; a "
                             "kernel must not change which fields are pointers");
    }
    /* An element within a capacity. Another statement may have translated it already. */
    const uint64_t offset =
        value + devsym__lead_bytes(trace->details.items, link) - self->shadow->base;
    const devsym__unit *unit = devsym__unit_at(self->layout, offset, 0);
    if (unit) {
        *found = (finding){unit->payload, host_address(self, unit->payload, value), 0};
        return DEVSYM_OK;
    }
    DEVSYM__TRY(translate(self, trace, link, value, found));
    if (found->wild) {
        devsym__store_address(link->slot, value); /* to be refused again in a later round */
    }
    return DEVSYM_OK;
}

static devsym_status admit_pointer(examiner *self, devsym__trace *trace, devsym__link *link,
                                   const devsym__payload *holder, finding *found) {
    const devsym__survey *survey = self->shadow->survey;
    const uint64_t offset = link->slot - self->shadow->base;
    const size_t rank = DEVSYM__RANK(&survey->slots, offset);
    DEVSYM__TRY(rank > 0 && survey->slots.items[rank - 1].offset == offset
                    ? find_known(self, trace, link, rank - 1, found)
                    : find_new(self, trace, link, holder, found));
    if (devsym__is_scratch(link)) {
        const uint64_t size_bytes = devsym__reach_of(trace->details.items, link).capacity_bytes;
        const uint64_t extent_bytes = found->target ? found->target->size_bytes : 0;
        return size_bytes <= extent_bytes ? DEVSYM_OK : refuse_count(trace, link, extent_bytes);
    }
    if (!(link->flags & DEVSYM__LINK_HAS_VALUE)) {
        return DEVSYM_OK;
    }
    if (found->wild) {
        return REFUSE(trace,
                      "is %#" PRIx64 " on the device, which is in no memory of this call; if it "
                      "points into another symbol's, download the two together",
                      found->wild);
    }
    link->value = devsym__load_address(link->slot);
    return link->value && link->kind != DEVSYM__KIND_VIEW ? check_extent(self, trace, link)
                                                          : DEVSYM_OK;
}

static devsym_status admit(void *argument, devsym__trace *trace, devsym__link *link,
                           bool *may_follow) {
    examiner *self = argument;
    const bool is_flexible = link->kind == DEVSYM__KIND_FLEXIBLE;
    const uint64_t field_bytes = devsym__field_bytes(link);
    const devsym__unit *unit =
        devsym__unit_at(self->layout, link->slot - is_flexible - self->shadow->base, field_bytes);
    if (!unit) {
        return REFUSE(trace, "lies outside the symbol's memory; a kernel changed a count or index "
                             "that the description depends on");
    }
    const uint64_t host_slot = host_address(self, unit->payload, link->slot);
    finding found = {NULL, devsym__is_embedded(link) ? host_slot : 0, 0};
    if (is_flexible) {
        DEVSYM__TRY(check_extent(self, trace, link));
        found.target =
            devsym__reach_of(trace->details.items, link).capacity_bytes ? unit->payload : NULL;
    } else if (devsym__is_relocated(link)) {
        DEVSYM__TRY(admit_pointer(self, trace, link, unit->payload, &found));
        *may_follow = found.target && devsym__layout_has(self->layout, found.target);
    }
    DEVSYM__TRY(devsym__index_add(&self->on_host, host_slot, found.host));
    return DEVSYM__PUSH(&self->reading->places, (devsym__place){unit->payload, found.target});
}

static devsym_status list_reached(const examiner *self, devsym__index *reached) {
    const devsym__trace *trace = &self->reading->trace;
    for (size_t i = 0; i < trace->roots.count; i++) {
        DEVSYM__TRY(devsym__index_add(reached, trace->roots.items[i].address,
                                      trace->roots.items[i].type->size_bytes));
    }
    for (size_t i = 0; i < trace->links.count; i++) {
        const devsym__reach reach = devsym__reach_of(trace->details.items, &trace->links.items[i]);
        if (!devsym__is_scratch(&trace->links.items[i])) {
            DEVSYM__TRY(devsym__index_add(reached, reach.start, reach.used_bytes));
        }
    }
    return devsym__join_ranges(reached);
}

/* A slot that no statement came to, in memory that is still in use. After a lowered count that is
 * normal for one like `t->row[i]`; any other has lost its meaning to a tag or a flag. */
static devsym_status check_vanished(examiner *self, size_t index) {
    const devsym__slot *slot = &self->shadow->survey->slots.items[index];
    const devsym__root root = devsym__root_of(self->shadow->symbols.items[slot->symbol]);
    const devsym__link *link = &root.shape.links[slot->link];
    const devsym__entry *changed = devsym__index_find(&self->shadow->changed, index);
    const bool is_null = (changed ? changed->value : slot->expected) == 0;
    if (slot->kind == DEVSYM__SLOT_SCRATCH ||
        (strchr(link->site->text, '[') && !(changed && is_null))) {
        return DEVSYM_OK;
    }
    return is_null
               ? devsym__index_add(&self->reading->cleared, slot->offset, link->slot)
               : DEVSYM__FAIL_AT(&root, slot->link, DEVSYM_ERROR_DEVICE_DATA,
                                 "is no longer described on the device; a kernel must not "
                                 "change which fields are pointers, unless it sets them to NULL");
}

static devsym_status check_unvisited(examiner *self) {
    const devsym__survey *survey = self->shadow->survey;
    devsym__index reached = {0};
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < survey->slots.count && status == DEVSYM_OK; i++) {
        if (self->is_visited[i]) {
            continue;
        }
        status = reached.items ? DEVSYM_OK : list_reached(self, &reached);
        if (status == DEVSYM_OK &&
            devsym__ranges_hold(&reached, self->shadow->base + survey->slots.items[i].offset, 1)) {
            status = check_vanished(self, i);
        }
    }
    free(reached.items);
    return status;
}

static devsym_status trace_shadow(examiner *self) {
    devsym__shadow *shadow = self->shadow;
    devsym__trace *trace = &self->reading->trace;
    devsym__layout_mark(&shadow->survey->layout, &shadow->engine->store);
    DEVSYM__TRY(index_extents(self));
    DEVSYM__TRY(devsym__trace_symbols(trace, shadow->symbols, shadow->engine->max_links));
    for (size_t i = 0; i < trace->roots.count; i++) {
        trace->roots.items[i].address = shadow->base + self->layout->units.items[i].offset;
        trace->roots.items[i].size_bytes = shadow->symbols.items[i]->root->size_bytes;
        trace->roots.items[i].may_grow = false;
    }
    trace->admit = admit;
    trace->admit_argument = self;
    DEVSYM__TRY(devsym__trace_run(trace));
    DEVSYM__TRY(check_unvisited(self));
    for (size_t i = 0; i < trace->roots.count; i++) {
        trace->roots.items[i].address = shadow->symbols.items[i]->root->host;
    }
    for (size_t i = 0; i < self->on_host.count; i++) {
        trace->links.items[i].slot = self->on_host.items[i].key;
        trace->links.items[i].value = self->on_host.items[i].value;
    }
    return DEVSYM_OK;
}

static devsym_status reconcile(devsym__shadow *shadow, devsym__reading *reading) {
    examiner self = {.shadow = shadow, .reading = reading, .layout = &shadow->survey->layout};
    reading->has_changed = true;
    self.is_visited = devsym__allocate_zeroed(shadow->survey->slots.count, sizeof *self.is_visited);
    const devsym_status status = self.is_visited ? trace_shadow(&self) : DEVSYM_ERROR_NO_MEMORY;
    reading->trace.admit = NULL;
    reading->trace.admit_argument = NULL;
    free(self.is_visited);
    free(self.extents.items);
    free(self.on_host.items);
    return status;
}

/* Goes on after a difference, so that a lazy shadow learns what all the symbols read. */
static devsym_status replay_shadow(const devsym__shadow *shadow, bool *matches) {
    devsym__replay_options options = {.slot_offsets = shadow->survey->field_offsets,
                                      .base = shadow->base};
    *matches = true;
    for (size_t i = 0; i < shadow->symbols.count; i++) {
        devsym__root root = devsym__root_of(shadow->symbols.items[i]);
        root.address = shadow->base + shadow->survey->layout.units.items[i].offset;
        int64_t difference;
        DEVSYM__TRY(devsym__replay(&root, &options, &difference));
        *matches &= difference == DEVSYM__MATCHED;
        options.slot_offsets += root.shape.link_count;
    }
    return DEVSYM_OK;
}

devsym_status devsym__examine(devsym__shadow *shadow, devsym__reading *reading) {
    *reading = (devsym__reading){0};
    bool matches = false, was_behind = shadow->changed.count == 0;
    while (was_behind) {
        DEVSYM__TRY(replay_shadow(shadow, &matches));
        DEVSYM__TRY(devsym__shadow_catch_up(shadow, matches, &was_behind));
    }
    devsym_status status = DEVSYM_OK;
    for (was_behind = !matches; was_behind;) {
        devsym__reading_destroy(reading);
        status = reconcile(shadow, reading);
        if (status == DEVSYM_ERROR_NO_MEMORY) {
            break;
        }
        DEVSYM__TRY(devsym__shadow_catch_up(shadow, false, &was_behind));
    }
    return status;
}

void devsym__reading_destroy(devsym__reading *reading) {
    devsym__trace_destroy(&reading->trace);
    free(reading->places.items);
    free(reading->cleared.items);
    *reading = (devsym__reading){0};
}
