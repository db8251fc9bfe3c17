#include "support/gated_stream.h"

#include <devsym/host.h>
#include <time.h>

enum {
    MAX_PENDING_JOBS = 64,
    DELAY_MS = 30,
    HEAD_START_MS = 15
};

typedef enum {
    JOB_GATE,
    JOB_DELAY,
    JOB_ADD,
    JOB_SET_COUNT,
    JOB_SET_DATA,
    JOB_CHECKSUM
} job_kind;

typedef struct {
    job_kind kind;
    struct gate_state *state;
    stream_words *words;
    uint64_t value;
    uint64_t checksum;
} job;

/* Host memory that kernels can reach. */
struct gate_state {
    int is_open, gave_up;
    size_t job_count;
    job jobs[MAX_PENDING_JOBS];
};

DEVSYM_FUNCTION uint64_t checksum_term(uint32_t word, int index) {
    return ((uint64_t)word + 1) * (2 * (uint64_t)index + 1);
}

static uint32_t seeded_word(uint32_t seed, int index) {
    return seed + 0x9E3779B1u * (uint32_t)index;
}

void fill_stream_words(const stream_words *words, uint32_t seed) {
    for (int i = 0; i < words->count; i++) {
        words->data[i] = seeded_word(seed, i);
    }
}

stream_words new_stream_words(int count, uint32_t seed) {
    const stream_words words = {NEW(uint32_t, count), count};
    fill_stream_words(&words, seed);
    return words;
}

uint64_t stream_words_checksum(const stream_words *words) {
    uint64_t sum = 0;
    for (int i = 0; i < words->count; i++) {
        sum += checksum_term(words->data[i], i);
    }
    return sum;
}

uint64_t seed_checksum(int count, uint32_t seed) {
    uint64_t sum = 0;
    for (int i = 0; i < count; i++) {
        sum += checksum_term(seeded_word(seed, i), i);
    }
    return sum;
}

static void sleep_ms(long milliseconds) {
    const struct timespec duration = {0, milliseconds * 1000000};
    nanosleep(&duration, NULL);
}

/* One thread's share of a job on an array. Returns its share of the checksum. */
DEVSYM_FUNCTION uint64_t work_on_words(const job *work, int thread, int thread_count) {
    const stream_words words = *work->words;
    uint64_t sum = 0;
    if (work->kind == JOB_ADD || work->kind == JOB_CHECKSUM) {
        for (int i = thread; i < words.count; i += thread_count) {
            if (work->kind == JOB_ADD) {
                words.data[i] += (uint32_t)work->value;
            }
            sum += checksum_term(words.data[i], i);
        }
    } else if (thread == 0 && work->kind == JOB_SET_COUNT) {
        work->words->count = (int)work->value;
    } else if (thread == 0) {
        work->words->data = (uint32_t *)(uintptr_t)work->value;
    }
    return sum;
}

#ifdef __CUDACC__
static const uint64_t patience_ms = 2000;

static __device__ uint64_t now_ms(void) {
    uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds / 1000000;
}

static __global__ void run_job(const job work, uint64_t *checksum) {
    __shared__ unsigned long long sum;
    if (work.words) {
        if (threadIdx.x == 0) {
            sum = 0;
        }
        __syncthreads();
        atomicAdd(&sum, (unsigned long long)work_on_words(&work, threadIdx.x, blockDim.x));
        __syncthreads();
        if (threadIdx.x == 0) {
            *checksum = sum;
        }
        return;
    }
    volatile gate_state *state = work.state;
    const uint64_t end_ms = now_ms() + work.value;
    while (now_ms() < end_ms && !(work.kind == JOB_GATE && state->is_open)) {
        __nanosleep(10000);
    }
    if (work.kind == JOB_GATE && !state->is_open) {
        state->gave_up = 1;
        __threadfence_system();
    }
}

static void launch(devsym_stream stream, job *work) {
    run_job<<<1, work->words ? 512 : 1, 0, (cudaStream_t)stream>>>(*work, &work->checksum);
    REQUIRE(cudaGetLastError() == cudaSuccess);
}

static void *allocate_reachable(size_t size_bytes) {
    void *memory = NULL;
    REQUIRE(cudaHostAlloc(&memory, size_bytes, cudaHostAllocMapped) == cudaSuccess);
    memset(memory, 0, size_bytes);
    return memory;
}

