/* DEVSYM_FLAG_PARALLEL_DESCRIPTIONS changes no result and no error. Each test makes the same calls
 * on the same host memory with and without it, and compares a record of all that they did. */
#include "support/device_memory.h"
#include "support/paths.h"

#ifdef __cplusplus
extern "C" {
#endif
#include "base/thresholds.h"
#ifdef __cplusplus
}
#endif

#include <devsym/snapshot.h>
#include <pthread.h>
#include <stdio.h>

enum {
    VALUE_CAPACITY = 6,
    MAX_STEPS = 16
};

typedef struct vertex {
    struct vertex *children[2];
    int *values;
    int count, extra;
    bool passes_context, reads_context;
} vertex;

static pthread_t calling_thread;
static bool ran_on_a_worker;

/* Not instrumented, because one step has it read through a NULL context on purpose. */
__attribute__((no_sanitize("undefined"), noinline)) static int extra_of(const vertex *context) {
    return *(const volatile int *)&context->extra;
}

DEVSYM_TYPE(vertex, v) {
    if (!pthread_equal(pthread_self(), calling_thread)) {
        __atomic_store_n(&ran_on_a_worker, true, __ATOMIC_RELAXED);
    }
    DEVSYM_ARRAY(v->values, v->count + (v->reads_context ? extra_of(DEVSYM_CONTEXT(vertex)) : 0));
    for (int i = 0; i < 2; i++) {
        if (v->passes_context) {
            DEVSYM_CHILD(vertex, v->children[i], DEVSYM_WITH(v));
        } else {
            DEVSYM_CHILD(vertex, v->children[i]);
        }
    }
}

typedef enum {
    TREE,
    DAG,    /* some leaves point to other leaves */
    CYCLES, /* some leaves point to any vertex */
    CONTEXTS
} graph_kind;

typedef struct {
    char message[512];
    uint64_t payloads, payload_bytes, host_digest, device_digest;
} outcome;

/* Vertex i of a complete binary tree has the children 2i + 1 and 2i + 2. */
static struct {
    vertex *vertices;
    int *values, count;
    outcome outcomes[MAX_STEPS];
    int step;
    bool is_second_run;
} run;

static vertex *vertex_at(int i) {
    return i < run.count ? &run.vertices[i ? 1 + (i * (int64_t)7919) % (run.count - 1) : 0] : NULL;
}

static void build(graph_kind kind) {
    uint64_t random = 1;
    memset(run.vertices, 0, sizeof(vertex) * (size_t)run.count);
    for (int i = 0; i < run.count; i++) {
        vertex *v = vertex_at(i);
        v->values = fill(run.values + (size_t)i * VALUE_CAPACITY, VALUE_CAPACITY, i);
        v->count = 2 + i % 2;
        v->extra = i % 3;
        v->passes_context = kind == CONTEXTS && i % 5 == 0;
        v->reads_context = kind == CONTEXTS && i % 2 == 1;
        v->children[0] = vertex_at(2 * i + 1);
        v->children[1] = vertex_at(2 * i + 2);
        if ((kind == DAG || kind == CYCLES) && !v->children[0] && i % 7 == 0) {
            const int first = kind == DAG ? i + 1 : 0;
            v->children[0] =
                vertex_at(first + (int)(test_random(&random) % (run.count + 1 - first)));
        }
    }
}

static uint64_t digest_of(uint64_t digest, const void *bytes, size_t size_bytes) {
    for (size_t i = 0; i < size_bytes; i++) {
        digest = (digest ^ ((const unsigned char *)bytes)[i]) * 0x100000001B3u;
    }
    return digest;
}

/* A snapshot has all of the device's data, and none of its addresses. */
static uint64_t digest_of_device(void) {
    void *buffer = NULL;
    size_t size_bytes = 0;
    const devsym_status status = devsym_save_buffer(registry, NULL, 0, &buffer, &size_bytes, NULL);
    const uint64_t digest = digest_of(1 + (uint64_t)status, buffer, size_bytes);
    free(buffer);
    return digest;
}

static void record(devsym_status status, devsym_status expected) {
    ck_assert_msg(status == expected, "step %d gave %s (%s)", run.step, devsym_status_name(status),
                  devsym_error_message());
    outcome now;
    (void)snprintf(now.message, sizeof now.message, "%s", status ? devsym_error_message() : "");
    now.payloads = STAT(PAYLOADS);
    now.payload_bytes = STAT(PAYLOAD_BYTES);
    now.host_digest = digest_of(digest_of(1, run.vertices, sizeof(vertex) * (size_t)run.count),
                                run.values, sizeof(int) * VALUE_CAPACITY * (size_t)run.count);
    now.device_digest = digest_of_device();
    REQUIRE(run.step < MAX_STEPS);
    outcome *first = &run.outcomes[run.step++];
    if (!run.is_second_run) {
        *first = now;
    }
    ck_assert_str_eq(now.message, first->message);
    ck_assert_msg(now.payloads == first->payloads && now.payload_bytes == first->payload_bytes &&
                      now.host_digest == first->host_digest &&
                      now.device_digest == first->device_digest,
                  "step %d has another result with parallel descriptions", run.step - 1);
}

