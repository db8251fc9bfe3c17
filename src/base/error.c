/* Keeps each thread's cause and culprit, and composes its message. */
#include "base/error.h"

#include "base/escape.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* This is part of every thread's stack, so what has no fixed length is on the heap. */
static _Thread_local struct {
    char cause[1024];
    char culprit[256];
    char message[1600];
    char *details; /* of the cause, or NULL */
    bool is_long;  /* the key has the message with its details */
    int holds;
    /* Of the last call of devsym_default_registry. */
    devsym_status default_status;
    char default_cause[400];
} error;

/* Holds each thread's long message, and frees it when the thread ends. */
static pthread_key_t long_message_key;
static bool has_key;

static void create_key(void) {
    has_key = pthread_key_create(&long_message_key, free) == 0;
}

/* Without the memory for it, the message stands without its details. */
static void compose_long_message(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    if (!has_key) {
        return;
    }
    const size_t details_bytes = error.details ? 4 * strlen(error.details) + 8 : 0;
    char *text = details_bytes ? malloc(sizeof error.message + details_bytes) : NULL;
    if (text) {
        devsym__escape_into(stpcpy(text, error.message), details_bytes, error.details, false);
    }
    char *const earlier = pthread_getspecific(long_message_key);
    const bool is_kept = pthread_setspecific(long_message_key, text) == 0;
    error.is_long = is_kept && text;
    free(is_kept ? earlier : text);
}

void devsym__set_details(char *text) {
    free(error.details);
    error.details = text;
}

void devsym__set_cause(const char *format, ...) {
    if (error.holds > 0) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error.cause, sizeof error.cause, format, arguments);
    va_end(arguments);
    error.culprit[0] = '\0';
    devsym__set_details(NULL);
}

void devsym__set_culprit(const char *name) {
    if (name && error.holds == 0 && error.culprit[0] == '\0') {
        (void)snprintf(error.culprit, sizeof error.culprit, "%s", name);
    }
}

const char *devsym__cause(void) {
    return error.cause;
}

void devsym__hold_cause(bool hold) {
    error.holds += hold ? 1 : -1;
}

bool devsym__is_cause_held(void) {
    return error.holds > 0;
}

void devsym__compose_message(const char *verb) {
    char culprit[512], text[sizeof error.message];
    devsym__escape_into(culprit, sizeof culprit, error.culprit, false);
    (void)snprintf(text, sizeof text, "%s%s%s%s: %s", verb, culprit[0] ? " \"" : "", culprit,
                   culprit[0] ? "\"" : "", error.cause);
    devsym__escape_into(error.message, sizeof error.message, text, false);
    if (error.details || error.is_long) {
        compose_long_message();
        devsym__set_details(NULL);
    }
}

void devsym__note_default_registry(devsym_status status) {
    error.default_status = status;
    if (status != DEVSYM_OK) {
        memcpy(error.default_cause, error.cause, sizeof error.default_cause - 1);
    }
}

devsym_status devsym__refuse_null_registry(void) {
    return error.default_status == DEVSYM_OK
               ? DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "`registry` is NULL")
               : DEVSYM__FAIL(error.default_status,
                              "`registry` is NULL, and the default registry could not open: %s",
                              error.default_cause);
}

const char *devsym_error_message(void) {
    const char *text = error.is_long ? pthread_getspecific(long_message_key) : NULL;
    return text ? text : error.message;
}

const char *devsym_status_name(devsym_status status) {
    switch (status) {
#define NAME_CASE(name, value) \
    case name:                 \
        return #name;
        DEVSYM_STATUS_LIST(NAME_CASE)
#undef NAME_CASE
    default:
        return "an unknown status";
    }
}
