#include "snapshot/arrival.h"
#include "snapshot/snapshot.h"
#include "snapshot/types.h"
#include "transfer/send.h"

/* Each root's mark says whether its symbol was asked for, and whether it has been met. */
typedef struct {
    devsym_registry *registry;
    bool takes_all;
    uint64_t asked_mark, met_mark;
} chooser;

static devsym_status consider(devsym__arrival *arrival, const chooser *self,
                              devsym__choice choice) {
    const devsym__symbol_record *record = &arrival->directory.symbols.items[choice.record];
    const char *name = devsym__name_in(&arrival->directory, record->name);
    devsym__symbol *symbol = devsym__look_up(self->registry, name);
    if (!symbol && self->takes_all) {
        devsym__set_cause("%s holds this symbol, but it is not registered; register it, or list "
                          "the symbols to restore",
                          arrival->stream->medium->name);
        return devsym__blame(DEVSYM_ERROR_NOT_FOUND, name);
    }
    if (symbol && symbol->root->mark == self->met_mark) {
        return DEVSYM__DAMAGED(arrival->stream, "it holds \"%s\" twice", name);
    }
    if (!symbol || (!self->takes_all && symbol->root->mark != self->asked_mark)) {
        return DEVSYM_OK;
    }
    symbol->root->mark = self->met_mark;
    DEVSYM__TRY(devsym__check_state(symbol, false));
    DEVSYM__TRY(devsym__refuse_adopted(symbol));
    DEVSYM__TRY(
        devsym__blame(devsym__compare_type(&arrival->directory, record, symbol->type), name));
    DEVSYM__TRY(DEVSYM__PUSH(&arrival->symbols, symbol));
    return DEVSYM__PUSH(&arrival->choices, choice);
}

/* No symbol `asked` for means all in the snapshot. */
static devsym_status choose(devsym__arrival *arrival, devsym_registry *registry,
                            devsym__symbols asked) {
    const uint64_t mark = devsym__take_marks(&arrival->engine->store, 1);
    const chooser self = {registry, asked.count == 0, mark, mark + 1};
    for (size_t i = 0; i < asked.count; i++) {
        asked.items[i]->root->mark = self.asked_mark;
    }
    devsym__choice choice = {0};
    for (; choice.record < arrival->directory.symbols.count; choice.record++) {
        DEVSYM__TRY(consider(arrival, &self, choice));
        choice.first_field += arrival->directory.symbols.items[choice.record].field_count;
        choice.first_pointer += arrival->directory.symbols.items[choice.record].pointer_count;
    }
    for (size_t i = 0; i < asked.count; i++) {
        if (asked.items[i]->root->mark != self.met_mark) {
            devsym__set_cause("%s does not hold this symbol", arrival->stream->medium->name);
            return devsym__blame(DEVSYM_ERROR_NOT_FOUND, asked.items[i]->name);
        }
    }
    return DEVSYM_OK;
}

typedef struct {
    devsym__segments roots;   /* each offset is the device address of a stand-in */
    devsym__segments foreign; /* old fields; each offset is the device address of the new one */
    bool is_tied;
} publication;

/* A download would write a NULL over the host's foreign pointer, and lose what it points to. */
static devsym_status keep_foreign(const devsym__arrival *arrival, publication *self, size_t index) {
    const devsym__symbol *symbol = arrival->symbols.items[index];
    const devsym__binding *binding = &arrival->reservation.draft.bindings[index];
    for (size_t i = 0; !symbol->is_stale && i < binding->shape.link_count; i++) {
        const devsym__link *link = &binding->shape.links[i];
        if (link->kind != DEVSYM__KIND_FOREIGN) {
            continue;
        }
        const devsym__payload *old = symbol->binding.places[i].holder;
        const devsym__payload *new =
            old == symbol->root ? arrival->stand_ins.items[index] : binding->places[i].holder;
        DEVSYM__TRY(DEVSYM__PUSH(&self->foreign,
                                 devsym__segment_of(old, devsym__device_address(new, link->slot),
                                                    link->slot - old->host, sizeof(void *))));
    }
    return DEVSYM_OK;
}

