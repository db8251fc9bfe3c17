/* Every size and count at which the library changes how it does something. None of them changes a
 * result. They were tuned on H100 and H200 hosts with `make bench`. */
#ifndef DEVSYM_BASE_THRESHOLDS_H
#define DEVSYM_BASE_THRESHOLDS_H

#include <stddef.h>
#include <stdint.h>

#define DEVSYM__KIB ((uint64_t)1 << 10)
#define DEVSYM__MIB ((uint64_t)1 << 20)

/* Tests lower these, to reach every path with small data. The variable is not exported. */
extern struct devsym__tunable {
    /* A larger host mirror holds only what descriptions read. 32 MiB. */
    uint64_t max_whole_mirror_bytes;
    /* Ranges that lie closer than this move as one, because a device call costs more. 64 KiB. */
    uint64_t max_bridged_gap_bytes;
    /* A loop over this many items is split among the workers. 16384. */
    size_t min_parallel_items;
    /* How many statements a call checks if its cost must not grow with the graph. 128. */
    size_t max_quick_check_entries;
} devsym__tunable;

/* ---- Host memory ---------------------------------------------------------------------------- */

/* An allocation of this size asks for huge pages. */
#define DEVSYM__MIN_HUGE_ALLOCATION_BYTES (512 * DEVSYM__KIB)
#define DEVSYM__HUGE_PAGE_BYTES (2 * DEVSYM__MIB)
/* From this size on, realloc moves pages and copies nothing. */
#define DEVSYM__REMAPPED_BYTES (32 * DEVSYM__MIB)
/* Room that is only expected to fill is mapped ahead up to this size, which is above the last. */
#define DEVSYM__MAX_MAPPED_AHEAD_BYTES (128 * DEVSYM__MIB)
/* Freed allocations from this size on are kept for reuse, up to this size in all. */
#define DEVSYM__MIN_SPARE_HOST_BYTES (4 * DEVSYM__KIB)
#define DEVSYM__MAX_SPARE_HOST_BYTES (64 * DEVSYM__MIB)
/* A pass's temporary array is kept only up to this size, so that little stays between calls. */
#define DEVSYM__MAX_SPARE_TEMPORARY_BYTES (4 * DEVSYM__MIB)

/* ---- Tapes ---------------------------------------------------------------------------------- */

/* Searches this short compare every item, and build no table. */
#define DEVSYM__MAX_LINEAR_SEARCH 8

/* A search of this many items, with a hint that has failed, guesses where its key lies. */
#define DEVSYM__MIN_GUESSED_ITEMS 64

/* A range runs the descriptions of a whole visit, so visits are short unless they are strips. */
#define DEVSYM__MAX_VISIT_OBJECTS 64
#define DEVSYM__MAX_STRIP_OBJECTS 2048
#define DEVSYM__MIN_STRIP_OBJECTS 4

/* A worker of a trace records about this many objects before its entries join the tape. */
#define DEVSYM__PIECE_OBJECTS ((size_t)4096)

/* A view at most this far before the field that led to its object is first sought in that parent.
 */
#define DEVSYM__MAX_BACK_LINK_BYTES (4 * DEVSYM__KIB)

/* Traces and replays prefetch the objects of the visit this far ahead. */
#define DEVSYM__VISITS_AHEAD 16

/* If at most this many visits can read beyond their objects, a range runs them all, which is
 * quicker than finding those that can read it. */
#define DEVSYM__MAX_CONSTANT_READERS 16

/* ---- Device memory -------------------------------------------------------------------------- */

/* A block this large is a payload of its own, so that it can die, or be reused, on its own. */
#define DEVSYM__MIN_LONE_BLOCK_BYTES (64 * DEVSYM__KIB)

/* A payload this large is allocated alone, so that its memory goes back when it does. */
#define DEVSYM__MIN_LONE_PAYLOAD_BYTES (16 * DEVSYM__MIB)

/* A struct outlives its arrays, so it shares an allocation only with this much of them. */
#define DEVSYM__MAX_BYTES_BESIDE_STRUCTS (1536 * DEVSYM__KIB)

/* The size of a registry's first slab. The driver serves it from a page that it has mapped. */
#define DEVSYM__FIRST_SLAB_BYTES (256 * DEVSYM__KIB)
/* Smaller payloads share allocations of about this size. */
#define DEVSYM__MAX_PACKED_BYTES (64 * DEVSYM__MIB)

