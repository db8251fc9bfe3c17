#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local struct {
    char cause[1024];
    char culprit[256];
    char message[1400];
    int holds;
} error;

void devsym__set_cause(const char *format, ...) {
    if (error.holds > 0) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error.cause, sizeof error.cause, format, arguments);
    va_end(arguments);
    error.culprit[0] = '\0';
}

void devsym__set_culprit(const char *name) {
    if (name && error.holds == 0 && error.culprit[0] == '\0') {
        (void)snprintf(error.culprit, sizeof error.culprit, "%s", name);
    }
}

void devsym__hold_cause(bool hold) {
    error.holds += hold ? 1 : -1;
}

void devsym__compose_message(const char *verb) {
    if (error.culprit[0] != '\0') {
        (void)snprintf(error.message, sizeof error.message, "%s \"%s\": %s", verb, error.culprit,
                       error.cause);
    } else {
        (void)snprintf(error.message, sizeof error.message, "%s: %s", verb, error.cause);
    }
}

const char *devsym_error_message(void) {
    return error.message;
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
