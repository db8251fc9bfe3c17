/* Gives symbols new bindings over the payloads that they have, after pointers or counts changed
 * without an upload. */
#ifndef DEVSYM_STORE_REBIND_H
#define DEVSYM_STORE_REBIND_H

#include "store/symbol.h"

/* Like devsym__draft_create, but the symbols keep the payloads that they no longer reach, and
 * fields that are no longer described stay opaque, unless `cleared` (sorted; may be NULL) has their
 * host address as a key. Destroy the draft whatever the result. */
devsym_status devsym__redraft(devsym__draft *draft, devsym__store *store, devsym__symbols symbols,
                              devsym__trace *trace, devsym__place *places,
                              const devsym__index *cleared);

void devsym__rebind(devsym__draft *draft, devsym__store *store, devsym__symbols symbols);

#endif
