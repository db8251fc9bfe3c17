/* A download into fresh memory: a mirror that the user keeps. */
#include "base/chunks.h"
#include "transfer/reading.h"
#include "transfer/transfer.h"

typedef struct {
    devsym__reading reading;
    devsym__plan plan;
    devsym__symbol_vector symbols; /* the first, and all that it leads to; each has the mark */
    uint64_t mark;
} copier;

/* Descriptions may read through such a pointer, and the copy has nothing for it to point to. */
static devsym_status refuse_released(const devsym__survey *survey, const devsym__block *block) {
    DEVSYM__EACH(record, &survey->table->records) {
        if (devsym__has_target(record) && !record->is_hidden &&
            record->start - block->device <= block->size_bytes) {
            return devsym__blame_record(
                DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                             "points into a symbol that has been released or resized; use "
                             "devsym_download, or upload again"),
                survey->only ? &survey->only->uploaded.tape : &(devsym__tape){0}, record);
        }
    }
    return DEVSYM_OK;
}

static devsym_status add_reached(copier *self, const devsym__survey *survey) {
    const devsym__table *table = survey->table;
    DEVSYM__EACH(item, &table->payloads) {
        const devsym__payload *payload = (const devsym__payload *)item->value;
        devsym__symbol *symbol = payload->symbol;
        if (payload->is_struct && !symbol) {
            DEVSYM__TRY(refuse_released(survey, devsym__block_at(&table->blocks, item->key, NULL)));
        } else if (symbol && symbol->mark != self->mark) {
            symbol->mark = self->mark;
            DEVSYM__TRY(devsym__check_state(symbol, true));
            DEVSYM__TRY(DEVSYM__PUSH(&self->symbols, symbol));
        }
    }
    return DEVSYM_OK;
}

static devsym_status find_parties(copier *self, size_t first) {
    devsym__engine *engine = self->reading.mirror.engine;
    DEVSYM__TRY(devsym__find_parties(
        engine, (devsym__symbols){self->symbols.items + first, self->symbols.count - first}));
    self->reading.parties = engine->parties.items;
    self->reading.party_count = engine->parties.count;
    return DEVSYM_OK;
}

static devsym_status gather(copier *self) {
    devsym__reading *reading = &self->reading;
    for (size_t first = 0, end; first < (end = self->symbols.count); first = end) {
        DEVSYM__SCOPED_SURVEY survey = {0};
        DEVSYM__TRY(find_parties(self, first));
        DEVSYM__TRY(devsym__take_survey(reading->mirror.engine, reading->parties,
                                        reading->party_count, DEVSYM__TO_FIND_SYMBOLS, &survey));
        DEVSYM__TRY(add_reached(self, &survey));
    }
    return find_parties(self, 0);
}

/* Leaves no device address in a field that is, or was, described. */
static void scrub(void *argument, devsym__chunk chunk) {
    const devsym__reading *reading = argument;
    const devsym__mirror *mirror = &reading->mirror;
    const uint32_t emptied = DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_HOST_ONLY;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const devsym__record *record = &reading->records.items[i];
        const uint64_t size_bytes = devsym__hole_bytes(record->roles, record->size_bytes);
        if (size_bytes == 0 || (record->room_bytes > 0 && !record->is_hidden &&
                                !reading->is_shared && !(record->roles & emptied))) {
            continue;
        }
        const uint64_t field = devsym__copy_of(mirror, record->address, 0);

        const bool is_kept =
            record->roles & DEVSYM__ROLE_POINTER
                ? devsym__original_of(mirror,
                                      devsym__start_for(record, devsym__load_address(field))) != 0
                : !record->is_hidden;
        if (!is_kept || (record->roles & emptied)) {
            memset((void *)field, 0, size_bytes);
        }
    }
}

static devsym_status copy_by_reading(copier *self, devsym__symbol *symbol) {
    devsym__engine *engine = self->reading.mirror.engine;
    self->mark = symbol->mark = ++engine->last_id;
    DEVSYM__TRY(DEVSYM__PUSH(&self->symbols, symbol));
    DEVSYM__TRY(gather(self));
    DEVSYM__TRY(devsym__order_after_pending(engine, DEVSYM__SYMBOLS_IN(&self->symbols), NULL));
    DEVSYM__TRY(devsym__read_device(&self->reading));
    if (self->reading.shape.tape.roles & DEVSYM__ROLE_GROWABLE) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "it has a growable, which only devsym_download brings back");
    }
    devsym__for_chunks(engine->workers, self->reading.records.count, scrub, &self->reading);
    return DEVSYM_OK;
}

/* If kernels have changed no pointer or count, the upload's tape vouches for the copy. Any other
 * outcome gives DEVSYM_ERROR_CANCELLED, and no cause. */
static devsym_status copy_by_replay(copier *self, devsym__symbol *symbol) {
    devsym__mirror *mirror = &self->reading.mirror;
    devsym__engine *engine = mirror->engine;
    const devsym__party party = devsym__party_of(&symbol);
    devsym__shape *shape = devsym__cached_shape(party);
    if (!shape || !shape->is_upload ||
        (shape->tape.roles & (DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_HOST_ONLY | DEVSYM__ROLE_POOL))) {
        return DEVSYM_ERROR_CANCELLED;
    }
    const devsym__shapes shapes = {&shape, 1, 0};
    DEVSYM__TRY(devsym__order_after_pending(engine, party.symbols, NULL));
    DEVSYM__TRY(devsym__mirror_keep(mirror, &self->plan, &shapes));
    size_t difference = 0;
    if (devsym__has_same_patches(mirror, shape)) {
        DEVSYM__TRY(devsym__decode_shapes(mirror, &shapes, true));
        DEVSYM__TRY(devsym__replay(&(devsym__replaying){.options = &engine->tracing,
                                                        .tape = &shape->tape,
                                                        .mirror = &mirror->guide},
                                   &difference));
    }
    return difference == DEVSYM__NO_ENTRY ? DEVSYM_OK : DEVSYM_ERROR_CANCELLED;
}

static devsym_status make_copy(copier *self, devsym__symbol *symbol, void **copy) {
    devsym__mirror *mirror = &self->reading.mirror;
    devsym_status status = copy_by_replay(self, symbol);
    if (status == DEVSYM_ERROR_CANCELLED) {
        devsym__mirror_close(mirror);
        status = copy_by_reading(self, symbol);
    }
    DEVSYM__TRY(status);
    const uint64_t root = devsym__copy_of(mirror, symbol->root->content.start, 0);
    devsym__store_address(root - sizeof(void *), mirror->base);
    mirror->allocated = NULL;
    *copy = (void *)root;
    return DEVSYM_OK;
}

devsym_status devsym__download_copy(devsym__engine *engine, devsym__symbol *symbol, void **copy) {
    DEVSYM__TRY(devsym__refuse_adopted(symbol));
    copier self = {.reading = {.mirror.engine = engine, .plan = &self.plan},
                   .plan.sets_structs_apart = true};
    const devsym_status status = make_copy(&self, symbol, copy);
    devsym__reading_end(&self.reading);
    devsym__plan_destroy(&self.plan);
    free(self.symbols.items);
    return status;
}

/* The word before the struct has the start of its allocation. */
void devsym_free_copy(void *copy) {
    free(copy ? (void *)devsym__load_address((uint64_t)copy - sizeof(void *)) : NULL);
}
