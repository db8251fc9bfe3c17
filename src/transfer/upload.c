/* Whole uploads:
 *
 *     replay; for what differs: trace -> sort -> place -> link;  then fill and send -> commit
 *
 * Nothing is written, and no symbol changes, until all is checked and has its memory. */
#include "transfer/inherit.h"
#include "transfer/loose.h"
#include "transfer/pool.h"
#include "transfer/send.h"
#include "transfer/transfer.h"

/* What an upload replaced, which earlier work in its stream may still use. */
typedef struct {
    devsym__pending pending;
    devsym__payloads leftovers;
} pending_upload;

typedef struct {
    devsym__engine *engine;
    devsym__symbols symbols;
    devsym__parties resent, replaced;
    devsym__drafts drafts;
    devsym__inheritance inheritance;
    devsym__growths growths;
    devsym__payloads *leftovers; /* NULL for a blocking call */
    bool is_assumed;             /* nothing will be sent */
} upload;

static void drop_leftovers(devsym__pending *pending) {
    devsym__engine *engine = pending->owner;
    devsym__drop_payloads(&engine->pool, &((pending_upload *)pending)->leftovers);
}

/* ---- Preparing ------------------------------------------------------------------------------ */

static devsym_status list_replaced(upload *self) {
    devsym__engine *engine = self->engine;
    const uint64_t mark = ++engine->last_id;
    DEVSYM__EACH(party, &self->resent) {
        party->mapping->mark = mark;
    }
    DEVSYM__EACH(party, &engine->parties) {
        if (party->mapping && party->mapping->mark != mark) {
            DEVSYM__TRY(devsym__prepare_sharing(engine, *party));
            DEVSYM__TRY(DEVSYM__PUSH(&self->replaced, *party));
        }
    }
    return DEVSYM_OK;
}

static uint32_t roles_of(const devsym__parties *parties) {
    uint32_t roles = 0;
    DEVSYM__EACH(party, parties) {
        roles |= party->mapping ? party->mapping->roles : 0;
    }
    return roles;
}

/* Any array of the call may have changed places with scratch. */
static devsym_status take_survey(upload *self) {
    DEVSYM__SCOPED devsym__parties sound = {0};
    const bool has_scratch = roles_of(&self->engine->parties) & DEVSYM__ROLE_SCRATCH;
    DEVSYM__EACH(party, has_scratch ? &self->engine->parties : &self->replaced) {
        if (party->mapping && (has_scratch || (party->mapping->roles & DEVSYM__ROLE_KEPT)) &&
            !devsym__any_stale(party->symbols)) {
            DEVSYM__TRY(DEVSYM__PUSH(&sound, *party));
        }
    }
    return sound.count > 0 ? devsym__take_survey(self->engine, sound.items, sound.count,
                                                 DEVSYM__TO_READ, &self->inheritance.survey)
                           : DEVSYM_OK;
}

/* A kernel may move a view into the memory of any symbol of the call. */
static bool has_views(const upload *self) {
    bool has_any = false;
    DEVSYM__EACH(party, &self->resent) {
        has_any |= devsym__has_free_view(&party->mapping->uploaded.tape);
    }
    DEVSYM__EACH(draft, &self->drafts) {
        has_any |= devsym__has_free_view(devsym__tape_of(draft));
    }
    return has_any;
}

