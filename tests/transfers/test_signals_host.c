/* Guarded downloads in a process that crashes, or that locks its memory. These fork, or change the
 * process for good, which a CUDA context would not survive. */
#include "support/snapshots.h"
#include "transfers/guarded.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Crashes -------------------------------------------------------------------------------- */

enum {
    SURVIVED = 40,
    HANDLED = 41,
    REPORT_BYTES = 4096
};

static char report[REPORT_BYTES];

/* Downloads in a child process, and returns its wait status. The start of its stderr is in
 * `report`.
 */
static int crash_in_description(void (*prepare)(void), void (*crash)(void)) {
    take_path(PATH_BEHIND_GUARDS);
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        const struct rlimit no_core = {0, 0};
        setrlimit(RLIMIT_CORE, &no_core);
        dup2(ends[1], STDERR_FILENO);
        signal(SIGALRM, SIG_DFL);
        alarm(60); /* A fault that nothing handles repeats for ever. */
        reopen_on_path();
        prepare();
        in_description = crash;
        round_trip_guarded(new_guarded());
        _exit(SURVIVED);
    }
    close(ends[1]);
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE(read(ends[0], report, sizeof report - 1) >= 0);
    close(ends[0]);
    return status;
}

static void read_a_wild_pointer(void) {
    const int *wild = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    false_readings += *(const volatile int *)wild;
}

static void send_signal(void) {
    raise(SIGSEGV);
}

static void use_the_default(void) {
    signal(SIGSEGV, SIG_DFL);
}

static void ignore_it(void) {
    signal(SIGSEGV, SIG_IGN);
}

static bool died_of_sigsegv(int status) {
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

TEST(a_bug_in_a_description_still_ends_the_process) {
    REQUIRE(died_of_sigsegv(crash_in_description(use_the_default, read_a_wild_pointer)));
}

TEST(a_bug_in_a_description_ends_a_process_that_ignores_sigsegv) {
    REQUIRE(died_of_sigsegv(crash_in_description(ignore_it, read_a_wild_pointer)));
}

TEST(a_sigsegv_that_was_sent_still_ends_the_process) {
    REQUIRE(died_of_sigsegv(crash_in_description(use_the_default, send_signal)));
}

static void exit_as_handled(int signal_number) {
    (void)signal_number;
    _exit(HANDLED);
}

static void install_a_crash_reporter(void) {
    signal(SIGSEGV, exit_as_handled);
}

TEST(a_crash_reporter_gets_a_bug_in_a_description) {
    const int status = crash_in_description(install_a_crash_reporter, read_a_wild_pointer);
    REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == HANDLED);
}

/* ---- AddressSanitizer ----------------------------------------------------------------------- */

#ifdef __SANITIZE_ADDRESS__
static void keep_the_sanitizers_handler(void) {}

TEST(the_sanitizer_reports_a_bug_in_a_description) {
    const int status = crash_in_description(keep_the_sanitizers_handler, read_a_wild_pointer);
    REQUIRE(status != 0 && !(WIFEXITED(status) && WEXITSTATUS(status) == SURVIVED));
    ck_assert_ptr_nonnull(strstr(report, "AddressSanitizer: SEGV"));
}
#endif

typedef struct {
    int *values;
} deep_reader;

/* Each frame has red zones, which a jump out of it must not leave on the stack. */
__attribute__((noinline)) static int read_from_deep(const int *value, int depth) {
    volatile int frame[33] = {0};
    frame[depth] = depth > 0 ? read_from_deep(value, depth - 1) : *value;
    return frame[depth];
}

DEVSYM_TYPE(deep_reader, d) {
    DEVSYM_ARRAY(d->values, GUARDED_INTS);
    false_readings += read_from_deep(&d->values[GUARDED_INTS / 2], 32) != GUARDED_INTS / 2;
}

__attribute__((noinline)) static bool stack_is_usable(void) {
    int values[16 << 10];
    return is_filled(fill(values, 16 << 10, 7), 16 << 10, 7);
}

TEST(a_description_may_meet_a_guard_from_deep_in_its_calls) {
    take_path(PATH_BEHIND_GUARDS);
    deep_reader d = {new_sequence(GUARDED_INTS, 0)};
    REGISTER_OBJECT("d", deep_reader, &d);
    OK(path_upload());
    d.values[0] = -1;
    OK(path_download());
    REQUIRE(false_readings == 0 && d.values[0] == 0 && stack_is_usable());
}

/* ---- Locked memory -------------------------------------------------------------------------- */

/* AddressSanitizer turns the C library's mlockall into nothing. */
static bool lock_future_memory(void) {
    return syscall(SYS_mlockall, MCL_FUTURE) == 0;
}

static void unlock_memory(void) {
    syscall(SYS_munlockall);
}

static const char *memory_cannot_be_locked(void) {
#ifdef __SANITIZE_THREAD__
    return "ThreadSanitizer's own mappings are too large to lock";
#else
    const size_t needed_bytes = 128 << 20;
    const bool is_locked = lock_future_memory();
    void *room = mmap(NULL, needed_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unlock_memory();
    if (room != MAP_FAILED) {
        munmap(room, needed_bytes);
    }
    return is_locked && room != MAP_FAILED ? NULL : "this process may not lock 128 MiB of memory";
#endif
}

static void lock_on_path(transfer_path path) {
    take_path(path);
    REQUIRE(lock_future_memory());
    test_defer(unlock_memory);
}

SLOW_TEST_UNLESS(memory_cannot_be_locked, descriptions_see_true_bytes_in_locked_memory) {
    lock_on_path(PATH_BEHIND_GUARDS);
    guarded *g = new_guarded();
    REQUIRE(upload_guarded(registry, "g", g) && download_guarded(registry, "g", g));
    OK(restore_all(save_all()));
    REQUIRE(download_guarded(registry, "g", g));
}

typedef struct {
    int *hits, *tallies;
} counter;

DEVSYM_TYPE(counter, c) {
    DEVSYM_ARRAY(c->tallies, 3 * GUARDED_INTS);
    if (c->tallies[GUARDED_INTS] > 0) {
        DEVSYM_ARRAY(c->hits, c->tallies[GUARDED_INTS]);
    }
}

SLOW_TEST_UNLESS(memory_cannot_be_locked, no_device_address_reaches_the_host_in_locked_memory) {
    lock_on_path(PATH_BEHIND_GUARDS);
    counter c = {NULL, NEW(int, 3 * GUARDED_INTS)};
    REGISTER_OBJECT("c", counter, &c);
    OK(path_upload());
    counter *device = DEVICE_STRUCT(counter, "c");
    int *tallies = PEEK(device->tallies);
    POKE(tallies[GUARDED_INTS], 5);
    FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, "hits");
    REQUIRE(!c.hits && c.tallies[GUARDED_INTS] == 0);

    POKE(device->hits, tallies);
    const devsym_status status = path_download();
    REQUIRE(status == DEVSYM_OK ? c.hits == c.tallies
                                : status == DEVSYM_ERROR_DEVICE_DATA && !c.hits);
}
