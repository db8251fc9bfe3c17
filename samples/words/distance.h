/* Edit distance between UTF-8 strings. A character is a code point: case matters, and a combining
 * accent counts as a character of its own. */
#ifndef WORDS_DISTANCE_H
#define WORDS_DISTANCE_H

#include "words.h"

#include <devsym/kernel.h>

/* Steps over one character of valid UTF-8, and returns its bytes as one number. */
DEVSYM_FUNCTION uint32_t take_character(const char **text) {
    uint32_t bytes = 0;
    do {
        bytes = bytes << 8 | (unsigned char)*(*text)++;
    } while ((**text & 0xC0) == 0x80);
    return bytes;
}

DEVSYM_FUNCTION int least(int a, int b) {
    return a < b ? a : b;
}

/* Levenshtein's table, one row at a time. `wanted` has at most MAX_QUERY_CHARACTERS. */
DEVSYM_FUNCTION int edit_distance(const char *line, const char *wanted) {
    int row[MAX_QUERY_CHARACTERS + 1];
    uint32_t characters[MAX_QUERY_CHARACTERS];
    int length = 0;
    row[0] = 0;
    while (*wanted) {
        characters[length++] = take_character(&wanted);
        row[length] = length;
    }
    while (*line) {
        const uint32_t character = take_character(&line);
        int diagonal = row[0]++;
        for (int k = 0; k < length; k++) {
            const int replaced = diagonal + (character != characters[k]);
            diagonal = row[k + 1];
            row[k + 1] = least(replaced, least(row[k], row[k + 1]) + 1);
        }
    }
    return row[length];
}

#endif
