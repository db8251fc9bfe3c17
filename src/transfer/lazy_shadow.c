/* A shadow that fetches only what descriptions read. A description is plain C, so the only witness
 * of its reads is the page table: a page that was never fetched, and is mapped now, was read. */
#include "transfer/shadow.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BLOCK_BYTES DEVSYM__BRIDGED_GAP_BYTES
#define LEAST_HUGE_BYTES (4 * DEVSYM__MIB)
#define LEAST_PAGE_BYTES 4096

/* Each round may uncover more reads. After this many, fetching everything is quicker. */
enum {
    MOST_ROUNDS = 4
};

enum {
    ABSENT,
    WANTED,
    FETCHED
};

static size_t block_count(const devsym__shadow *shadow) {
    return (shadow->survey->layout.size_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

static bool want(devsym__shadow *shadow, uint64_t offset, uint64_t size_bytes) {
    bool is_news = false;
    for (uint64_t i = offset / BLOCK_BYTES; i * BLOCK_BYTES < offset + size_bytes; i++) {
        if (shadow->is_fetched[i] == ABSENT) {
            shadow->is_fetched[i] = WANTED;
            is_news = true;
        }
    }
    return is_news;
}

/* Huge pages would blind the witness, but not where every byte is about to be fetched. */
static void use_huge_pages(const devsym__shadow *shadow, const devsym__index *windows) {
    for (size_t i = 0; i < windows->count; i++) {
        const devsym__entry window = windows->items[i];
        if (window.value >= LEAST_HUGE_BYTES) {
            (void)madvise((void *)(shadow->base + window.key), window.value, MADV_HUGEPAGE);
        }
    }
}

static devsym_status fetch_wanted(devsym__shadow *shadow) {
    const uint64_t image_bytes = shadow->survey->layout.size_bytes;
    devsym__index windows = {0};
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < block_count(shadow) && status == DEVSYM_OK; i++) {
        if (shadow->is_fetched[i] == WANTED) {
            shadow->is_fetched[i] = FETCHED;
            status = devsym__index_add(&windows, i * BLOCK_BYTES,
                                       devsym__min(BLOCK_BYTES, image_bytes - i * BLOCK_BYTES));
        }
    }
    if (status == DEVSYM_OK) {
        status = devsym__join_ranges(&windows);
    }
    if (status == DEVSYM_OK) {
        use_huge_pages(shadow, &windows);
        status = devsym__pipe_image(shadow->engine, DEVSYM__OUTWARD, shadow->route, &windows,
                                    (void *)shadow->base);
    }
    free(windows.items);
    shadow->is_whole = !memchr(shadow->is_fetched, ABSENT, block_count(shadow));
    return status;
}

devsym_status devsym__shadow_map(devsym__shadow *shadow) {
    /* Nothing ever reads the block at the end, so it shows whether the witness is truthful. */
    const uint64_t mapped_bytes = (block_count(shadow) + 1) * BLOCK_BYTES;
    shadow->is_fetched = devsym__allocate_zeroed(block_count(shadow), 1);
    void *memory = shadow->is_fetched ? devsym__map_zeroed(mapped_bytes) : NULL;
    if (!memory) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    shadow->base = (uint64_t)memory;
    shadow->mapped_bytes = mapped_bytes;
    (void)madvise(memory, mapped_bytes, MADV_NOHUGEPAGE);
    const devsym__index *eager = &shadow->survey->eager;
    for (size_t i = 0; i < eager->count; i++) {
        want(shadow, eager->items[i].key, eager->items[i].value);
    }
    DEVSYM__TRY(fetch_wanted(shadow));
    return devsym__shadow_translate_slots(shadow);
}

/* `pages` is mincore's answer. Wants all of each payload that has a page that was read. A page on a
 * border comes alone: it does not tell which payload was read, and the other may be huge. */
static bool want_read_payloads(devsym__shadow *shadow, const unsigned char *pages,
                               uint64_t page_bytes) {
    static const unsigned char unread[BLOCK_BYTES / LEAST_PAGE_BYTES];
    const devsym__layout *layout = &shadow->survey->layout;
    bool is_news = false;
    for (size_t block = 0; block < block_count(shadow); block++) {
        const size_t block_pages = BLOCK_BYTES / page_bytes;
        if (memcmp(pages + block * block_pages, unread, block_pages) == 0) {
            continue;
        }
        const uint64_t block_end = (block + 1) * BLOCK_BYTES;
        for (uint64_t at = block * BLOCK_BYTES;
             at < block_end && shadow->is_fetched[block] == ABSENT; at += page_bytes) {
            if (!(pages[at / page_bytes] & 1)) {
                continue;
            }
            is_news |= want(shadow, at, 1);
            const devsym__unit *unit = devsym__unit_at(layout, at, page_bytes);
            if (unit) {
                want(shadow, unit->offset, unit->payload->size_bytes);
            }
        }
    }
    return is_news;
}

/* Without a witness, as under gVisor, which calls every page mapped. A description reads an array
 * only after describing it, so no recorded count came from the target of a last statement. */
static bool want_all_but_last_targets(devsym__shadow *shadow) {
    bool is_news = false;
    devsym__layout *layout = &shadow->survey->layout;
    devsym__layout_mark(layout, &shadow->engine->store);
    for (size_t i = 0; i < shadow->symbols.count; i++) {
        const devsym__binding *binding = &shadow->symbols.items[i]->binding;
        for (size_t j = 0; j + 1 < binding->shape.link_count; j++) {
            const devsym__payload *target = binding->places[j].target;
            if (target && devsym__layout_has(layout, target)) {
                is_news |= want(shadow, devsym__offset_of(layout, target, target->host),
                                target->size_bytes);
            }
        }
    }
    return is_news;
}

devsym_status devsym__shadow_catch_up(devsym__shadow *shadow, bool matched, bool *was_behind) {
    *was_behind = false;
    if (shadow->is_whole) {
        return DEVSYM_OK;
    }
    const uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    const size_t page_count = (shadow->mapped_bytes + page_bytes - 1) / page_bytes;
    unsigned char *pages = devsym__allocate(page_count, 1);
    if (!pages) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    const bool has_witness = page_bytes <= BLOCK_BYTES &&
                             mincore((void *)shadow->base, shadow->mapped_bytes, pages) == 0 &&
                             !(pages[page_count - 1] & 1);
    *was_behind = has_witness ? want_read_payloads(shadow, pages, page_bytes)
                              : !matched || want_all_but_last_targets(shadow);
    free(pages);
    if (!*was_behind) {
        return DEVSYM_OK;
    }
    if (++shadow->fetch_rounds >= MOST_ROUNDS || (!has_witness && !matched)) {
        want(shadow, 0, shadow->survey->layout.size_bytes);
    }
    return fetch_wanted(shadow);
}
