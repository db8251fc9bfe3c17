#include "snapshot/data.h"
#include "snapshot/scratch.h"
#include "snapshot/snapshot.h"
#include "snapshot/types.h"
#include "transfer/reconcile.h"

typedef struct {
    devsym__engine *engine;
    devsym__symbols symbols;
    devsym__reading reading;
    /* For each symbol, a shape and places that say what the device holds now. They own nothing. */
    devsym__binding *bindings;
    DEVSYM__VECTOR(devsym__place) places;

    DEVSYM__VECTOR(devsym__payload *) payloads; /* each is marked with `mark_base` + its index */
    uint64_t mark_base;
    devsym__directory directory;
    devsym__layout layout;
    devsym__cargo patches;
} saver;

static devsym_status take_bindings(saver *self) {
    self->bindings = devsym__allocate_zeroed(self->symbols.count, sizeof *self->bindings);
    if (!self->bindings) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    size_t link_count = 0;
    for (size_t i = 0; i < self->symbols.count; i++) {
        self->bindings[i].shape = self->reading.has_changed
                                      ? self->reading.trace.roots.items[i].shape
                                      : self->symbols.items[i]->binding.shape;
        link_count += self->bindings[i].shape.link_count;
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&self->places, link_count));
    for (size_t i = 0; i < self->symbols.count; i++) {
        self->bindings[i].places = self->places.items + self->places.count;
        for (size_t j = 0; j < self->bindings[i].shape.link_count; j++, self->places.count++) {
            self->bindings[i].places[j] = self->reading.has_changed
                                              ? self->reading.places.items[self->places.count]
                                              : self->symbols.items[i]->binding.places[j];
        }
    }
    return DEVSYM_OK;
}

static devsym_status read_shadow(saver *self, devsym__shadow *shadow) {
    DEVSYM__TRY(devsym__survey_make(shadow->survey, &self->engine->store, self->symbols));
    DEVSYM__TRY(devsym__shadow_map(shadow));
    DEVSYM__TRY(devsym__examine(shadow, &self->reading));
    DEVSYM__TRY(take_bindings(self));
    return devsym__follow_scratch(shadow, self->bindings);
}

static devsym_status examine_device(saver *self) {
    devsym__survey survey = {0};
    devsym__shadow shadow = {.engine = self->engine,
                             .symbols = self->symbols,
                             .survey = &survey,
                             .route = {&survey.layout.segments, NULL}};
    const devsym_status status = read_shadow(self, &shadow);
    devsym__shadow_destroy(&shadow);
    devsym__survey_destroy(&survey);
    return status;
}

static devsym_status list_payload(saver *self, devsym__payload *payload) {
    const devsym__payload_record record = {
        .size_bytes = payload->size_bytes,
        .alignment = payload->alignment,
        .phase = (uint16_t)(payload->host & (payload->alignment - 1u)),
        .flags = payload->flags & DEVSYM__PAYLOAD_SCRATCH ? DEVSYM__RECORD_SCRATCH : 0};
    payload->mark = self->mark_base + self->payloads.count;
    DEVSYM__TRY(DEVSYM__PUSH(&self->payloads, payload));
    return DEVSYM__PUSH(&self->directory.payloads, record);
}

static devsym_status refuse_outsider(const devsym__root *root, size_t link,
                                     const devsym__payload *target) {
    const devsym__symbol *other = target->set->symbol;
    return other ? DEVSYM__FAIL_AT(root, link, DEVSYM_ERROR_ARGUMENT,
                                   "points into \"%s\"; save the two together", other->name)
                 : DEVSYM__FAIL_AT(root, link, DEVSYM_ERROR_STATE,
                                   "points into a symbol that has been released or resized; "
                                   "upload again");
}

static devsym__root root_of(const saver *self, size_t index) {
    devsym__root root = devsym__root_of(self->symbols.items[index]);
    root.shape = self->bindings[index].shape;
    return root;
}

static devsym_status list_payloads(saver *self) {
    self->mark_base =
        devsym__take_marks(&self->engine->store, self->symbols.count + self->places.count);
    for (size_t i = 0; i < self->symbols.count; i++) {
        DEVSYM__TRY(list_payload(self, self->symbols.items[i]->root));
    }
    for (size_t i = 0; i < self->symbols.count; i++) {
        for (size_t j = 0; j < self->bindings[i].shape.link_count; j++) {
            devsym__payload *target = self->bindings[i].places[j].target;
            if (!target || target->mark >= self->mark_base) {
                continue;
            }
            if (target->flags & DEVSYM__PAYLOAD_ROOT) {
                const devsym__root root = root_of(self, i);
                return refuse_outsider(&root, j, target);
            }
            DEVSYM__TRY(list_payload(self, target));
        }
    }
    return DEVSYM_OK;
}

