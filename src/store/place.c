/* Packs payloads into blocks of device memory. */
#include "store/isolate.h"

/* A payload this large is allocated alone, so that its memory goes back when it does. */
#define ALONE_BYTES (16 * DEVSYM__MIB)
#define BLOCK_BYTES (64 * DEVSYM__MIB)

enum {
    LARGE_BYTES = 1024,
    LARGE_ALIGNMENT = 256,
    VECTOR_BYTES = 16
};

/* Aligns generously where the elements allow: a range that starts in mid-element cannot move. */
static uint64_t next_offset(const devsym__payload *payload, uint64_t offset, uint64_t *alignment) {
    const uint64_t phase = payload->host & (payload->alignment - 1u);
    const uint64_t preferred = phase != 0                            ? 1
                               : payload->size_bytes >= LARGE_BYTES  ? LARGE_ALIGNMENT
                               : payload->size_bytes >= VECTOR_BYTES ? VECTOR_BYTES
                                                                     : 1;
    *alignment = devsym__max(payload->alignment, preferred);
    return devsym__align_like(offset, phase, *alignment);
}

/* Neighbouring payloads, those that are placed already aside, that lie in one piece. */
typedef struct {
    size_t begin, end;
    uint64_t size_bytes, alignment;
    uint64_t address;
    uint64_t padding_bytes; /* before `address`; the first payload will own it */
} run;

/* Gives the payloads their leads, from `begin` on until the run is large enough. */
static run measure_run(devsym__payload *payloads, size_t begin, size_t end) {
    run self = {.begin = begin, .end = begin, .alignment = VECTOR_BYTES};
    for (bool is_alone = false; self.end < end && self.size_bytes < BLOCK_BYTES && !is_alone;
         self.end++) {
        devsym__payload *payload = &payloads[self.end];
        if (payload->device) {
            continue;
        }
        is_alone = payload->size_bytes >= ALONE_BYTES;
        if (is_alone && self.size_bytes > 0) {
            break;
        }
        uint64_t alignment;
        const uint64_t offset = next_offset(payload, self.size_bytes, &alignment);
        payload->lead_bytes = (uint16_t)(offset - self.size_bytes);
        self.alignment = devsym__max(self.alignment, alignment);
        self.size_bytes = offset + payload->size_bytes + payload->tail_bytes;
    }
    return self;
}

static void settle_run(devsym__payload *payloads, run self) {
    for (size_t i = self.begin; self.address && i < self.end; i++) {
        devsym__payload *payload = &payloads[i];
        if (!payload->device) {
            payload->device = self.address + payload->lead_bytes;
            payload->lead_bytes += (uint16_t)self.padding_bytes;
            payload->flags |= DEVSYM__PAYLOAD_OWNS_MEMORY;
            self.address = payload->device + payload->size_bytes + payload->tail_bytes;
            self.padding_bytes = 0;
        }
    }
}

typedef struct {
    devsym__payload *payloads;
    run runs[DEVSYM__MOST_SHARES]; /* the first of each share, which is mostly all of it */
} placer;

static void measure_share(void *argument, devsym__share share) {
    placer *self = argument;
    self->runs[share.number] = measure_run(self->payloads, share.begin, share.end);
}

static void settle_share(void *argument, devsym__share share) {
    placer *self = argument;
    settle_run(self->payloads, self->runs[share.number]);
}

/* Allocates one block for runs from `*next` on, and advances `*next`. */
static devsym_status allocate_block(devsym__store *store, run *runs, size_t count, size_t *next) {
    uint64_t size_bytes = 0, alignment = 1, address = 0;
    size_t end = *next;
    for (; end < count && size_bytes < BLOCK_BYTES; end++) {
        if (runs[end].size_bytes > 0) {
            runs[end].padding_bytes = devsym__align(size_bytes, runs[end].alignment) - size_bytes;
            size_bytes += runs[end].padding_bytes + runs[end].size_bytes;
            alignment = devsym__max(alignment, runs[end].alignment);
        }
    }
    if (size_bytes > 0) {
        DEVSYM__TRY(devsym__slabs_take(&store->slabs, size_bytes, alignment, &address));
    }
    for (; *next < end; ++*next) {
        runs[*next].address = address + runs[*next].padding_bytes;
        address = runs[*next].address + runs[*next].size_bytes;
    }
    return DEVSYM_OK;
}

static devsym_status pack(devsym__store *store, devsym__payload *payloads, size_t count) {
    placer self;
    self.payloads = payloads;
    const size_t shares = devsym__share_count(count);
    devsym_status status = DEVSYM_OK;
    devsym__for_shares(store->workers, count, measure_share, &self);
    for (size_t next = 0; next < shares && status == DEVSYM_OK;) {
        status = allocate_block(store, self.runs, shares, &next);
    }
    devsym__for_shares(store->workers, count, settle_share, &self);
    for (size_t i = 0; i < shares; i++) {
        const size_t end = devsym__share_of(count, i).end;
        for (run rest = self.runs[i]; rest.end < end && status == DEVSYM_OK;) {
            rest = measure_run(payloads, rest.end, end);
            status = allocate_block(store, &rest, 1, &(size_t){0});
            settle_run(payloads, rest);
        }
    }
    return status;
}

devsym_status devsym__place_payloads(devsym__store *store, devsym__payload *payloads,
                                     size_t count) {
    const devsym_status status = store->placement == DEVSYM__PLACE_PACKED
                                     ? pack(store, payloads, count)
                                     : devsym__isolate_payloads(store, payloads, count);
    for (size_t i = 0; status != DEVSYM_OK && i < count; i++) {
        devsym__unplace_payload(store, &payloads[i]);
    }
    return status;
}
