/* Failures that a context does not survive, so each case needs a process of its own. The argument
 * names the case; tests/faults/gpu_failures.sh runs them all. */
#include <devsym/array.h>
#include <devsym/kernel.h>
#include <devsym/ops.h>
#include <devsym/snapshot.h>

#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct workspace {
    char *bytes;
    int64_t size_bytes;
};

DEVSYM_TYPE(workspace, w) {
    DEVSYM_ARRAY(w->bytes, w->size_bytes, DEVSYM_SCRATCH);
}

DEVSYM_GLOBAL(devsym_array_i32, numbers);
DEVSYM_CONSTANT(devsym_array_i32, table);
DEVSYM_GLOBAL(workspace, spare);

/* _exit, because some checks run inside exit. */
#define REQUIRE(condition)                                                       \
    do {                                                                         \
        if (!(condition)) {                                                      \
            fprintf(stderr, "line %d: %s is false (%s)\n", __LINE__, #condition, \
                    devsym_error_message());                                     \
            _exit(EXIT_FAILURE);                                                 \
        }                                                                        \
    } while (0)
#define OK(call) REQUIRE((call) == DEVSYM_OK)
#define CUDA(call) REQUIRE((call) == cudaSuccess)
#define FAILS(call, status, text) \
    REQUIRE((call) == (status) && strstr(devsym_error_message(), text))

