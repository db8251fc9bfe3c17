/* One kernel over three globals, fed once by devsym and once by the loop that devsym replaces. */
#include "distance.h"
#include "sample.h"

#include <string.h>
#include <time.h>

DEVSYM_GLOBAL(line_list, words);
DEVSYM_GLOBAL(phrase, query);
DEVSYM_GLOBAL(distance_list, distances);

DEVSYM_KERNEL(measure, size_t i) {
    distances.values[i] = edit_distance(words.lines[i], query.text);
}

#ifdef __CUDACC__
#define CUDA(call)                                                         \
    do {                                                                   \
        const cudaError_t error = (call);                                  \
        if (error != cudaSuccess) {                                        \
            fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)); \
            exit(EXIT_FAILURE);                                            \
        }                                                                  \
    } while (0)
#define DEVICE_MALLOC(pointer, bytes) CUDA(cudaMalloc(&(pointer), bytes))
#define DEVICE_FREE(pointer) CUDA(cudaFree(pointer))
#define COPY_UP(to, from, bytes) CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyHostToDevice))
#define COPY_DOWN(to, from, bytes) CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost))
#define COPY_TO_GLOBAL(global, value) CUDA(cudaMemcpyToSymbol(global, &(value), sizeof(value)))
#define WAIT_FOR_DEVICE() CUDA(cudaDeviceSynchronize())
#define USES_GPU true
#else
#define DEVICE_MALLOC(pointer, bytes) ((pointer) = allocate(bytes, 1))
#define DEVICE_FREE(pointer) free(pointer)
#define COPY_UP(to, from, bytes) memcpy(to, from, bytes)
#define COPY_DOWN(to, from, bytes) memcpy(to, from, bytes)
#define COPY_TO_GLOBAL(global, value) ((global) = (value))
#define WAIT_FOR_DEVICE() ((void)0)
#define USES_GPU false
#endif

/* The time once the device is idle, so that no kernel's time is charged to a transfer. */
static double now_ms(void) {
    WAIT_FOR_DEVICE();
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

transfer_times search_with_devsym(line_list *list, phrase *wanted, distance_list *result) {
    transfer_times times;
    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    CHECK(devsym_register(registry, "words", DEVSYM_TYPE_OF(line_list), list));
    CHECK(devsym_register(registry, "query", DEVSYM_TYPE_OF(phrase), wanted));
    CHECK(devsym_register(registry, "distances", DEVSYM_TYPE_OF(distance_list), result));

    double start_ms = now_ms();
    CHECK(devsym_upload_all(registry));
    times.upload_ms = now_ms() - start_ms;

    DEVSYM_LAUNCH(measure, list->count);

    start_ms = now_ms();
    CHECK(devsym_download(registry, "distances"));
    times.download_ms = now_ms() - start_ms;

    CHECK(devsym_close(registry));
    return times;
}

static char *upload_string(const char *text) {
    const size_t size_bytes = strlen(text) + 1;
    char *device_text;
    DEVICE_MALLOC(device_text, size_bytes);
    COPY_UP(device_text, text, size_bytes);
    return device_text;
}

transfer_times search_by_hand(const line_list *list, const phrase *wanted, distance_list *result) {
    transfer_times times;
    const int count = list->count;

    double start_ms = now_ms();
    char **device_lines = (char **)allocate(count, sizeof(char *));
    for (int i = 0; i < count; i++) {
        device_lines[i] = upload_string(list->lines[i]);
    }
    line_list device_list = {NULL, count};
    DEVICE_MALLOC(device_list.lines, count * sizeof(char *));
    COPY_UP(device_list.lines, device_lines, count * sizeof(char *));
    COPY_TO_GLOBAL(words, device_list);

    char *device_text = upload_string(wanted->text);
    const phrase device_phrase = {device_text};
    COPY_TO_GLOBAL(query, device_phrase);

    distance_list device_result = {NULL, count};
    DEVICE_MALLOC(device_result.values, count * sizeof(int));
    COPY_TO_GLOBAL(distances, device_result);
    times.upload_ms = now_ms() - start_ms;

    DEVSYM_LAUNCH(measure, count);

    start_ms = now_ms();
    COPY_DOWN(result->values, device_result.values, count * sizeof(int));
    times.download_ms = now_ms() - start_ms;

    for (int i = 0; i < count; i++) {
        DEVICE_FREE(device_lines[i]);
    }
    DEVICE_FREE(device_list.lines);
    DEVICE_FREE(device_text);
    DEVICE_FREE(device_result.values);
    free(device_lines);
    return times;
}

void search_on_cpu(const line_list *list, const phrase *wanted, distance_list *result) {
    for (int i = 0; i < list->count; i++) {
        result->values[i] = edit_distance(list->lines[i], wanted->text);
    }
}

bool search_uses_gpu(void) {
    return USES_GPU;
}
