/* CUDA graphs: replays see later uploads, and devsym neither joins nor spoils a capture. */
#include "support/gated_stream.h"

#include <string>

DEVSYM_GLOBAL(stream_words, capture_input);
DEVSYM_CONSTANT(stream_words, capture_amount);

#define CUDA_OK(call) ck_assert_int_eq(call, cudaSuccess)

namespace {

const char *const input[] = {"capture_input"};
stream_words host_input, host_amount;

__global__ void add_amount() {
    for (int i = threadIdx.x; i < capture_input.count; i += blockDim.x) {
        capture_input.data[i] += capture_amount.data[0];
    }
}

/* The input starts with seed 1, and each launch adds 10. */
void upload_and_load_the_kernel() {
    host_input = new_stream_words(1000, 1);
    host_amount = new_stream_words(1, 10);
    OK(devsym_register(registry, input[0], DEVSYM_TYPE_OF(stream_words), &host_input));
    OK(devsym_register(registry, "capture_amount", DEVSYM_TYPE_OF(stream_words), &host_amount));
    OK(devsym_upload_all(registry));
    add_amount<<<1, 256>>>();
    OK(devsym_upload_all(registry));
}

cudaStream_t create_stream(unsigned flags) {
    cudaStream_t stream;
    CUDA_OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

/* Captures two launches with `between` called in the middle. It must not assert: a capture that is
 * left open would fail every later test. */
template <class Function> cudaGraphExec_t capture(cudaStream_t stream, Function between) {
    CUDA_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add_amount<<<1, 256, 0, stream>>>();
    between();
    add_amount<<<1, 256, 0, stream>>>();
    cudaGraph_t graph;
    const cudaError_t ended = cudaStreamEndCapture(stream, &graph);
    const cudaError_t launched = cudaGetLastError();
    CUDA_OK(ended);
    CUDA_OK(launched);

    size_t node_count = 0;
    CUDA_OK(cudaGraphGetNodes(graph, NULL, &node_count));
    ck_assert_uint_eq(node_count, 2);
    cudaGraphExec_t executable;
    CUDA_OK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    CUDA_OK(cudaGraphDestroy(graph));
    return executable;
}

void replay_and_expect(cudaGraphExec_t graph, cudaStream_t stream, int count, uint32_t seed) {
    CUDA_OK(cudaGraphLaunch(graph, stream));
    OK(devsym_download_async(registry, input, 1, stream));
    OK(devsym_wait(registry, stream));
    ck_assert_uint_eq(stream_words_checksum(&host_input), seed_checksum(count, seed));
}

void destroy(cudaGraphExec_t graph, cudaStream_t stream) {
    CUDA_OK(cudaGraphExecDestroy(graph));
    CUDA_OK(cudaStreamDestroy(stream));
}

/* Adds a line to `faults` unless the call was refused because of a capture. */
#define EXPECT_REFUSAL(faults, call)                                                     \
    do {                                                                                 \
        if ((call) != DEVSYM_ERROR_STATE || !strstr(devsym_error_message(), "captur")) { \
            (faults) += #call " was not refused as capturing; ";                         \
        }                                                                                \
    } while (0)

} // namespace

TEST(a_graph_sees_new_and_resized_data_without_a_new_capture) {
    upload_and_load_the_kernel();
    const cudaStream_t stream = create_stream(cudaStreamNonBlocking);
    const cudaGraphExec_t graph = capture(stream, [] {});
    replay_and_expect(graph, stream, 1000, 21);

    fill_stream_words(&host_input, 2);
    OK(devsym_upload(registry, input[0]));
    replay_and_expect(graph, stream, 1000, 22);

    host_input = new_stream_words(700001, 3);
    host_amount = new_stream_words(5, 100);
    OK(devsym_upload_all(registry));
    replay_and_expect(graph, stream, 700001, 203);

    host_input = new_stream_words(7, 4);
    host_amount = new_stream_words(2, 1000);
    OK(devsym_upload_async(registry, NULL, 0, stream));
    replay_and_expect(graph, stream, 7, 2004);
    destroy(graph, stream);
}

TEST(calls_into_a_capturing_stream_are_refused_and_the_capture_stays_valid) {
    upload_and_load_the_kernel();
    const cudaStream_t stream = create_stream(cudaStreamNonBlocking);
    const uint64_t calls = STAT(DEVICE_CALLS);
    std::string faults;
    fill_stream_words(&host_input, 2);
    const cudaGraphExec_t graph = capture(stream, [&] {
        EXPECT_REFUSAL(faults, devsym_upload_async(registry, input, 1, stream));
        EXPECT_REFUSAL(faults, devsym_download_async(registry, input, 1, stream));
        EXPECT_REFUSAL(faults, devsym_release_async(registry, input, 1, stream));
        EXPECT_REFUSAL(faults, devsym_wait(registry, stream));
    });
    ck_assert_str_eq(faults.c_str(), "");
    ck_assert_uint_eq(STAT(DEVICE_CALLS), calls);
    replay_and_expect(graph, stream, 1000, 21);
    destroy(graph, stream);
}

/* Any work in the legacy stream would invalidate this capture. */
TEST(blocking_calls_are_refused_while_a_blocking_stream_captures) {
    upload_and_load_the_kernel();
    const cudaStream_t stream = create_stream(cudaStreamDefault);
    std::string faults;
    fill_stream_words(&host_input, 2);
    const cudaGraphExec_t graph = capture(stream, [&] {
        EXPECT_REFUSAL(faults, devsym_upload(registry, input[0]));
        EXPECT_REFUSAL(faults, devsym_download(registry, input[0]));
        EXPECT_REFUSAL(faults, devsym_upload_range(registry, input[0], host_input.data, 4));
        EXPECT_REFUSAL(faults, devsym_download_range(registry, input[0], host_input.data, 4));
        EXPECT_REFUSAL(faults, devsym_release(registry, input[0]));
        EXPECT_REFUSAL(faults, devsym_upload_async(registry, input, 1, NULL));
    });
    ck_assert_str_eq(faults.c_str(), "");
    replay_and_expect(graph, stream, 1000, 21);
    destroy(graph, stream);
}

TEST(an_upload_in_another_stream_leaves_a_capture_valid) {
    upload_and_load_the_kernel();
    const cudaStream_t stream = create_stream(cudaStreamNonBlocking);
    const cudaStream_t other = create_stream(cudaStreamNonBlocking);
    devsym_status status = DEVSYM_OK;
    /* Large enough that device memory and staging are allocated during the capture. */
    host_input = new_stream_words(3000001, 2);
    const cudaGraphExec_t graph = capture(stream, [&] {
        status = devsym_upload_async(registry, input, 1, other);
        status = status == DEVSYM_OK ? devsym_wait(registry, other) : status;
    });
    OK(status);
    replay_and_expect(graph, stream, 3000001, 22);
    CUDA_OK(cudaStreamDestroy(other));
    destroy(graph, stream);
}
