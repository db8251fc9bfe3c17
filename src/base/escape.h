/* Names come from users, and may hold any bytes. */
#ifndef DEVSYM_BASE_ESCAPE_H
#define DEVSYM_BASE_ESCAPE_H

#include <stdbool.h>
#include <stddef.h>

/* Long enough for any name in earnest, and short enough for Graphviz. */
typedef struct {
    char text[512];
} devsym__escaped;

/* One line of valid UTF-8 that can stand between double quotes, with C's escapes. A long name ends
 * in "...". */
devsym__escaped devsym__escape(const char *name);

/* The same into at least 8 bytes of room. Unless `is_quoted`, quotes and backslashes stay. */
void devsym__escape_into(char *to, size_t room_bytes, const char *text, bool is_quoted);

#endif
