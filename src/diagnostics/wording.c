#include "diagnostics/wording.h"

#include "diagnostics/escape.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void devsym__add_fact(devsym__facts *facts, const char *format, ...) {
    char *const text = facts->text + facts->used_bytes;
    const size_t room_bytes = sizeof facts->text - facts->used_bytes;
    va_list arguments;
    va_start(arguments, format);
    const size_t length = (size_t)vsnprintf(text, room_bytes, format, arguments);
    va_end(arguments);
    if (length < room_bytes && facts->count + 1 < sizeof facts->items / sizeof *facts->items) {
        facts->items[facts->count++] = text;
        facts->used_bytes += length + 1;
    }
}

static void add_addresses(devsym__facts *facts, const devsym__payload *payload, bool has_host) {
    if (has_host && devsym__is_host_address(payload->host)) {
        devsym__add_fact(facts, "host 0x%" PRIx64, payload->host);
    }
    devsym__add_fact(facts, "device 0x%" PRIx64, payload->device);
}

void devsym__symbol_facts(devsym__facts *facts, const devsym__symbol *symbol) {
    const uint64_t references = ((const devsym__named *)symbol)->references;
    if (symbol->is_unloaded) {
        /* Its type and its fields' names may have gone with that code. */
        devsym__add_fact(facts, "the code that defined it was unloaded");
        return;
    }
    devsym__add_fact(facts, "%s %s of %" PRIu64 " bytes", devsym__escape(symbol->type->name).text,
                     devsym__is_global(symbol->root) ? "global" : "object",
                     symbol->root->size_bytes);
    add_addresses(facts, symbol->root, !symbol->adopted);
    devsym__add_fact(facts, "%" PRIu64 " reference%s", references, devsym__plural(references));
    if (symbol->is_stale || !symbol->binding.id) {
        devsym__add_fact(facts, symbol->is_stale ? "stale" : "not uploaded");
    }
}

void devsym__payload_facts(devsym__facts *facts, const devsym__payload *payload) {
    if (payload->flags & DEVSYM__PAYLOAD_ROOT) {
        const devsym__symbol *symbol = payload->set->symbol;
        if (symbol) {
            devsym__add_fact(facts, "struct of \"%s\"", devsym__escape(symbol->name).text);
        } else {
            devsym__add_fact(facts, "struct of a released symbol");
        }
        add_addresses(facts, payload, true);
        return;
    }
    devsym__add_fact(facts, "%s of %" PRIu64 " bytes",
                     payload->flags & DEVSYM__PAYLOAD_ADOPTED   ? "adopted memory"
                     : payload->flags & DEVSYM__PAYLOAD_SCRATCH ? "scratch"
                                                                : "payload",
                     payload->size_bytes);
    add_addresses(facts, payload, true);
    devsym__add_fact(facts, "%" PRIu32 " reference%s", payload->references,
                     devsym__plural(payload->references));
    if (payload->exports) {
        devsym__add_fact(facts, "in %" PRIu32 " exported tensor%s", payload->exports,
                         devsym__plural(payload->exports));
    }
}

static const char *direction_of(const devsym__link *link) {
    return devsym__is_scratch(link)            ? ", scratch"
           : link->flags & DEVSYM__LINK_INPUT  ? ", input"
           : link->flags & DEVSYM__LINK_OUTPUT ? ", output"
           : link->flags & DEVSYM__LINK_CONST  ? ", const"
                                               : "";
}

static void word_elements(const devsym__shape *shape, const devsym__link *link, char *text,
                          size_t text_bytes) {
    char first[48] = "", capacity[48] = "";
    if (link->flags & DEVSYM__OPTION_FIRST && shape->details[link->detail].first != 0) {
        (void)snprintf(first, sizeof first, " from index %" PRId64,
                       shape->details[link->detail].first);
    }
    if (link->flags & DEVSYM__OPTION_CAPACITY) {
        (void)snprintf(capacity, sizeof capacity, ", capacity %" PRId64,
                       shape->details[link->detail].capacity);
    }
    (void)snprintf(text, text_bytes, "%" PRId64 " x %zu = %" PRIu64 " bytes%s%s%s", link->count,
                   link->site->element_bytes, (uint64_t)link->count * link->site->element_bytes,
                   first, capacity, direction_of(link));
}

void devsym__word_contents(const devsym__symbol *symbol, uint32_t index, char *text,
                           size_t text_bytes) {
    const devsym__link *link = &symbol->binding.shape.links[index];
    const bool is_null = !symbol->binding.places[index].target;
    switch (link->kind) {
    case DEVSYM__KIND_MEMBER:
    case DEVSYM__KIND_HOST_ONLY:
        (void)snprintf(text, text_bytes, "%s of %zu bytes",
                       link->kind == DEVSYM__KIND_MEMBER ? "member" : "host-only field",
                       link->site->element_bytes);
        return;
    case DEVSYM__KIND_FOREIGN:
        (void)snprintf(text, text_bytes, "%s", symbol->adopted ? "adopted" : "foreign");
        return;
    case DEVSYM__KIND_VIEW:
        (void)snprintf(text, text_bytes, "%s", is_null ? "NULL" : "view");
        return;
    default:
        if (is_null) {
            (void)snprintf(text, text_bytes, "%s",
                           link->kind == DEVSYM__KIND_CHILD || link->kind == DEVSYM__KIND_STRING
                               ? "NULL"
                               : "empty");
        } else {
            word_elements(&symbol->binding.shape, link, text, text_bytes);
        }
    }
}
