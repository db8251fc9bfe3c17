/* The three structs that travel, and the calls between this sample's files. */
#ifndef WORDS_H
#define WORDS_H

#include <devsym/devsym.h>
#include <stdbool.h>

enum {
    MAX_QUERY_CHARACTERS = 255
};

typedef struct {
    char **lines; /* each in its own malloc block */
    int count;
} line_list;

DEVSYM_TYPE(line_list, list) {
    DEVSYM_ARRAY(list->lines, list->count);
    for (int i = 0; i < list->count; i++) {
        DEVSYM_STRING(list->lines[i]);
    }
}

typedef struct {
    const char *text;
} phrase;

DEVSYM_TYPE(phrase, p) {
    DEVSYM_STRING(p->text);
}

typedef struct {
    int *values;
    int count;
} distance_list;

DEVSYM_TYPE(distance_list, list) {
    DEVSYM_ARRAY(list->values, list->count, DEVSYM_OUTPUT);
}

typedef struct {
    double upload_ms, download_ms;
} transfer_times;

#ifdef __cplusplus
extern "C" {
#endif

/* lines.c. read_lines gives the lines of a UTF-8 file, without blank ones and without the spaces
 * round them, or exits with a message. count_characters returns -1 for text that is not UTF-8. */
line_list read_lines(const char *path);
void free_lines(line_list *list);
long count_characters(const char *text);

/* search.cu. Each fills `result` with the edit distance from `wanted` to every line. */
transfer_times search_with_devsym(line_list *list, phrase *wanted, distance_list *result);
transfer_times search_by_hand(const line_list *list, const phrase *wanted, distance_list *result);
void search_on_cpu(const line_list *list, const phrase *wanted, distance_list *result);
bool search_uses_gpu(void);

#ifdef __cplusplus
}
#endif

#endif
