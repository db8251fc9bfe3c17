/* True checksums only show that the bytes are those that were saved. Whether they fit this
 * program's descriptions shows by running those, on a shadow of what landed. */
#include "base/bytes.h"
#include "snapshot/arrival.h"
#include "snapshot/types.h"
#include "transfer/shadow.h"

#define OTHER_DESCRIPTION \
    "the snapshot is damaged, or was saved with another description or context"

#define REFUSE(trace, text) \
    DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_FORMAT, text "; " OTHER_DESCRIPTION)

typedef struct {
    devsym__arrival *arrival;
    const devsym__layout *layout;
    devsym__shadow shadow;
    DEVSYM__VECTOR(devsym__place) places; /* with stand-ins for the roots */
    /* What the shadow takes for symbols: they only hold the latest trace, as a binding. */
    devsym__symbol *traced;
    devsym__symbol **traced_list;
} auditor;

static bool holds(const devsym__unit *unit, uint64_t offset, uint64_t size_bytes) {
    const uint64_t room_bytes = unit->payload->size_bytes;
    return size_bytes <= room_bytes && offset - unit->offset <= room_bytes - size_bytes;
}

/* The first of the snapshot's pointers that the link's field overlaps, or NULL. */
static const devsym__slot *slot_under(const auditor *self, const devsym__link *link) {
    const devsym__survey *survey = &self->arrival->survey;
    const uint64_t start = link->slot - self->shadow.base;
    const size_t rank = DEVSYM__RANK(&survey->slots, start + devsym__field_bytes(link) - 1);
    const devsym__slot *slot = rank > 0 ? &survey->slots.items[rank - 1] : NULL;
    return slot && slot->offset + sizeof(void *) > start ? slot : NULL;
}

static devsym_status check_reach(const auditor *self, devsym__trace *trace, devsym__link *link,
                                 const devsym__unit *target, uint64_t offset) {
    const uint64_t start = offset + devsym__lead_bytes(trace->details.items, link);
    if (link->kind == DEVSYM__KIND_STRING && holds(target, start, 0)) {
        const uint64_t room_bytes = target->offset + target->payload->size_bytes - start;
        link->count = (int64_t)strnlen((const char *)(self->shadow.base + start), room_bytes) + 1;
    }
    const uint64_t size_bytes = devsym__reach_of(trace->details.items, link).capacity_bytes;
    const bool is_scratch = target->payload->flags & DEVSYM__PAYLOAD_SCRATCH;
    if (is_scratch != devsym__is_scratch(link) || (is_scratch && start != target->offset)) {
        return REFUSE(trace, "is scratch in only one of the description and the snapshot");
    }
    return holds(target, start, size_bytes) || (size_bytes == 0 && holds(target, offset, 0))
               ? DEVSYM_OK
               : REFUSE(trace, "reaches outside its payload");
}

static devsym_status admit_pointer(auditor *self, devsym__trace *trace, devsym__link *link,
                                   devsym__place *place) {
    const devsym__slot *slot = slot_under(self, link);
    if (!slot && devsym__load_address(link->slot) == 0) {
        return devsym__reach_of(trace->details.items, link).capacity_bytes == 0
                   ? DEVSYM_OK
                   : REFUSE(trace, "is NULL, but has elements");
    }
    if (!slot || slot->offset != link->slot - self->shadow.base ||
        link->kind == DEVSYM__KIND_FOREIGN) {
        return REFUSE(trace, "holds something that was not saved as such a pointer");
    }
    devsym__aim *aim = &self->arrival->aims[slot - self->arrival->survey.slots.items];
    const devsym__unit *target = &self->layout->units.items[aim->target];
    aim->is_described = true;
    place->target = target->payload;
    link->value = devsym__is_scratch(link) ? 0 : self->shadow.base + slot->twin;
    return check_reach(self, trace, link, target, slot->twin);
}