static vertex *on_device(int i) {
    return (vertex *)device_address("graph", vertex_at(i));
}

/* Two faults lie in the last level, so that different threads meet them. */
static void refuse_bad_hosts(graph_kind kind) {
    vertex *const early = vertex_at(run.count * 3 / 4), *const late = vertex_at(run.count - 2);
    const vertex good_early = *early, good_late = *late;
    early->values = NULL;
    late->count = -9;
    record(devsym_upload_all(registry), DEVSYM_ERROR_DESCRIPTION);
    *early = good_early;
    record(devsym_upload_all(registry), DEVSYM_ERROR_DESCRIPTION);
    *late = good_late;
    if (kind != CONTEXTS && STAT(PAYLOADS) == 0) {
        late->reads_context = true;
        record(devsym_upload_all(registry), DEVSYM_ERROR_DESCRIPTION);
        *late = good_late;
    }
}

static void follow_kernel_edits(void) {
    const int parent = run.count / 3, leaf = run.count - 1;
    vertex *const left = vertex_at(parent)->children[0];
    SWAP_ON_DEVICE(on_device(parent)->children[0], on_device(parent)->children[1]);
    POKE(on_device(leaf)->count, 1);
    POKE(PEEK(on_device(leaf)->values)[0], -1);
    POKE(on_device(parent + 2)->children[0], NULL);
    record(devsym_download_all(registry), DEVSYM_OK);
    REQUIRE(vertex_at(parent)->children[1] == left && !vertex_at(parent + 2)->children[0]);
    REQUIRE(vertex_at(leaf)->count == 1 && vertex_at(leaf)->values[0] == -1);
    POKE(on_device(leaf - 1)->count, 1000);
    POKE(on_device(run.count * 3 / 4)->count, 2000);
    record(devsym_download_all(registry), DEVSYM_ERROR_DEVICE_DATA);
}

static void make_calls(graph_kind kind, uint32_t flags) {
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.flags = flags;
    options.max_threads = 4;
    reopen_registry(&options);
    run.step = 0;
    build(kind);
    REGISTER_OBJECT("graph", vertex, run.vertices);
    refuse_bad_hosts(kind);
    record(devsym_upload_all(registry), DEVSYM_OK);
    REQUIRE(STAT(THREADS) > 0 || !flags);
    vertex *const last = vertex_at(run.count - 1);
    last->values[1]++;
    record(devsym_upload_all(registry), DEVSYM_OK);
    record(devsym_download_all(registry), DEVSYM_OK);
    refuse_bad_hosts(kind);
    last->count++;
    record(devsym_download_all(registry), DEVSYM_ERROR_SHAPE);
    record(devsym_upload_all(registry), DEVSYM_OK);
    REQUIRE(PEEK(PEEK(on_device(run.count - 1)->values)[1]) == run.count);
    follow_kernel_edits();
    record(devsym_upload_all(registry), DEVSYM_OK);
}

static void compare_runs(graph_kind kind, int count) {
    run.count = count;
    run.vertices = NEW(vertex, count);
    run.values = NEW(int, (size_t)count *VALUE_CAPACITY);
    calling_thread = pthread_self();
    ran_on_a_worker = run.is_second_run = false;
    make_calls(kind, 0);
    REQUIRE(!ran_on_a_worker);
    run.is_second_run = true;
    make_calls(kind, DEVSYM_FLAG_PARALLEL_DESCRIPTIONS);
}

/* A path puts the thresholds back after the test. */
static void compare_on_path(graph_kind kind, transfer_path path) {
    take_path(path);
    devsym__tunable.min_parallel_items = 16;
    compare_runs(kind, 1500);
}

#define PARALLEL_TEST(name, kind)                  \
    TEST(name) {                                   \
        compare_on_path(kind, PATH_PLAIN);         \
    }                                              \
    TEST(name##_behind_guards) {                   \
        compare_on_path(kind, PATH_BEHIND_GUARDS); \
    }

PARALLEL_TEST(parallel_descriptions_change_nothing_in_a_tree, TREE)
PARALLEL_TEST(parallel_descriptions_change_nothing_in_a_dag, DAG)
PARALLEL_TEST(parallel_descriptions_change_nothing_with_cycles, CYCLES)
PARALLEL_TEST(parallel_descriptions_change_nothing_with_contexts, CONTEXTS)

SLOW_TEST(parallel_descriptions_change_nothing_at_the_usual_thresholds) {
    compare_runs(TREE, 60000);
}
