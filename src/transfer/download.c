/* Whole downloads:
 *
 *     replay on the host, while fetching -> replay on the mirror; for what differs: a reading ->
 * write
 *
 * Nothing is written, and no symbol changes, until all is checked. */
#include "transfer/loose.h"
#include "transfer/pool.h"
#include "transfer/transfer.h"
#include "transfer/writes.h"

typedef struct {
    devsym__reading reading; /* its mirror serves first for the comparison */
    devsym__engine *engine;
    devsym__symbols symbols;
    bool has_checked_hosts;
    bool may_outdate; /* what is written may hold a count that a description reads on the host */
    devsym__parties changed;
    devsym__shapes changed_shapes;
    devsym__revision revision;
    devsym__growths growths;
    devsym__plan cache; /* for the writes of a reading */
} download;

/* ---- The host ------------------------------------------------------------------------------- */

/* Takes the cached shapes on trust, unless the hosts are to be checked now, or one has none. */
static devsym_status find_shapes(download *self) {
    devsym__engine *engine = self->engine;
    DEVSYM__TRY(devsym__find_parties(engine, self->symbols));
    engine->shapes.count = 0;
    DEVSYM__TRY(DEVSYM__RESERVE(&engine->shapes, engine->parties.count));
    DEVSYM__EACH(party, &engine->parties) {
        devsym__shape *shape = devsym__cached_shape(*party);
        if (!shape && !self->has_checked_hosts) {
            self->has_checked_hosts = true;
            return find_shapes(self);
        }
        if (self->has_checked_hosts) {
            DEVSYM__TRY(devsym__check_shape(engine, *party, 0, &shape));
        }
        engine->shapes.items[engine->shapes.count++] = shape;
    }
    return DEVSYM_OK;
}

static devsym_status check_meanwhile(void *argument) {
    download *self = argument;
    devsym__engine *engine = self->engine;
    for (size_t i = 0; !self->has_checked_hosts && i < engine->shapes.count; i++) {
        DEVSYM__TRY(devsym__replay_host(engine, engine->shapes.items[i], (devsym__replaying){0}));
    }
    return devsym__prepare_writes(engine, &engine->shapes, &engine->plans[DEVSYM__WHOLE], NULL);
}

/* ---- The mirror ----------------------------------------------------------------------------- */

static devsym_status is_all_wanted(devsym__engine *engine, bool *is) {
    devsym__plan *whole = &engine->plans[DEVSYM__WHOLE], *written = &engine->plans[DEVSYM__WRITTEN];
    DEVSYM__TRY(devsym__plan_image(whole, DEVSYM__WHOLE, &engine->shapes, engine->workers));
    *is = whole->list.size_bytes <= devsym__tunable.max_bridged_gap_bytes;
    if (*is) {
        return DEVSYM_OK;
    }
    DEVSYM__EACH(shape, &engine->shapes) {
        if (!(*shape)->has_writes) {
            (*shape)->protection = 0;
            DEVSYM__TRY(devsym__list_writes(*shape, &(devsym__ranges){0}, engine->workers));
        }
    }
    DEVSYM__TRY(devsym__plan_image(written, DEVSYM__WRITTEN, &engine->shapes, engine->workers));
    const uint64_t size_bytes = written->list.size_bytes;
    *is = whole->list.size_bytes <=
              size_bytes + devsym__max(devsym__tunable.max_bridged_gap_bytes, size_bytes / 8) &&
          !devsym__has_pinned_piece(&engine->transport, DEVSYM__DOWN, &written->list);
    return DEVSYM_OK;
}

static bool needs_decoding(const devsym__shapes *shapes) {
    DEVSYM__EACH(shape, shapes) {
        const devsym__tape *tape = &(*shape)->tape;
        if (tape->follows_pointers ||
            ((tape->roles & DEVSYM__ROLE_CODE) && !(tape->traits & DEVSYM__TRAIT_RIGID))) {
            return true;
        }
    }
    return false;
}

