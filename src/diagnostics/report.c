/* Walks the symbols of a report, and decides what to show. */
#include "diagnostics/report.h"

#include "base/escape.h"
#include "base/index.h"
#include "diagnostics/field_tree.h"
#include "transfer/reading.h"

#include <devsym/report.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* What a report that is not complete shows. */
enum {
    SHOWN_DEPTH = 6,
    SHOWN_ELEMENTS = 4,
    SHOWN_HOLDERS = 4,
    NAME_BYTES = 400
};

/* Memory that has a number. */
typedef struct {
    uint64_t key; /* its device address or, if it is adopted or has none, that of its payload */
    size_t number;
    devsym__shown_memory memory;
} numbered;

typedef struct {
    devsym__engine *engine;
    const devsym__report_format *format;
    FILE *file;
    bool is_complete;
    devsym__hash shown;   /* the numbered memory, in order */
    devsym_status status; /* of the last failure to add to `shown` */
    size_t omission_count;
    /* The symbol being walked, and the tape of its mapping, which the next may have too. */
    const devsym__symbol *symbol;
    const devsym__mapping *mapping;
    const devsym__tape *tape; /* NULL if there is none */
    devsym__tape unrolled;
    devsym__reading reading;
    devsym__field_node *nodes;
} reporter;

static devsym__report_node node_at(reporter *self, uint64_t key, devsym__shown_memory memory) {
    numbered *entry = DEVSYM__HASH_FIND(self->shown, key);
    if (!entry) {
        const numbered added = {key, devsym__hash_count(self->shown) + 1, memory};
        entry = DEVSYM__HASH_ADD(&self->shown, added);
    }
    self->status = entry ? self->status : DEVSYM_ERROR_NO_MEMORY;
    return entry ? (devsym__report_node){&entry->memory, entry->number} : (devsym__report_node){0};
}

/* For a struct or adopted memory. */
static devsym__report_node node_of(reporter *self, const devsym__payload *payload, uint64_t host) {
    const devsym__block block = {payload->content.start, host, payload->content.size_bytes, 0, 0};
    return node_at(self, (uint64_t)payload,
                   (devsym__shown_memory){block, payload, !payload->is_struct, 0});
}

static devsym__report_node node_of_block(reporter *self, uint64_t device) {
    const devsym__table *table = &self->mapping->table;
    const devsym__block *block = devsym__block_at(&table->blocks, device, NULL);
    const devsym__payload *payload = devsym__payload_at(table, device);
    return payload->is_struct
               ? node_of(self, payload, block->host)
               : node_at(self, block->device, (devsym__shown_memory){*block, payload, false, 0});
}

static devsym__report_node holder_of(reporter *self, uint32_t entry) {
    return node_of_block(self, devsym__anchor_of(devsym__roles_of(self->tape, entry),
                                                 self->tape->places.items[entry].field));
}

static bool is_in_root(const reporter *self, uint32_t entry) {
    return devsym__roles_of(self->tape, self->nodes[entry].parent) & DEVSYM__ROLE_ROOT;
}

/* Appends the field's own step to `name`; `through_members` puts those of its members first. */
static void append_name(const reporter *self, uint32_t entry, bool through_members, char *name) {
    const uint32_t parent = self->nodes[entry].parent;
    if (through_members && (devsym__roles_of(self->tape, parent) & DEVSYM__ROLE_MEMBER)) {
        append_name(self, parent, true, name);
    }
    const size_t length = strlen(name);
    (void)devsym__path_step(name + length, NAME_BYTES - length, self->tape, parent, entry);
}

static void show_field(reporter *self, uint32_t entry, size_t depth) {
    const devsym__step step = devsym__step_at(self->tape, entry);
    const uint64_t start = self->tape->places.items[entry].start;
    const devsym__payload *adopted = self->symbol->adopted;
    char name[NAME_BYTES] = "", full_name[NAME_BYTES] = "", contents[200];
    append_name(self, entry, false, name);
    append_name(self, entry, true, full_name);
    devsym__word_contents(&step, start != 0, adopted != NULL, contents, sizeof contents);
    const devsym__escaped names[] = {devsym__escape(name), devsym__escape(full_name)};
    devsym__report_field line = {.depth = depth,
                                 .name = names[0].text,
                                 .full_name = names[1].text,
                                 .contents = contents,
                                 .holder = holder_of(self, entry)};
    if (adopted && adopted->content.size_bytes) {
        line.target = node_of(self, adopted, 0);
        line.device = adopted->content.start;
    } else if (start) {
        line.target = node_of_block(self, start);
        line.device = start - step.lead_bytes;
        const devsym__block *block = line.target.memory ? &line.target.memory->block : NULL;
        line.host = block && block->host ? devsym__host_in(block, line.device) : 0;
    }
    self->format->field(self->file, &line);
}

