/* Broadcast, send and receive: one rank saves a snapshot while the others restore it. */
#include "group.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Large enough to hide a round's latency, and far below the `int` that MPI counts in. */
enum {
    MAX_FRAME_BYTES = 8 << 20
};

typedef struct {
    devsym__group *group;
    /* Holds a frame that is longer than the read that asked for it. */
    char *spare;
    size_t spare_start, spare_end;
} receiver;

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static int write_frames(void *group, const void *bytes, size_t size_bytes) {
    for (size_t done = 0, frame_bytes; done < size_bytes; done += frame_bytes) {
        frame_bytes = smaller(size_bytes - done, MAX_FRAME_BYTES);
        if (!devsym__group_meet(group, DEVSYM__STEP_FRAME, &frame_bytes) ||
            !devsym__group_pass(group, (char *)bytes + done, frame_bytes)) {
            return ECANCELED;
        }
    }
    return 0;
}

static int read_frames(void *argument, void *bytes, size_t size_bytes) {
    receiver *self = argument;
    for (size_t done = 0; done < size_bytes;) {
        char *next = (char *)bytes + done;
        if (self->spare_start < self->spare_end) {
            const size_t taken = smaller(size_bytes - done, self->spare_end - self->spare_start);
            memcpy(next, self->spare + self->spare_start, taken);
            self->spare_start += taken;
            done += taken;
            continue;
        }
        size_t frame_bytes = 0;
        if (!devsym__group_meet(self->group, DEVSYM__STEP_FRAME, &frame_bytes)) {
            return ECANCELED;
        }
        const bool fits = frame_bytes <= size_bytes - done;
        if (!devsym__group_pass(self->group, fits ? next : self->spare, frame_bytes)) {
            return ECANCELED;
        }
        done += fits ? frame_bytes : 0;
        self->spare_start = 0;
        self->spare_end = fits ? 0 : frame_bytes;
    }
    return 0;
}

/* The last progress call comes after every check and before any change: the place for a vote. */
static int vote(void *group, uint64_t done_bytes, uint64_t total_bytes) {
    size_t no_frame = 0;
    return done_bytes == total_bytes && !devsym__group_meet(group, DEVSYM__STEP_COMMIT, &no_frame);
}

static devsym_status take_part(devsym__group *group, devsym_registry *registry,
                               const char *const *names, size_t count) {
    devsym_snapshot_options options = DEVSYM_SNAPSHOT_OPTIONS_INIT;
    options.progress = vote;
    options.progress_argument = group;
    if (group->sender < 0 || group->sender >= group->size) {
        return devsym__mpi_fail(DEVSYM_ERROR_ARGUMENT, "the root is no rank of the communicator");
    }
    if (group->rank == group->sender) {
        return devsym_save_to(registry, names, count, write_frames, group, &options);
    }
    receiver self = {.group = group, .spare = malloc(MAX_FRAME_BYTES)};
    if (!self.spare) {
        return devsym__mpi_fail(DEVSYM_ERROR_NO_MEMORY, "out of host memory for a message");
    }
    const devsym_status status =
        devsym_restore_from(registry, names, count, read_frames, &self, &options);
    free(self.spare);
    return status;
}

static devsym_status relay(devsym__group *group, devsym_registry *registry,
                           const char *const *names, size_t count) {
    return devsym__group_conclude(group, take_part(group, registry, names, count));
}

devsym_status devsym_mpi_broadcast(devsym_registry *registry, const char *const *names,
                                   size_t count, int root, MPI_Comm communicator) {
    devsym__group group;
    const devsym_status status = devsym__group_of_all(&group, root, communicator);
    return status == DEVSYM_OK ? relay(&group, registry, names, count) : status;
}

devsym_status devsym_mpi_send(devsym_registry *registry, const char *const *names, size_t count,
                              int destination, int tag, MPI_Comm communicator) {
    devsym__group group;
    const devsym_status status = devsym__group_of_two(&group, true, destination, tag, communicator);
    return status == DEVSYM_OK ? relay(&group, registry, names, count) : status;
}

devsym_status devsym_mpi_receive(devsym_registry *registry, const char *const *names, size_t count,
                                 int source, int tag, MPI_Comm communicator) {
    devsym__group group;
    const devsym_status status = devsym__group_of_two(&group, false, source, tag, communicator);
    return status == DEVSYM_OK ? relay(&group, registry, names, count) : status;
}
