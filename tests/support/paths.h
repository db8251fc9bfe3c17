/* The ways by which data can travel. A download takes one of several paths, by its size and the
 * registry's options; with the library's thresholds lowered, a small test can take each of them. */
#ifndef TESTS_PATHS_H
#define TESTS_PATHS_H

#include "support/harness.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    PATH_PLAIN,
    PATH_BY_COPIES,       /* no move kernel, and the least staging */
    PATH_BEHIND_GUARDS,   /* as if too large to fetch whole, so descriptions meet guard pages */
    PATH_WITHOUT_SIGNALS, /* as large, with DEVSYM_FLAG_NO_SIGNALS */
    PATH_IN_A_STREAM,     /* by the _async calls */
    PATH_ON_WORKERS       /* in a stream and behind guards, with every loop split among threads */
} transfer_path;

/* Lowers the thresholds until the test ends, and replaces `registry`. */
void take_path(transfer_path path);
transfer_path path_taken(void);

/* Replaces `registry` with a new one for the same path, as a second run of a program would have. */
void reopen_on_path(void);

/* Transfer by the path's calls, after the kernels so far, and wait for the end. */
devsym_status path_upload_list(const char *const *names, size_t count);
devsym_status path_download_list(const char *const *names, size_t count);

static inline devsym_status path_upload(void) {
    return path_upload_list(NULL, 0);
}

static inline devsym_status path_download(void) {
    return path_download_list(NULL, 0);
}

#ifdef __cplusplus
}
#endif

/* PATH_TEST(name) { ... } is one test for each path. ThreadSanitizer is slow, and gets only the
 * path that has threads everywhere. */
#ifdef __SANITIZE_THREAD__
#define PATH_TEST(name)                                    \
    static void name##_on_path(void);                      \
    TEST_ON_PATH(name, name##_on_workers, PATH_ON_WORKERS) \
    static void name##_on_path(void)
#else
#define PATH_TEST(name)                                              \
    static void name##_on_path(void);                                \
    TEST_ON_PATH(name, name, PATH_PLAIN)                             \
    TEST_ON_PATH(name, name##_by_copies, PATH_BY_COPIES)             \
    TEST_ON_PATH(name, name##_behind_guards, PATH_BEHIND_GUARDS)     \
    TEST_ON_PATH(name, name##_without_signals, PATH_WITHOUT_SIGNALS) \
    TEST_ON_PATH(name, name##_in_a_stream, PATH_IN_A_STREAM)         \
    TEST_ON_PATH(name, name##_on_workers, PATH_ON_WORKERS)           \
    static void name##_on_path(void)
#endif

#define TEST_ON_PATH(body, name, path) \
    TEST(name) {                       \
        take_path(path);               \
        body##_on_path();              \
    }

#endif