static devsym_status finish_drafts(upload *self) {
    devsym__engine *engine = self->engine;
    DEVSYM__TRY(list_replaced(self));
    const bool has_tails = has_views(self);
    DEVSYM__EACH(draft, &self->drafts) {
        draft->has_tails = has_tails;
        DEVSYM__TRY(devsym__measure_blocks(draft, engine));
        DEVSYM__TRY(DEVSYM__RESERVE(&draft->mapping->members, draft->symbols.count));
    }
    DEVSYM__TRY(take_survey(self));
    DEVSYM__TRY(devsym__find_bequests(&self->inheritance));
    DEVSYM__TRY(devsym__house_drafts(&self->inheritance));
    DEVSYM__EACH(draft, &self->drafts) {
        DEVSYM__TRY(devsym__place_blocks(draft, engine));
    }
    /* Linking may unroll a tape, and so renumber the entries of the bequests. */
    DEVSYM__TRY(devsym__list_preludes(&self->inheritance));
    DEVSYM__EACH(draft, &self->drafts) {
        DEVSYM__TRY(devsym__link(draft, engine));
        DEVSYM__TRY(devsym__admit_loose(engine, draft->mapping, !self->is_assumed));
    }
    return DEVSYM_OK;
}

/* Scratch stays wherever the new tapes have it at an old address. */
static devsym_status keep_scratch(devsym__scratch_table *table, const devsym__shape *shape) {
    const devsym__tape *tape = &shape->tape;
    for (size_t i = 0; (tape->roles & DEVSYM__ROLE_SCRATCH) && i < tape->entries.count; i++) {
        const devsym__place place = tape->places.items[i];
        const uint32_t roles = devsym__roles_of(tape, i);
        if ((roles & DEVSYM__ROLE_SCRATCH) && !(roles & DEVSYM__ROLE_FIXED) && place.start) {
            DEVSYM__TRY(devsym__keep_scratch(table, place.start,
                                             devsym__payload_at(shape->table, place.field),
                                             place.field, devsym__step_at(tape, i).lead_bytes));
        }
    }
    return DEVSYM_OK;
}

static devsym_status list_scratch(upload *self) {
    devsym__engine *engine = self->engine;
    devsym__scratch_table *table = &engine->scratch;
    const uint64_t serial = engine->plans[DEVSYM__SENT].serial;
    if (table->serial == serial) {
        return DEVSYM_OK;
    }
    table->slots.count = table->old_fields.count = table->new_fields.count = 0;
    if (roles_of(&engine->parties) & DEVSYM__ROLE_SCRATCH) {
        if (self->drafts.count == 0) {
            DEVSYM__TRY(take_survey(self));
        }
        const devsym__table *old = self->inheritance.survey.table;
        if (old) {
            DEVSYM__TRY(devsym__list_slots(table, old));
        }
        DEVSYM__EACH(shape, &engine->shapes) {
            DEVSYM__TRY(keep_scratch(table, *shape));
        }
        DEVSYM__TRY(DEVSYM__SORT(&table->new_fields));
    }
    table->serial = self->drafts.count == 0 ? serial : 0;
    return DEVSYM_OK;
}

/* Lists the shapes in the order of the call's parties, which is how the next call will find them.
 */
static devsym_status plan_image(upload *self) {
    devsym__engine *engine = self->engine;
    engine->shapes.count = 0;
    DEVSYM__TRY(DEVSYM__RESERVE(&engine->shapes, self->resent.count + self->drafts.count));
    DEVSYM__EACH(party, &self->resent) {
        engine->shapes.items[engine->shapes.count++] = &party->mapping->uploaded;
    }
    DEVSYM__EACH(draft, &self->drafts) {
        engine->shapes.items[engine->shapes.count++] = &draft->mapping->uploaded;
        /* Without the kernels, a later asynchronous upload of scratch would wait for its stream. */
        if (draft->mapping->roles & DEVSYM__ROLE_SCRATCH) {
            devsym__want_kernels(&engine->transport);
        }
    }
    if (self->growths.growths.count > 0) {
        DEVSYM__TRY(devsym__pack_growths(&self->growths, engine));
    }
    return devsym__plan_image(&engine->plans[DEVSYM__SENT], DEVSYM__SENT, &engine->shapes,
                              engine->workers);
}

