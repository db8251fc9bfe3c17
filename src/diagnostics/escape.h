/* Names come from users, and may hold any bytes. */
#ifndef DEVSYM_DIAGNOSTICS_ESCAPE_H
#define DEVSYM_DIAGNOSTICS_ESCAPE_H

/* Long enough for any name in earnest, and short enough for Graphviz. */
typedef struct {
    char text[512];
} devsym__escaped;

/* One line of valid UTF-8 that can stand between double quotes, with C's escapes. A long name ends
 * in "...". */
devsym__escaped devsym__escape(const char *name);

#endif
