/* The rounds in which a process group agrees on its next step, or on a failure. */
#include "group.h"

#include <stdio.h>

/* A round keeps the largest of each entry. A negated one therefore gives the smallest. */
enum {
    FRAME_BYTES,
    STEP,
    NEGATED_STEP,
    SENDER,
    NEGATED_SENDER,
    NEGATED_FAILED_RANK, /* of the communicator's size, for a rank that is well */
    BALLOT_ENTRIES
};

devsym_status devsym__mpi_fail(devsym_status status, const char *cause) {
    devsym__set_message("MPI", cause);
    return status;
}

devsym_status devsym__mpi_check(int code) {
    if (code == MPI_SUCCESS) {
        return DEVSYM_OK;
    }
    char text[MPI_MAX_ERROR_STRING] = "an unknown error";
    int length;
    (void)MPI_Error_string(code, text, &length);
    return devsym__mpi_fail(DEVSYM_ERROR_IO, text);
}

devsym_status devsym__group_of_all(devsym__group *group, int sender, MPI_Comm communicator) {
    *group = (devsym__group){.communicator = communicator, .sender = sender};
    int has_started = 0, has_ended = 0, joins_two_groups = 0;
    (void)MPI_Initialized(&has_started);
    (void)MPI_Finalized(&has_ended);
    if (!has_started || has_ended) {
        return devsym__mpi_fail(DEVSYM_ERROR_STATE, "call this between MPI_Init and MPI_Finalize");
    }
    if (communicator == MPI_COMM_NULL) {
        return devsym__mpi_fail(DEVSYM_ERROR_ARGUMENT, "the communicator is MPI_COMM_NULL");
    }
    int code = MPI_Comm_test_inter(communicator, &joins_two_groups);
    if (joins_two_groups) {
        return devsym__mpi_fail(DEVSYM_ERROR_ARGUMENT,
                                "this is an intercommunicator; use MPI_Intercomm_merge first");
    }
    code = code ? code : MPI_Comm_rank(communicator, &group->rank);
    code = code ? code : MPI_Comm_size(communicator, &group->size);
    return devsym__mpi_check(code);
}

devsym_status devsym__group_of_two(devsym__group *group, bool sends, int peer, int tag,
                                   MPI_Comm communicator) {
    const devsym_status status = devsym__group_of_all(group, peer, communicator);
    if (status != DEVSYM_OK) {
        return status;
    }
    if (peer < 0 || peer >= group->size || peer == group->rank) {
        return devsym__mpi_fail(DEVSYM_ERROR_ARGUMENT,
                                "the peer must be another rank of the communicator");
    }
    int *largest_tag = NULL, is_known = 0;
    (void)MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void *)&largest_tag, &is_known);
    if (tag < 0 || (is_known && tag > *largest_tag)) {
        return devsym__mpi_fail(DEVSYM_ERROR_ARGUMENT, "the tag must be from 0 to MPI_TAG_UB");
    }
    group->sender = sends ? group->rank : peer;
    group->is_pair = true;
    group->peer = peer;
    group->tag = tag;
    return DEVSYM_OK;
}

static bool stop(devsym__group *group, devsym_status status, const char *message) {
    group->status = status;
    (void)snprintf(group->message, sizeof group->message, "%s", message);
    return false;
}

/* After MPI itself has failed, there is no way left to tell the others. */
static bool check(devsym__group *group, int code) {
    if (code == MPI_SUCCESS) {
        return true;
    }
    const devsym_status status = devsym__mpi_check(code);
    (void)snprintf(group->origin, sizeof group->origin, "rank %d", group->rank);
    return stop(group, status, devsym_error_message());
}

static bool share(devsym__group *group, int owner, void *data, int count, MPI_Datatype type) {
    if (!group->is_pair) {
        return check(group, MPI_Bcast(data, count, type, owner, group->communicator));
    }
    if (owner == group->rank) {
        return check(group,
                     MPI_Send(data, count, type, group->peer, group->tag, group->communicator));
    }
    return check(group, MPI_Recv(data, count, type, group->peer, group->tag, group->communicator,
                                 MPI_STATUS_IGNORE));
}

static bool keep_largest(devsym__group *group, int64_t ballot[BALLOT_ENTRIES]) {
    if (!group->is_pair) {
        return check(group, MPI_Allreduce(MPI_IN_PLACE, ballot, BALLOT_ENTRIES, MPI_INT64_T,
                                          MPI_MAX, group->communicator));
    }
    int64_t theirs[BALLOT_ENTRIES] = {0};
    const int code = MPI_Sendrecv(ballot, BALLOT_ENTRIES, MPI_INT64_T, group->peer, group->tag,
                                  theirs, BALLOT_ENTRIES, MPI_INT64_T, group->peer, group->tag,
                                  group->communicator, MPI_STATUS_IGNORE);
    for (int i = 0; i < BALLOT_ENTRIES; i++) {
        ballot[i] = theirs[i] > ballot[i] ? theirs[i] : ballot[i];
    }
    return check(group, code);
}

static bool spread_failure(devsym__group *group, int failed_rank, devsym_status own_status) {
    int status = (int)own_status;
    char message[sizeof group->message] = "";
    (void)snprintf(message, sizeof message, "%s", devsym_error_message());
    if (!share(group, failed_rank, &status, 1, MPI_INT) ||
        !share(group, failed_rank, message, sizeof message, MPI_CHAR)) {
        return false;
    }
    (void)snprintf(group->origin, sizeof group->origin, "rank %d", failed_rank);
    return stop(group, (devsym_status)status, message);
}

static bool hold_round(devsym__group *group, devsym__step step, devsym_status own_status,
                       size_t *frame_bytes) {
    if (group->status != DEVSYM_OK) {
        return false;
    }
    int64_t ballot[BALLOT_ENTRIES] = {
        [FRAME_BYTES] = group->rank == group->sender ? (int64_t)*frame_bytes : 0,
        [STEP] = step,
        [NEGATED_STEP] = -(int64_t)step,
        [SENDER] = group->sender,
        [NEGATED_SENDER] = -(int64_t)group->sender,
        [NEGATED_FAILED_RANK] = own_status == DEVSYM_OK ? -group->size : -group->rank,
    };
    if (!keep_largest(group, ballot)) {
        return false;
    }
    if (-ballot[NEGATED_FAILED_RANK] < group->size) {
        return spread_failure(group, (int)-ballot[NEGATED_FAILED_RANK], own_status);
    }
    if (ballot[SENDER] != -ballot[NEGATED_SENDER] || ballot[STEP] != -ballot[NEGATED_STEP]) {
        (void)snprintf(group->origin, sizeof group->origin, "MPI");
        return stop(group, DEVSYM_ERROR_ARGUMENT,
                    "the ranks disagree on which of them sends, or are in different calls");
    }
    *frame_bytes = (size_t)ballot[FRAME_BYTES];
    return true;
}

bool devsym__group_meet(devsym__group *group, devsym__step step, size_t *frame_bytes) {
    return hold_round(group, step, DEVSYM_OK, frame_bytes);
}

bool devsym__group_pass(devsym__group *group, void *bytes, size_t size_bytes) {
    return share(group, group->sender, bytes, (int)size_bytes, MPI_BYTE);
}

devsym_status devsym__group_conclude(devsym__group *group, devsym_status status) {
    size_t no_frame = 0;
    if (!hold_round(group, DEVSYM__STEP_END, status, &no_frame)) {
        devsym__set_message(group->origin, group->message);
    }
    return group->status;
}