static void free_reachable(void *memory) {
    REQUIRE(cudaFreeHost(memory) == cudaSuccess);
}

stream_words *device_words_at(stream_words *global) {
    void *address = NULL;
    REQUIRE(cudaGetSymbolAddress(&address, (const void *)global) == cudaSuccess);
    return (stream_words *)address;
}
#else
/* Sanitizers on a busy machine are slow, and waiting costs nothing while tests pass. */
static const uint64_t patience_ms = 15000;

/* The atomics are relaxed, so that the gate hides no race from ThreadSanitizer. */
static void run_job(void *argument) {
    job *work = argument;
    if (work->words) {
        work->checksum = work_on_words(work, 0, 1);
    } else if (work->kind == JOB_DELAY) {
        sleep_ms((long)work->value);
    } else {
        for (uint64_t ms = 0; !__atomic_load_n(&work->state->is_open, __ATOMIC_RELAXED); ms++) {
            if (ms == work->value) {
                __atomic_store_n(&work->state->gave_up, 1, __ATOMIC_RELAXED);
                return;
            }
            sleep_ms(1);
        }
    }
}

static void launch(devsym_stream stream, job *work) {
    OK(devsym_host_stream_launch(stream, run_job, work));
}

static void *allocate_reachable(size_t size_bytes) {
    void *memory = calloc(1, size_bytes);
    REQUIRE(memory);
    return memory;
}

static void free_reachable(void *memory) {
    free(memory);
}

stream_words *device_words_at(stream_words *global) {
    return global;
}
#endif

static job *queue(gated_stream gated, job_kind kind, stream_words *words, uint64_t value) {
    const job work = {kind, gated.state, words, value, 0};
    job *kept = &gated.state->jobs[gated.state->job_count++ % MAX_PENDING_JOBS];
    *kept = work;
    launch(gated.stream, kept);
    return kept;
}

static gated_stream add_gate(devsym_stream stream) {
    const gated_stream gated = {stream,
                                (struct gate_state *)allocate_reachable(sizeof(struct gate_state))};
    /* A kernel's first launch loads it, which may wait for other kernels. */
    queue(gated, JOB_DELAY, NULL, 0);
    test_stream_synchronize(stream);
    return gated;
}

gated_stream gated_stream_create(void) {
    return add_gate(test_stream_create());
}

gated_stream gated_default_stream(void) {
    return add_gate(NULL);
}

void gated_stream_destroy(gated_stream gated) {
    test_stream_synchronize(gated.stream);
    if (gated.stream) {
        test_stream_destroy(gated.stream);
    }
    free_reachable(gated.state);
}

void shut_gate(gated_stream gated) {
    test_stream_synchronize(gated.stream);
    __atomic_store_n(&gated.state->is_open, 0, __ATOMIC_RELAXED);
    queue(gated, JOB_GATE, NULL, patience_ms);
}

void open_gate(gated_stream gated) {
    sleep_ms(HEAD_START_MS);
    const int gave_up = __atomic_load_n(&gated.state->gave_up, __ATOMIC_RELAXED);
    __atomic_store_n(&gated.state->is_open, 1, __ATOMIC_RELAXED);
    ck_assert_msg(!gave_up, "a call waited for a stream's earlier work");
}

void queue_delay(gated_stream gated) {
    queue(gated, JOB_DELAY, NULL, DELAY_MS);
}

void queue_add(gated_stream gated, stream_words *words, uint32_t amount) {
    queue(gated, JOB_ADD, words, amount);
}

void queue_set_count(gated_stream gated, stream_words *words, int count) {
    queue(gated, JOB_SET_COUNT, words, (uint64_t)count);
}

void queue_set_data(gated_stream gated, stream_words *words, uintptr_t address) {
    queue(gated, JOB_SET_DATA, words, address);
}

const uint64_t *queue_checksum(gated_stream gated, stream_words *words) {
    return &queue(gated, JOB_CHECKSUM, words, 0)->checksum;
}

uint64_t device_checksum(gated_stream gated, stream_words *words) {
    const uint64_t *checksum = queue_checksum(gated, words);
    test_stream_synchronize(gated.stream);
    return *checksum;
}