static devsym_status add_changed(download *self, size_t number) {
    DEVSYM__TRY(DEVSYM__PUSH(&self->changed, self->engine->parties.items[number]));
    return DEVSYM__PUSH(&self->changed_shapes, self->engine->shapes.items[number]);
}

static devsym_status add_all_changed(download *self) {
    self->changed.count = self->changed_shapes.count = 0;
    for (size_t i = 0; i < self->engine->parties.count; i++) {
        DEVSYM__TRY(add_changed(self, i));
    }
    return DEVSYM_OK;
}

typedef struct {
    const devsym__mirror *mirror;
    devsym__shape *shape;
    size_t difference;
} comparison;

static devsym_status replay_shape(void *argument) {
    comparison *self = argument;
    return devsym__replay(&(devsym__replaying){.options = &self->mirror->engine->tracing,
                                               .tape = &self->shape->tape,
                                               .mirror = &self->mirror->guide},
                          &self->difference);
}

/* A description that follows pointers may read another symbol's memory, so all are changed if one
 * is. */
static devsym_status replay_on_mirror(void *argument) {
    download *self = argument;
    const devsym__mirror *mirror = &self->reading.mirror;
    const devsym__shapes *shapes = &self->engine->shapes;
    const bool is_decoded = needs_decoding(shapes);
    for (size_t i = 0; i < shapes->count; i++) {
        comparison one = {mirror, shapes->items[i], 0};
        if (is_decoded || devsym__has_same_patches(mirror, one.shape)) {
            DEVSYM__TRY(devsym__run_with_empties(mirror, &(devsym__shapes){&one.shape, 1, 0},
                                                 replay_shape, &one));
        }
        if (one.difference != DEVSYM__NO_ENTRY && is_decoded) {
            return add_all_changed(self);
        }
        if (one.difference != DEVSYM__NO_ENTRY) {
            DEVSYM__TRY(add_changed(self, i));
        }
    }
    return DEVSYM_OK;
}

static devsym_status find_pools(download *self) {
    devsym__engine *engine = self->engine;
    uint32_t roles = 0;
    DEVSYM__EACH(shape, &engine->shapes) {
        roles |= (*shape)->tape.roles;
    }
    if (!(roles & DEVSYM__POOL_ROLES)) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED_SURVEY survey = {0};
    DEVSYM__TRY(devsym__take_survey(engine, engine->parties.items, engine->parties.count,
                                    DEVSYM__TO_READ, &survey));
    return devsym__find_pools(&self->reading.mirror, survey.table, &engine->shapes);
}

static devsym_status find_changed(download *self) {
    devsym__mirror *mirror = &self->reading.mirror;
    const devsym__shapes *shapes = &self->engine->shapes;
    devsym__mirror_use use = {.is_decoded = needs_decoding(shapes)};
    DEVSYM__TRY(is_all_wanted(self->engine, &use.is_all_wanted));
    mirror->meanwhile = check_meanwhile;
    mirror->argument = self;
    DEVSYM__TRY(devsym__mirror_open(mirror, shapes, use));
    DEVSYM__EACH(shape, shapes) {
        devsym__measure_grids(mirror, *shape);
        if (use.is_decoded && !devsym__has_same_patches(mirror, *shape)) {
            return add_all_changed(self);
        }
    }
    if (use.is_decoded) {
        DEVSYM__TRY(devsym__decode_shapes(mirror, shapes, true));
    }
    return devsym__mirror_run(mirror, false, replay_on_mirror, self);
}

/* ---- Counts that descriptions read on the host ---------------------------------------------- */

/* A description may take a count from a variable of the host, by its name. No mirror can stand in
 * for that. If it is a symbol's struct, only the download itself brings the device's count. */
