/* Binds a loaded snapshot to the host memory of the symbols' last transfer.
 *
 * A bound table has the old blocks and records, which still match the host, over the snapshot's
 * memory. An old block that is larger than its saved one, or has none, gets fresh memory with zeros
 * after the saved bytes. Structs go back to their symbols' own places, bound or not. */
#include "snapshot/data.h"
#include "snapshot/match.h"
#include "snapshot/restore.h"
#include "transfer/housing.h"

typedef struct {
    devsym__restorer *restorer;
    devsym__survey survey; /* of the old mappings */
    devsym__match match;
    DEVSYM__VECTOR(uint64_t) devices; /* for each old block */
    devsym__payloads added;           /* for the rule at hand */
    devsym__index payloads;           /* all that the table may need */
    bool has_relocated; /* pointers between arrays, which the next attempt must undo */
} binder;

static const devsym__blocks *loaded_blocks(const binder *self) {
    return &self->restorer->loaded.blocks;
}

/* ---- The table ------------------------------------------------------------------------------ */

/* Makes `restorer->table` of `from`, with its blocks at `devices`. */
static devsym_status make_table(binder *self, const devsym__table *from, const uint64_t *devices) {
    devsym__restorer *restorer = self->restorer;
    devsym__table_destroy(&restorer->table);
    self->payloads.count = 0;
    DEVSYM__TRY(DEVSYM__APPEND(&self->payloads, restorer->loaded.payloads.items,
                               restorer->loaded.payloads.count));
    DEVSYM__EACH(symbol, &restorer->symbols) {
        const devsym__payload *root = (*symbol)->root;
        DEVSYM__TRY(devsym__index_add(&self->payloads, root->content.start, (uint64_t)root));
    }
    DEVSYM__EACH(block, &from->blocks) {
        if (block->flags & DEVSYM__BLOCK_OUTSIDE) {
            DEVSYM__TRY(devsym__index_add(&self->payloads, block->device,
                                          (uint64_t)devsym__payload_at(from, block->device)));
        }
    }
    DEVSYM__TRY(devsym__index_payloads(&self->added, &self->payloads));
    DEVSYM__TRY(devsym__move_table(from, devices, &restorer->table));
    DEVSYM__TRY(devsym__seal_table(&restorer->table, restorer->engine->workers));
    return devsym__find_payloads(&restorer->table, &self->payloads);
}

static devsym_status add_moved(devsym__data *data, const devsym__record *record, uint64_t value) {
    const devsym__range field = {record->address, devsym__hole_bytes(record->roles, 0)};
    uint64_t offset = 0;
    DEVSYM__TRY(devsym__add_part(data, NULL, field, &offset));
    for (uint64_t at = 0; at < field.size_bytes; at += sizeof value) {
        DEVSYM__TRY(
            devsym__index_add(&data->pointers, offset + at, value + (at ? record->size_bytes : 0)));
    }
    return DEVSYM_OK;
}

/* Gives the loaded pointers the final addresses of their targets. */
static devsym_status relocate(binder *self) {
    const devsym__restorer *restorer = self->restorer;
    const bool must_undo = self->has_relocated;
    DEVSYM__SCOPED_BY(devsym__data_destroy) devsym__data data = {0};
    size_t hint = 0;
    self->has_relocated = true;
    DEVSYM__EACH(record, &restorer->loaded.records) {
        if (!(record->roles & DEVSYM__ROLE_POINTER) || !record->start) {
            continue;
        }
        const size_t target = devsym__block_number(loaded_blocks(self), record->start, &hint);
        const uint64_t shift =
            restorer->finals.items[target] - loaded_blocks(self)->items[target].device;
        if (shift != 0 || must_undo) {
            DEVSYM__TRY(add_moved(&data, record, record->value + shift));
        }
    }
    return devsym__move_data(&restorer->engine->transport, DEVSYM__UP, &data, NULL, NULL);
}

