#include "store/host_shape.h"

#include "store/rebind.h"
#include "trace/replay.h"

#include <inttypes.h>
#include <string.h>

static devsym_status find_difference(const devsym__symbol *symbol, uint32_t enough_links,
                                     int64_t *difference) {
    const devsym__root root = devsym__root_of(symbol);
    return devsym__replay(&root, &(devsym__replay_options){.enough_links = enough_links},
                          difference);
}

devsym_status devsym__host_matches(const devsym__symbol *symbol, uint32_t enough_links,
                                   bool *matches) {
    int64_t difference;
    DEVSYM__TRY(find_difference(symbol, enough_links, &difference));
    *matches = difference == DEVSYM__MATCHED;
    return DEVSYM_OK;
}

devsym_status devsym__require_host_shape(devsym__store *store, devsym__symbol *symbol,
                                         uint32_t enough_links, uint64_t max_links) {
    int64_t difference;
    DEVSYM__TRY(find_difference(symbol, enough_links, &difference));
    if (difference == DEVSYM__MATCHED) {
        if (enough_links == 0 && symbol->may_be_recounted) {
            symbol->may_be_recounted = false;
        }
        return DEVSYM_OK;
    }
    if (symbol->may_be_recounted) {
        return devsym__refit(store, symbol, max_links, DEVSYM_ERROR_SHAPE);
    }
    const devsym__root root = devsym__root_of(symbol);
    return devsym__report_difference(
        &root, difference, DEVSYM_ERROR_SHAPE,
        "changed on the host since the last transfer; upload again, or "
        "use devsym_download_copy");
}

typedef struct {
    devsym__symbol *symbol;
    devsym__index old_links; /* slot -> index, for pointers */
    DEVSYM__VECTOR(devsym__place) places;
} refitter;

#define REFUSE(trace, ...) DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_SHAPE, __VA_ARGS__)

static devsym_status check_fit(devsym__trace *trace, devsym__link *link,
                               const devsym__payload *target) {
    const devsym__reach reach = devsym__reach_of(trace->details.items, link);
    const uint64_t skip_bytes =
        !target || devsym__is_scratch(link) ? 0 : reach.start - target->host;
    const uint64_t room_bytes =
        target && skip_bytes <= target->size_bytes ? target->size_bytes - skip_bytes : 0;
    if (link->kind == DEVSYM__KIND_STRING && link->value) {
        link->count = (int64_t)strnlen((const char *)link->value, room_bytes) + 1;
    }
    const uint64_t size_bytes = devsym__reach_of(trace->details.items, link).capacity_bytes;
    if (size_bytes > room_bytes) {
        return REFUSE(trace,
                      "would have %" PRIu64 " elements, past its extent of %" PRIu64
                      "; only a whole upload can grow an array",
                      size_bytes / link->site->element_bytes,
                      room_bytes / link->site->element_bytes);
    }
    return DEVSYM_OK;
}

/* The device's pointer stays as it is, so the host's must be the one that it was made from. */
static devsym_status find_target(refitter *self, devsym__trace *trace, devsym__link *link,
                                 devsym__payload **target) {
    const devsym__binding *binding = &self->symbol->binding;
    const bool has_value = link->flags & DEVSYM__LINK_HAS_VALUE;
    const devsym__entry *old = devsym__index_find(&self->old_links, link->slot);
    bool is_same = !link->value;
    if (old) {
        const devsym__link *old_link = &binding->shape.links[old->value];
        *target = binding->places[old->value].target;
        is_same = (!has_value || link->value == old_link->value ||
                   (!*target && !(old_link->flags & DEVSYM__LINK_HAS_VALUE))) &&
                  devsym__is_scratch(link) == devsym__is_scratch(old_link);
        link->value = has_value ? link->value : old_link->value;
    } else if (link->value &&
               devsym__ranges_hold(&binding->lookup->fields, link->slot, sizeof(void *))) {
        /* It was described before a count was lowered. */
        *target = devsym__payload_at(
            self->symbol, link->value + devsym__lead_bytes(trace->details.items, link), 0);
        is_same = *target != NULL;
    }
    return is_same ? DEVSYM_OK
                   : REFUSE(trace, "is not the pointer that it was at the last transfer; only a "
                                   "whole upload or download can change one");
}

static devsym_status admit(void *argument, devsym__trace *trace, devsym__link *link,
                           bool *may_follow) {
    refitter *self = argument;
    const bool is_flexible = link->kind == DEVSYM__KIND_FLEXIBLE;
    devsym__place place = {
        devsym__payload_at(self->symbol, link->slot - is_flexible, devsym__field_bytes(link)),
        NULL};
    if (!place.holder) {
        return REFUSE(trace, "lies outside the memory of the last transfer");
    }
    if (devsym__is_relocated(link)) {
        devsym__load_value(link);
        DEVSYM__TRY(find_target(self, trace, link, &place.target));
        *may_follow = place.target && (!(place.target->flags & DEVSYM__PAYLOAD_ROOT) ||
                                       place.target == self->symbol->root);
    } else if (is_flexible) {
        place.target = place.holder;
    }
    DEVSYM__TRY(check_fit(trace, link, place.target));
    return DEVSYM__PUSH(&self->places, place);
}

static devsym_status refit(refitter *self, devsym__store *store, devsym__trace *trace,
                           devsym__draft *draft) {
    const devsym__binding *binding = &self->symbol->binding;
    const devsym__symbols symbols = {&self->symbol, 1};
    DEVSYM__TRY(devsym__build_lookup(self->symbol));
    for (size_t i = 0; i < binding->shape.link_count; i++) {
        if (binding->places[i].holder && devsym__is_relocated(&binding->shape.links[i])) {
            DEVSYM__TRY(devsym__index_add(&self->old_links, binding->shape.links[i].slot, i));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->old_links));
    trace->admit = admit;
    trace->admit_argument = self;
    DEVSYM__TRY(devsym__trace_run(trace));
    devsym__place *places = self->places.items;
    self->places.items = NULL;
    DEVSYM__TRY(devsym__redraft(draft, store, symbols, trace, places, NULL));
    devsym__rebind(draft, store, symbols);
    return DEVSYM_OK;
}

devsym_status devsym__refit(devsym__store *store, devsym__symbol *symbol, uint64_t max_links,
                            devsym_status refusal) {
    refitter self = {.symbol = symbol};
    devsym__trace trace;
    devsym__draft draft = {0};
    devsym_status status = devsym__trace_symbols(&trace, (devsym__symbols){&symbol, 1}, max_links);
    if (status == DEVSYM_OK) {
        status = refit(&self, store, &trace, &draft);
    }
    devsym__draft_destroy(&draft);
    devsym__trace_destroy(&trace);
    free(self.old_links.items);
    free(self.places.items);
    return status == DEVSYM_ERROR_SHAPE || status == DEVSYM_ERROR_DEVICE_DATA ? refusal : status;
}
