/* Writes a file beside its target, and renames it once it is on the disk. */
#include "snapshot/atomic_file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The disk starts on each stretch of this size while the next one is being produced. */
#define FLUSH_BYTES (16 * DEVSYM__MIB)

enum {
    MAX_LINKS = 40,
    MAX_NAME_TRIES = 1000,
    DESCRIPTOR_PATH_BYTES = 32
};

/* Moves to the folder that holds `path`, which is relative to the current one, and keeps the rest.
 */
static int enter_folder(devsym__atomic_file *self, char *path) {
    char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (strlen(name) > NAME_MAX) {
        return ENAMETOOLONG;
    }
    if (*name == '\0') {
        return slash ? EISDIR : ENOENT;
    }
    memcpy(self->name, name, strlen(name) + 1);
    if (slash) {
        slash[1] = '\0';
    }
    const int folder = openat(self->folder < 0 ? AT_FDCWD : self->folder, slash ? path : ".",
                              O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        return errno;
    }
    if (self->folder >= 0) {
        (void)close(self->folder);
    }
    self->folder = folder;
    return 0;
}

/* Renaming over a link would replace the link, and leave the file that the user meant. */
static int find_target(devsym__atomic_file *self, const char *path, bool *is_descriptor) {
    char next[PATH_MAX];
    if (snprintf(next, sizeof next, "%s", path) >= (int)sizeof next) {
        return ENAMETOOLONG;
    }
    for (int links = 0; links < MAX_LINKS; links++) {
        const int error = enter_folder(self, next);
        if (error) {
            return error;
        }
        const ssize_t length = readlinkat(self->folder, self->name, next, sizeof next - 1);
        if (length < 0) {
            return 0;
        }
        next[length] = '\0';
        struct statfs system;
        *is_descriptor |= fstatfs(self->folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    }
    return ELOOP;
}

static void path_of_descriptor(int descriptor, char path[DESCRIPTOR_PATH_BYTES]) {
    (void)snprintf(path, DESCRIPTOR_PATH_BYTES, "/proc/self/fd/%d", descriptor);
}

/* Links the open file under a fresh name or, if none is open, creates one. */
static int take_temporary_name(devsym__atomic_file *self, mode_t mode) {
    static atomic_uint serial;
    char source[DESCRIPTOR_PATH_BYTES];
    path_of_descriptor(self->file, source);
    int error = EEXIST;
    for (int tries = 0; tries < MAX_NAME_TRIES && error == EEXIST; tries++) {
        (void)snprintf(self->temporary_name, sizeof self->temporary_name, ".devsym-%ld-%u.tmp",
                       (long)getpid(), atomic_fetch_add(&serial, 1));
        int result;
        if (self->file >= 0) {
            result =
                linkat(AT_FDCWD, source, self->folder, self->temporary_name, AT_SYMLINK_FOLLOW);
        } else {
            result = self->file = openat(self->folder, self->temporary_name,
                                         O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        }
        error = result < 0 ? errno : 0;
    }
    if (error) {
        self->temporary_name[0] = '\0';
    }
    return error;
}

/* A file with no name leaves nothing behind after a kill, but needs /proc to get one, and not every
 * file system has them. */
static int create(devsym__atomic_file *self, mode_t mode) {
    self->file = openat(self->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    if (self->file >= 0) {
        char source[DESCRIPTOR_PATH_BYTES];
        path_of_descriptor(self->file, source);
        if (access(source, F_OK) == 0) {
            return 0;
        }
        (void)close(self->file);
        self->file = -1;
    }
    return take_temporary_name(self, mode);
}

devsym_status devsym__atomic_file_open(devsym__atomic_file *self, const char *path) {
    *self = (devsym__atomic_file){.folder = -1, .file = -1};
    bool is_descriptor = false;
    int error = find_target(self, path, &is_descriptor);
    struct stat old, open_file;
    const bool exists = !error && fstatat(self->folder, self->name, &old, 0) == 0;
    /* The link for an open file, such as /dev/fd/3, reads like a path even if there is none. */
    const bool is_unnamed =
        is_descriptor && stat(path, &open_file) == 0 &&
        !(exists && old.st_dev == open_file.st_dev && old.st_ino == open_file.st_ino);
    if (is_unnamed && S_ISREG(open_file.st_mode)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO,
                            "%s is an open file that has no name, so it cannot be replaced; to "
                            "write to a descriptor, use devsym_save_to",
                            path);
    }
    if (is_unnamed || (exists && !S_ISREG(old.st_mode))) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO,
                            "%s is no regular file, so it cannot be replaced; for a pipe or a "
                            "device, use devsym_save_to",
                            path);
    }
    const mode_t mode = exists ? old.st_mode & 0777 : 0666;
    error = error ? error : create(self, mode);
    if (error) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO, "cannot create %s: %s", path, strerror(error));
    }
    if (exists) {
        (void)fchmod(self->file, mode); /* undoes the umask; some file systems have no modes */
    }
    return DEVSYM_OK;
}

int devsym__atomic_file_write(void *file, const void *bytes, size_t size_bytes) {
    devsym__atomic_file *self = file;
    for (size_t done = 0; done < size_bytes;) {
        const ssize_t written = write(self->file, (const char *)bytes + done, size_bytes - done);
        if (written < 0 && errno != EINTR) {
            return errno;
        }
        done += written < 0 ? 0 : (size_t)written;
    }
    self->written_bytes += size_bytes;
    if (self->written_bytes - self->flushing_bytes >= FLUSH_BYTES) {
        /* Only a hint: the commit's fsync reports any error. */
        (void)sync_file_range(self->file, (off_t)self->flushing_bytes, (off_t)FLUSH_BYTES,
                              SYNC_FILE_RANGE_WRITE);
        self->flushing_bytes += FLUSH_BYTES;
    }
    return 0;
}

int devsym__atomic_file_commit(devsym__atomic_file *self) {
    if (fsync(self->file) != 0) {
        return errno;
    }
    const int error = self->temporary_name[0] ? 0 : take_temporary_name(self, 0);
    if (error) {
        return error;
    }
    if (renameat(self->folder, self->temporary_name, self->folder, self->name) != 0) {
        return errno;
    }
    self->temporary_name[0] = '\0';
    /* Too late to fail: a power cut now leaves the old file or the new one, and either is whole. */
    (void)fsync(self->folder);
    return 0;
}

void devsym__atomic_file_close(devsym__atomic_file *self) {
    if (self->temporary_name[0]) {
        (void)unlinkat(self->folder, self->temporary_name, 0);
    }
    if (self->file >= 0) {
        (void)close(self->file);
    }
    if (self->folder >= 0) {
        (void)close(self->folder);
    }
}
