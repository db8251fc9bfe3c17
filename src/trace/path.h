/* Names for links, such as `cells[17].ids`, worked out from the statements' text and addresses. */
#ifndef DEVSYM_TRACE_PATH_H
#define DEVSYM_TRACE_PATH_H

#include "trace/shape.h"

/* Takes time linear in `index`: for errors, not for loops. `root` is the address of the struct that
 * was traced. A long path keeps its last steps. */
void devsym__path_of(const devsym__shape *shape, uint64_t root, uint64_t root_bytes, uint32_t index,
                     char *path, size_t path_bytes);

/* The statement's own part of the path: `ids` for `cell->ids`. Points into the site's text. */
const char *devsym__field_name(const devsym__site *site);

/* The step from `holder` to a link that lies in its memory: `[17].ids`. Returns as snprintf does.
 */
int devsym__path_step(char *text, size_t text_bytes, const devsym__link *holder,
                      const devsym__link *link);

/* Records the cause "<path> <formatted text>". */
void devsym__set_link_cause(const devsym__shape *shape, uint64_t root, uint64_t root_bytes,
                            uint32_t index, const char *format, ...)
    __attribute__((format(printf, 5, 6), cold));

#endif