/* Sums up field `first` and its later siblings. */
static void show_omission(reporter *self, uint32_t first, size_t depth) {
    devsym__report_omission rest = {
        .number = ++self->omission_count, .depth = depth, .holder = holder_of(self, first)};
    for (uint32_t i = first; i != DEVSYM__NO_FIELD; i = self->nodes[i].next_sibling) {
        rest.field_count += self->nodes[i].field_count;
        rest.size_bytes += self->nodes[i].size_bytes;
    }
    self->format->omission(self->file, &rest);
}

static bool is_shown(const reporter *self, uint32_t entry, size_t depth) {
    if (self->is_complete || is_in_root(self, entry)) {
        return true;
    }
    const uint32_t parent = self->nodes[entry].parent;
    const uint64_t first = self->tape->entries.items[self->nodes[parent].first_child].field;
    const uint64_t own = self->tape->entries.items[entry].field;
    return depth <= SHOWN_DEPTH &&
           devsym__max(own, first) - devsym__min(own, first) <
               SHOWN_ELEMENTS * devsym__statement_of(self->tape, parent)->element_bytes;
}

/* Depth first, and with no recursion: a list may be millions deep. */
static void show_fields(reporter *self, uint32_t root) {
    uint32_t parent = root, index = self->nodes[root].first_child;
    for (size_t depth = 1;;) {
        if (index != DEVSYM__NO_FIELD && is_shown(self, index, depth)) {
            show_field(self, index, depth++);
            parent = index;
            index = self->nodes[index].first_child;
            continue;
        }
        if (index != DEVSYM__NO_FIELD) {
            show_omission(self, index, depth);
        }
        if (parent == root) {
            return;
        }
        index = self->nodes[parent].next_sibling;
        parent = self->nodes[parent].parent;
        depth--;
    }
}

static void drop_tape(reporter *self) {
    devsym__tape_destroy(&self->unrolled);
    devsym__reading_end(&self->reading);
    free(self->nodes);
    self->nodes = NULL;
    self->tape = NULL;
}

/* A mapping that has changed since its upload has no tape, and the host's memory may be gone. Then
 * the descriptions run on a mirror, unless the device cannot be read. */
static devsym_status find_tape(reporter *self, devsym__symbol *symbol) {
    const devsym__party party = devsym__party_of(&symbol);
    const devsym__shape *shape =
        symbol->mapping->is_as_uploaded ? &symbol->mapping->uploaded : devsym__cached_shape(party);
    if (shape && shape->is_upload && self->mapping == symbol->mapping && self->tape) {
        return DEVSYM_OK;
    }
    drop_tape(self);
    self->mapping = symbol->mapping;
    devsym_status status = DEVSYM_OK;
    if (!shape) {
        status = symbol->is_stale ? DEVSYM_ERROR_STATE
                                  : devsym__refuse_capture(&self->engine->transport, NULL);
        status = status == DEVSYM_OK
                     ? devsym__order_after_pending(self->engine, party.symbols, NULL)
                     : status;
        self->reading.parties = &party;
        self->reading.party_count = 1;
        status = status == DEVSYM_OK ? devsym__read_device(&self->reading) : status;
        self->reading.parties = NULL;
        self->reading.party_count = 0;
        shape = &self->reading.shape;
    }
    if (status != DEVSYM_OK) {
        return status == DEVSYM_ERROR_NO_MEMORY ? status : DEVSYM_OK;
    }
    self->tape = &shape->tape;
    DEVSYM__TRY(devsym__without_strips(&self->tape, &self->unrolled));
    return devsym__build_field_tree(self->tape, self->engine->workers, &self->nodes);
}

static devsym_status show_symbol(reporter *self, devsym__symbol *symbol) {
    devsym__facts facts = {0};
    devsym__symbol_facts(&facts, symbol);
    self->format->symbol(self->file, node_of(self, symbol->root, symbol->host),
                         devsym__escape(symbol->name).text, facts.items);
    if (symbol->is_unloaded || !symbol->mapping) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(find_tape(self, symbol));
    self->symbol = symbol;
    if (self->tape) {
        show_fields(
            self, self->tape->roots.items[self->tape->roots.count > 1 ? symbol->member : 0].entry);
    }
    return self->status;
}

static devsym_status add_holder(const reporter *self, uint64_t key, const devsym__symbol *symbol,
                                devsym__index *holders) {
    const numbered *entry = DEVSYM__HASH_FIND(self->shown, key);
    return entry ? devsym__index_add(holders, entry->number, (uint64_t)symbol) : DEVSYM_OK;
}

