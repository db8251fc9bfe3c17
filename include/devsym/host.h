/* Streams for the host back end. Each is a thread that runs its work in order, like a CUDA stream
 * made with cudaStreamNonBlocking. The default stream, NULL, runs work at once in the caller. */
#ifndef DEVSYM_HOST_H
#define DEVSYM_HOST_H

#include <devsym/devsym.h>

#ifdef __cplusplus
extern "C" {
#endif

DEVSYM_API devsym_status devsym_host_stream_create(devsym_stream *stream);

/* Finishes the stream's work first. NULL is allowed. */
DEVSYM_API void devsym_host_stream_destroy(devsym_stream stream);

/* Queues `kernel(argument)` and returns. The caller keeps `argument` alive until it has run. A
 * kernel must not call devsym. */
DEVSYM_API devsym_status devsym_host_stream_launch(devsym_stream stream, void (*kernel)(void *),
                                                   void *argument);

/* Blocks until the work queued so far has run. Downloads still need devsym_wait. */
DEVSYM_API void devsym_host_stream_synchronize(devsym_stream stream);

#ifdef __cplusplus
}
#endif

#endif
