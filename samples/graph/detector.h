/* A peak detector of two kernels: one smooths a signal, and the other counts its peaks. */
#ifndef DETECTOR_H
#define DETECTOR_H

#include <devsym/devsym.h>

typedef struct {
    const int *samples;
    int *smoothed;
    int count;
    int peak_count;
} waveform;

DEVSYM_TYPE(waveform, w) {
    DEVSYM_ARRAY(w->samples, w->count);
    DEVSYM_ARRAY(w->smoothed, w->count, DEVSYM_SCRATCH);
}

#ifdef __cplusplus
extern "C" {
#endif

/* What the recording is made of on this back end. */
extern const char detector_kind[];

/* Records the kernels without running them, and returns the stream that replays will run in. */
devsym_stream detector_record(void);

/* Queues the recorded kernels. They work on whatever the global "wave" holds when they run. */
void detector_replay(void);

void detector_destroy(void);

#ifdef __cplusplus
}
#endif

#endif