static devsym_status look_for_outdating(download *self) {
    const devsym__shapes *shapes = &self->engine->shapes;
    bool reads_anywhere = false;
    DEVSYM__EACH(shape, shapes) {
        reads_anywhere |= devsym__reads_anywhere(&(*shape)->tape);
    }
    self->may_outdate = reads_anywhere && self->symbols.count > 1;
    if (!reads_anywhere || self->may_outdate) {
        return DEVSYM_OK;
    }
    const devsym__symbol *symbol = self->symbols.items[0];
    DEVSYM__SCOPED devsym__pieces pieces = {0};
    DEVSYM__TRY(devsym__list_pieces(
        shapes->items[0],
        (devsym__block){symbol->root->content.start, symbol->host, symbol->type->size_bytes, 0, 0},
        NULL, &pieces));
    DEVSYM__EACH(piece, &pieces) {
        const uint64_t copy = devsym__copy_of(&self->reading.mirror, piece->offset, 0);
        self->may_outdate |=
            memcmp((const void *)piece->host, (const void *)copy, piece->size_bytes) != 0;
    }
    return DEVSYM_OK;
}

/* Finds out whether a party's descriptions now ask for more than was written. */
static devsym_status is_outdated(download *self, devsym__party party, bool *is) {
    devsym__engine *engine = self->engine;
    devsym__shape *shape = devsym__cached_shape(party);
    size_t difference = 0;
    if (shape && !devsym__reads_anywhere(&shape->tape)) {
        return DEVSYM_OK;
    }
    if (shape) {
        DEVSYM__TRY(devsym__replay(
            &(devsym__replaying){.options = &engine->tracing, .tape = &shape->tape}, &difference));
    }
    if (difference == DEVSYM__NO_ENTRY) {
        return DEVSYM_OK;
    }
    *is |= shape != NULL;
    DEVSYM__TRY(devsym__retrace(engine, party, DEVSYM__COUNTS_THAT_FIT, &shape));
    DEVSYM__TRY(devsym__list_writable(shape, engine->workers));
    DEVSYM__EACH(run, &shape->writable) {
        *is |= !devsym__runs_hold(&self->reading.shape.writable, devsym__range_of_block(run));
    }
    return DEVSYM_OK;
}

static devsym_status find_outdated(download *self, bool *is_found) {
    devsym__engine *engine = self->engine;
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; status == DEVSYM_OK && i < engine->parties.count; i++) {
        status = is_outdated(self, engine->parties.items[i], is_found);
    }
    /* The host has been written, so a lack of memory counts only where something is missing. */
    return status == DEVSYM_ERROR_SHAPE                     ? DEVSYM_ERROR_DEVICE_DATA
           : status == DEVSYM_ERROR_NO_MEMORY && !*is_found ? DEVSYM_OK
                                                            : status;
}

/* ---- Writing -------------------------------------------------------------------------------- */

static devsym_status read_changed(download *self) {
    devsym__reading *reading = &self->reading;
    if (!reading->mirror.is_whole || !reading->mirror.is_pristine) {
        devsym__mirror_close(&reading->mirror);
    }
    const bool is_reused = reading->mirror.plan != NULL;
    reading->parties = self->changed.items;
    reading->party_count = self->changed.count;
    reading->hosts = &self->changed_shapes;
    const devsym_status status = devsym__read_device(reading);
    const bool are_all = self->changed.count == self->engine->parties.count;
    reading->mirror.is_whole &= is_reused || are_all;
    if (status != DEVSYM_ERROR_DEVICE_DATA || are_all) {
        return status;
    }
    /* A kernel may have pointed a changed symbol at an unchanged one's memory. */
    devsym__reading_end(reading);
    DEVSYM__TRY(add_all_changed(self));
    return read_changed(self);
}

/* Puts the reading's shape in the place of the changed ones, in the call and in the mirror's plan.
 */
