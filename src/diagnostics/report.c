/* Walks the symbols of a report, and decides what to show. */
#include "diagnostics/report.h"

#include "base/escape.h"
#include "base/index.h"
#include "diagnostics/field_tree.h"
#include "graph/path.h"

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

/* A payload or a struct that has a number. */
typedef struct {
    const devsym__place *place; /* its true place, which identifies it */
    size_t number;
    devsym__payload payload; /* a copy of its record, or what that would hold */
    UT_hash_handle hh;
} numbered;

typedef struct {
    const devsym__report_format *format;
    FILE *file;
    bool is_complete;
    numbered *shown;      /* in order of number */
    devsym_status status; /* of the last failure to add to `shown` */
    size_t omission_count;
    /* The symbol being walked. */
    const devsym__symbol *symbol;
    const devsym__graph *graph;
    devsym__field_node *nodes;
} reporter;

static numbered *find_shown(const reporter *self, const devsym__place *place) {
    numbered *found = NULL;
    HASH_FIND_PTR(self->shown, &place, found);
    return found;
}

static devsym__report_node node_at(reporter *self, const devsym__place *place,
                                   const devsym__payload *payload) {
    numbered *entry = find_shown(self, place);
    if (!entry && (entry = devsym__allocate(1, sizeof *entry))) {
        *entry =
            (numbered){.place = place, .number = HASH_COUNT(self->shown) + 1, .payload = *payload};
        HASH_ADD_PTR(self->shown, place, entry);
        if (!entry->hh.tbl) {
            free(entry);
            entry = NULL;
        }
    }
    self->status = entry ? self->status : DEVSYM_ERROR_NO_MEMORY;
    return entry ? (devsym__report_node){&entry->payload, entry->number} : (devsym__report_node){0};
}

static devsym__report_node node_of(reporter *self, const devsym__payload *record) {
    return node_at(self, &record->place, record);
}

static devsym__report_node node_of_block(reporter *self, uint32_t block) {
    const devsym__mapping *mapping = &self->symbol->mapping;
    const devsym__payload *record = devsym__record_of(mapping, block);
    return record ? node_of(self, record)
                  : node_at(self, &mapping->places[block],
                            &(devsym__payload){.place = mapping->places[block],
                                               .references = 1,
                                               .block = *devsym__block_at(self->graph, block)});
}

static bool is_in_root(const reporter *self, uint32_t edge) {
    return self->nodes[edge].parent == self->graph->live_edge_count;
}

/* Appends the field's own step to `name`; `through_members` puts those of its members first. */
static void append_name(const reporter *self, uint32_t edge, bool through_members, char *name) {
    const uint32_t parent = self->nodes[edge].parent;
    if (is_in_root(self, edge)) {
        (void)snprintf(name, NAME_BYTES, "%s",
                       devsym__field_name(devsym__field_at(self->graph, edge).statement->site));
        return;
    }
    if (through_members &&
        devsym__field_at(self->graph, parent).statement->kind == DEVSYM__KIND_MEMBER) {
        append_name(self, parent, true, name);
    }
    const size_t length = strlen(name);
    (void)devsym__path_step(name + length, NAME_BYTES - length, self->graph, parent, edge);
}

static void show_field(reporter *self, uint32_t edge, size_t depth) {
    const devsym__field field = devsym__field_at(self->graph, edge);
    const devsym__payload *adopted = self->symbol->adopted;
    char name[NAME_BYTES] = "", full_name[NAME_BYTES] = "", contents[200];
    append_name(self, edge, false, name);
    append_name(self, edge, true, full_name);
    devsym__word_contents(self->symbol, edge, contents, sizeof contents);
    const devsym__escaped names[] = {devsym__escape(name), devsym__escape(full_name)};
    devsym__report_field line = {.depth = depth,
                                 .name = names[0].text,
                                 .full_name = names[1].text,
                                 .contents = contents,
                                 .holder = node_of_block(self, field.holder)};
    if (adopted && adopted->block.size_bytes) {
        line.target = node_of(self, adopted);
        line.device = adopted->place.device;
    } else if (devsym__has_target(&field)) {
        line.target = node_of_block(self, field.target);
        line.host = devsym__is_host_address(devsym__target_address(self->graph, &field, 0))
                        ? devsym__target_address(self->graph, &field, field.pointer)
                        : 0;
        line.device = devsym__device_value(&self->symbol->mapping, &field);
    }
    self->format->field(self->file, &line);
}

/* Sums up field `first` and its later siblings. */
static void show_omission(reporter *self, uint32_t first, size_t depth) {
    devsym__report_omission rest = {
        .number = ++self->omission_count,
        .depth = depth,
        .holder = node_of_block(self, devsym__field_at(self->graph, first).holder)};
    for (uint32_t i = first; i != DEVSYM__NO_FIELD; i = self->nodes[i].next_sibling) {
        rest.field_count += self->nodes[i].field_count;
        rest.size_bytes += self->nodes[i].size_bytes;
    }
    self->format->omission(self->file, &rest);
}

static bool is_shown(const reporter *self, uint32_t edge, size_t depth) {
    if (self->is_complete || is_in_root(self, edge)) {
        return true;
    }
    const uint32_t parent = self->nodes[edge].parent;
    const uint64_t first = devsym__field_at(self->graph, self->nodes[parent].first_child).offset;
    const uint64_t own = devsym__field_at(self->graph, edge).offset;
    return depth <= SHOWN_DEPTH &&
           devsym__max(own, first) - devsym__min(own, first) <
               SHOWN_ELEMENTS * devsym__field_at(self->graph, parent).statement->element_bytes;
}