/* Everything that can run out of memory. */
static devsym_status prepare(devsym__arrival *arrival, publication *self) {
    devsym__reservation *reservation = &arrival->reservation;
    devsym__store *store = &arrival->engine->store;
    DEVSYM__TRY(devsym__tie(arrival, &self->is_tied));
    devsym__place *places = arrival->places;
    arrival->places = NULL;
    DEVSYM__TRY(devsym__draft_create(&reservation->draft, store, &arrival->trace, places,
                                     reservation->roots, NULL));
    DEVSYM__TRY(self->is_tied ? DEVSYM_OK : devsym__note_shared_fields(reservation, store));
    for (size_t i = 0; i < arrival->symbols.count; i++) {
        const devsym__payload *root = reservation->roots[i],
                              *stand_in = arrival->stand_ins.items[i];
        DEVSYM__TRY(self->is_tied ? keep_foreign(arrival, self, i) : DEVSYM_OK);
        if (root != stand_in) {
            DEVSYM__TRY(DEVSYM__PUSH(
                &self->roots, devsym__segment_of(root, stand_in->device, 0, root->size_bytes)));
        }
    }
    return DEVSYM_OK;
}

static devsym_status publish(devsym__arrival *arrival, const publication *self) {
    devsym__engine *engine = arrival->engine;
    const devsym__symbols symbols = arrival->reservation.symbols;
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, NULL));
    const devsym__batch foreign = devsym__device_batch(&self->foreign, 0, DEVSYM__DOWN);
    const devsym__batch roots = devsym__device_batch(&self->roots, 0, DEVSYM__UP);
    devsym_status status = devsym__issue(engine, &foreign, NULL);
    if (status == DEVSYM_OK) {
        status = devsym__issue(engine, &roots, NULL);
    }
    if (status == DEVSYM_OK) {
        status = devsym__engine_wait(engine, NULL);
    }
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(engine, NULL);
        devsym__mark_stale(symbols);
        return status;
    }
    bool may_be_recounted = false;
    for (size_t i = 0; i < symbols.count; i++) {
        may_be_recounted |= self->is_tied && symbols.items[i]->may_be_recounted;
    }
    devsym__reservation_commit(&arrival->reservation, &engine->store, NULL);
    for (size_t i = 0; i < symbols.count; i++) {
        symbols.items[i]->may_be_recounted = may_be_recounted;
    }
    return DEVSYM_OK;
}

static devsym_status restore(devsym__arrival *arrival, publication *ending,
                             devsym_registry *registry, devsym__symbols asked) {
    DEVSYM__TRY(devsym__refuse_capture(arrival->engine, NULL));
    DEVSYM__TRY(
        devsym__directory_read(&arrival->directory, arrival->stream, arrival->engine->max_edges));
    DEVSYM__TRY(choose(arrival, registry, asked));
    DEVSYM__TRY(devsym__land(arrival));
    DEVSYM__TRY(devsym__audit(arrival));
    DEVSYM__TRY(prepare(arrival, ending));
    DEVSYM__TRY(devsym__byte_stream_finish(arrival->stream));
    return publish(arrival, ending);
}

static void destroy_arrival(devsym__arrival *arrival) {
    devsym__store *store = &arrival->engine->store;
    devsym__reservation_destroy(&arrival->reservation, store);
    for (size_t i = 0; i < arrival->stand_ins.count; i++) {
        devsym__drop_payload(store, arrival->stand_ins.items[i]);
    }
    devsym__slabs_shrink(&store->slabs, DEVSYM__SPARE_SLAB_BYTES);
    devsym__trace_destroy(&arrival->trace);
    devsym__survey_destroy(&arrival->survey);
    devsym__directory_destroy(&arrival->directory);
    free(arrival->places);
    free(arrival->aims);
    free(arrival->stand_ins.items);
    free(arrival->choices.items);
    free(arrival->symbols.items);
}

devsym_status devsym__restore(devsym_registry *registry, const char *const *names, size_t count,
                              devsym__byte_stream *stream) {
    devsym__symbols asked = {NULL, 0};
    if (names || count > 0) {
        DEVSYM__TRY(devsym__select(registry, names, count, &asked));
        if (asked.count == 0) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the list names no symbol");
        }
    }
    devsym__arrival arrival = {.engine = &registry->engine, .stream = stream};
    publication ending = {0};
    const devsym_status status = restore(&arrival, &ending, registry, asked);
    free(ending.roots.items);
    free(ending.foreign.items);
    destroy_arrival(&arrival);
    return status;
}
