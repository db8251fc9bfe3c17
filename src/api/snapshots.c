/* The calls of <devsym/snapshot.h>. They differ only in the medium that holds the bytes: a file, a
 * buffer or the user's callback. */
#include "api/call.h"
#include "snapshot/atomic_file.h"
#include "snapshot/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* The most that moves in one step. This much is still in the CPU's cache between the checksum
     * and the copy. */
    CACHED_SLICE_BYTES = 256 << 10,
    /* A callback may pay a network's latency for each call. */
    CALLBACK_SLICE_BYTES = 8 << 20
};

static const char *verb_of(const devsym__medium *medium) {
    return medium->write ? "save" : "restore";
}

static devsym_status pass_stream(devsym_registry *registry, const char *const *names, size_t count,
                                 const devsym__medium *medium,
                                 const devsym_snapshot_options *options) {
    devsym__byte_stream stream = {0};
    DEVSYM__SCOPE(&stream.buffer);
    DEVSYM__TRY(devsym__byte_stream_open(&stream, medium, options));
    return (medium->write ? devsym__save : devsym__restore)(registry, names, count, &stream);
}

/* `prepared` is the result of the caller's own checks. */
static devsym_status run(devsym_status prepared, devsym_registry *registry,
                         const char *const *names, size_t count, const devsym__medium *medium,
                         const devsym_snapshot_options *options) {
    if (prepared != DEVSYM_OK) {
        return devsym__conclude(prepared, verb_of(medium), NULL);
    }
    devsym__call call;
    devsym__begin(&call, registry, verb_of(medium), NULL);
    devsym__announce_list(&call, call.verb, names, count);
    return DEVSYM__END(&call, pass_stream(registry, names, count, medium, options));
}

/* ---- Files ---------------------------------------------------------------------------------- */

devsym_status devsym_save(devsym_registry *registry, const char *const *names, size_t count,
                          const char *path, const devsym_snapshot_options *options) {
    DEVSYM__TRY(devsym__conclude(DEVSYM__REQUIRE(path), "save", NULL));
    devsym__atomic_file file;
    const devsym__medium medium = {.name = path,
                                   .argument = &file,
                                   .write = devsym__atomic_file_write,
                                   .slice_bytes = CACHED_SLICE_BYTES};
    const devsym_status status =
        run(devsym__atomic_file_open(&file, path), registry, names, count, &medium, options);
    const int error = status == DEVSYM_OK ? devsym__atomic_file_commit(&file) : 0;
    devsym__atomic_file_close(&file);
    if (error) {
        devsym__set_cause("cannot write %s: %s", path, strerror(error));
        return devsym__conclude(DEVSYM_ERROR_IO, "save", NULL);
    }
    return status;
}

static int read_file(void *descriptor, void *bytes, size_t size_bytes) {
    for (size_t done = 0; done < size_bytes;) {
        const ssize_t got = read(*(int *)descriptor, (char *)bytes + done, size_bytes - done);
        if (got == 0 || (got < 0 && errno != EINTR)) {
            return got == 0 ? ENODATA : errno;
        }
        done += got < 0 ? 0 : (size_t)got;
    }
    return 0;
}

static devsym_status open_file(const char *path, int *descriptor, uint64_t *size_bytes) {
    DEVSYM__TRY(DEVSYM__REQUIRE(path));
    *descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (*descriptor < 0 || fstat(*descriptor, &file) != 0) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO, "cannot open %s: %s", path, strerror(errno));
    }
    *size_bytes = S_ISREG(file.st_mode) ? (uint64_t)file.st_size : DEVSYM__UNKNOWN_BYTES;
    (void)posix_fadvise(*descriptor, 0, 0, POSIX_FADV_SEQUENTIAL);
    return DEVSYM_OK;
}

devsym_status devsym_restore(devsym_registry *registry, const char *const *names, size_t count,
                             const char *path, const devsym_snapshot_options *options) {
    int descriptor = -1;
    devsym__medium medium = {.name = path,
                             .argument = &descriptor,
                             .read = read_file,
                             .slice_bytes = CACHED_SLICE_BYTES};
    const devsym_status opened = open_file(path, &descriptor, &medium.readable_bytes);
    const devsym_status status = run(opened, registry, names, count, &medium, options);
    if (descriptor >= 0) {
        (void)close(descriptor);
    }
    return status;
}

