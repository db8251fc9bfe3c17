/* The detector on the host back end, which has no graphs: a list of kernels, queued in a stream. */
#include "detector.h"
#include "sample.h"

#include <devsym/host.h>
#include <devsym/kernel.h>

DEVSYM_GLOBAL(waveform, wave);

static void smooth(void *unused) {
    (void)unused;
    wave.smoothed[0] = wave.smoothed[wave.count - 1] = 0;
    for (int i = 1; i < wave.count - 1; i++) {
        wave.smoothed[i] = wave.samples[i - 1] + 2 * wave.samples[i] + wave.samples[i + 1];
    }
}

static void count_peaks(void *unused) {
    (void)unused;
    const int *smoothed = wave.smoothed;
    for (int i = 1; i < wave.count - 1; i++) {
        wave.peak_count += smoothed[i] > smoothed[i - 1] && smoothed[i] > smoothed[i + 1];
    }
}

const char detector_kind[] = "a list of host kernels (the host back end has no CUDA graphs)";

static devsym_stream stream;
static void (*recorded[2])(void *);

devsym_stream detector_record(void) {
    CHECK(devsym_host_stream_create(&stream));
    recorded[0] = smooth;
    recorded[1] = count_peaks;
    return stream;
}

void detector_replay(void) {
    for (size_t i = 0; i < sizeof recorded / sizeof *recorded; i++) {
        CHECK(devsym_host_stream_launch(stream, recorded[i], NULL));
    }
}

void detector_destroy(void) {
    devsym_host_stream_destroy(stream);
}
