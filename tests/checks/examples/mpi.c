#include "driver.h"

int main(void) {
    int level = 0, rank = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    float value = 7;
    devsym_array_f32 weights = {&value, rank == 0};
    ADD("weights", devsym_array_f32, &weights);
    EXPECT(!share_weights(REGISTRY, rank));
    const devsym_array_f32 *device = device_struct("weights");
    EXPECT(device->count == 1 && device->data[0] == 7);
    return MPI_Finalize();
}
