/* Streams windows of an image through staging, a chunk at a time, so that the host's work on one
 * chunk overlaps the device's on others. Host memory use does not grow with the image. */
#ifndef DEVSYM_TRANSPORT_PIPE_H
#define DEVSYM_TRANSPORT_PIPE_H

#include "transport/batch.h"

/* Where an image's bytes are on the device, and the stream that reaches them. */
typedef struct {
    const devsym__segments *segments;
    devsym_stream stream;
    /* Parts of the image that a download finds in host memory already, sorted. May be NULL. */
    const devsym__segments *on_host;
} devsym__route;

/* Fills or drains the image's bytes from `start` to `end`, which are at `bytes`. Chunks come on
 * the calling thread, and in order but for those on the host. An error ends the transfer. */
typedef devsym_status (*devsym__chunk_handler)(void *argument, char *bytes, uint64_t start,
                                               uint64_t end);

/* `windows` is a joined set of offsets. Bytes in no segment do not move. The stream
 * is idle on return, also after a failure. */
devsym_status devsym__pipe(devsym__transport *transport, devsym__way way, devsym__route route,
                           const devsym__ranges *windows, devsym__chunk_handler handle,
                           void *argument);

/* The same for an image that is whole in host memory, at `image`. */
devsym_status devsym__pipe_image(devsym__transport *transport, devsym__way way, devsym__route route,
                                 const devsym__ranges *windows, void *image);

#endif
