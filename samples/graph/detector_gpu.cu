/* The detector as a CUDA graph. A graph freezes its kernels' arguments and grid sizes, so these
 * kernels take no arguments, and loop over however many samples the global has. */
#include "detector.h"
#include "sample.h"

#include <devsym/kernel.h>

DEVSYM_GLOBAL(waveform, wave);

static __global__ void smooth() {
    const waveform w = wave;
    const int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < w.count; i += stride) {
        const bool is_edge = i == 0 || i == w.count - 1;
        w.smoothed[i] = is_edge ? 0 : w.samples[i - 1] + 2 * w.samples[i] + w.samples[i + 1];
    }
}

static __global__ void count_peaks() {
    const int *smoothed = wave.smoothed;
    const int count = wave.count, stride = gridDim.x * blockDim.x;
    for (int i = 1 + blockIdx.x * blockDim.x + threadIdx.x; i < count - 1; i += stride) {
        if (smoothed[i] > smoothed[i - 1] && smoothed[i] > smoothed[i + 1]) {
            atomicAdd(&wave.peak_count, 1);
        }
    }
}

static void check_cuda(cudaError_t error) {
    if (error != cudaSuccess) {
        fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

const char detector_kind[] = "a CUDA graph";

static cudaStream_t stream;
static cudaGraphExec_t executable;

devsym_stream detector_record(void) {
    const int blocks = 128, threads = 256;
    cudaGraph_t graph;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    smooth<<<blocks, threads, 0, stream>>>();
    count_peaks<<<blocks, threads, 0, stream>>>();
    check_cuda(cudaStreamEndCapture(stream, &graph));
    check_cuda(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    check_cuda(cudaGraphDestroy(graph));
    return stream;
}

void detector_replay(void) {
    check_cuda(cudaGraphLaunch(executable, stream));
}

void detector_destroy(void) {
    check_cuda(cudaGraphExecDestroy(executable));
    check_cuda(cudaStreamDestroy(stream));
}
