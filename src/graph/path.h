/* Names for edges, such as `cells[17].ids`. A statement's source text is used here and nowhere
 * else.
 */
#ifndef DEVSYM_GRAPH_PATH_H
#define DEVSYM_GRAPH_PATH_H

#include "graph/graph.h"

/* Takes time linear in `edge`, so it is for errors and not for loops. A long path keeps its last
 * steps. The graph may be unfinished. */
void devsym__path_of(const devsym__graph *graph, uint32_t edge, char *path, size_t path_bytes);

/* The statement's own part of the path: `ids` for `cell->ids`. Points into the site's text. */
const char *devsym__field_name(const devsym__site *site);

/* Prints the step from `parent` to an edge that lies in its memory, as in `[17].ids`. Returns as
 * snprintf does. */
int devsym__path_step(char *text, size_t text_bytes, const devsym__graph *graph, uint32_t parent,
                      uint32_t edge);

/* Whether the field of `edge` lies in the member that `parent` is, or in the memory it points to.
 */
bool devsym__lies_in(const devsym__graph *graph, uint32_t parent, uint32_t edge);

/* Records the cause "<path> <formatted text>". */
void devsym__set_edge_cause(const devsym__graph *graph, uint32_t edge, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

/* Fails with such a cause, and blames the symbol called `name`. */
#define DEVSYM__FAIL_AT(name, graph, edge, status, ...)                                       \
    (devsym__set_edge_cause(graph, (uint32_t)(edge), __VA_ARGS__), devsym__set_culprit(name), \
     (status))

#endif
