/* What binding a global shares with registering one. */
#ifndef DEVSYM_REGISTRY_BIND_H
#define DEVSYM_REGISTRY_BIND_H

#include "registry/registry.h"

/* The part of devsym__check_newcomer that also applies to a name that is taken. */
devsym_status devsym__check_host_side(const char *name, const devsym_type *type, const void *host);

/* Its context is the library's, and holds its count and options. */
bool devsym__is_bound_array(const devsym__symbol *symbol);

#endif
