/* A match gives each payload of a loaded snapshot one of the symbols' old payloads that is at least
 * as large, and so a place in host memory. */
#ifndef DEVSYM_SNAPSHOT_MATCH_H
#define DEVSYM_SNAPSHOT_MATCH_H

#include "snapshot/inputs.h"

/* Which old payloads a saved one may get. Each lets a download move more of the host's pointers. */
typedef enum {
    DEVSYM__MATCH_BY_FIELD,     /* the one that its field pointed to */
    DEVSYM__MATCH_BY_STATEMENT, /* any of the same statement */
    DEVSYM__MATCH_BY_ELEMENTS,  /* any with the same elements and direction */
    DEVSYM__MATCH_RULES
} devsym__match_rule;

typedef struct {
    devsym__census saved, old;
    /* From devsym__identify_inputs. An input with an identity gets only a payload with the same. */
    uint64_t *saved_identities, *old_identities;
    uint32_t *old_of, *saved_of; /* census number -> the other's, or DEVSYM__NO_NUMBER */
    bool changes_sizes; /* a field gets a payload of another size than the one that it had */

    /* Old census number -> a block for it, which is `indexed_symbol`'s if that has one. */
    devsym__block_id *old_blocks;
    uint32_t indexed_symbol;
    size_t hint; /* for devsym__seek_field */
} devsym__match;

/* The saved mappings have validated graphs. Destroy the match whatever the result. */
devsym_status devsym__start_match(devsym__match *match, devsym__mappings saved,
                                  devsym__mappings old, devsym__transport *transport);
void devsym__match_destroy(devsym__match *match);

/* Fills `old_of`, `saved_of` and `changes_sizes` anew. No saved struct may be larger than the old
 * one. */
devsym_status devsym__find_match(devsym__match *match, devsym__match_rule rule, bool *is_found);

/* Whether the snapshot has the old graphs' edges and no others, with no count raised. */
bool devsym__has_same_edges(const devsym__match *match);

/* The old edge of the same statement, at the place that the match gives a field of a symbol's saved
 * graph. Returns the number of the old mapping that has it, or DEVSYM__NO_NUMBER. */
uint32_t devsym__find_counterpart(devsym__match *match, uint32_t symbol, const devsym__field *field,
                                  devsym__field *counterpart);

/* Whether the symbol's old graph has a block for an old payload, and which. */
bool devsym__find_old_block(devsym__match *match, uint32_t symbol, uint32_t number,
                            uint32_t *block);

#endif