/* ---- Buffers -------------------------------------------------------------------------------- */

typedef struct {
    char *bytes;
    size_t size_bytes, position;
} cursor;

static devsym_status allocate_buffer(void *argument, uint64_t size_bytes) {
    cursor *self = argument;
    *self = (cursor){devsym__allocate(size_bytes, 1), size_bytes, 0};
    return self->bytes ? DEVSYM_OK : DEVSYM_ERROR_NO_MEMORY;
}

static int write_buffer(void *argument, const void *bytes, size_t size_bytes) {
    cursor *self = argument;
    memcpy(self->bytes + self->position, bytes, size_bytes);
    self->position += size_bytes;
    return 0;
}

static int read_buffer(void *argument, void *bytes, size_t size_bytes) {
    cursor *self = argument;
    if (size_bytes > self->size_bytes - self->position) {
        return ENODATA;
    }
    memcpy(bytes, self->bytes + self->position, size_bytes);
    self->position += size_bytes;
    return 0;
}

devsym_status devsym_save_buffer(devsym_registry *registry, const char *const *names, size_t count,
                                 void **buffer, size_t *size_bytes,
                                 const devsym_snapshot_options *options) {
    DEVSYM__TRY(devsym__conclude(DEVSYM__REQUIRE(buffer), "save", NULL));
    DEVSYM__TRY(devsym__conclude(DEVSYM__REQUIRE(size_bytes), "save", NULL));
    cursor output = {0};
    const devsym__medium medium = {.name = "the buffer",
                                   .argument = &output,
                                   .write = write_buffer,
                                   .expect = allocate_buffer,
                                   .slice_bytes = CACHED_SLICE_BYTES};
    const devsym_status status = run(DEVSYM_OK, registry, names, count, &medium, options);
    if (status != DEVSYM_OK) {
        free(output.bytes);
        return status;
    }
    *buffer = output.bytes;
    *size_bytes = output.size_bytes;
    return DEVSYM_OK;
}

devsym_status devsym_restore_buffer(devsym_registry *registry, const char *const *names,
                                    size_t count, const void *buffer, size_t size_bytes,
                                    const devsym_snapshot_options *options) {
    cursor input = {(char *)buffer, size_bytes, 0};
    const devsym__medium medium = {.name = "the buffer",
                                   .argument = &input,
                                   .read = read_buffer,
                                   .readable_bytes = size_bytes,
                                   .slice_bytes = CACHED_SLICE_BYTES};
    return run(DEVSYM__REQUIRE(buffer), registry, names, count, &medium, options);
}

/* ---- Callbacks ------------------------------------------------------------------------------ */

devsym_status devsym_save_to(devsym_registry *registry, const char *const *names, size_t count,
                             devsym_writer writer, void *argument,
                             const devsym_snapshot_options *options) {
    DEVSYM__TRY(devsym__conclude(DEVSYM__REQUIRE(writer), "save", NULL));
    const devsym__medium medium = {.name = "the stream",
                                   .argument = argument,
                                   .write = writer,
                                   .slice_bytes = CALLBACK_SLICE_BYTES};
    return run(DEVSYM_OK, registry, names, count, &medium, options);
}

devsym_status devsym_restore_from(devsym_registry *registry, const char *const *names, size_t count,
                                  devsym_reader reader, void *argument,
                                  const devsym_snapshot_options *options) {
    const devsym__medium medium = {.name = "the stream",
                                   .argument = argument,
                                   .read = reader,
                                   .readable_bytes = DEVSYM__UNKNOWN_BYTES,
                                   .slice_bytes = CALLBACK_SLICE_BYTES};
    return run(DEVSYM__REQUIRE(reader), registry, names, count, &medium, options);
}

void devsym__set_message(const char *origin, const char *cause) {
    devsym__set_cause("%s", cause);
    devsym__compose_message(origin);
}
