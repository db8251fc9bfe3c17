/* Moves symbols between the devices of MPI ranks, as snapshots that never touch a disk. It is a
 * library of its own, libdevsym_mpi. The rules of snapshot.h hold here too.
 *
 * devsym starts threads, which never call MPI, so MPI needs at least MPI_THREAD_FUNNELED.
 *
 * The calls block, and every rank that takes part returns the same status. After a failure each has
 * the message of the lowest rank that failed, which starts with "rank N: ". */
#ifndef DEVSYM_MPI_H
#define DEVSYM_MPI_H

#include <devsym/snapshot.h>
#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Collective. Sets `*device` to the caller's rank among those on its node, modulo `device_count`.
 * Pass it to cudaSetDevice before devsym_open. */
DEVSYM_API devsym_status devsym_mpi_choose_device(MPI_Comm communicator, int device_count,
                                                  int *device);

/* Collective. Saves the symbols on `root`, where they must be on the device already, and restores
 * them on every other rank, where they must be registered. No rank's symbols change before all
 * ranks have received and checked theirs. */
DEVSYM_API devsym_status devsym_mpi_broadcast(devsym_registry *registry, const char *const *names,
                                              size_t count, int root, MPI_Comm communicator);

/* The same between two ranks. A send waits for its receive, as MPI_Ssend does. Messages go both
 * ways with `tag`, so no other message between the two may use it meanwhile. No wildcard is
 * allowed. */
DEVSYM_API devsym_status devsym_mpi_send(devsym_registry *registry, const char *const *names,
                                         size_t count, int destination, int tag,
                                         MPI_Comm communicator);
DEVSYM_API devsym_status devsym_mpi_receive(devsym_registry *registry, const char *const *names,
                                            size_t count, int source, int tag,
                                            MPI_Comm communicator);

/* Collective. Makes the `status` of each rank's latest devsym call known to all, so that none goes
 * on alone: `devsym_mpi_agree(devsym_upload_all(registry), communicator)`. */
DEVSYM_API devsym_status devsym_mpi_agree(devsym_status status, MPI_Comm communicator);

#ifdef __cplusplus
}
#endif

#endif