namespace {

const int COUNT = 100000;
const char *const pending_name = "pending";

devsym_registry *registry;
int32_t values[3][COUNT];
devsym_array_i32 host_numbers = {values[0], COUNT}, host_table = {values[1], COUNT},
                 host_pending = {values[2], COUNT};
workspace host_spare = {NULL, 1024};

/* Leaves payloads, pinned memory, a side stream, events and a pending download in the registry. */
void open_and_upload() {
    for (int i = 0; i < COUNT; i++) {
        values[0][i] = values[1][i] = values[2][i] = i;
    }
    const devsym_type *type = DEVSYM_TYPE_OF(devsym_array_i32);
    OK(devsym_open(&registry, NULL));
    OK(devsym_register(registry, "numbers", type, &host_numbers));
    OK(devsym_register(registry, "table", type, &host_table));
    OK(devsym_register(registry, "spare", DEVSYM_TYPE_OF(workspace), &host_spare));
    OK(devsym_register_object(registry, pending_name, type, &host_pending));
    OK(devsym_upload_all(registry));
    OK(devsym_fill(registry, "numbers", 7, NULL));
    OK(devsym_download_async(registry, &pending_name, 1, cudaStreamPerThread));
}

void require_kernel_results() {
    OK(devsym_download(registry, "numbers"));
    REQUIRE(values[0][0] == 7 && values[0][COUNT - 1] == 7);
}

void require_every_call_to_fail(const char *text) {
    const devsym_status failure = DEVSYM_ERROR_DEVICE;
    const char *const name = "table";
    void *bytes = NULL;
    size_t size_bytes = 0;
    long double sum = 0;
    FAILS(devsym_download(registry, "numbers"), failure, text);
    FAILS(devsym_download_copy(registry, "numbers", &bytes), failure, text);
    FAILS(devsym_download_range(registry, "numbers", values[0], 64), failure, text);
    FAILS(devsym_save_buffer(registry, &name, 1, &bytes, &size_bytes, NULL), failure, text);
    FAILS(devsym_sum(registry, "numbers", &sum, NULL), failure, text);
    FAILS(devsym_swap(registry, "numbers", "table"), failure, text);
    FAILS(devsym_check_kernels(registry), failure, text);
    FAILS(devsym_upload(registry, "numbers"), failure, text);
    FAILS(devsym_upload_async(registry, &name, 1, cudaStreamPerThread), failure, text);
    FAILS(devsym_wait(registry, cudaStreamPerThread), failure, text);
    FAILS(devsym_release(registry, "spare"), failure, text);
    REQUIRE(devsym_trim(registry) != DEVSYM_OK);
    REQUIRE(devsym_stat(registry, DEVSYM_STAT_SYMBOLS) == 4 && !bytes);
    for (int i = 0; i < COUNT; i++) {
        REQUIRE(values[0][i] == i && values[1][i] == i && values[2][i] == i);
    }
}

void too_much_memory() {
    open_and_upload();
    OK(devsym_wait(registry, cudaStreamPerThread));
    size_t free_bytes = 0, total_bytes = 0;
    CUDA(cudaMemGetInfo(&free_bytes, &total_bytes));
    const uint64_t payload_bytes = devsym_stat(registry, DEVSYM_STAT_PAYLOAD_BYTES);
    host_spare.size_bytes = 2 * (int64_t)total_bytes;
    FAILS(devsym_upload_all(registry), DEVSYM_ERROR_NO_MEMORY, "bytes of device memory");
    REQUIRE(devsym_stat(registry, DEVSYM_STAT_PAYLOAD_BYTES) == payload_bytes);
    CUDA(cudaGetLastError());
    require_kernel_results();
    host_spare.size_bytes = 1 << 24;
    OK(devsym_upload_all(registry));
    OK(devsym_close(registry));
}

__global__ void write_through_null(int32_t *pointer) {
    *pointer = numbers.data[0];
}

void kernel_fault() {
    open_and_upload();
    write_through_null<<<1, 1>>>(NULL);
    REQUIRE(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
    require_every_call_to_fail("an earlier kernel used a bad address");
    FAILS(devsym_close(registry), DEVSYM_ERROR_DEVICE, "an earlier kernel");
}

/* A new context hands out the old addresses again, and they are no longer the registry's. */
void require_close_to_spare_new_memory() {
    const size_t blocks = 8, block_bytes = 2 << 20;
    unsigned char *device[blocks], *pinned[blocks];
    for (size_t i = 0; i < blocks; i++) {
        CUDA(cudaMalloc(&device[i], block_bytes));
        CUDA(cudaMallocHost(&pinned[i], block_bytes));
        CUDA(cudaMemset(device[i], 0x5A, block_bytes));
    }
    const devsym_array_i32 marker = {NULL, 99};
    CUDA(cudaMemcpyToSymbol(numbers, &marker, sizeof marker));
    require_every_call_to_fail("context is gone");
    OK(devsym_close(registry));

    for (size_t i = 0; i < blocks; i++) {
        CUDA(cudaMemcpy(pinned[i], device[i], block_bytes, cudaMemcpyDeviceToHost));
        REQUIRE(pinned[i][0] == 0x5A && !memcmp(pinned[i], pinned[i] + 1, block_bytes - 1));
        CUDA(cudaFree(device[i]));
        CUDA(cudaFreeHost(pinned[i]));
    }
    devsym_array_i32 found;
    CUDA(cudaMemcpyFromSymbol(&found, numbers, sizeof found));
    REQUIRE(found.count == marker.count);
    open_and_upload();
    require_kernel_results();
    OK(devsym_close(registry));
}

/* cudaDeviceReset acts on a context that the runtime has made current, as any launch does. */
void reset_the_device() {
    CUDA(cudaSetDevice(0));
    CUDA(cudaDeviceReset());
}

void reset() {
    open_and_upload();
    reset_the_device();
    require_close_to_spare_new_memory();
}

void reset_then_close() {
    open_and_upload();
    reset_the_device();
    OK(devsym_close(registry));
    open_and_upload();
    require_kernel_results();
    OK(devsym_close(registry));
}

void destroyed_context() {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    REQUIRE(driver);
    const auto start = (CUresult(*)(unsigned))dlsym(driver, "cuInit");
    const auto create =
        (CUresult(*)(CUcontext *, unsigned, CUdevice))dlsym(driver, "cuCtxCreate_v2");
    const auto destroy = (CUresult(*)(CUcontext))dlsym(driver, "cuCtxDestroy_v2");
    CUcontext context;
    REQUIRE(start(0) == CUDA_SUCCESS && create(&context, 0, 0) == CUDA_SUCCESS);
    open_and_upload();
    REQUIRE(destroy(context) == CUDA_SUCCESS);
    CUDA(cudaSetDevice(0));
    require_close_to_spare_new_memory();
}

/* When, during exit, the registry is closed. Handlers run in the reverse of this order. */
enum closing {
    NEVER,
    IN_A_DESTRUCTOR,
    AFTER_THE_CODE_IS_UNREGISTERED,
    AFTER_THE_RUNTIME_STOPS
};
closing chosen_closing = NEVER;

template <closing When> void close_if_chosen() {
    if (chosen_closing == When) {
        OK(devsym_close(registry));
        chosen_closing = NEVER;
    }
}

__attribute__((constructor(102))) void arrange_closing() {
    atexit(close_if_chosen<AFTER_THE_CODE_IS_UNREGISTERED>);
}

__attribute__((destructor(102))) void close_in_a_destructor() {
    close_if_chosen<IN_A_DESTRUCTOR>();
    REQUIRE(chosen_closing == NEVER);
}

template <closing When> void exit_with_the_registry_open() {
    chosen_closing = When;
    open_and_upload();
}

const struct {
    const char *name;
    void (*run)();
} cases[] = {
    {"too_much_memory", too_much_memory},
    {"kernel_fault", kernel_fault},
    {"reset", reset},
    {"reset_then_close", reset_then_close},
    {"destroyed_context", destroyed_context},
    {"never_closed", exit_with_the_registry_open<NEVER>},
    {"closed_by_atexit", exit_with_the_registry_open<AFTER_THE_RUNTIME_STOPS>},
    {"closed_by_a_static_object", exit_with_the_registry_open<AFTER_THE_CODE_IS_UNREGISTERED>},
    {"closed_by_a_destructor", exit_with_the_registry_open<IN_A_DESTRUCTOR>},
};

} // namespace

/* failures CASE [runtime_first]: the second argument lets the runtime, not devsym, start CUDA. */
int main(int argc, char **argv) {
    atexit(close_if_chosen<AFTER_THE_RUNTIME_STOPS>);
    if (argc > 2) {
        CUDA(cudaSetDevice(0));
    }
    for (const auto &one : cases) {
        if (argc > 1 && strcmp(argv[1], one.name) == 0) {
            one.run();
            return EXIT_SUCCESS;
        }
    }
    fprintf(stderr, "no such case\n");
    return EXIT_FAILURE;
}
