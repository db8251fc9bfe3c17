/* The host back end's streams and events. */
#ifndef DEVSYM_BACKEND_HOST_STREAM_H
#define DEVSYM_BACKEND_HOST_STREAM_H

#include "backend/backend.h"

/* Queues run(copy of `arguments`); in the NULL stream, runs it at once. */
devsym_status devsym__host_enqueue(devsym_stream stream, void (*run)(const void *),
                                   const void *arguments, size_t argument_bytes);

bool devsym__host_is_stream_thread(void);

devsym_status devsym__host_create_stream(devsym_stream *stream);
devsym_status devsym__host_wait_for_stream(devsym_stream stream);
devsym_status devsym__host_wait_for_all_streams(void);

devsym_status devsym__host_create_event(devsym__event *event);
void devsym__host_destroy_event(devsym__event event);
devsym_status devsym__host_record_event(devsym__event event, devsym_stream stream);
devsym_status devsym__host_order_after_event(devsym_stream stream, devsym__event event);
devsym_status devsym__host_wait_for_event(devsym__event event);
bool devsym__host_has_happened(devsym__event event);

#endif