static devsym_status record_symbol(saver *self, size_t index) {
    const devsym__binding *binding = &self->bindings[index];
    const devsym__root root = root_of(self, index);
    DEVSYM__TRY(devsym__record_types(&self->directory, &root));
    for (size_t i = 0; i < binding->shape.link_count; i++) {
        const devsym__link *link = &binding->shape.links[i];
        const devsym__place place = binding->places[i];
        if (!place.holder || !place.target || !devsym__is_relocated(link)) {
            continue;
        }
        const devsym__pointer_record record = {
            .holder = (uint32_t)(place.holder->mark - self->mark_base),
            .target = (uint32_t)(place.target->mark - self->mark_base),
            .slot = link->slot - place.holder->host,
            .offset = (int64_t)(devsym__device_value_of(binding, i) - place.target->device)};
        DEVSYM__TRY(DEVSYM__PUSH(&self->directory.pointers, record));
        self->directory.symbols.items[index].pointer_count++;
    }
    return DEVSYM_OK;
}

static devsym_status blank_fields(saver *self, const devsym__binding *binding) {
    for (size_t i = 0; i < binding->shape.link_count; i++) {
        const devsym__link *link = &binding->shape.links[i];
        const devsym__payload *holder = binding->places[i].holder;
        const uint64_t size_bytes = devsym__nonportable_bytes(link);
        if (holder && size_bytes && devsym__layout_has(&self->layout, holder)) {
            DEVSYM__TRY(devsym__index_add(&self->patches.zeros,
                                          devsym__offset_of(&self->layout, holder, link->slot),
                                          size_bytes));
        }
    }
    return DEVSYM_OK;
}

/* No device address may reach the stream from a field that is, or was, described. */
static devsym_status lay_out(saver *self) {
    devsym__store *store = &self->engine->store;
    DEVSYM__TRY(devsym__layout_begin(&self->layout, store, self->payloads.count));
    for (size_t i = 0; i < self->payloads.count; i++) {
        const devsym__fields *opaque = self->payloads.items[i]->opaque;
        DEVSYM__TRY(devsym__layout_add(&self->layout, store, self->payloads.items[i]));
        for (size_t j = 0; opaque && j < opaque->count; j++) {
            DEVSYM__TRY(devsym__index_add(
                &self->patches.zeros, self->layout.units.items[i].offset + opaque->items[j].offset,
                opaque->items[j].size_bytes));
        }
    }
    for (size_t i = 0; i < self->symbols.count; i++) {
        DEVSYM__TRY(blank_fields(self, &self->symbols.items[i]->binding));
        DEVSYM__TRY(self->reading.has_changed ? blank_fields(self, &self->bindings[i]) : DEVSYM_OK);
    }
    return devsym__join_ranges(&self->patches.zeros);
}

static devsym_status save(saver *self, devsym__byte_stream *stream) {
    DEVSYM__TRY(devsym__refuse_capture(self->engine, NULL));
    DEVSYM__TRY(devsym__order_after_pending(self->engine, self->symbols, NULL));
    DEVSYM__TRY(examine_device(self));
    DEVSYM__TRY(list_payloads(self));
    for (size_t i = 0; i < self->symbols.count; i++) {
        DEVSYM__TRY(record_symbol(self, i));
    }
    DEVSYM__TRY(lay_out(self));
    DEVSYM__TRY(devsym__directory_write(&self->directory, stream));
    const devsym__data data = {&self->layout, &self->patches, NULL};
    DEVSYM__TRY(devsym__move_data(self->engine, DEVSYM__DOWN, &data, stream));
    return devsym__byte_stream_finish(stream);
}

devsym_status devsym__save(devsym_registry *registry, const char *const *names, size_t count,
                           devsym__byte_stream *stream) {
    saver self = {.engine = &registry->engine};
    DEVSYM__TRY(devsym__select(registry, names, count, &self.symbols));
    if (self.symbols.count == 0) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "there is no symbol to save");
    }
    for (size_t i = 0; i < self.symbols.count; i++) {
        DEVSYM__TRY(devsym__check_state(self.symbols.items[i], true));
        DEVSYM__TRY(devsym__refuse_adopted(self.symbols.items[i]));
    }
    const devsym_status status = save(&self, stream);
    devsym__cargo_destroy(&self.patches);
    devsym__layout_destroy(&self.layout);
    devsym__directory_destroy(&self.directory);
    devsym__reading_destroy(&self.reading);
    free(self.payloads.items);
    free(self.places.items);
    free(self.bindings);
    return status;
}
