/* What the C++ tests share. Each test_*.cc here is compiled for the host back end and by nvcc. */
#ifndef TESTS_CXX_SUPPORT_HPP
#define TESTS_CXX_SUPPORT_HPP

#include "support/device_memory.h"
#include "support/paths.h"

/* Check's macro of this name breaks the standard streams. */
#undef fail

#include <devsym/devsym.hpp>

#define ANYWHERE DEVSYM__ANYWHERE

/* Registers an object in the harness's registry, and uploads all by the test's path. */
template <class T> static T *send(T &host, const char *name = "root") {
    OK(devsym_register_object(registry, name, devsym::type_of<T>(),
                              const_cast<std::remove_const_t<T> *>(&host)));
    OK(path_upload());
    return DEVICE_STRUCT(T, name);
}

/* The statement must throw a devsym::error with this status and a message that contains `text`. */
#define THROWS(statement, expected, text)                                                       \
    do {                                                                                        \
        bool has_thrown = false;                                                                \
        try {                                                                                   \
            statement;                                                                          \
        } catch (const devsym::error &error) {                                                  \
            has_thrown = true;                                                                  \
            ck_assert_msg(error.status() == (expected) && strstr(error.what(), text),           \
                          "%s threw %s \"%s\"", #statement, devsym_status_name(error.status()), \
                          error.what());                                                        \
        }                                                                                       \
        ck_assert_msg(has_thrown, "%s did not throw", #statement);                              \
    } while (0)

#endif
