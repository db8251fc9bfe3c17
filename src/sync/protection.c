/* Asks about a few pages one by one, and reads the memory map for many. */
#include "sync/protection.h"

typedef struct {
    const devsym__space *spaces;
    size_t count;
    /* The next block. */
    size_t number, block;
} cursor;

static inline bool next_written(cursor *at, devsym__range *range) {
    for (; at->number < at->count; at->number++, at->block = 0) {
        const devsym__graph *graph = at->spaces[at->number].graph;
        while (at->block < devsym__block_count(graph)) {
            const devsym__block *block = devsym__block_at(graph, at->block++);
            if ((block->flags & DEVSYM__BLOCK_WRITTEN) &&
                !devsym__is_other_root(graph, at->block - 1)) {
                *range = (devsym__range){block->host, block->size_bytes};
                return true;
            }
        }
    }
    return false;
}

static devsym__range pages_of(devsym__range range) {
    const uint64_t page_bytes = devsym__page_bytes(), start = range.start & -page_bytes;
    return (devsym__range){start, devsym__align(devsym__end_of(range), page_bytes) - start};
}

/* Stops, and leaves the set empty, once the pages may be more than `max_bytes`. */
static devsym_status list_pages(cursor at, uint64_t max_bytes, devsym__ranges *pages) {
    uint64_t size_bytes = 0;
    for (devsym__range range, last = {0, 0}; next_written(&at, &range);) {
        if (devsym__fits(range.start - last.start, range.size_bytes, last.size_bytes)) {
            continue;
        }
        last = pages_of(range);
        size_bytes += last.size_bytes;
        if (size_bytes > max_bytes) {
            pages->count = 0;
            return DEVSYM_OK;
        }
        DEVSYM__TRY(DEVSYM__PUSH(pages, last));
    }
    return devsym__join_ranges(pages, 0);
}

static devsym_status probe_pages(devsym__protection *protection, const devsym__ranges *pages) {
    const uint64_t page_bytes = devsym__page_bytes();
    const uint64_t step =
        (devsym__total_bytes(pages) / page_bytes - 1) / DEVSYM__MAX_REPROBED_PAGES + 1;
    for (size_t i = 0, number = 0; i < pages->count; i++) {
        for (uint64_t page = pages->items[i].start; page < devsym__end_of(pages->items[i]);
             page += page_bytes) {
            const bool is_writable = devsym__is_writable(page);
            DEVSYM__TRY(number++ % step
                            ? DEVSYM_OK
                            : devsym__index_add(&protection->samples, page, is_writable));
            DEVSYM__TRY(is_writable ? DEVSYM_OK
                                    : devsym__append_range(&protection->unwritable,
                                                           (devsym__range){page, page_bytes}, 0));
        }
    }
    return DEVSYM_OK;
}

/* `protection->unwritable` has all of the process's. */
static devsym_status consult_map(devsym__protection *protection, cursor at) {
    const devsym__ranges *unwritable = &protection->unwritable;
    devsym__range range, gap = {0, 0}; /* writable memory, which neighbours mostly lie in too */
    uint64_t total_bytes = 0;
    for (cursor counter = at; next_written(&counter, &range);) {
        total_bytes += range.size_bytes;
    }
    bool is_affected = false;
    for (uint64_t next_sample = 0; next_written(&at, &range); next_sample -= range.size_bytes) {
        for (; next_sample < range.size_bytes;
             next_sample += total_bytes / DEVSYM__MAX_REPROBED_PAGES + 1) {
            const uint64_t sample = range.start + next_sample;
            DEVSYM__TRY(devsym__index_add(&protection->samples, sample,
                                          !devsym__ranges_meet(unwritable, sample, 1)));
        }
        if (devsym__fits(range.start - gap.start, range.size_bytes, gap.size_bytes)) {
            continue;
        }
        const size_t rank = DEVSYM__RANK(unwritable, range.start);
        gap.start = rank ? devsym__end_of(unwritable->items[rank - 1]) : 0;
        gap.size_bytes =
            (rank < unwritable->count ? unwritable->items[rank].start : DEVSYM__NO_HOST) -
            gap.start;
        is_affected |= devsym__ranges_meet(unwritable, range.start, range.size_bytes);
    }
    protection->unwritable.count = is_affected ? unwritable->count : 0;
    return DEVSYM_OK;
}

static devsym_status find(devsym__protection *protection, cursor at, devsym__ranges *pages) {
    DEVSYM__TRY(list_pages(at, DEVSYM__MAX_PROBED_PAGES * devsym__page_bytes(), pages));
    if (pages->count == 0) {
        const devsym_status status =
            devsym__list_mapped(DEVSYM__MAPPED_UNWRITABLE, &protection->unwritable);
        if (status != DEVSYM_ERROR_IO) {
            return status == DEVSYM_OK ? consult_map(protection, at) : status;
        }
        /* Downloads must work where /proc is not mounted. */
        DEVSYM__TRY(list_pages(at, UINT64_MAX, pages));
    }
    return probe_pages(protection, pages);
}

devsym_status devsym__find_protection(devsym__protection *protection, const devsym__space *spaces,
                                      size_t count) {
    devsym__ranges pages = {0};
    const devsym_status status = find(protection, (cursor){spaces, count, 0, 0}, &pages);
    free(pages.items);
    return status;
}

bool devsym__protection_holds(const devsym__protection *protection) {
    for (size_t i = 0; i < protection->samples.count; i++) {
        const devsym__pair sample = protection->samples.items[i];
        if (devsym__is_writable(sample.key) != sample.value) {
            return false;
        }
    }
    return true;
}

void devsym__protection_destroy(devsym__protection *protection) {
    free(protection->unwritable.items);
    free(protection->samples.items);
    *protection = (devsym__protection){0};
}

devsym_status devsym__is_range_writable(devsym__range host, bool *is_writable) {
    const devsym__range pages = pages_of(host);
    if (pages.size_bytes > DEVSYM__MAX_PROBED_PAGES * devsym__page_bytes()) {
        devsym__ranges unwritable = {0};
        const devsym_status status = devsym__list_mapped(DEVSYM__MAPPED_UNWRITABLE, &unwritable);
        *is_writable = !devsym__ranges_meet(&unwritable, host.start, host.size_bytes);
        free(unwritable.items);
        if (status != DEVSYM_ERROR_IO) {
            return status;
        }
    }
    *is_writable = true;
    for (uint64_t page = pages.start; *is_writable && page < devsym__end_of(pages);
         page += devsym__page_bytes()) {
        *is_writable = devsym__is_writable(page);
    }
    return DEVSYM_OK;
}
