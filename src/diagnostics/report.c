#include "diagnostics/report.h"

#include "diagnostics/escape.h"
#include "diagnostics/field_tree.h"
#include "trace/path.h"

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

typedef struct {
    const devsym__report_format *format;
    FILE *file;
    bool is_complete;
    uint64_t mark_base; /* a payload that has been shown has the mark base + its number */
    DEVSYM__VECTOR(devsym__payload *) shown;
    size_t omission_count;
    /* The symbol being walked. */
    const devsym__symbol *symbol;
    devsym__field_node *nodes;
} reporter;

/* There is room in `shown` for everything that the symbols reach. */
static devsym__report_node node_of(reporter *self, devsym__payload *payload) {
    if (payload && payload->mark <= self->mark_base) {
        self->shown.items[self->shown.count++] = payload;
        payload->mark = self->mark_base + self->shown.count;
    }
    return (devsym__report_node){payload, payload ? payload->mark - self->mark_base : 0};
}

static bool is_in_root(const reporter *self, uint32_t index) {
    return self->nodes[index].parent == self->symbol->binding.shape.link_count;
}

/* Appends the field's own step to `name`; `through_members` puts those of its members first. */
static void append_name(const reporter *self, uint32_t index, bool through_members, char *name) {
    const devsym__link *links = self->symbol->binding.shape.links;
    const uint32_t parent = self->nodes[index].parent;
    if (is_in_root(self, index)) {
        (void)snprintf(name, NAME_BYTES, "%s", devsym__field_name(links[index].site));
        return;
    }
    if (through_members && links[parent].kind == DEVSYM__KIND_MEMBER) {
        append_name(self, parent, true, name);
    }
    const size_t length = strlen(name);
    (void)devsym__path_step(name + length, NAME_BYTES - length, &links[parent], &links[index]);
}

static void show_field(reporter *self, uint32_t index, size_t depth) {
    const devsym__binding *binding = &self->symbol->binding;
    const devsym__link *link = &binding->shape.links[index];
    char name[NAME_BYTES] = "", full_name[NAME_BYTES] = "", contents[200];
    append_name(self, index, false, name);
    append_name(self, index, true, full_name);
    devsym__word_contents(self->symbol, index, contents, sizeof contents);
    const devsym__escaped names[] = {devsym__escape(name), devsym__escape(full_name)};
    devsym__report_field line = {.depth = depth,
                                 .name = names[0].text,
                                 .full_name = names[1].text,
                                 .contents = contents,
                                 .holder = node_of(self, binding->places[index].holder)};
    if (self->symbol->adopted && self->symbol->adopted->size_bytes) {
        line.target = node_of(self, self->symbol->adopted);
        line.device = self->symbol->adopted->device;
    } else if (binding->places[index].target) {
        line.target = node_of(self, binding->places[index].target);
        line.host = devsym__is_host_address(link->value) ? link->value : 0;
        line.device = devsym__device_value_of(binding, index);
    }
    self->format->field(self->file, &line);
}

/* Sums up field `first` and its later siblings. */
static void show_omission(reporter *self, uint32_t first, size_t depth) {
    devsym__payload *holder = self->symbol->binding.places[first].holder;
    devsym__report_omission rest = {.number = ++self->omission_count,
                                    .depth = depth,
                                    .holder = node_of(self, holder ? holder : self->symbol->root)};
    for (uint32_t i = first; i != DEVSYM__NO_FIELD; i = self->nodes[i].next_sibling) {
        rest.field_count += self->nodes[i].field_count;
        rest.size_bytes += self->nodes[i].size_bytes;
    }
    self->format->omission(self->file, &rest);
}

