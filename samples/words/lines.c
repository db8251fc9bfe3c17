/* Reads a text file as people save it: with any line ending, a byte-order mark or blank lines. */
#include "sample.h"
#include "words.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static _Noreturn void refuse(const char *path, const char *reason) {
    fprintf(stderr, "words: %s: %s\n", path, reason);
    exit(EXIT_FAILURE);
}

/* The whole file, with a zero byte after it. It may be a pipe. */
static char *read_file(const char *path, size_t *size_bytes) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        refuse(path, strerror(errno));
    }
    char *text = NULL;
    size_t size = 0;
    for (size_t capacity = 1 << 16; !text || !feof(file); capacity *= 2) {
        char *grown = realloc(text, capacity + 1);
        if (!grown) {
            refuse(path, "out of host memory");
        }
        text = grown;
        size += fread(text + size, 1, capacity - size, file);
        if (ferror(file)) {
            refuse(path, strerror(errno));
        }
        if (size >= INT_MAX) {
            refuse(path, "this sample reads files below 2 GiB");
        }
    }
    fclose(file);
    text[size] = '\0';
    *size_bytes = size;
    return text;
}

long count_characters(const char *text) {
    long count = 0;
    for (const unsigned char *byte = (const unsigned char *)text; *byte; count++) {
        const unsigned char lead = *byte++;
        if ((lead >= 0x80 && lead < 0xC2) || lead > 0xF4) {
            return -1;
        }
        for (int rest = (lead >= 0xC2) + (lead >= 0xE0) + (lead >= 0xF0); rest > 0; rest--) {
            if ((*byte++ & 0xC0) != 0x80) {
                return -1;
            }
        }
    }
    return count;
}

/* A copy of the line without the spaces round it, or NULL if nothing else is there. */
static char *copy_trimmed(const char *start, const char *end) {
    /* Files that were joined have a mark on later lines too. */
    while (strncmp(start, BYTE_ORDER_MARK, 3) == 0) {
        start += 3;
    }
    start += strspn(start, " \t");
    while (end > start && (end[-1] == ' ' || end[-1] == '\t')) {
        end--;
    }
    return end > start ? memcpy(allocate(end - start + 1, 1), start, end - start) : NULL;
}

line_list read_lines(const char *path) {
    size_t size_bytes;
    char *text = read_file(path, &size_bytes);
    if (strncmp(text, "\xFF\xFE", 2) == 0 || strncmp(text, "\xFE\xFF", 2) == 0) {
        refuse(path, "this is UTF-16; convert it with: iconv -f UTF-16 -t UTF-8");
    }
    if (strlen(text) != size_bytes) {
        refuse(path, "it has zero bytes, so it is UTF-16 or not text; save it as UTF-8");
    }

    size_t most_lines = 1;
    for (const char *c = text; *c; c++) {
        most_lines += *c == '\n' || *c == '\r';
    }
    line_list list = {allocate(most_lines, sizeof(char *)), 0};
    const char *start = text;
    for (int number = 1; *start; number++) {
        const char *end = start + strcspn(start, "\r\n");
        char *line = copy_trimmed(start, end);
        if (line) {
            list.lines[list.count++] = line;
        }
        if (line && count_characters(line) < 0) {
            char reason[80];
            snprintf(reason, sizeof reason, "line %d is not UTF-8; save the file as UTF-8", number);
            refuse(path, reason);
        }
        start = end + (*end != '\0') + (strncmp(end, "\r\n", 2) == 0);
    }
    if (list.count == 0) {
        refuse(path, "it is empty, or has only blank lines");
    }
    free(text);
    return list;
}

void free_lines(line_list *list) {
    for (int i = 0; i < list->count; i++) {
        free(list->lines[i]);
    }
    free(list->lines);
}
