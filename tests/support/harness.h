/* The test harness. Each test_*.c file is compiled twice, as C for the host back end and as
 * CUDA C++, so it keeps to what both languages accept. All files link into one program: give
 * globals a prefix of their file's. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <check.h>
#include <devsym/kernel.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Open with default options before each test, and closed after it unless the test sets it NULL. */
extern devsym_registry *registry;

/* Replaces `registry` with one that has these options. */
void reopen_registry(const devsym_options *options);

/* Zeroed memory that is freed after the test. */
void *test_allocate(size_t size_bytes, size_t alignment);
#define NEW(T, count) ((T *)test_allocate(sizeof(T) * (size_t)(count), __alignof__(T)))

/* Calls `undo` after the test, once the registry is closed, even if the test fails. The CUDA suite
 * does not fork, so this is how a test puts back what it changed in the process. */
void test_defer(void (*undo)(void));

/* A stream that does not synchronise with the default one. */
devsym_stream test_stream_create(void);
void test_stream_synchronize(devsym_stream stream);
void test_stream_destroy(devsym_stream stream);

/* Blocking copies to and from the back end's memory, in the default stream. */
void test_read_device(void *host, const void *device, size_t size_bytes);
void test_write_device(void *device, const void *host, size_t size_bytes);

/* xorshift64*: the same numbers everywhere. The state must not be 0. */
uint64_t test_random(uint64_t *state);

typedef struct test_entry {
    const char *file;
    const TTest *(*test)(void);
    bool is_slow;
    const char *(*obstacle)(void);
    struct test_entry *next;
} test_entry;
void test_add(test_entry *entry);

#ifdef __cplusplus
}
#endif

/* TEST(name) { ... }. Setting TEST_SKIP_SLOW skips the SLOW_TESTs, as a run under
 * compute-sanitizer wants, and TEST_SKIP="a b*" those whose name or file matches. CK_RUN_SUITE=file
 * and CK_RUN_CASE=name select tests. */
#define TEST(name) TEST_ENTRY(name, false, NULL)
#define SLOW_TEST(name) TEST_ENTRY(name, true, NULL)

/* A slow test that is skipped if `obstacle()` gives a reason in place of NULL. */
#define SLOW_TEST_UNLESS(obstacle, name) TEST_ENTRY(name, true, obstacle)

#define TEST_ENTRY(name, is_slow, obstacle)                                           \
    static const TTest *name##_get(void);                                             \
    static test_entry name##_entry = {__FILE__, name##_get, is_slow, obstacle, NULL}; \
    __attribute__((constructor)) static void name##_add(void) {                       \
        test_add(&name##_entry);                                                      \
    }                                                                                 \
    static void name##_body(void);                                                    \
    START_TEST(name) {                                                                \
        name##_body();                                                                \
    }                                                                                 \
    END_TEST                                                                          \
    static const TTest *name##_get(void) {                                            \
        return name;                                                                  \
    }                                                                                 \
    static void name##_body(void)

/* Check logs every assertion that passes, which is slow: in long loops, use REQUIRE. */
#define REQUIRE(condition)                           \
    do {                                             \
        if (!(condition)) {                          \
            ck_abort_msg("%s is false", #condition); \
        }                                            \
    } while (0)

#define OK(call)                                                          \
    do {                                                                  \
        if ((call) != DEVSYM_OK) {                                        \
            ck_abort_msg("%s failed: %s", #call, devsym_error_message()); \
        }                                                                 \
    } while (0)

/* The call must fail with this status and with a message that contains `text`. */
#define FAILS(call, status, text)                                                                \
    do {                                                                                         \
        const devsym_status actual_status = (call);                                              \
        ck_assert_msg(actual_status == (status) && strstr(devsym_error_message(), text),         \
                      "%s gave %s \"%s\", not %s with \"%s\"", #call,                            \
                      devsym_status_name(actual_status), devsym_error_message(), #status, text); \
    } while (0)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED
#endif

#define STAT(id) devsym_stat(registry, DEVSYM_STAT_##id)

#endif
