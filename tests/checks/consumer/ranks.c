/* Shows that the installed MPI library links and loads. tests/mpi has what it does. */
#include <devsym/mpi.h>

int main(void) {
    return devsym_mpi_choose_device(MPI_COMM_NULL, 0, NULL) == DEVSYM_OK;
}
