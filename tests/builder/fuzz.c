/* The libFuzzer target for built types' expressions. The input is a struct's numbers, and then the
 * text of a count. Whatever the parser accepts must have the value that a second, plainer evaluator
 * gives it, and must move exactly that many bytes. */
#include "../support/insist.h"

#include <ctype.h>
#include <devsym/builder.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

enum {
    INDEX_COUNT = 4,
    MAX_MOVED_BYTES = 4096
};

typedef struct {
    uint64_t u;
    int16_t e[2];
    struct {
        int8_t x, y;
    } m;
    uint16_t n;
    int8_t *a;
    char *out;
} sample;

typedef struct {
    const sample *object;
    const char *at; /* in text with no white space */
    bool has_failed;
} reference;

static int64_t sum(reference *self);

static int64_t narrow(reference *self, __int128 value) {
    self->has_failed |= value != (int64_t)value;
    return (int64_t)value;
}

static int64_t enclosed(reference *self) {
    const int64_t value = sum(self);
    self->at++;
    return value;
}

static int64_t subscript(reference *self, int64_t count) {
    self->at++;
    const int64_t index = enclosed(self);
    self->has_failed |= index < 0 || index >= count;
    return self->has_failed ? 0 : index;
}

static int64_t factor(reference *self) {
    const sample *object = self->object;
    if (isdigit((unsigned char)*self->at)) {
        return strtoll(self->at, (char **)&self->at, 10);
    }
    switch (*self->at++) {
    case '-':
        return narrow(self, -(__int128)factor(self));
    case '(':
        return enclosed(self);
    case 'u':
        return narrow(self, object->u);
    case 'n':
        return object->n;
    case 'e':
        return object->e[subscript(self, 2)];
    case 'a':
        return object->a[subscript(self, INDEX_COUNT)];
    default:
        INSIST(self->at[-1] == 'm' && self->at[0] == '.');
        self->at += 2;
        return self->at[-1] == 'x' ? object->m.x : object->m.y;
    }
}

static int64_t product(reference *self) {
    int64_t value = factor(self);
    while (*self->at == '*') {
        self->at++;
        value = narrow(self, (__int128)value * factor(self));
    }
    return value;
}

static int64_t sum(reference *self) {
    int64_t value = product(self);
    while (*self->at == '+' || *self->at == '-') {
        const __int128 sign = *self->at++ == '+' ? 1 : -1;
        value = narrow(self, value + sign * product(self));
    }
    return value;
}

/* INT64_MIN if there is none. */
static int64_t expected_value(const sample *object, char *text) {
    char *end = text;
    for (const char *at = text; *at; at++) {
        *end = *at;
        end += !isspace((unsigned char)*at);
    }
    *end = '\0';
    reference self = {object, text, false};
    const int64_t value = sum(&self);
    INSIST(self.at == end);
    return self.has_failed ? INT64_MIN : value;
}

static devsym_status build(const char *count, const devsym_type **types) {
    const devsym_field member[] = {{.name = "x", .offset = 0, .element = "int8"},
                                   {.name = "y", .offset = 1, .element = "int8"}};
    const devsym_field fields[] = {
        {.name = "u", .offset = offsetof(sample, u), .element = "uint64"},
        {.name = "e", .offset = offsetof(sample, e), .element = "int16", .length = 2},
        {.name = "m", .offset = offsetof(sample, m), .element = "member"},
        {.name = "n", .offset = offsetof(sample, n), .element = "uint16"},
        {"a", DEVSYM_FIELD_ARRAY, offsetof(sample, a), "int8", .count = "4"},
        {"out", DEVSYM_FIELD_ARRAY, offsetof(sample, out), "uint8", .count = count}};
    const devsym_layout layouts[] = {{"sample", sizeof(sample), 8, fields, 6, sizeof *fields},
                                     {"member", 2, 1, member, 2, sizeof *fields}};
    return devsym_build_types(layouts, 2, types);
}

static void check_transfer(const devsym_type *type, sample *object, int64_t count) {
    static devsym_registry *registry;
    if (!registry) {
        devsym_options options = DEVSYM_OPTIONS_INIT;
        options.backend = DEVSYM_BACKEND_HOST;
        options.max_threads = 1;
        INSIST(devsym_open(&registry, &options) == DEVSYM_OK);
    }
    object->out = calloc(count > 0 ? (size_t)count : 1, 1);
    INSIST(devsym_register_object(registry, "sample", type, object) == DEVSYM_OK);
    INSIST(devsym_upload_all(registry) == (count < 0 ? DEVSYM_ERROR_DESCRIPTION : DEVSYM_OK));
    if (count >= 0) {
        INSIST(devsym_stat(registry, DEVSYM_STAT_PAYLOAD_BYTES) == (uint64_t)count + INDEX_COUNT);
        INSIST(devsym_download_all(registry) == DEVSYM_OK);
    }
    INSIST(devsym_release(registry, "sample") == DEVSYM_OK);
    free(object->out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    const size_t number_bytes = offsetof(sample, a), head_bytes = number_bytes + INDEX_COUNT;
    if (size_bytes < head_bytes) {
        return 0;
    }
    int8_t index[INDEX_COUNT];
    sample object = {.a = index};
    memcpy(&object, data, number_bytes);
    memcpy(index, data + number_bytes, INDEX_COUNT);
    char *text = strndup((const char *)data + head_bytes, size_bytes - head_bytes);
    INSIST(text);
    const devsym_type *types[2] = {NULL, NULL};
    const devsym_status status = build(text, types);
    if (status == DEVSYM_OK) {
        int64_t count = INT64_MIN, capacity = 0;
        (void)devsym__count_elements(types[0], 5, &object, NULL, &count, &capacity);
        INSIST(count == expected_value(&object, text));
        if (count <= MAX_MOVED_BYTES) {
            check_transfer(types[0], &object, count);
        }
    } else {
        INSIST(status == DEVSYM_ERROR_ARGUMENT || status == DEVSYM_ERROR_LIMIT);
        INSIST(!types[0] && strstr(devsym_error_message(), "sample.out"));
    }
    devsym_free_types(types[0]);
    free(text);
    return 0;
}
