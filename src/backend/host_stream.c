/* The host back end's streams, each a thread with a queue, and the calls of <devsym/host.h>. */
#include "backend/host_stream.h"

#include "base/locks.h"
#include "base/memory.h"
#include "base/thread.h"

#include <devsym/host.h>
#include <string.h>
#include <utlist.h>

/* Jobs are numbered across all streams, in the order queued. */
typedef struct job {
    struct job *prev, *next;
    uint64_t number;
    void (*run)(const void *);
    max_align_t arguments[];
} job;

typedef struct host_stream {
    struct host_stream *prev, *next;
    job *jobs; /* the first stays here while it runs */
    bool stopping;
    pthread_t thread;
    unsigned fork_depth;
} host_stream;

/* Stands for one stream's jobs (every stream's, if NULL) up to a number. The stream is only
 * compared, never followed, so an event may outlive it. */
typedef struct {
    const host_stream *stream;
    uint64_t last_job;
} milestone;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static host_stream *streams;
static uint64_t jobs_queued;
static _Thread_local bool is_stream_thread;

/* A child of fork has none of the streams' threads, one of which may have held the lock. */
static void forget_streams(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&changed, NULL);
    streams = NULL;
}

__attribute__((constructor(101))) static void watch_forks(void) {
    (void)pthread_atfork(NULL, NULL, forget_streams);
}

bool devsym__host_is_stream_thread(void) {
    return is_stream_thread;
}

static bool is_reached(const milestone *goal) {
    for (const host_stream *stream = streams; stream; stream = stream->next) {
        if ((!goal->stream || goal->stream == stream) && stream->jobs &&
            stream->jobs->number <= goal->last_job) {
            return false;
        }
    }
    return true;
}

static milestone queued_so_far(const host_stream *stream) {
    pthread_mutex_lock(&lock);
    const milestone goal = {stream, jobs_queued};
    pthread_mutex_unlock(&lock);
    return goal;
}

static void wait_for(const void *goal) {
    pthread_mutex_lock(&lock);
    while (!is_reached(goal)) {
        pthread_cond_wait(&changed, &lock);
    }
    pthread_mutex_unlock(&lock);
}

static void *serve(void *argument) {
    host_stream *stream = argument;
    is_stream_thread = true;
    pthread_mutex_lock(&lock);
    while (stream->jobs || !stream->stopping) {
        job *first = stream->jobs;
        if (!first) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        pthread_mutex_unlock(&lock);
        first->run(first->arguments);
        pthread_mutex_lock(&lock);
        stream->jobs = first->next;
        if (stream->jobs) {
            stream->jobs->prev = first->prev;
        }
        free(first);
        pthread_cond_broadcast(&changed);
    }
    DL_DELETE(streams, stream);
    pthread_mutex_unlock(&lock);
    return NULL;
}

devsym_status devsym__host_enqueue(devsym_stream handle, void (*run)(const void *),
                                   const void *arguments, size_t argument_bytes) {
    host_stream *stream = handle;
    if (!stream) {
        run(arguments);
        return DEVSYM_OK;
    }
    if (stream->fork_depth != devsym__fork_depth) {
        return DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                            "the stream belongs to the process that forked this one");
    }
    /* A queue stands in for the device's, so this is no host allocation for the fault hook. */
    job *queued = malloc(sizeof *queued + argument_bytes);
    if (!queued) {
        return DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY, "out of host memory for a stream's queue");
    }
    queued->run = run;
    memcpy(queued->arguments, arguments, argument_bytes);
    pthread_mutex_lock(&lock);
    queued->number = ++jobs_queued;
    DL_APPEND(stream->jobs, queued);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return DEVSYM_OK;
}

devsym_status devsym__host_create_stream(devsym_stream *handle) {
    host_stream *stream = devsym__allocate_zeroed(1, sizeof *stream);
    DEVSYM__TRY(DEVSYM__NEED(stream));
    stream->fork_depth = devsym__fork_depth;
    if (!devsym__thread_start(&stream->thread, serve, stream)) {
        free(stream);
        return DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY, "could not start a thread for a stream");
    }
    pthread_mutex_lock(&lock);
    DL_APPEND(streams, stream);
    pthread_mutex_unlock(&lock);
    *handle = stream;
    return DEVSYM_OK;
}

devsym_status devsym__host_wait_for_stream(devsym_stream stream) {
    return stream ? devsym__host_wait_for_event(&(milestone[]){queued_so_far(stream)}) : DEVSYM_OK;
}

devsym_status devsym__host_wait_for_all_streams(void) {
    return devsym__host_wait_for_event(&(milestone[]){queued_so_far(NULL)});
}

devsym_status devsym__host_create_event(devsym__event *event) {
    *event = devsym__allocate_zeroed(1, sizeof(milestone));
    return *event ? DEVSYM_OK : DEVSYM_ERROR_NO_MEMORY;
}

void devsym__host_destroy_event(devsym__event event) {
    free(event);
}

devsym_status devsym__host_record_event(devsym__event event, devsym_stream stream) {
    *(milestone *)event = stream ? queued_so_far(stream) : (milestone){NULL, 0};
    return DEVSYM_OK;
}

devsym_status devsym__host_order_after_event(devsym_stream stream, devsym__event event) {
    return devsym__host_enqueue(stream, wait_for, event, sizeof(milestone));
}

devsym_status devsym__host_wait_for_event(devsym__event event) {
    wait_for(event);
    return DEVSYM_OK;
}

bool devsym__host_has_happened(devsym__event event) {
    pthread_mutex_lock(&lock);
    const bool reached = is_reached(event);
    pthread_mutex_unlock(&lock);
    return reached;
}

devsym_status devsym_host_stream_create(devsym_stream *stream) {
    const devsym_status status =
        stream ? devsym__host_create_stream(stream) : DEVSYM__REQUIRE(stream);
    return devsym__conclude(status, "host_stream_create", NULL);
}

void devsym_host_stream_destroy(devsym_stream handle) {
    host_stream *stream = handle;
    if (stream && stream->fork_depth == devsym__fork_depth) {
        pthread_mutex_lock(&lock);
        stream->stopping = true;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&lock);
        pthread_join(stream->thread, NULL);
        free(stream);
    }
}

typedef struct {
    void (*kernel)(void *);
    void *argument;
} user_kernel;

static void run_user_kernel(const void *arguments) {
    const user_kernel *launch = arguments;
    launch->kernel(launch->argument);
}

devsym_status devsym_host_stream_launch(devsym_stream stream, void (*kernel)(void *),
                                        void *argument) {
    const user_kernel launch = {kernel, argument};
    const devsym_status status =
        kernel ? devsym__host_enqueue(stream, run_user_kernel, &launch, sizeof launch)
               : DEVSYM__REQUIRE(kernel);
    return devsym__conclude(status, "host_stream_launch", NULL);
}

void devsym_host_stream_synchronize(devsym_stream stream) {
    (void)devsym__host_wait_for_stream(stream);
}
