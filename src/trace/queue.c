/* Makes visits of the objects that entries lead to, unless those were met before. */
#include "trace/queue.h"

#include "base/chunks.h"

#define HOT static inline __attribute__((always_inline))

enum {
    MAX_FREE_PAGES = (1 << 20) / DEVSYM__SHARDS,
    RETURN_STATEMENTS = 32
};

/* ---- Leads ---------------------------------------------------------------------------------- */

/* The objects that an entry leads to. */
typedef struct {
    const devsym__statement *statement;
    uint32_t entry, context; /* as in a visit */
    uint64_t address;        /* where descriptions read them */
    devsym__range objects;   /* where they are told apart */
} lead;

HOT bool has_lead(const devsym__tape *tape, size_t entry) {
    return tape->entries.items[entry].size_bytes > 0 &&
           (devsym__roles_of(tape, entry) & DEVSYM__ROLE_VISITS);
}

HOT lead lead_of(const devsym__tape *tape, size_t entry, uint32_t context) {
    const devsym__entry *own = &tape->entries.items[entry];
    const uint64_t start = tape->places.items ? tape->places.items[entry].start : own->start;
    return (lead){devsym__statement_of(tape, entry),
                  (uint32_t)entry,
                  context,
                  own->start,
                  {start, own->size_bytes}};
}

HOT bool passes_context(const devsym__statement *statement) {
    return (statement->key.options | statement->key.inherited) & DEVSYM__OPTION_CONTEXT;
}

HOT bool is_struct(const devsym__queue *queue, const lead *from) {
    return devsym__range_holds(queue->own_struct, from->objects)
               ? from->statement->type->size_bytes == queue->own_struct.size_bytes
               : devsym__ranges_hold(queue->structs, from->objects.start, from->objects.size_bytes);
}

HOT devsym__visit_bit bit_of(const devsym__queue *queue, const lead *from, uint64_t object) {
    const devsym__statement *statement = from->statement;
    const uint64_t size_bytes = statement->type->size_bytes;
    const uint64_t kind = (uint64_t)statement->type | statement->direction << 1 |
                          ((statement->roles & DEVSYM__ROLE_WRITTEN) != 0);
    return devsym__locate((devsym__visit_key){kind,
                                              queue->tape->entries.items[from->context].context,
                                              from->objects.start + object * size_bytes},
                          size_bytes);
}

HOT devsym__visit visit_of(const lead *from, uint64_t first, uint64_t count) {
    return (devsym__visit){.address = from->address + first * from->statement->type->size_bytes,
                           .object_count = (uint32_t)count,
                           .parent = from->entry,
                           .context = from->context,
                           .first_entry = UINT32_MAX};
}

/* Sets one bit, and tells whether it was set already. */
HOT devsym_status mark(devsym__visit_set *met, devsym__visit_bit place, bool *was_met) {
    uint64_t *word = devsym__find_word(met, place);
    DEVSYM__TRY(DEVSYM__NEED(word));
    *was_met = *word >> place.bit & 1;
    *word |= (uint64_t)1 << place.bit;
    return DEVSYM_OK;
}

/* ---- One lead after the other --------------------------------------------------------------- */

HOT devsym_status add_visits(devsym__queue *queue, const lead *from, uint64_t first,
                             uint64_t count) {
    const uint64_t most = from->statement->type_traits & DEVSYM__TRAIT_UNIFORM
                              ? DEVSYM__MAX_STRIP_OBJECTS
                              : DEVSYM__MAX_VISIT_OBJECTS;
    queue->object_count += count;
    for (const uint64_t end = first + count; first < end; first += most) {
        DEVSYM__TRY(DEVSYM__PUSH(&queue->tape->visits,
                                 visit_of(from, first, devsym__min(end - first, most))));
    }
    return DEVSYM_OK;
}

