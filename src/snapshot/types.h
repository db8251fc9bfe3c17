/* What a snapshot records of types: all that their descriptions reveal of their layout. */
#ifndef DEVSYM_SNAPSHOT_TYPES_H
#define DEVSYM_SNAPSHOT_TYPES_H

#include "graph/graph.h"
#include "snapshot/directory.h"

/* Appends the root's symbol record, with no pointers yet, and a field for each statement of its
 * graph. */
devsym_status devsym__record_types(devsym__directory *directory, const devsym__root *root,
                                   const devsym__graph *graph);

devsym_status devsym__compare_type(const devsym__directory *directory,
                                   const devsym__symbol_record *symbol, const devsym_type *type);

/* Compares the statements of a graph, which may be unfinished but has no hidden edge, with the
 * saved ones of the same name. A field that was only renamed passes. */
devsym_status devsym__compare_fields(const devsym__directory *directory, size_t first_field,
                                     size_t field_count, const devsym__root *root,
                                     const devsym__graph *graph);

#endif
