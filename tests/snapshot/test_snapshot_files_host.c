/* Saving to files: atomic, and in bounded memory. These fork and set limits, which a CUDA context
 * would not survive. */
#include "snapshot/cases.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    COUNT = 1 << 20
};

static char folder[] = "/tmp/devsym-snapshot-XXXXXX";

static const char *in_folder(const char *name) {
    char *path = NEW(char, 200);
    snprintf(path, 200, "%s/%s", folder, name);
    return path;
}

/* Returns how many files the folder held. */
static int remove_folder(void) {
    int files = 0;
    DIR *listing = opendir(folder);
    REQUIRE(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        files += unlinkat(dirfd(listing), entry->d_name, 0) == 0;
    }
    closedir(listing);
    REQUIRE(rmdir(folder) == 0);
    return files;
}

/* Leaves the file with 0, 1, ... and the device with 7, 8, ... */
static const char *save_then_change(void) {
    strcpy(folder + strlen(folder) - 6, "XXXXXX");
    REQUIRE(mkdtemp(folder));
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.max_threads = 1; /* sanitizers cannot follow a fork with threads */
    reopen_registry(&options);
    int_array *array = new_array(COUNT, 0);
    REGISTER_OBJECT("array", int_array, array);
    OK(devsym_upload_all(registry));
    OK(devsym_save(registry, NULL, 0, in_folder("state"), NULL));
    array->data = new_sequence(COUNT, 7);
    OK(devsym_upload_all(registry));
    return in_folder("state");
}

static void require_file(const char *path, int first) {
    OK(devsym_restore(registry, NULL, 0, path, NULL));
    ck_assert(device_has_sequence("array", COUNT, first));
}

static int die_at(void *share, uint64_t done_bytes, uint64_t total_bytes) {
    return (double)done_bytes >= *(double *)share * (double)total_bytes ? raise(SIGKILL) : 0;
}

TEST(a_kill_leaves_the_previous_file) {
    const char *path = save_then_change();
    for (int halves = 0; halves <= 2; halves++) {
        const pid_t child = fork();
        if (child == 0) {
            double share = 0.5 * halves;
            devsym_snapshot_options options = DEVSYM_SNAPSHOT_OPTIONS_INIT;
            options.progress = die_at;
            options.progress_argument = &share;
            devsym_options one_thread = DEVSYM_OPTIONS_INIT;
            one_thread.max_threads = 1;
            devsym_registry *own = NULL; /* a child cannot use its parent's */
            _exit(devsym_open(&own, &one_thread) ||
                  devsym_register_object(own, "array", DEVSYM_TYPE_OF(int_array),
                                         new_array(COUNT, 7)) ||
                  devsym_upload_all(own) || devsym_save(own, NULL, 0, path, &options));
        }
        int ending = 0;
        ck_assert(waitpid(child, &ending, 0) == child && WIFSIGNALED(ending));
    }
    require_file(path, 0);
    const int unnamed = open(folder, O_WRONLY | O_TMPFILE, 0600);
    ck_assert_int_eq(remove_folder(), unnamed >= 0 ? 1 : 4);
    close(unnamed);
}

TEST(a_full_disk_leaves_the_previous_file) {
    const char *path = save_then_change();
    struct rlimit old;
    REQUIRE(getrlimit(RLIMIT_FSIZE, &old) == 0);
    const struct rlimit small = {COUNT, old.rlim_max};
    REQUIRE(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && setrlimit(RLIMIT_FSIZE, &small) == 0);
    FAILS(devsym_save(registry, NULL, 0, path, NULL), DEVSYM_ERROR_IO, "state: File too large");
    REQUIRE(setrlimit(RLIMIT_FSIZE, &old) == 0);
    ck_assert(device_has_sequence("array", COUNT, 7));
    require_file(path, 0);
    ck_assert_int_eq(remove_folder(), 1);
}

TEST(saving_follows_links_and_keeps_permissions) {
    const char *path = save_then_change();
    REQUIRE(chmod(path, 0660) == 0 && symlink("state", in_folder("latest")) == 0);
    OK(devsym_save(registry, NULL, 0, in_folder("latest"), NULL));
    struct stat file;
    ck_assert(lstat(in_folder("latest"), &file) == 0 && S_ISLNK(file.st_mode));
    ck_assert(stat(path, &file) == 0 && (file.st_mode & 0777) == 0660);
    require_file(path, 7);
    ck_assert_int_eq(remove_folder(), 2);
}