/* Marks the objects a word at a time, and adds each run of those that were not marked. */
static devsym_status add_array(devsym__queue *queue, lead from) {
    const uint64_t end = from.objects.size_bytes / from.statement->type->size_bytes;
    uint64_t run = 0; /* the first of the new objects that have no visit yet */
    for (uint64_t at = 0, count; at < end; at += count) {
        const devsym__visit_bit place = bit_of(queue, &from, at);
        uint64_t *word = devsym__find_word(queue->met, place);
        DEVSYM__TRY(DEVSYM__NEED(word));
        count = devsym__min(end - at, DEVSYM__WORD_BITS - place.bit);
        const uint64_t wanted = UINT64_MAX >> (DEVSYM__WORD_BITS - count);
        uint64_t met = *word >> place.bit & wanted;
        *word |= wanted << place.bit;
        while (met) {
            /* Adding the lowest bit carries through the bits that follow it. */
            const uint64_t stretch = met & ~(met + (met & -met));
            DEVSYM__TRY(add_visits(queue, &from, run, at + __builtin_ctzll(stretch) - run));
            run = at + DEVSYM__WORD_BITS - __builtin_clzll(stretch);
            met &= ~stretch;
        }
    }
    return add_visits(queue, &from, run, end - run);
}

/* Descriptions that pass ever new contexts round a cycle never end, and each turn takes a page. So
 * once there are many pages, coming back to an object counts as many statements. */
static devsym_status add_with_context(devsym__queue *queue, lead from) {
    const devsym_type *type = from.statement->type;
    const devsym__visit_shard *shard =
        &queue->met->shards[devsym__shard_of(bit_of(queue, &from, 0))];
    const size_t page_count = shard->pages.count;
    DEVSYM__TRY(add_array(queue, from));
    bool has_returned = false;
    if (shard->pages.count > devsym__max(page_count, MAX_FREE_PAGES)) {
        const devsym__visit_key any_context = {(uint64_t)type, UINT64_MAX, from.objects.start};
        DEVSYM__TRY(mark(queue->met, devsym__locate(any_context, type->size_bytes), &has_returned));
    }
    queue->tape->other_statement_count += has_returned ? RETURN_STATEMENTS : 0;
    return DEVSYM_OK;
}

HOT devsym_status queue_lead(devsym__queue *queue, lead from) {
    const uint64_t size_bytes = from.statement->type->size_bytes;
    if (is_struct(queue, &from)) {
        return DEVSYM_OK;
    }
    from.context = passes_context(from.statement) ? from.entry + 1 : from.context;
    if ((from.statement->roles & DEVSYM__ROLE_UNSHARED) && !queue->tape->places.items) {
        return add_visits(queue, &from, 0, from.objects.size_bytes / size_bytes);
    }
    if (passes_context(from.statement)) {
        return add_with_context(queue, from);
    }
    if (from.objects.size_bytes != size_bytes) {
        return add_array(queue, from);
    }
    bool was_met;
    DEVSYM__TRY(mark(queue->met, bit_of(queue, &from, 0), &was_met));
    return was_met ? DEVSYM_OK : add_visits(queue, &from, 0, 1);
}

static devsym_status queue_in_turn(devsym__queue *queue, size_t first_visit, size_t end_visit) {
    const devsym__tape *tape = queue->tape;
    for (size_t visit = first_visit; visit < end_visit; visit++) {
        if (tape->visits.items[visit].traits & DEVSYM__TRAIT_LEAF) {
            continue;
        }
        const size_t end =
            visit + 1 < end_visit ? tape->visits.items[visit + 1].first_entry : tape->entries.count;
        const uint32_t context = tape->visits.items[visit].context;
        for (size_t i = tape->visits.items[visit].first_entry; i < end; i++) {
            if (has_lead(tape, i)) {
                DEVSYM__TRY(queue_lead(queue, lead_of(tape, i, context)));
            }
        }
    }
    return DEVSYM_OK;
}

/* ---- Many children at once ------------------------------------------------------------------ */

/* If every lead is to one object, and all have one context, workers take a shard each. The first
 * lead to an object still wins, so the visits are those that one thread would make. */
typedef struct {
    devsym__queue *queue;
    size_t first_entry, entry_count;
    uint32_t context;
    /* For each entry: its object's shard, or NO_SHARD; and whether the object was met before. */
    uint8_t *shards, *were_met;
    devsym_status results[DEVSYM__SHARDS];
} brood;

enum {
    NO_SHARD = DEVSYM__SHARDS
};

