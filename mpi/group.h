/* A process group: the ranks in one call, which are a whole communicator or two of its ranks.
 *
 * They move in rounds. In each, every rank says what it is about to do or that it has failed, and
 * all learn the same outcome. A rank that fails at any point joins one more round, which pairs with
 * whichever the others have reached and is the last for all. So nobody is left waiting. */
#ifndef DEVSYM_MPI_GROUP_H
#define DEVSYM_MPI_GROUP_H

#include <devsym/mpi.h>
#include <stdbool.h>

typedef enum {
    DEVSYM__STEP_FRAME,  /* the sender passes on some bytes */
    DEVSYM__STEP_COMMIT, /* all is received and checked */
    DEVSYM__STEP_END
} devsym__step;

typedef struct {
    MPI_Comm communicator;
    int rank, size;
    int sender; /* as this rank sees it */
    bool is_pair;
    int peer, tag; /* in a pair */
    /* The agreed failure. Once it is set, nothing more is sent or received. */
    devsym_status status;
    char origin[32], message[1400];
} devsym__group;

/* Both fail alone, since there is nobody to tell yet. */
devsym_status devsym__group_of_all(devsym__group *group, int sender, MPI_Comm communicator);
devsym_status devsym__group_of_two(devsym__group *group, bool sends, int peer, int tag,
                                   MPI_Comm communicator);

/* One round. Returns whether all ranks are well and at the same step. `*frame_bytes` is the
 * sender's to give, and the others' to learn. */
bool devsym__group_meet(devsym__group *group, devsym__step step, size_t *frame_bytes);

/* Straight after a DEVSYM__STEP_FRAME: copies the sender's `bytes` to the others'. */
bool devsym__group_pass(devsym__group *group, void *bytes, size_t size_bytes);

/* The last round. A failed `status` comes with this thread's message. Returns the agreed status. */
devsym_status devsym__group_conclude(devsym__group *group, devsym_status status);

/* Sets this thread's message, and returns `status`. */
devsym_status devsym__mpi_fail(devsym_status status, const char *cause);

/* The same for an MPI error code, which may be MPI_SUCCESS. */
devsym_status devsym__mpi_check(int code);

#endif