static devsym_status list_copies(devsym__restorer *restorer) {
    for (size_t i = 0, hint = 0; i < restorer->loaded.blocks.count; i++) {
        const devsym__block *block = &restorer->loaded.blocks.items[i];
        const devsym__range to = {restorer->finals.items[i], block->size_bytes};
        if (to.start == block->device) {
            continue;
        }
        const devsym__payload *payload = devsym__payload_at(&restorer->table, to.start);
        const uint64_t rest_bytes =
            devsym__block_at(&restorer->table.blocks, to.start, &hint)->size_bytes - to.size_bytes;
        DEVSYM__TRY(
            DEVSYM__PUSH(&restorer->copies, devsym__segment_of(payload, block->device, to)));
        if (payload->is_struct && rest_bytes > 0) {
            DEVSYM__TRY(DEVSYM__PUSH(&restorer->copies,
                                     (devsym__segment){0, devsym__end_of(to), rest_bytes, NULL}));
        }
    }
    return DEVSYM_OK;
}

/* A struct keeps its place, unless its flexible member has another size. */
static devsym_status stay_unbound(binder *self) {
    devsym__restorer *restorer = self->restorer;
    for (size_t i = 0; i < restorer->finals.count; i++) {
        restorer->finals.items[i] = loaded_blocks(self)->items[i].device;
    }
    for (size_t i = 0, hint = 0; i < restorer->symbols.count; i++) {
        const devsym__symbol *symbol = restorer->symbols.items[i];
        const size_t block =
            devsym__block_number(loaded_blocks(self), restorer->chosen.items[i].stand_in, &hint);
        if (loaded_blocks(self)->items[block].size_bytes == symbol->root->content.size_bytes) {
            restorer->finals.items[block] = symbol->root->content.start;
        } else {
            DEVSYM__TRY(devsym__check_resize(restorer->engine, symbol));
        }
    }
    DEVSYM__TRY(make_table(self, &restorer->loaded, restorer->finals.items));
    return relocate(self);
}

/* ---- Binding -------------------------------------------------------------------------------- */

static bool keeps_memory(const devsym__block *old, const devsym__block *saved) {
    return saved && saved->size_bytes == old->size_bytes &&
           (saved->device ^ old->device) % ((uint64_t)1 << old->alignment_bits) == 0;
}

static devsym_status place_old_blocks(binder *self) {
    devsym__restorer *restorer = self->restorer;
    const devsym__side *old = &self->match.old;
    const devsym__blocks *blocks = &old->table->blocks;
    self->devices.count = 0;
    DEVSYM__TRY(DEVSYM__RESERVE(&self->devices, blocks->count));
    for (size_t i = 0; i < blocks->count; i++) {
        const devsym__block *block = &blocks->items[i];
        const devsym__block *saved = old->partners[i] == DEVSYM__NO_NUMBER
                                         ? NULL
                                         : &loaded_blocks(self)->items[old->partners[i]];
        DEVSYM__TRY(DEVSYM__PUSH(&self->devices, block->flags & DEVSYM__BLOCK_ROOT ? block->device
                                                 : keeps_memory(block, saved)      ? saved->device
                                                                                   : 0));
    }
    DEVSYM__TRY(devsym__house_blocks(restorer->engine, blocks, self->devices.items, &self->added));
    for (size_t i = 0; i < restorer->finals.count; i++) {
        restorer->finals.items[i] = self->devices.items[self->match.saved.partners[i]];
    }
    return make_table(self, old->table, self->devices.items);
}

static devsym_status zero_added(const binder *self) {
    DEVSYM__SCOPED devsym__segments zeros = {0};
    DEVSYM__EACH(payload, &self->added) {
        DEVSYM__TRY(DEVSYM__PUSH(&zeros, devsym__segment_of(NULL, 0, (*payload)->content)));
    }
    return devsym__copy_on_device(self->restorer->engine, &zeros);
}

/* A snapshot with smaller arrays may be of another problem, whose counts may lie in inputs. The
 * host would then keep counts that do not go with the downloaded arrays. */
static devsym_status check_inputs(const binder *self, bool *fits) {
    const devsym__match *match = &self->match;
    for (size_t i = 0; i < loaded_blocks(self)->count; i++) {
        if (loaded_blocks(self)->items[i].size_bytes !=
            match->old.table->blocks.items[match->saved.partners[i]].size_bytes) {
            return devsym__compare_inputs(&self->restorer->engine->transport, &match->saved,
                                          &match->old, fits);
        }
    }
    return DEVSYM_OK;
}

