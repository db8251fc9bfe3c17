/* Kernels are recorded once, and then replayed on signals of different lengths. They find their
 * data through a global, so an upload is all that it takes to give them new data. */
#include "detector.h"
#include "sample.h"

/* Silence, with a spike in the middle of every `period` samples. */
static int *make_signal(int spike_count, int period) {
    int *samples = allocate((size_t)spike_count * period, sizeof *samples);
    for (int spike = 0; spike < spike_count; spike++) {
        samples[spike * period + period / 2] = 1 + spike % 100;
    }
    return samples;
}

int main(void) {
    waveform host_wave = {0};
    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    CHECK(devsym_register(registry, "wave", DEVSYM_TYPE_OF(waveform), &host_wave));

    devsym_stream stream = detector_record();
    printf("Recorded once, as %s.\n", detector_kind);

    const char *const names[] = {"wave"};
    const int spike_counts[] = {10, 25000, 3, 700}, period = 40;
    int wrong = 0;
    for (size_t i = 0; i < sizeof spike_counts / sizeof *spike_counts; i++) {
        int *samples = make_signal(spike_counts[i], period);
        host_wave = (waveform){.samples = samples, .count = spike_counts[i] * period};

        /* These three only queue work. The host struct is written inside devsym_wait. */
        CHECK(devsym_upload_async(registry, names, 1, stream));
        detector_replay();
        CHECK(devsym_download_async(registry, names, 1, stream));
        CHECK(devsym_wait(registry, stream));

        printf("%7d samples: %5d peaks found, %5d expected\n", host_wave.count,
               host_wave.peak_count, spike_counts[i]);
        wrong += host_wave.peak_count != spike_counts[i];
        free(samples);
    }

    CHECK(devsym_close(registry));
    detector_destroy();
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
