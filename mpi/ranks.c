/* The collective calls that move no symbol. */
#include "group.h"

devsym_status devsym_mpi_agree(devsym_status status, MPI_Comm communicator) {
    devsym__group group;
    const devsym_status joined = devsym__group_of_all(&group, 0, communicator);
    return joined == DEVSYM_OK ? devsym__group_conclude(&group, status) : joined;
}

static devsym_status check_choice(int device_count, const int *device) {
    if (!device) {
        return devsym__mpi_fail(DEVSYM_ERROR_ARGUMENT, "`device` is NULL");
    }
    return device_count > 0 ? DEVSYM_OK
                            : devsym__mpi_fail(DEVSYM_ERROR_NO_DEVICE, "the node has no device");
}

devsym_status devsym_mpi_choose_device(MPI_Comm communicator, int device_count, int *device) {
    const devsym_status status = devsym_mpi_agree(check_choice(device_count, device), communicator);
    if (status != DEVSYM_OK) {
        return status;
    }
    MPI_Comm node;
    int rank_in_node = 0;
    int code = MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    if (code == MPI_SUCCESS) {
        code = MPI_Comm_rank(node, &rank_in_node);
        (void)MPI_Comm_free(&node);
    }
    if (code == MPI_SUCCESS) {
        *device = rank_in_node % device_count; /* NOLINT: check_choice has passed on every rank */
    }
    return devsym__mpi_check(code);
}
