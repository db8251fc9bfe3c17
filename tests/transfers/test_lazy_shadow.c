/* Downloads that are larger than staging fetch only the arrays that descriptions read, which the
 * page table tells them. Each test runs again where it does not: with every page called resident,
 * as under gVisor, and with no answer at all. */
#include "support/cases.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef enum {
    TRUTHFUL,
    ALL_RESIDENT,
    FAILING
} page_table;

static page_table witness;
static int questions;

#ifdef __cplusplus
#define LIBC_FUNCTION noexcept
#else
#define LIBC_FUNCTION
#endif

/* Takes the place of the C library's, in the whole suite. */
int mincore(void *start, size_t size_bytes, unsigned char *pages) LIBC_FUNCTION {
    if (witness == TRUTHFUL) {
        return (int)syscall(SYS_mincore, start, size_bytes, pages);
    }
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    questions++;
    memset(pages, witness == ALL_RESIDENT, (size_bytes + page_bytes - 1) / page_bytes);
    errno = ENOSYS;
    return witness == FAILING ? -1 : 0;
}

static void run_with(page_table kind, void (*body)(void)) {
    reopen_with(0, LEAST_STAGING_BYTES);
    witness = kind;
    questions = 0;
    body();
    witness = TRUTHFUL;
    REQUIRE(kind == TRUTHFUL || questions > 0);
}

#define SHADOW_TEST(name)                        \
    static void name##_shadowed(void);           \
    TEST(name) {                                 \
        run_with(TRUTHFUL, name##_shadowed);     \
    }                                            \
    TEST(name##_with_every_page_resident) {      \
        run_with(ALL_RESIDENT, name##_shadowed); \
    }                                            \
    TEST(name##_without_mincore) {               \
        run_with(FAILING, name##_shadowed);      \
    }                                            \
    static void name##_shadowed(void)

enum {
    LEVELS = 6, /* more than the rounds that a download tries before it fetches everything */
    LEVEL_COUNT = 80000,
    MIDDLE = LEVEL_COUNT / 2,
    TABLE_COUNT = 1 << 20
};

/* The count of each level is in the middle of the one before. */
typedef struct {
    int depth;
    int *levels[LEVELS];
    const int *table;
} cascade;

DEVSYM_TYPE(cascade, c) {
    for (int i = 0; i < c->depth; i++) {
        DEVSYM_ARRAY(c->levels[i], i ? c->levels[i - 1][MIDDLE] : (int)LEVEL_COUNT);
    }
    DEVSYM_ARRAY(c->table, TABLE_COUNT);
}

static cascade *upload_cascade(int depth) {
    cascade *c = NEW(cascade, 1);
    c->depth = depth;
    for (int i = 0; i < depth; i++) {
        c->levels[i] = new_sequence(LEVEL_COUNT, LEVEL_COUNT - MIDDLE);
    }
    c->table = NEW(int, TABLE_COUNT);
    REGISTER_OBJECT("cascade", cascade, c);
    OK(devsym_upload_all(registry));
    return c;
}

SHADOW_TEST(a_large_input_stays_on_the_device) {
    const cascade *c = upload_cascade(2);
    add_on_device(device_address("cascade", c->levels[1]), LEVEL_COUNT, 3);
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(c->levels[1], LEVEL_COUNT, LEVEL_COUNT - MIDDLE + 3));
    /* Where zeros for a count broke the match, and nothing says what was read, it all comes. */
    const uint64_t table_bytes = sizeof(int) * TABLE_COUNT;
    ck_assert_uint_lt(STAT(DOWNLOADED_BYTES), table_bytes / 2 + table_bytes * (questions > 0));
}

SHADOW_TEST(a_count_that_a_kernel_lowered_deep_in_a_chain_is_seen) {
    const cascade *c = upload_cascade(LEVELS);
    const int *last = c->levels[LEVELS - 1];
    add_on_device(device_address("cascade", last), LEVEL_COUNT, 3);
    SET_ON_DEVICE("cascade", c->levels[LEVELS - 2][MIDDLE], 10);
    OK(devsym_download_all(registry));
    REQUIRE(c->levels[LEVELS - 2][MIDDLE] == 10 && is_sequence(last, 10, LEVEL_COUNT - MIDDLE + 3));
    REQUIRE(is_sequence(last + 10, LEVEL_COUNT - 10, LEVEL_COUNT - MIDDLE + 10));
}

/* Unfetched memory reads as zeros, and so agrees with a recorded count of 0. */
SHADOW_TEST(a_count_that_a_kernel_raised_from_zero_is_refused) {
    const cascade *c = upload_cascade(2);
    c->levels[0][MIDDLE] = 0;
    OK(devsym_upload_all(registry));
    OK(devsym_download_all(registry));
    SET_ON_DEVICE("cascade", c->levels[0][MIDDLE], 5);
    FAILS(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA, "levels[i] is NULL");
    ck_assert_int_eq(c->levels[0][MIDDLE], 0);
}

SHADOW_TEST(an_array_that_no_description_reads_is_fetched_once) {
    int_array *array = new_array(TABLE_COUNT, 0);
    REGISTER_OBJECT("array", int_array, array);
    OK(devsym_upload_all(registry));
    add_on_device(device_address("array", array->data), TABLE_COUNT, 3);
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(array->data, TABLE_COUNT, 3));
    ck_assert_uint_lt(STAT(DOWNLOADED_BYTES), sizeof(int) * TABLE_COUNT / 8 * 9);
}