static devsym_status admit(void *argument, devsym__trace *trace, devsym__link *link,
                           bool *may_follow) {
    auditor *self = argument;
    const bool is_flexible = link->kind == DEVSYM__KIND_FLEXIBLE;
    const uint64_t offset = link->slot - self->shadow.base;
    const devsym__unit *holder =
        devsym__unit_at(self->layout, offset - is_flexible, devsym__field_bytes(link));
    if (!holder || (holder->payload->flags & DEVSYM__PAYLOAD_SCRATCH) ||
        ((holder->payload->flags & DEVSYM__PAYLOAD_ROOT) &&
         holder != &self->layout->units.items[trace->current])) {
        return REFUSE(trace, "lies outside the symbol's memory");
    }
    devsym__place place = {holder->payload, NULL};
    if (is_flexible) {
        DEVSYM__TRY(check_reach(self, trace, link, holder, offset));
        place.target =
            devsym__reach_of(trace->details.items, link).capacity_bytes ? holder->payload : NULL;
    } else if (!devsym__is_embedded(link)) {
        DEVSYM__TRY(admit_pointer(self, trace, link, &place));
        *may_follow = place.target != NULL;
    } else if (link->kind == DEVSYM__KIND_HOST_ONLY && slot_under(self, link)) {
        return REFUSE(trace, "is host-only, but was saved as a pointer");
    }
    return DEVSYM__PUSH(&self->places, place);
}

/* Gives each root its shape even if the trace failed, which leaves the last one unfinished. */
static void note_shapes(auditor *self) {
    devsym__trace *trace = &self->arrival->trace;
    size_t link = 0, visit = 0;
    for (size_t i = 0; i < trace->current; i++) {
        devsym__shape *shape = &trace->roots.items[i].shape;
        shape->links = trace->links.items + link;
        shape->visits = trace->visits.items + visit;
        shape->details = trace->details.items;
        self->traced[i].binding =
            (devsym__binding){.shape = *shape, .places = self->places.items + link};
        link += shape->link_count;
        visit += shape->visit_count;
    }
}

static devsym_status trace_once(auditor *self) {
    devsym__arrival *arrival = self->arrival;
    self->places.count = 0;
    for (size_t i = 0; i < arrival->survey.slots.count; i++) {
        arrival->aims[i].is_described = false;
    }
    const devsym_status status = devsym__trace_run(&arrival->trace);
    if (status != DEVSYM_ERROR_NO_MEMORY) {
        note_shapes(self);
    }
    /* The trace takes a senseless count for a kernel's doing. */
    return status == DEVSYM_ERROR_DEVICE_DATA ? DEVSYM_ERROR_FORMAT : status;
}

static devsym_status choose_eager(devsym__survey *survey, size_t root_count) {
    devsym__index read = {0}; /* offset -> size */
    devsym_status status = DEVSYM__RESERVE(&read, root_count + survey->slots.count);
    for (size_t i = 0; i < root_count && status == DEVSYM_OK; i++) {
        read.items[read.count++] = (devsym__entry){survey->layout.units.items[i].offset, 1};
    }
    for (size_t i = 0; i < survey->slots.count && status == DEVSYM_OK; i++) {
        read.items[read.count++] = (devsym__entry){survey->slots.items[i].offset, sizeof(void *)};
    }
    if (status == DEVSYM_OK) {
        status = devsym__survey_choose_eager(survey, &read);
    }
    free(read.items);
    return status;
}

static devsym_status prepare(auditor *self) {
    devsym__arrival *arrival = self->arrival;
    const size_t count = arrival->symbols.count;
    self->traced = devsym__allocate_zeroed(count, sizeof *self->traced);
    self->traced_list = devsym__allocate(count, sizeof *self->traced_list);
    if (!self->traced || !self->traced_list) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < count; i++) {
        self->traced_list[i] = &self->traced[i];
    }
    self->shadow = (devsym__shadow){.engine = arrival->engine,
                                    .symbols = {self->traced_list, count},
                                    .survey = &arrival->survey,
                                    .route = {&self->layout->segments, NULL}};
    DEVSYM__TRY(DEVSYM__RESERVE(&self->places, 1));
    DEVSYM__TRY(choose_eager(&arrival->survey, count));
    DEVSYM__TRY(devsym__shadow_map(&self->shadow));

    devsym__trace *trace = &arrival->trace;
    DEVSYM__TRY(
        devsym__trace_symbols(trace, arrival->reservation.symbols, arrival->engine->max_links));
    for (size_t i = 0; i < count; i++) {
        trace->roots.items[i].address = self->shadow.base + self->layout->units.items[i].offset;
        trace->roots.items[i].size_bytes = self->layout->units.items[i].payload->size_bytes;
        trace->roots.items[i].may_grow = false;
    }
    trace->admit = admit;
    trace->admit_argument = self;
    return DEVSYM_OK;
}

