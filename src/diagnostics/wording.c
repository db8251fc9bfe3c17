/* Words what a report says about symbols, payloads and fields. */
#include "diagnostics/wording.h"

#include "base/escape.h"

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
    if (has_host && devsym__is_host_address(payload->block.host)) {
        devsym__add_fact(facts, "host 0x%" PRIx64, payload->block.host);
    }
    devsym__add_fact(facts, "device 0x%" PRIx64, payload->place.device);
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
                     (uint64_t)symbol->root->block.size_bytes);
    add_addresses(facts, symbol->root, !symbol->adopted);
    devsym__add_fact(facts, "%" PRIu64 " reference%s", references, devsym__plural(references));
    if (symbol->is_stale || !symbol->mapping.id) {
        devsym__add_fact(facts, symbol->is_stale ? "stale" : "not uploaded");
    }
}

void devsym__payload_facts(devsym__facts *facts, const devsym__payload *payload) {
    if (payload->block.flags & DEVSYM__BLOCK_ROOT) {
        const devsym__symbol *symbol = payload->symbol;
        if (symbol) {
            devsym__add_fact(facts, "struct of \"%s\"", devsym__escape(symbol->name).text);
        } else {
            devsym__add_fact(facts, "struct of a released symbol");
        }
        add_addresses(facts, payload, true);
        return;
    }
    devsym__add_fact(facts, "%s of %" PRIu64 " bytes",
                     payload->is_adopted                            ? "adopted memory"
                     : payload->block.flags & DEVSYM__BLOCK_SCRATCH ? "scratch"
                                                                    : "payload",
                     (uint64_t)payload->block.size_bytes);
    add_addresses(facts, payload, true);
    devsym__add_fact(facts, "%" PRIu32 " reference%s", payload->references,
                     devsym__plural(payload->references));
    if (payload->exports) {
        devsym__add_fact(facts, "in %" PRIu32 " exported tensor%s", payload->exports,
                         devsym__plural(payload->exports));
    }
}

static const char *direction_of(const devsym__statement *statement) {
    return devsym__is_scratch(statement)                              ? ", scratch"
           : devsym__direction_of(statement) == DEVSYM__OPTION_INPUT  ? ", input"
           : devsym__direction_of(statement) == DEVSYM__OPTION_OUTPUT ? ", output"
           : statement->site->is_const                                ? ", const"
                                                                      : "";
}

/* The field has a target, so its elements have a size. */
static void word_elements(const devsym__field *field, char *text, size_t text_bytes) {
    const uint64_t element_bytes = field->statement->element_bytes;
    char first[48] = "", capacity[48] = "";
    if (field->start != field->pointer) {
        (void)snprintf(first, sizeof first, " from index %" PRId64,
                       (int64_t)(field->start - field->pointer) / (int64_t)element_bytes);
    }
    if (field->statement->options & DEVSYM__OPTION_CAPACITY) {
        (void)snprintf(capacity, sizeof capacity, ", capacity %" PRIu64,
                       field->room_bytes / element_bytes);
    }
    (void)snprintf(text, text_bytes, "%" PRIu64 " x %" PRIu64 " = %" PRIu64 " bytes%s%s%s",
                   field->used_bytes / element_bytes, element_bytes, field->used_bytes, first,
                   capacity, direction_of(field->statement));
}

void devsym__word_contents(const devsym__symbol *symbol, uint32_t edge, char *text,
                           size_t text_bytes) {
    const devsym__field field = devsym__field_at(symbol->mapping.graph, edge);
    const devsym__statement *statement = field.statement;
    const bool is_null = !devsym__has_target(&field);
    switch (statement->kind) {
    case DEVSYM__KIND_MEMBER:
    case DEVSYM__KIND_HOST_ONLY:
        (void)snprintf(text, text_bytes, "%s of %zu bytes",
                       statement->kind == DEVSYM__KIND_MEMBER     ? "member"
                       : statement->options & DEVSYM__OPTION_CODE ? "code address"
                       : devsym__is_fixed(statement)              ? "fixed field"
                                                                  : "host-only field",
                       statement->site->element_bytes);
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
                           statement->kind == DEVSYM__KIND_CHILD ||
                                   statement->kind == DEVSYM__KIND_STRING
                               ? "NULL"
                               : "empty");
        } else {
            word_elements(&field, text, text_bytes);
        }
    }
}