/* Depth first, and with no recursion: a list may be millions deep. */
static void show_fields(reporter *self) {
    const uint32_t root = self->graph->live_edge_count;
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

static devsym_status show_symbol(reporter *self, const devsym__symbol *symbol) {
    devsym__facts facts = {0};
    devsym__symbol_facts(&facts, symbol);
    self->format->symbol(self->file, node_of(self, symbol->root), devsym__escape(symbol->name).text,
                         facts.items);
    if (symbol->is_unloaded || !symbol->mapping.graph) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__build_field_tree(symbol->mapping.graph, &self->nodes));
    self->symbol = symbol;
    self->graph = symbol->mapping.graph;
    show_fields(self);
    free(self->nodes);
    return self->status;
}

static devsym_status add_holder(const reporter *self, const devsym__payload *record,
                                const devsym__named *named, devsym__index *holders) {
    const numbered *entry = record ? find_shown(self, &record->place) : NULL;
    return entry ? devsym__index_add(holders, entry->number, (uint64_t)named) : DEVSYM_OK;
}

/* Number -> symbol, for every symbol of the registry that reaches a shown record. */
static devsym_status list_holders(const reporter *self, const devsym_registry *registry,
                                  devsym__index *holders) {
    for (const devsym__named *named = registry->names; named; named = named->hh.next) {
        const devsym__mapping *mapping = &named->symbol.mapping;
        DEVSYM__TRY(add_holder(self, mapping->adopted, named, holders));
        for (size_t i = 1; mapping->records && i < devsym__block_count(mapping->graph); i++) {
            DEVSYM__TRY(add_holder(self, mapping->records[i], named, holders));
        }
    }
    return DEVSYM__SORT(holders);
}

static void show_payload(reporter *self, const numbered *entry, const devsym__index *holders) {
    const size_t number = entry->number;
    devsym__facts facts = {0};
    devsym__payload_facts(&facts, &entry->payload);
    const size_t first = DEVSYM__RANK(holders, number - 1), end = DEVSYM__RANK(holders, number);
    for (size_t i = first; end - first > 1 && i < devsym__min(end, first + SHOWN_HOLDERS); i++) {
        devsym__add_fact(
            &facts, "%s \"%s\"", i == first ? "shared by" : "and",
            devsym__escape(((const devsym__named *)holders->items[i].value)->name).text);
    }
    if (end - first > SHOWN_HOLDERS) {
        devsym__add_fact(&facts, "and %zu more", end - first - SHOWN_HOLDERS);
    }
    self->format->payload(self->file, (devsym__report_node){&entry->payload, number}, facts.items);
}

static void show_totals(const reporter *self, const devsym_registry *registry) {
    const devsym__pool *pool = &registry->engine.pool;
    const unsigned symbol_count = HASH_COUNT(registry->names);
    char totals[200];
    (void)snprintf(totals, sizeof totals,
                   "in the registry: %u symbol%s, %" PRIu64 " payload%s of %" PRIu64
                   " bytes, %" PRIu64 " bytes reserved",
                   symbol_count, devsym__plural(symbol_count), pool->payload_count,
                   devsym__plural(pool->payload_count), pool->payload_bytes,
                   pool->slabs.reserved_bytes);
    self->format->end(self->file, totals);
}

static devsym_status show_all(reporter *self, devsym_registry *registry, devsym__symbols symbols,
                              devsym__index *holders) {
    for (size_t i = 0; i < symbols.count; i++) {
        (void)node_of(self, symbols.items[i]->root);
    }
    DEVSYM__TRY(self->status);
    self->format->begin(self->file);
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(show_symbol(self, symbols.items[i]));
    }
    DEVSYM__TRY(list_holders(self, registry, holders));
    for (const numbered *entry = self->shown; entry; entry = entry->hh.next) {
        if (entry->number > symbols.count) {
            show_payload(self, entry, holders);
        }
    }
    show_totals(self, registry);
    return DEVSYM_OK;
}

static devsym_status report(devsym_registry *registry, const char *const *names, size_t count,
                            uint32_t flags, FILE *file) {
    DEVSYM__TRY(DEVSYM__REQUIRE(file));
    if (flags & ~(DEVSYM_REPORT_GRAPHVIZ | DEVSYM_REPORT_COMPLETE)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "`flags` has unknown bits (0x%x)", flags);
    }
    devsym__symbols symbols;
    DEVSYM__TRY(devsym__select(registry, names, count, &symbols));
    reporter self = {.format = flags & DEVSYM_REPORT_GRAPHVIZ ? &devsym__graphviz_format
                                                              : &devsym__text_format,
                     .file = file,
                     .is_complete = flags & DEVSYM_REPORT_COMPLETE};
    devsym__index holders = {0};
    const devsym_status status = show_all(&self, registry, symbols, &holders);
    free(holders.items);
    numbered *entry = self.shown;
    HASH_CLEAR(hh, self.shown);
    for (numbered *next; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
    if (status == DEVSYM_OK && (fflush(file) != 0 || ferror(file))) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO, "writing failed: %s", strerror(errno));
    }
    return status;
}

devsym_status devsym_report(devsym_registry *registry, const char *const *names, size_t count,
                            uint32_t flags, FILE *file) {
    devsym__call call;
    devsym_status status = devsym__begin(&call, registry);
    if (status == DEVSYM_OK) {
        status = report(registry, names, count, flags, file);
    }
    return devsym__end(&call, status, "report", NULL);
}