static bool is_shown(const reporter *self, uint32_t index, size_t depth) {
    if (self->is_complete || is_in_root(self, index)) {
        return true;
    }
    const devsym__link *links = self->symbol->binding.shape.links;
    const uint32_t parent = self->nodes[index].parent;
    const uint64_t first_slot = links[self->nodes[parent].first_child].slot;
    const uint64_t slot = links[index].slot;
    const uint64_t distance_bytes = devsym__max(slot, first_slot) - devsym__min(slot, first_slot);
    return depth <= SHOWN_DEPTH &&
           distance_bytes < SHOWN_ELEMENTS * links[parent].site->element_bytes;
}

/* Depth first, and with no recursion: a list may be millions deep. */
static void show_fields(reporter *self) {
    const uint32_t root = self->symbol->binding.shape.link_count;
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
    if (symbol->is_unloaded) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__build_field_tree(&symbol->binding, symbol->root, &self->nodes));
    self->symbol = symbol;
    show_fields(self);
    free(self->nodes);
    return DEVSYM_OK;
}

/* Number -> symbol, for every symbol of the registry that reaches a shown payload. */
static devsym_status list_holders(const reporter *self, const devsym_registry *registry,
                                  devsym__index *holders) {
    DEVSYM__TRY(DEVSYM__RESERVE(holders, self->shown.count));
    for (const devsym__named *named = registry->names; named; named = named->hh.next) {
        const devsym__binding *binding = &named->symbol.binding;
        for (size_t i = 0; i < binding->reached_count; i++) {
            if (binding->reached[i]->mark > self->mark_base) {
                DEVSYM__TRY(devsym__index_add(holders, binding->reached[i]->mark - self->mark_base,
                                              (uint64_t)named));
            }
        }
    }
    return DEVSYM__SORT(holders);
}

static void show_payload(reporter *self, size_t number, const devsym__index *holders) {
    devsym__payload *payload = self->shown.items[number - 1];
    devsym__facts facts = {0};
    devsym__payload_facts(&facts, payload);
    const size_t first = DEVSYM__RANK(holders, number - 1), end = DEVSYM__RANK(holders, number);
    for (size_t i = first; end - first > 1 && i < devsym__min(end, first + SHOWN_HOLDERS); i++) {
        devsym__add_fact(
            &facts, "%s \"%s\"", i == first ? "shared by" : "and",
            devsym__escape(((const devsym__named *)holders->items[i].value)->name).text);
    }
    if (end - first > SHOWN_HOLDERS) {
        devsym__add_fact(&facts, "and %zu more", end - first - SHOWN_HOLDERS);
    }
    self->format->payload(self->file, node_of(self, payload), facts.items);
}

static void show_totals(const reporter *self, const devsym_registry *registry) {
    const devsym__store *store = &registry->engine.store;
    const unsigned symbol_count = HASH_COUNT(registry->names);
    char totals[200];
    (void)snprintf(totals, sizeof totals,
                   "in the registry: %u symbol%s, %" PRIu64 " payload%s of %" PRIu64
                   " bytes, %" PRIu64 " bytes reserved",
                   symbol_count, devsym__plural(symbol_count), store->payload_count,
                   devsym__plural(store->payload_count), store->payload_bytes,
                   store->slabs.reserved_bytes);
    self->format->end(self->file, totals);
}

static devsym_status show_all(reporter *self, devsym_registry *registry, devsym__symbols symbols,
                              devsym__index *holders) {
    size_t most_shown = symbols.count;
    for (size_t i = 0; i < symbols.count; i++) {
        /* A link's holder need not be among what is reached. */
        most_shown +=
            symbols.items[i]->binding.reached_count + symbols.items[i]->binding.shape.link_count;
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&self->shown, most_shown));
    self->mark_base = devsym__take_marks(&registry->engine.store, most_shown);
    for (size_t i = 0; i < symbols.count; i++) {
        (void)node_of(self, symbols.items[i]->root);
    }
    self->format->begin(self->file);
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(show_symbol(self, symbols.items[i]));
    }
    DEVSYM__TRY(list_holders(self, registry, holders));
    for (size_t number = symbols.count + 1; number <= self->shown.count; number++) {
        show_payload(self, number, holders);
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
    free(self.shown.items);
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