/* Lists where the bytes of the table's blocks are to be read: mostly where they were loaded. If
 * arrays of different sizes would move, their counts must move too. Then descriptions must run on
 * what the host would hold, which has its own inputs. */
static devsym_status list_sources(const binder *self, devsym__segments *sources,
                                  bool *has_old_inputs) {
    const devsym__side *old = &self->match.old;
    for (size_t i = 0; i < old->table->blocks.count; i++) {
        const devsym__block *block = &old->table->blocks.items[i];
        bool is_old = self->match.changes_sizes && devsym__is_input(old, i);
        DEVSYM__EACH_RECORD_IN(record, &old->table->records, block) {
            is_old = false;
            break;
        }
        const devsym__block *source = is_old ? block
                                      : old->partners[i] == DEVSYM__NO_NUMBER
                                          ? NULL
                                          : &loaded_blocks(self)->items[old->partners[i]];
        *has_old_inputs |= is_old;
        if (source && source->device != self->devices.items[i]) {
            DEVSYM__TRY(
                DEVSYM__PUSH(sources, (devsym__segment){self->devices.items[i], source->device,
                                                        source->size_bytes, NULL}));
        }
    }
    return DEVSYM__SORT(sources);
}

static bool has_same_counts(const devsym__tape *saved, const devsym__tape *tape) {
    bool is_same = saved->entries.count == tape->entries.count;
    for (size_t i = 0; is_same && i < tape->entries.count; i++) {
        is_same = (devsym__roles_of(tape, i) & DEVSYM__ROLE_STRING) ||
                  tape->entries.items[i].size_bytes == saved->entries.items[i].size_bytes;
    }
    return is_same;
}

static devsym_status read_bound(binder *self, devsym__reading *reading, devsym__captured *sources) {
    devsym__restorer *restorer = self->restorer;
    bool has_old_inputs = false;
    DEVSYM__TRY(list_sources(self, &sources->copies, &has_old_inputs));
    if (has_old_inputs && devsym__any_stale(DEVSYM__SYMBOLS_IN(&restorer->symbols))) {
        return DEVSYM_ERROR_SHAPE;
    }
    DEVSYM__TRY(devsym__add_roots(&reading->roots, DEVSYM__SYMBOLS_IN(&restorer->symbols)));
    DEVSYM__TRY(devsym__trace_mirror(reading, devsym__follow_device, DEVSYM_ERROR_DEVICE_DATA));
    DEVSYM__TRY(devsym__judge(reading));
    return !has_old_inputs || has_same_counts(&restorer->reading.shape.tape, &reading->shape.tape)
               ? DEVSYM_OK
               : DEVSYM_ERROR_SHAPE;
}

/* Whether a download would accept the table. */
static devsym_status check_bound(binder *self, bool *fits) {
    devsym__captured sources = {0};
    devsym__reading reading = {.mirror = {.engine = self->restorer->engine, .captured = &sources},
                               .needs_scratch = true,
                               .survey.table = &self->restorer->table,
                               .roles = self->restorer->roles};
    const devsym_status status = read_bound(self, &reading, &sources);
    devsym__reading_end(&reading);
    free(sources.copies.items);
    *fits = status == DEVSYM_OK;
    return status == DEVSYM_ERROR_NO_MEMORY || status == DEVSYM_ERROR_DEVICE ? status : DEVSYM_OK;
}

static devsym_status try_rule(binder *self, devsym__match_rule rule, bool *fits) {
    DEVSYM__TRY(devsym__find_match(&self->match, rule, fits));
    if (*fits) {
        DEVSYM__TRY(check_inputs(self, fits));
    }
    if (!*fits) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(place_old_blocks(self));
    DEVSYM__TRY(zero_added(self));
    DEVSYM__TRY(relocate(self));
    return devsym__has_same_fields(&self->match) ? DEVSYM_OK : check_bound(self, fits);
}