/* Number -> symbol, for shown memory and every symbol that reaches it and could share it. */
static devsym_status list_holders(const reporter *self, const devsym_registry *registry,
                                  devsym__index *holders) {
    for (devsym__named *named = registry->names; named; named = named->hh.next) {
        devsym__symbol *symbol = &named->symbol;
        DEVSYM__TRY(add_holder(self, (uint64_t)symbol->adopted, symbol, holders));
        const devsym__party party = devsym__party_of(&symbol);
        if (!party.mapping || devsym__is_whole(party)) {
            continue;
        }
        DEVSYM__SCOPED_SURVEY survey = {0};
        DEVSYM__TRY(devsym__take_survey(self->engine, &party, 1, DEVSYM__TO_READ, &survey));
        DEVSYM__EACH(block, &survey.table->blocks) {
            DEVSYM__TRY(add_holder(self, block->device, symbol, holders));
        }
    }
    return DEVSYM__SORT(holders);
}

static void show_payload(reporter *self, numbered *entry, const devsym__index *holders) {
    const size_t number = entry->number;
    const size_t first = DEVSYM__RANK(holders, number - 1), end = DEVSYM__RANK(holders, number);
    devsym__facts facts = {0};
    entry->memory.references = devsym__max(end - first, 1) + entry->memory.payload->exports;
    devsym__memory_facts(&facts, &entry->memory);
    for (size_t i = first; end - first > 1 && i < devsym__min(end, first + SHOWN_HOLDERS); i++) {
        devsym__add_fact(
            &facts, "%s \"%s\"", i == first ? "shared by" : "and",
            devsym__escape(((const devsym__symbol *)holders->items[i].value)->name).text);
    }
    if (end - first > SHOWN_HOLDERS) {
        devsym__add_fact(&facts, "and %zu more", end - first - SHOWN_HOLDERS);
    }
    self->format->payload(self->file, (devsym__report_node){&entry->memory, number}, facts.items);
}

static void show_totals(const reporter *self, const devsym_registry *registry) {
    const devsym__pool *pool = &registry->engine.pool;
    const unsigned symbol_count = HASH_COUNT(registry->names);
    char totals[200];
    (void)snprintf(totals, sizeof totals,
                   "in the registry: %u symbol%s, %" PRIu64 " payload%s of %" PRIu64
                   " bytes, %" PRIu64 " bytes reserved",
                   symbol_count, devsym__plural(symbol_count), pool->block_count,
                   devsym__plural(pool->block_count), pool->block_bytes,
                   pool->slabs.reserved_bytes);
    self->format->end(self->file, totals);
}

static devsym_status show_all(reporter *self, devsym_registry *registry, devsym__symbols symbols) {
    DEVSYM__SCOPED devsym__index holders = {0};
    for (size_t i = 0; i < symbols.count; i++) {
        (void)node_of(self, symbols.items[i]->root, symbols.items[i]->host);
    }
    DEVSYM__TRY(self->status);
    self->format->begin(self->file);
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(show_symbol(self, symbols.items[i]));
    }
    DEVSYM__TRY(list_holders(self, registry, &holders));
    for (numbered *entry = NULL; (entry = devsym__hash_next(self->shown, entry));) {
        if (entry->number > symbols.count) {
            show_payload(self, entry, &holders);
        }
    }
    show_totals(self, registry);
    return DEVSYM_OK;
}

devsym_status devsym__report(devsym_registry *registry, const char *const *names, size_t count,
                             uint32_t flags, FILE *file) {
    DEVSYM__TRY(DEVSYM__REQUIRE(file));
    if (flags & ~(DEVSYM_REPORT_GRAPHVIZ | DEVSYM_REPORT_COMPLETE)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "`flags` has unknown bits (0x%x)", flags);
    }
    devsym__symbols symbols;
    DEVSYM__TRY(devsym__select(registry, names, count, &symbols));
    reporter self = {.engine = &registry->engine,
                     .reading.mirror.engine = &registry->engine,
                     .format = flags & DEVSYM_REPORT_GRAPHVIZ ? &devsym__graphviz_format
                                                              : &devsym__text_format,
                     .file = file,
                     .is_complete = flags & DEVSYM_REPORT_COMPLETE};
    const devsym_status status = show_all(&self, registry, symbols);
    drop_tape(&self);
    devsym__hash_clear(&self.shown);
    if (status == DEVSYM_OK && (fflush(file) != 0 || ferror(file))) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO, "writing failed: %s", strerror(errno));
    }
    return status;
}
