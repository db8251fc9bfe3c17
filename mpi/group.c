#include "party.h"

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

devsym_status devsym__party_of_all(devsym__party *party, int sender, MPI_Comm communicator) {
    *party = (devsym__party){.communicator = communicator, .sender = sender};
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
    code = code ? code : MPI_Comm_rank(communicator, &party->rank);
    code = code ? code : MPI_Comm_size(communicator, &party->size);
    return devsym__mpi_check(code);
}

devsym_status devsym__party_of_two(devsym__party *party, bool sends, int peer, int tag,
                                   MPI_Comm communicator) {
    const devsym_status status = devsym__party_of_all(party, peer, communicator);
    if (status != DEVSYM_OK) {
        return status;
    }
    if (peer < 0 || peer >= party->size || peer == party->rank) {
        return devsym__mpi_fail(DEVSYM_ERROR_ARGUMENT,
                                "the peer must be another rank of the communicator");
    }
    int *largest_tag = NULL, is_known = 0;
    (void)MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void *)&largest_tag, &is_known);
    if (tag < 0 || (is_known && tag > *largest_tag)) {
        return devsym__mpi_fail(DEVSYM_ERROR_ARGUMENT, "the tag must be from 0 to MPI_TAG_UB");
    }
    party->sender = sends ? party->rank : peer;
    party->is_pair = true;
    party->peer = peer;
    party->tag = tag;
    return DEVSYM_OK;
}

static bool stop(devsym__party *party, devsym_status status, const char *message) {
    party->status = status;
    (void)snprintf(party->message, sizeof party->message, "%s", message);
    return false;
}

/* After MPI itself has failed, there is no way left to tell the others. */
static bool check(devsym__party *party, int code) {
    if (code == MPI_SUCCESS) {
        return true;
    }
    const devsym_status status = devsym__mpi_check(code);
    (void)snprintf(party->origin, sizeof party->origin, "rank %d", party->rank);
    return stop(party, status, devsym_error_message());
}

static bool share(devsym__party *party, int owner, void *data, int count, MPI_Datatype type) {
    if (!party->is_pair) {
        return check(party, MPI_Bcast(data, count, type, owner, party->communicator));
    }
    if (owner == party->rank) {
        return check(party,
                     MPI_Send(data, count, type, party->peer, party->tag, party->communicator));
    }
    return check(party, MPI_Recv(data, count, type, party->peer, party->tag, party->communicator,
                                 MPI_STATUS_IGNORE));
}

static bool keep_largest(devsym__party *party, int64_t ballot[BALLOT_ENTRIES]) {
    if (!party->is_pair) {
        return check(party, MPI_Allreduce(MPI_IN_PLACE, ballot, BALLOT_ENTRIES, MPI_INT64_T,
                                          MPI_MAX, party->communicator));
    }
    int64_t theirs[BALLOT_ENTRIES] = {0};
    const int code = MPI_Sendrecv(ballot, BALLOT_ENTRIES, MPI_INT64_T, party->peer, party->tag,
                                  theirs, BALLOT_ENTRIES, MPI_INT64_T, party->peer, party->tag,
                                  party->communicator, MPI_STATUS_IGNORE);
    for (int i = 0; i < BALLOT_ENTRIES; i++) {
        ballot[i] = theirs[i] > ballot[i] ? theirs[i] : ballot[i];
    }
    return check(party, code);
}

static bool spread_failure(devsym__party *party, int failed_rank, devsym_status own_status) {
    int status = (int)own_status;
    char message[sizeof party->message] = "";
    (void)snprintf(message, sizeof message, "%s", devsym_error_message());
    if (!share(party, failed_rank, &status, 1, MPI_INT) ||
        !share(party, failed_rank, message, sizeof message, MPI_CHAR)) {
        return false;
    }
    (void)snprintf(party->origin, sizeof party->origin, "rank %d", failed_rank);
    return stop(party, (devsym_status)status, message);
}

static bool hold_round(devsym__party *party, devsym__step step, devsym_status own_status,
                       size_t *frame_bytes) {
    if (party->status != DEVSYM_OK) {
        return false;
    }
    int64_t ballot[BALLOT_ENTRIES] = {
        [FRAME_BYTES] = party->rank == party->sender ? (int64_t)*frame_bytes : 0,
        [STEP] = step,
        [NEGATED_STEP] = -(int64_t)step,
        [SENDER] = party->sender,
        [NEGATED_SENDER] = -(int64_t)party->sender,
        [NEGATED_FAILED_RANK] = own_status == DEVSYM_OK ? -party->size : -party->rank,
    };
    if (!keep_largest(party, ballot)) {
        return false;
    }
    if (-ballot[NEGATED_FAILED_RANK] < party->size) {
        return spread_failure(party, (int)-ballot[NEGATED_FAILED_RANK], own_status);
    }
    if (ballot[SENDER] != -ballot[NEGATED_SENDER] || ballot[STEP] != -ballot[NEGATED_STEP]) {
        (void)snprintf(party->origin, sizeof party->origin, "MPI");
        return stop(party, DEVSYM_ERROR_ARGUMENT,
                    "the ranks disagree on which of them sends, or are in different calls");
    }
    *frame_bytes = (size_t)ballot[FRAME_BYTES];
    return true;
}

bool devsym__party_meet(devsym__party *party, devsym__step step, size_t *frame_bytes) {
    return hold_round(party, step, DEVSYM_OK, frame_bytes);
}

bool devsym__party_pass(devsym__party *party, void *bytes, size_t size_bytes) {
    return share(party, party->sender, bytes, (int)size_bytes, MPI_BYTE);
}

devsym_status devsym__party_conclude(devsym__party *party, devsym_status status) {
    size_t no_frame = 0;
    if (!hold_round(party, DEVSYM__STEP_END, status, &no_frame)) {
        devsym__set_message(party->origin, party->message);
    }
    return party->status;
}