static void replace_shapes(download *self) {
    devsym__shapes *shapes = &self->engine->shapes;
    devsym__plan *plan = self->reading.mirror.plan;
    DEVSYM__EACH(shape, &self->changed_shapes) {
        (*shape)->is_replaced = true;
    }
    DEVSYM__EACH(part, &plan->parts) {
        part->shape = part->shape->is_replaced ? &self->reading.shape : part->shape;
    }
    plan->shape_ids.count = 0;
    size_t count = 0;
    DEVSYM__EACH(shape, shapes) {
        shapes->items[count] = *shape;
        count += !(*shape)->is_replaced;
        (*shape)->is_replaced = false;
    }
    shapes->items[count] = &self->reading.shape;
    shapes->count = count + 1;
}

static devsym_status revise(download *self) {
    devsym__revision *revision = &self->revision;
    revision->reading = &self->reading;
    revision->may_have_lent = devsym__find_exchangeable(self->engine, self->symbols) != 0;
    DEVSYM__TRY(read_changed(self));
    DEVSYM__TRY(devsym__start_revision(revision));
    replace_shapes(self);
    DEVSYM__TRY(devsym__prepare_writes(self->engine, &self->engine->shapes, &self->cache,
                                       &revision->withheld));
    devsym__measure_grids(&self->reading.mirror, &self->reading.shape);
    return devsym__list_stores(revision);
}

static devsym_status write_host(download *self) {
    devsym__engine *engine = self->engine;
    DEVSYM__SCOPED devsym__moved_pointers loose = {0};
    /* The parties are other ones if mappings were joined, but fewer, so this needs no memory. */
    if (self->revision.merged) {
        DEVSYM__TRY(devsym__find_parties(engine, self->symbols));
    }
    DEVSYM__TRY(devsym__gather_loose(engine->parties.items, engine->parties.count,
                                     (devsym__range){0, UINT64_MAX}, &loose));
    for (size_t i = 0; loose.count > 0 && i < engine->shapes.count; i++) {
        DEVSYM__EACH(run, &engine->shapes.items[i]->runs[DEVSYM__WRITTEN]) {
            devsym__move_loose(&loose, (devsym__range){run->host, run->size_bytes});
        }
    }
    DEVSYM__TRY(devsym__write_host(&self->reading.mirror, &engine->shapes));
    devsym__keep_host_loose(&loose);
    return DEVSYM_OK;
}

static devsym_status bring_back(download *self) {
    devsym__engine *engine = self->engine;
    devsym__mirror *mirror = &self->reading.mirror;
    DEVSYM__TRY(find_shapes(self));
    DEVSYM__TRY(find_pools(self));
    DEVSYM__TRY(find_changed(self));
    DEVSYM__TRY(devsym__check_omitted(mirror, &engine->shapes));
    DEVSYM__TRY(look_for_outdating(self));
    const bool has_changed = self->changed.count > 0;
    if (has_changed) {
        DEVSYM__TRY(revise(self));
    }
    if (engine->inspect_download) {
        DEVSYM__TRY(engine->inspect_download(mirror, &engine->shapes));
    }
    DEVSYM__TRY(devsym__compare_unwritable(mirror, &engine->shapes, &self->revision.withheld));
    DEVSYM__TRY(devsym__fetch_growths(&self->growths, mirror));
    if (has_changed) {
        DEVSYM__TRY(devsym__reserve_records(&self->revision));
    }
    const devsym_status status = write_host(self);
    if (status != DEVSYM_OK && status != DEVSYM_ERROR_NO_MEMORY) {
        devsym__mark_stale(self->symbols);
    }
    DEVSYM__TRY(status);
    devsym__commit_growths(&self->growths);
    if (has_changed) {
        devsym__commit_revision(&self->revision);
    }
    for (size_t i = 0; i < self->symbols.count; i++) {
        self->symbols.items[i]->mapping->was_restored = false;
    }
    return DEVSYM_OK;
}

/* It starts again if a cached shape turns out not to be the host's, or once more if it outdates
 * one. */
