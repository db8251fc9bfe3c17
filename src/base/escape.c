/* Escapes control characters and bytes that are not UTF-8. */
#include "base/escape.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The length of the printable character at `text`, or 0 for a control code or bad UTF-8. */
static size_t printable_bytes(const unsigned char *text) {
    if (text[0] < 0x80) {
        return text[0] >= ' ' && text[0] != 0x7f;
    }
    const size_t length = text[0] >= 0xf8   ? 0
                          : text[0] >= 0xf0 ? 4
                          : text[0] >= 0xe0 ? 3
                          : text[0] >= 0xc0 ? 2
                                            : 0;
    uint32_t code = text[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3fu);
    }
    static const uint32_t lowest[] = {0, 0, 0xa0, 0x800, 0x10000};
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= lowest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

void devsym__escape_into(char *to, size_t room_bytes, const char *text, bool is_quoted) {
    const char *const last_start = to + room_bytes - sizeof "\\xff...";
    while (*text && to <= last_start) {
        const size_t length = printable_bytes((const unsigned char *)text);
        if (length == 0) {
            to += snprintf(to, sizeof "\\xff", "\\x%02x", (unsigned char)*text++);
            continue;
        }
        if (is_quoted && (*text == '"' || *text == '\\')) {
            *to++ = '\\';
        }
        to = mempcpy(to, text, length);
        text += length;
    }
    (void)snprintf(to, sizeof "...", "%s", *text ? "..." : "");
}

devsym__escaped devsym__escape(const char *name) {
    devsym__escaped escaped;
    devsym__escape_into(escaped.text, sizeof escaped.text, name, true);
    return escaped;
}