static devsym_status reserve_references(upload *self) {
    size_t count = self->leftovers ? devsym__count_lent(self->engine) : 0;
    DEVSYM__EACH(party, &self->replaced) {
        count += party->mapping->table.payloads.count + party->symbols.count;
    }
    for (size_t i = 0; i < self->symbols.count; i++) {
        count += (self->symbols.items[i]->sent.payload != NULL) + !self->symbols.items[i]->mapping;
    }
    return self->leftovers && count > 0 ? DEVSYM__RESERVE(self->leftovers, count) : DEVSYM_OK;
}

static void upload_destroy(upload *self) {
    DEVSYM__EACH(draft, &self->drafts) {
        devsym__draft_destroy(self->engine, draft);
    }
    devsym__growths_destroy(&self->growths);
    devsym__inheritance_destroy(&self->inheritance);
    devsym__discard(self->drafts.items);
    devsym__discard(self->resent.items);
    devsym__discard(self->replaced.items);
}

static devsym_status prepare(upload *self) {
    devsym__engine *engine = self->engine;
    self->inheritance = (devsym__inheritance){.engine = engine,
                                              .drafts = &self->drafts,
                                              .replaced = &self->replaced,
                                              .resent = &self->resent};
    engine->upload = ++engine->last_id;
    DEVSYM__TRY(devsym__find_parties(engine, self->symbols));
    DEVSYM__TRY(devsym__find_groups(engine, self->symbols, &self->resent, &self->drafts));
    const devsym_status status =
        devsym__measure_growths(&self->growths, &self->resent, &self->drafts);
    if (status == DEVSYM_ERROR_CANCELLED) {
        upload_destroy(self);
        *self = (upload){.engine = engine, .symbols = self->symbols, .leftovers = self->leftovers};
        return prepare(self);
    }
    DEVSYM__TRY(status);
    if (self->drafts.count > 0) {
        DEVSYM__TRY(finish_drafts(self));
    }
    return reserve_references(self);
}

/* ---- Committing ----------------------------------------------------------------------------- */

/* The sizes of the elements that a root's own fields point to. */
static uint32_t element_sizes_of(const devsym__tape *tape, const devsym__root *root) {
    const size_t visit = devsym__visit_of(tape, root->entry + 2);
    const devsym__range own = {root->address, root->type->size_bytes};
    const devsym__payload *adopted = root->symbol->adopted;
    uint32_t sizes = adopted ? devsym__size_bit(adopted->alignment) : 0;
    for (size_t i = root->entry + 2; i < devsym__end_of_visit(tape, visit); i++) {
        const devsym__step step = devsym__step_at(tape, i);
        if (devsym__is_owner(step.statement->roles) && step.field - own.start < own.size_bytes) {
            sizes |= devsym__size_bit(step.statement->element_bytes);
        }
    }
    return sizes;
}

static void commit_draft(upload *self, devsym__draft *draft) {
    devsym__mapping *mapping = draft->mapping;
    const devsym__tape *tape = devsym__tape_of(draft);
    for (size_t i = 0; i < draft->symbols.count; i++) {
        devsym__symbol *symbol = draft->symbols.items[i];
        devsym__set_root(self->engine, symbol, draft->loners.items[i].payload, self->leftovers);
        if (devsym__is_global(symbol)) {
            devsym__note_pointers(self->engine, symbol,
                                  element_sizes_of(tape, &tape->roots.items[i]));
        }
    }
    mapping->has_separate_copies = tape->roles & DEVSYM__ROLE_UNSHARED;
    for (size_t i = 1; i < draft->structs.count; i++) {
        mapping->has_separate_copies |=
            draft->structs.items[i].start < draft->structs.items[i - 1].end;
    }
    mapping->is_as_uploaded = true;
    mapping->upload = self->engine->upload;
    self->engine->pool.block_count += mapping->block_count;
    self->engine->pool.block_bytes += mapping->block_bytes;
    devsym__attach(mapping, DEVSYM__SYMBOLS_IN(&draft->symbols));
    draft->mapping = NULL;
}