static devsym_status download_now(devsym__engine *engine, devsym__symbols symbols,
                                  const devsym__captured *captured, devsym_stream stream) {
    for (bool checks_hosts = false, is_last = false;; checks_hosts = true) {
        download self = {
            .reading.mirror = {.engine = engine, .stream = stream, .captured = captured},
            .engine = engine,
            .symbols = symbols,
            .has_checked_hosts = checks_hosts};
        DEVSYM__SCOPE(&self.changed, &self.changed_shapes, &self.revision.withheld,
                      &self.revision.zeros, &self.revision.stores, &self.revision.empties);
        devsym_status status = bring_back(&self);
        const bool looks_again = status == DEVSYM_OK && self.may_outdate && !is_last;
        status = looks_again ? find_outdated(&self, &is_last) : status;
        devsym__reading_end(&self.reading);
        devsym__growths_destroy(&self.growths);
        if (self.changed.items) {
            devsym__plan_destroy(&self.cache);
        }
        if (status == DEVSYM_OK ? !looks_again || !is_last : status != DEVSYM_ERROR_CANCELLED) {
            return status;
        }
    }
}

/* ---- In a stream ---------------------------------------------------------------------------- */

/* Until this is delivered, the symbols accept no call that could change what they reach. */
typedef struct {
    devsym__pending pending;
    devsym__captured captured;
    size_t count;
    devsym__symbol *symbols[];
} pending_download;

/* The caller has just waited for the stream, so reading in it waits for nothing else. */
static devsym_status deliver(devsym__pending *pending) {
    pending_download *self = (pending_download *)pending;
    const devsym_status status =
        download_now(pending->owner, (devsym__symbols){self->symbols, self->count}, &self->captured,
                     pending->stream);
    return devsym__blame(status, self->count == 1 ? self->symbols[0]->name : NULL);
}

static void dispose(devsym__pending *pending) {
    pending_download *self = (pending_download *)pending;
    for (size_t i = 0; i < self->count; i++) {
        self->symbols[i]->awaits_delivery = false;
    }
    devsym__let_go(pending->owner, (devsym__symbols){self->symbols, self->count});
    free(self->captured.copies.items);
}

static devsym_status download_later(devsym__engine *engine, devsym__symbols symbols,
                                    devsym_stream stream) {
    devsym__plan *plan = &engine->plans[DEVSYM__WHOLE];
    DEVSYM__TRY(
        find_shapes(&(download){.engine = engine, .symbols = symbols, .has_checked_hosts = true}));
    DEVSYM__TRY(devsym__plan_image(plan, DEVSYM__WHOLE, &engine->shapes, engine->workers));
    if (!plan->writes_once) {
        DEVSYM__TRY(devsym__prepare_writes(engine, &engine->shapes, plan, NULL));
    }
    devsym__pending *pending = NULL;
    DEVSYM__TRY(devsym__pending_create(
        &engine->transport, sizeof(pending_download) + symbols.count * sizeof(devsym__symbol *),
        stream, &pending));
    pending_download *self = (pending_download *)pending;
    pending->deliver = deliver;
    pending->dispose = dispose;
    pending->owner = engine;
    const devsym_status status = devsym__capture(engine, plan, symbols, pending, &self->captured);
    if (status != DEVSYM_OK) {
        devsym__pending_destroy(&engine->transport, pending);
        return status;
    }
    for (; self->count < symbols.count; self->count++) {
        devsym__symbol *symbol = symbols.items[self->count];
        self->symbols[self->count] = symbol;
        symbol->awaits_delivery = true;
        symbol->holds++;
    }
    return DEVSYM_OK;
}

devsym_status devsym__download(devsym__engine *engine, devsym__symbols symbols,
                               devsym__timing timing) {
    if (timing.is_async) {
        return download_later(engine, symbols, timing.stream);
    }
    DEVSYM__TRY(devsym__finish_earlier_work(engine, symbols));
    return download_now(engine, symbols, NULL, NULL);
}
