#ifndef TESTS_ENVIRONMENT_H
#define TESTS_ENVIRONMENT_H

#include "support/harness.h"

/* Opens a registry with a variable set. It is read only then, and must not reach the next test. */
static inline devsym_status open_with(devsym_registry **opened, const char *variable,
                                      const char *value) {
    REQUIRE(setenv(variable, value, 1) == 0);
    const devsym_status status = devsym_open(opened, NULL);
    REQUIRE(unsetenv(variable) == 0);
    return status;
}

static inline void reopen_with(const char *variable, const char *value) {
    OK(devsym_close(registry));
    registry = NULL;
    OK(open_with(&registry, variable, value));
}

#define CONTAINS(text, part) ck_assert_msg(strstr(text, part), "no \"%s\" in:\n%.1500s", part, text)

#endif
