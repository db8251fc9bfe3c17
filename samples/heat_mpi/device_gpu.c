#include "device.h"
#include "sample.h"

#include <cuda_runtime_api.h>
#include <devsym/mpi.h>

void heat_use_own_device(void) {
    int device_count = 0, device = 0;
    (void)cudaGetDeviceCount(&device_count); /* with none, the next call fails on every rank */
    CHECK(devsym_mpi_choose_device(MPI_COMM_WORLD, device_count, &device));
    const cudaError_t error = cudaSetDevice(device);
    if (error != cudaSuccess) {
        fprintf(stderr, "GPU %d: %s\n", device, cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}
