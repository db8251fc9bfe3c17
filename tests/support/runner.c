/* Collects the tests, runs them with Check, and reports those that cannot run as skipped. */
#include "support/fixture.h"
#include "support/harness.h"

#include <fnmatch.h>
#include <stdio.h>

#ifdef __CUDACC__
#define BACKEND_NAME "cuda"
#else
#define BACKEND_NAME "host"
#endif

enum {
    TIMEOUT_SECONDS = 600
};

/* So that devsym_open picks this build's back end, whichever suites are linked. */
DEVSYM_GLOBAL(int, runner_global);

static test_entry *first_entry, **next_entry = &first_entry;

void test_add(test_entry *entry) {
    *next_entry = entry;
    next_entry = &entry->next;
}

/* NULL if the tests can run. */
static const char *why_no_device(void) {
#ifdef __CUDACC__
    int devices = 0;
    const cudaError_t error = cudaGetDeviceCount(&devices);
    if (error != cudaSuccess) {
        return cudaGetErrorString(error);
    }
#endif
    return NULL;
}

/* Whether one of the shell patterns in TEST_SKIP matches the test's name or its file. */
static bool is_left_out(const test_entry *entry) {
    for (const char *word = getenv("TEST_SKIP"); word && *word; word += strspn(word, " ")) {
        char pattern[256];
        const size_t length = strcspn(word, " ");
        (void)snprintf(pattern, sizeof pattern, "%.*s", (int)length, word);
        if (fnmatch(pattern, entry->test()->name, 0) == 0 ||
            fnmatch(pattern, entry->file, 0) == 0) {
            return true;
        }
        word += length;
    }
    return false;
}

static bool reports_an_obstacle(const test_entry *entry) {
    const char *reason = entry->obstacle ? entry->obstacle() : NULL;
    if (reason) {
        printf("SKIPPED: %s, because %s\n", entry->test()->name, reason);
    }
    return reason != NULL;
}

int main(void) {
    const char *obstacle = why_no_device();
    const bool skip_slow = getenv("TEST_SKIP_SLOW") != NULL;
    SRunner *runner = srunner_create(NULL);
    Suite *suite = NULL;
    const char *file = "";
    int skipped = 0;
    for (const test_entry *entry = first_entry; entry; entry = entry->next) {
        if (obstacle || (skip_slow && entry->is_slow) || is_left_out(entry) ||
            reports_an_obstacle(entry)) {
            skipped++;
            continue;
        }
        if (strcmp(file, entry->file) != 0) {
            file = entry->file;
            suite = suite_create(file);
            srunner_add_suite(runner, suite);
        }
        TCase *test_case = tcase_create(entry->test()->name);
        tcase_add_checked_fixture(test_case, fixture_set_up, fixture_tear_down);
        tcase_set_timeout(test_case, TIMEOUT_SECONDS);
        tcase_add_test(test_case, entry->test());
        suite_add_tcase(suite, test_case);
    }
#ifdef __CUDACC__
    /* A CUDA context does not survive fork. */
    srunner_set_fork_status(runner, CK_NOFORK);
#endif
    if (obstacle) {
        printf("SKIPPED: every CUDA case, because there is no usable GPU (%s)\n", obstacle);
    } else {
        srunner_run_all(runner, CK_ENV);
    }
    const int failed = srunner_ntests_failed(runner);
    printf(BACKEND_NAME ": %d passed, %d failed, %d skipped\n", srunner_ntests_run(runner) - failed,
           failed, skipped);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