TEST(a_path_that_cannot_be_used_is_named) {
    const char *path = save_then_change();
    const devsym_status io = DEVSYM_ERROR_IO;
    REQUIRE(mkfifo(in_folder("pipe"), 0600) == 0 && symlink("loop", in_folder("loop")) == 0);
    FAILS(devsym_save(registry, NULL, 0, in_folder("no/state"), NULL), io, "no/state: No such");
    FAILS(devsym_save(registry, NULL, 0, folder, NULL), io, "no regular file");
    FAILS(devsym_save(registry, NULL, 0, in_folder("pipe"), NULL), io, "no regular file");
    FAILS(devsym_save(registry, NULL, 0, in_folder("loop"), NULL), io, "symbolic links");
    FAILS(devsym_save(registry, NULL, 0, "", NULL), io, "No such");
    FAILS(devsym_restore(registry, NULL, 0, in_folder("absent"), NULL), io, "absent: No such");
    FAILS(devsym_restore(registry, NULL, 0, folder, NULL), io, "Is a directory");
    REQUIRE(truncate(path, COUNT) == 0);
    FAILS(devsym_restore(registry, NULL, 0, path, NULL), DEVSYM_ERROR_FORMAT, "state is truncated");
    ck_assert(device_has_sequence("array", COUNT, 7));
    ck_assert_int_eq(remove_folder(), 3);
}

static const char *path_of_descriptor(int descriptor) {
    REQUIRE(descriptor >= 0);
    char *path = NEW(char, 32);
    snprintf(path, 32, "/dev/fd/%d", descriptor);
    return path;
}

TEST(a_descriptor_is_saved_to_only_if_its_file_has_a_name) {
    const char *path = save_then_change();
    const int removed = open(in_folder("removed"), O_RDWR | O_CREAT, 0600);
    const int in_memory = memfd_create("state", 0), named = open(path, O_RDONLY);
    int ends[2];
    REQUIRE(unlink(in_folder("removed")) == 0 && pipe(ends) == 0);
    const devsym_status io = DEVSYM_ERROR_IO;
    FAILS(devsym_save(registry, NULL, 0, path_of_descriptor(removed), NULL), io, "has no name");
    FAILS(devsym_save(registry, NULL, 0, path_of_descriptor(in_memory), NULL), io, "has no name");
    FAILS(devsym_save(registry, NULL, 0, path_of_descriptor(ends[1]), NULL), io, "no regular file");
    OK(devsym_save(registry, NULL, 0, path_of_descriptor(named), NULL));
    require_file(path, 7);
    ck_assert(close(removed) + close(in_memory) + close(named) + close(ends[0]) + close(ends[1]) ==
              0);
    ck_assert_int_eq(remove_folder(), 1);
}

static uint64_t peak_resident_bytes(void) {
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_SELF, &usage) == 0);
    return (uint64_t)usage.ru_maxrss << 10;
}

typedef struct {
    int rows;
    int *values, *offsets, *columns;
} files_matrix;

/* The one element that it reads lies next to large payloads that it does not. */
DEVSYM_TYPE(files_matrix, m) {
    DEVSYM_ARRAY(m->offsets, m->rows + 1);
    DEVSYM_ARRAY(m->columns, m->offsets[m->rows]);
    DEVSYM_ARRAY(m->values, m->offsets[m->rows]);
}

/* On this back end the restored payloads are host memory too, so they are allowed for. */
SLOW_TEST(host_memory_does_not_grow_with_the_payloads) {
    const int rows = 100000, entries = 16 << 20;
    const uint64_t payload_bytes = 2 * sizeof(int) * entries;
    const char *path = save_then_change();
    reopen_with(0, 4 << 20);
    files_matrix matrix = {rows, new_sequence(entries, 1), new_sequence(rows + 1, entries - rows),
                           new_sequence(entries, 0)};
    REGISTER_OBJECT("matrix", files_matrix, &matrix);
    OK(devsym_upload_all(registry));
    SET_ON_DEVICE("matrix", matrix.offsets[rows], entries - 1);
    const uint64_t start_bytes = peak_resident_bytes();
    OK(devsym_save(registry, NULL, 0, path, NULL));
    ck_assert_uint_lt(peak_resident_bytes() - start_bytes, payload_bytes / 4);
    OK(devsym_restore(registry, NULL, 0, path, NULL));
    ck_assert_int_eq(ON_DEVICE("matrix", matrix.values[entries - 2]), entries - 1);
#ifndef __SANITIZE_THREAD__ /* its own shadow is several times the size */
    ck_assert_uint_lt(peak_resident_bytes() - start_bytes, payload_bytes + payload_bytes / 4);
#endif
    ck_assert_int_eq(remove_folder(), 1);
}