/* Fills the shards, unless it returns true. */
static bool has_array(const void *argument, devsym__chunk chunk) {
    const brood *self = argument;
    const devsym__queue *queue = self->queue;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        self->shards[i] = NO_SHARD;
        self->were_met[i] = false;
        if (!has_lead(queue->tape, self->first_entry + i)) {
            continue;
        }
        const lead from = lead_of(queue->tape, self->first_entry + i, self->context);
        if (from.objects.size_bytes != from.statement->type->size_bytes) {
            return true;
        }
        if (!is_struct(queue, &from)) {
            self->shards[i] = (uint8_t)devsym__shard_of(bit_of(queue, &from, 0));
        }
    }
    return false;
}

static void mark_shard(void *argument, size_t shard) {
    brood *self = argument;
    const devsym__queue *queue = self->queue;
    const uint8_t *const end = self->shards + self->entry_count;
    devsym_status status = DEVSYM_OK;
    for (const uint8_t *next = self->shards;
         status == DEVSYM_OK && (next = memchr(next, (int)shard, (size_t)(end - next))); next++) {
        const size_t i = (size_t)(next - self->shards);
        const lead from = lead_of(queue->tape, self->first_entry + i, self->context);
        bool was_met = false;
        status = mark(queue->met, bit_of(queue, &from, 0), &was_met);
        if (was_met) {
            self->were_met[i] = true;
        }
    }
    self->results[shard] = status;
}

static size_t list_children(const void *argument, devsym__chunk chunk, void *found) {
    const brood *self = argument;
    devsym__visit *visits = found;
    size_t count = 0;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const bool is_new = self->shards[i] != NO_SHARD && !self->were_met[i];
        if (is_new && visits) {
            const lead from = lead_of(self->queue->tape, self->first_entry + i, self->context);
            visits[count] = visit_of(&from, 0, 1);
        }
        count += is_new;
    }
    return count;
}

static devsym_status queue_children(brood *self) {
    devsym__queue *queue = self->queue;
    devsym__workers_run(queue->workers, mark_shard, self, DEVSYM__SHARDS);
    for (size_t i = 0; i < DEVSYM__SHARDS; i++) {
        if (self->results[i] != DEVSYM_OK) {
            return DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY, "out of host memory for a set of objects");
        }
    }
    const size_t first = queue->tape->visits.count;
    DEVSYM__TRY(DEVSYM__COLLECT(queue->workers, &queue->tape->visits, self->entry_count,
                                list_children, self));
    queue->object_count += queue->tape->visits.count - first;
    return DEVSYM_OK;
}

/* ---- The queue ------------------------------------------------------------------------------ */

devsym_status devsym__queue_root(devsym__queue *queue, size_t entry) {
    const lead root = lead_of(queue->tape, entry, (uint32_t)entry + 1);
    queue->own_struct = root.objects;
    return add_visits(queue, &root, 0, 1);
}

static bool suits_workers(const devsym__queue *queue, size_t entry_count) {
    if (devsym__chunk_count(entry_count) == 1 || devsym__workers_limit(queue->workers) == 1) {
        return false;
    }
    DEVSYM__EACH(statement, &queue->tape->statements) {
        if (passes_context(statement) || (statement->roles & DEVSYM__ROLE_UNSHARED)) {
            return false;
        }
    }
    return true;
}

devsym_status devsym__queue_targets(devsym__queue *queue, size_t first_visit, size_t end_visit) {
    const devsym__visit *first = &queue->tape->visits.items[first_visit];
    const size_t entry_count = queue->tape->entries.count - first->first_entry;
    if (!suits_workers(queue, entry_count)) {
        return queue_in_turn(queue, first_visit, end_visit);
    }
    DEVSYM__SCOPED uint8_t *bytes = devsym__allocate(2, entry_count);
    DEVSYM__TRY(DEVSYM__NEED(bytes));
    brood self = {queue, first->first_entry,  entry_count, first->context,
                  bytes, bytes + entry_count, {DEVSYM_OK}};
    return devsym__any_chunk(queue->workers, entry_count, has_array, &self)
               ? queue_in_turn(queue, first_visit, end_visit)
               : queue_children(&self);
}
