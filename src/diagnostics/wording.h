/* The phrases of a report, which are the same in every format. */
#ifndef DEVSYM_DIAGNOSTICS_WORDING_H
#define DEVSYM_DIAGNOSTICS_WORDING_H

#include "registry/registry.h"

/* Room for a few escaped names. Anything longer is cut at a phrase. All zeros is empty. */
typedef struct {
    const char *items[12]; /* ends with NULL */
    size_t count, used_bytes;
    char text[4096];
} devsym__facts;

void devsym__add_fact(devsym__facts *facts, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void devsym__symbol_facts(devsym__facts *facts, const devsym__symbol *symbol);
void devsym__payload_facts(devsym__facts *facts, const devsym__payload *payload);

/* What an edge holds, as in "4 x 8 = 32 bytes, input". Contains no name of the user's. */
void devsym__word_contents(const devsym__symbol *symbol, uint32_t edge, char *text,
                           size_t text_bytes);

/* Scratch has no host address, and a payload restored from a snapshot may have a made-up one. */
static inline bool devsym__is_host_address(uint64_t address) {
    return address != 0 && address < DEVSYM__NO_HOST;
}

/* The "s" of a plural. */
static inline const char *devsym__plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

#endif