static devsym_status compare_layouts(const devsym__arrival *arrival) {
    for (size_t i = 0; i < arrival->trace.current; i++) {
        const devsym__choice *choice = &arrival->choices.items[i];
        DEVSYM__TRY(
            devsym__compare_fields(&arrival->directory, choice->first_field,
                                   arrival->directory.symbols.items[choice->record].field_count,
                                   &arrival->trace.roots.items[i]));
    }
    return DEVSYM_OK;
}

static devsym_status require_all_described(const devsym__arrival *arrival) {
    for (size_t i = 0; i < arrival->survey.slots.count; i++) {
        if (!arrival->aims[i].is_described) {
            devsym__set_cause("it was saved with a pointer that no description here comes to; %s",
                              OTHER_DESCRIPTION);
            return devsym__blame(
                DEVSYM_ERROR_FORMAT,
                arrival->symbols.items[arrival->survey.slots.items[i].symbol]->name);
        }
    }
    return DEVSYM_OK;
}

static uint64_t host_address(const auditor *self, const devsym__payload *payload, uint64_t twin) {
    return twin - devsym__shadow_address(&self->shadow, payload, payload->host) + payload->host;
}

static devsym__payload *without_stand_in(const auditor *self, devsym__payload *payload) {
    if (!payload || !(payload->flags & DEVSYM__PAYLOAD_ROOT)) {
        return payload;
    }
    const uint64_t offset = devsym__offset_of(self->layout, payload, payload->host);
    return self->arrival->reservation.roots[DEVSYM__FLOOR(&self->layout->units, offset)];
}

/* Turns the trace of the shadow into one of host addresses, as an upload would have left it. */
static void leave_shadow(auditor *self) {
    devsym__arrival *arrival = self->arrival;
    devsym__layout_mark(&arrival->survey.layout, &arrival->engine->store);
    for (size_t i = 0; i < self->places.count; i++) {
        devsym__link *link = &arrival->trace.links.items[i];
        devsym__place *place = &self->places.items[i];
        const devsym__payload *base = devsym__is_embedded(link) ? place->holder : place->target;
        link->slot = host_address(self, place->holder, link->slot);
        link->value = link->value ? host_address(self, base, link->value) : 0;
        place->holder->flags |= DEVSYM__PAYLOAD_HOLDS_FIELDS;
        if (place->target && devsym__is_partly_sent(link)) {
            place->target->flags |= DEVSYM__PAYLOAD_PARTLY_SENT;
        }
        *place = (devsym__place){without_stand_in(self, place->holder),
                                 without_stand_in(self, place->target)};
    }
    arrival->places = self->places.items;
    self->places.items = NULL;
}

static devsym_status audit(auditor *self) {
    DEVSYM__TRY(prepare(self));
    devsym_status status = DEVSYM_OK;
    for (bool was_behind = true; was_behind;) {
        status = trace_once(self);
        if (status == DEVSYM_ERROR_NO_MEMORY) {
            return status;
        }
        DEVSYM__TRY(devsym__shadow_catch_up(&self->shadow, status == DEVSYM_OK, &was_behind));
    }
    /* Another layout is the better explanation of a failed trace. */
    DEVSYM__TRY(compare_layouts(self->arrival));
    DEVSYM__TRY(status);
    DEVSYM__TRY(require_all_described(self->arrival));
    leave_shadow(self);
    return DEVSYM_OK;
}

devsym_status devsym__audit(devsym__arrival *arrival) {
    auditor self = {.arrival = arrival, .layout = &arrival->survey.layout};
    const devsym_status status = audit(&self);
    arrival->trace.admit = NULL;
    arrival->trace.admit_argument = NULL;
    devsym__shadow_destroy(&self.shadow);
    free(self.places.items);
    free(self.traced);
    free(self.traced_list);
    return status;
}