/* A download would write a NULL over the host's foreign pointer, and lose what it points to. */
static devsym_status keep_foreign_pointers(binder *self) {
    devsym__restorer *restorer = self->restorer;
    DEVSYM__EACH(record, &restorer->loaded.records) {
        const devsym__record *old = record->roles & DEVSYM__ROLE_FOREIGN
                                        ? devsym__find_counterpart(&self->match, record)
                                        : NULL;
        if (old) {
            DEVSYM__TRY(DEVSYM__PUSH(
                &restorer->foreign,
                devsym__segment_of(devsym__payload_at(self->survey.table, old->address),
                                   record->address,
                                   (devsym__range){old->address, sizeof(void *)})));
        }
    }
    return DEVSYM_OK;
}

/* So do loose pointers, where the last transfer had one. */
static devsym_status keep_loose_pointers(binder *self) {
    devsym__restorer *restorer = self->restorer;
    size_t hint = 0;
    DEVSYM__EACH(field, &restorer->loose) {
        const size_t saved = devsym__block_number(loaded_blocks(self), field->device, &hint);
        const devsym__block *old =
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a bound restore has a survey
            &self->survey.table->blocks.items[self->match.saved.partners[saved]];
        const uint64_t device =
            old->device + (field->device - loaded_blocks(self)->items[saved].device);
        const devsym__pair *listed = devsym__index_find(
            &devsym__owner_of(&self->survey, device)->loose, devsym__host_in(old, device));
        if (listed && listed->value) {
            DEVSYM__TRY(DEVSYM__PUSH(
                &restorer->foreign,
                devsym__segment_of(devsym__payload_at(self->survey.table, device), field->device,
                                   (devsym__range){device, sizeof(void *)})));
        }
    }
    return DEVSYM_OK;
}

/* Whether each symbol has host memory that its saved struct could fit. */
static bool have_hosts(const devsym__restorer *restorer) {
    for (size_t i = 0; i < restorer->symbols.count; i++) {
        const devsym__symbol *symbol = restorer->symbols.items[i];
        if (!symbol->mapping || symbol->mapping->is_unbound ||
            restorer->directory.payloads.items[restorer->chosen.items[i].record].size_bytes >
                symbol->root->content.size_bytes) {
            return false;
        }
    }
    return true;
}

static devsym_status bind(binder *self) {
    devsym__restorer *restorer = self->restorer;
    devsym__engine *engine = restorer->engine;
    DEVSYM__TRY(DEVSYM__RESERVE(&restorer->finals, loaded_blocks(self)->count));
    restorer->finals.count = loaded_blocks(self)->count;
    if (have_hosts(restorer)) {
        DEVSYM__TRY(devsym__take_survey(engine, engine->parties.items, engine->parties.count,
                                        DEVSYM__TO_READ, &self->survey));
        self->match = (devsym__match){.tape = &restorer->reading.shape.tape,
                                      .saved.table = &restorer->loaded,
                                      .old.table = self->survey.table};
        DEVSYM__TRY(devsym__start_match(&self->match, &engine->transport));
    }
    for (int rule = 0; self->survey.table && rule < DEVSYM__MATCH_RULES && !restorer->is_bound;
         rule++) {
        devsym__drop_payloads(&engine->pool, &self->added);
        DEVSYM__TRY(try_rule(self, (devsym__match_rule)rule, &restorer->is_bound));
    }
    if (!restorer->is_bound) {
        DEVSYM__TRY(stay_unbound(self));
    } else if (!devsym__any_stale(DEVSYM__SYMBOLS_IN(&restorer->symbols))) {
        DEVSYM__TRY(keep_foreign_pointers(self));
        DEVSYM__TRY(keep_loose_pointers(self));
    }
    DEVSYM__TRY(list_copies(restorer));
    DEVSYM__TRY(DEVSYM__APPEND(&restorer->fresh, self->added.items, self->added.count));
    self->added.count = 0;
    return DEVSYM_OK;
}

devsym_status devsym__bind_restored(devsym__restorer *restorer) {
    binder self = {.restorer = restorer};
    const devsym_status status = bind(&self);
    devsym__drop_payloads(&restorer->engine->pool, &self.added);
    devsym__match_destroy(&self.match);
    devsym__survey_destroy(&self.survey);
    devsym__recycle(self.devices.items);
    free(self.payloads.items);
    return status;
}
