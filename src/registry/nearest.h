/* Picks the known name that a mistyped one most likely meant. */
#ifndef DEVSYM_REGISTRY_NEAREST_H
#define DEVSYM_REGISTRY_NEAREST_H

#include "base/error.h"

/* Start with only `typed` set. Borrows the names. */
typedef struct {
    const char *typed;
    const char *nearest;
    size_t distance;
} devsym__guess;

void devsym__consider(devsym__guess *guess, const char *known);

/* Records `cause`, with the suggestion if there is one, and blames the typed name. */
void devsym__set_unknown_name(const devsym__guess *guess, const char *cause);

#endif