/* Empty slabs up to this size in all are kept for later uploads. */
#define DEVSYM__MAX_SPARE_SLAB_BYTES (64 * DEVSYM__MIB)
/* Smaller slabs are rounded up by at most a quarter once a registry makes asynchronous calls. */
#define DEVSYM__MAX_ROUNDED_SLAB_BYTES (256 * DEVSYM__MIB)

/* ---- Copies --------------------------------------------------------------------------------- */

/* An image is filled in slices of this size, whose pointers are patched while they are in cache. */
#define DEVSYM__SLICE_BYTES (64 * DEVSYM__KIB)

/* Below this, waking threads costs more than they save. */
#define DEVSYM__MIN_THREADED_BYTES (512 * DEVSYM__KIB)
#define DEVSYM__BYTES_PER_THREAD (128 * DEVSYM__KIB)
#define DEVSYM__MIN_TASK_BYTES (32 * DEVSYM__KIB)
/* Starting threads takes about as long as copying this much with one. */
#define DEVSYM__MIN_THREAD_START_BYTES (4 * DEVSYM__MIB)
/* More threads than this no longer fill staging any faster. */
#define DEVSYM__MAX_DEFAULT_THREADS 12
/* A worker waits this long for the next job before it sleeps. */
#define DEVSYM__WORKER_SPIN_NS 1000000

/* A transfer this large would only flush the CPU's cache, so it writes past it. */
#define DEVSYM__MIN_UNCACHED_BYTES (8 * DEVSYM__MIB)
/* A shorter copy does not, since it would leave cache lines half written. */
#define DEVSYM__MIN_STREAMED_BYTES DEVSYM__KIB
/* Pinned memory of this size is worth a copy of its own, past staging. */
#define DEVSYM__MIN_DIRECT_BYTES (256 * DEVSYM__KIB)
/* From this size on, a copy of its own is as fast as the move kernel. */
#define DEVSYM__MIN_LONE_COPY_BYTES DEVSYM__MIB
/* Two of the smallest chunks hold a mebibyte with its structs. */
#define DEVSYM__MIN_CHUNK_BYTES (544 * DEVSYM__KIB)
#define DEVSYM__MAX_CHUNK_BYTES (4 * DEVSYM__MIB)
/* Staging's size before and after it is first pinned. malloc serves the former from its heap. */
#define DEVSYM__PAGEABLE_STAGING_BYTES (120 * DEVSYM__KIB)
#define DEVSYM__FIRST_STAGING_BYTES (1280 * DEVSYM__KIB)
/* Pinning takes a millisecond or two, which pageable copies have lost after this many bytes. */
#define DEVSYM__MIN_PINNING_DEBT_BYTES (16 * DEVSYM__MIB)
/* Each copy into pageable memory waits for the device, which counts as this many bytes. */
#define DEVSYM__PAGEABLE_DOWNLOAD_BYTES (192 * DEVSYM__KIB)
/* And each copy that the move kernel would save, if staging were pinned, as this many. */
#define DEVSYM__BATCHED_COPY_BYTES (6 * DEVSYM__KIB)
/* Bytes that pass through the pageable buffer are copied twice, and count this many times. */
#define DEVSYM__PAGEABLE_STAGING_WEIGHT 3
/* The driver copies pageable memory up to this size into its submission, so it suits a batch. */
#define DEVSYM__MAX_PAGEABLE_BATCHED_BYTES (64 * DEVSYM__KIB)

/* Loading code waits for running kernels, so no transfer loads the library's kernels just because
 * it was repeated. They are loaded for this many globals, or a blocking call's segments. */
#define DEVSYM__MIN_KERNEL_GLOBALS 32
#define DEVSYM__MIN_KERNEL_SEGMENTS 2048
/* Pinning a byte takes as long as passing about this many more through a small buffer. */
#define DEVSYM__PINNING_COST 8

/* ---- Downloads ------------------------------------------------------------------------------ */

/* After this many interruptions, fetching everything is quicker. */
#define DEVSYM__MAX_INTERRUPTIONS 8
/* An asynchronous download leaves inputs of this size out of its capture. */
#define DEVSYM__MIN_UNCAPTURED_BYTES DEVSYM__MIB
/* Finding out whether a page can be written takes as long as this many items of other loops. */
#define DEVSYM__PROBE_WEIGHT 16

#endif