static void commit(upload *self) {
    devsym__engine *engine = self->engine;
    DEVSYM__EACH(party, &self->resent) {
        party->mapping->upload = engine->upload;
    }
    DEVSYM__EACH(party, &self->replaced) {
        devsym__leave(engine, *party, self->leftovers);
    }
    DEVSYM__EACH(draft, &self->drafts) {
        commit_draft(self, draft);
    }
}

static void settle(upload *self, devsym__symbol *symbol) {
    symbol->is_stale = symbol->may_have_lent = false;
    symbol->was_written = true;
    devsym__return_loans(self->engine, symbol, true, self->leftovers);
    if (symbol->adopted) {
        symbol->adopted->references++;
        devsym__leave_over(self->engine, symbol->sent.payload, self->leftovers);
        symbol->sent.payload = symbol->adopted;
        symbol->sent.pointer = devsym__load_address(symbol->host);
    }
}

/* ---- Calls ---------------------------------------------------------------------------------- */

static devsym_status run(upload *self, devsym__pending *pending) {
    devsym__engine *engine = self->engine;
    const devsym__plan *plan = &engine->plans[DEVSYM__SENT];
    DEVSYM__TRY(prepare(self));
    DEVSYM__TRY(plan_image(self));
    DEVSYM__TRY(list_scratch(self));
    const bool has_preludes = self->inheritance.zeros.count + self->inheritance.copies.count > 0;
    DEVSYM__TRY(devsym__send(engine,
                             &(devsym__sending){self->symbols, &plan->segments, &plan->list,
                                                has_preludes ? &self->inheritance.zeros : NULL,
                                                &self->inheritance.copies, &engine->scratch},
                             pending));
    commit(self);
    for (size_t i = 0; i < self->symbols.count; i++) {
        settle(self, self->symbols.items[i]);
    }
    return DEVSYM_OK;
}

static devsym_status upload_now(upload *self) {
    devsym__engine *engine = self->engine;
    DEVSYM__TRY(devsym__finish_earlier_work(engine, self->symbols));
    DEVSYM__TRY(devsym__lend_exchanged(engine, self->symbols));
    const devsym_status status = run(self, NULL);
    upload_destroy(self);
    devsym__slabs_shrink(&engine->pool.slabs, DEVSYM__MAX_SPARE_SLAB_BYTES);
    return status;
}

static devsym_status upload_later(upload *self, devsym_stream stream) {
    devsym__engine *engine = self->engine;
    devsym__pending *pending = NULL;
    DEVSYM__TRY(
        devsym__pending_create(&engine->transport, sizeof(pending_upload), stream, &pending));
    pending->owner = engine;
    pending->dispose = drop_leftovers;
    self->leftovers = &((pending_upload *)pending)->leftovers;
    const devsym_status status = run(self, pending);
    upload_destroy(self);
    if (status != DEVSYM_OK) {
        devsym__pending_destroy(&engine->transport, pending);
        return status;
    }
    /* Freeing waits for all kernels. An upload that is too large for staging may wait anyway, and
     * this leaves room for the buffers of the next round. */
    if (engine->plans[DEVSYM__SENT].list.size_bytes > engine->transport.staging.cap_bytes) {
        devsym__slabs_shrink(&engine->pool.slabs,
                             DEVSYM__MAX_SPARE_SLAB_BYTES + 3 * engine->pool.block_bytes);
    }
    return DEVSYM_OK;
}

devsym_status devsym__upload(devsym__engine *engine, devsym__symbols symbols,
                             devsym__timing timing) {

    upload self = {.engine = engine, .symbols = symbols};
    return timing.is_async ? upload_later(&self, timing.stream) : upload_now(&self);
}

devsym_status devsym__assume_uploaded(devsym__engine *engine, devsym__symbol *symbol) {
    upload self = {.engine = engine, .symbols = {&symbol, 1}, .is_assumed = true};
    const devsym_status status = prepare(&self);
    if (status == DEVSYM_OK) {
        commit(&self);
    }
    upload_destroy(&self);
    return status;
}
