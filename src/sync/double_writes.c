/* Refuses a download that would write two device copies into the same host memory. Symbols that
 * were uploaded apart have such copies of what they share, and DEVSYM_UNSHARED asks for one. */
#include "graph/path.h"
#include "sync/lists.h"
#include "sync/runs.h"

/* Host memory that is about to be written, and the offset in the image that it comes from. */
typedef struct {
    devsym__range host;
    uint64_t offset;
} written_range;

typedef DEVSYM__VECTOR(written_range) written_ranges;

typedef struct {
    const char *name;
    char path[256];
    bool is_unshared;
} writer;

static void find_writer(const devsym__plan *plan, const devsym__space *spaces, uint64_t offset,
                        writer *found) {
    *found = (writer){plan->symbols.items[0]->name, "its struct", false};
    for (size_t number = 0; number < plan->symbols.count; number++) {
        const devsym__space *space = &spaces[number];
        if (offset - space->offsets[0] < space->graph->struct_bytes) {
            found->name = plan->symbols.items[number]->name;
            return;
        }
    }
    for (size_t number = 0; number < plan->symbols.count; number++) {
        const devsym__space *space = &spaces[number];
        for (uint32_t i = 0; i < space->graph->live_edge_count; i++) {
            const devsym__field field = devsym__field_at(space->graph, i);
            if ((field.statement->target_flags & DEVSYM__BLOCK_WRITTEN) && field.used_bytes > 0 &&
                offset - (space->offsets[field.target] + field.start) < field.used_bytes) {
                found->name = plan->symbols.items[number]->name;
                found->is_unshared = field.statement->options & DEVSYM__OPTION_UNSHARED;
                devsym__path_of(space->graph, i, found->path, sizeof found->path);
                return;
            }
        }
    }
}

static devsym_status refuse(const devsym__plan *plan, const devsym__space *spaces,
                            const written_range ranges[2]) {
    const uint64_t host = ranges[1].host.start;
    writer writers[2];
    for (size_t i = 0; i < 2; i++) {
        find_writer(plan, spaces, ranges[i].offset + (host - ranges[i].host.start), &writers[i]);
    }
    const devsym_status status =
        writers[0].is_unshared || writers[1].is_unshared
            ? DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                           "%s, and %s of \"%s\", are unshared copies that would both come back "
                           "into the host memory at %p; make one DEVSYM_INPUT",
                           writers[1].path, writers[0].path, writers[0].name, (void *)host)
            : DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                           "it and \"%s\" have separate copies of the same host memory, at %p; "
                           "download them one at a time, or upload them together",
                           writers[0].name, (void *)host);
    return devsym__blame(status, writers[1].name);
}

static devsym_status add_entry(written_ranges *ranges, devsym__entry entry) {
    return DEVSYM__PUSH(ranges, (written_range){{entry.host, entry.size_bytes}, entry.offset});
}

static devsym_status list_ranges(const devsym__copy_list *list, written_ranges *ranges) {
    for (size_t i = 0; i < list->entries.count; i++) {
        DEVSYM__TRY(add_entry(ranges, list->entries.items[i]));
    }
    for (size_t i = 0; i < list->grids.count; i++) {
        DEVSYM__TRY(add_entry(ranges, list->grids.items[i].entry));
    }
    for (size_t i = 0; i < list->runs.count; i++) {
        const devsym__run *run = &list->runs.items[i];
        const devsym__place *places = run->tables[1];
        for (size_t j = run->first; j < run->first + run->count; j++) {
            const devsym__block *block = devsym__block_at(run->tables[0], j);
            const uint64_t offset = run->offset + (places[j].device - places[run->first].device);
            DEVSYM__TRY(
                devsym__is_written_whole(block)
                    ? add_entry(ranges, (devsym__entry){offset, block->host, block->size_bytes})
                    : DEVSYM_OK);
        }
    }
    return DEVSYM__SORT(ranges);
}

devsym_status devsym__refuse_double_writes(const devsym__copy_list *list, const devsym__plan *plan,
                                           const devsym__space *spaces) {
    bool may_overlap = false;
    for (size_t i = 0; i < plan->mappings.count; i++) {
        may_overlap |= plan->mappings.items[i]->upload != plan->mappings.items[0]->upload ||
                       plan->mappings.items[i]->has_separate_copies;
    }
    written_ranges ranges = {0};
    devsym_status status = may_overlap ? list_ranges(list, &ranges) : DEVSYM_OK;
    for (size_t i = 1, furthest = 0; i < ranges.count && status == DEVSYM_OK; i++) {
        const written_range pair[] = {ranges.items[furthest], ranges.items[i]};
        /* Grids in one block may overlap, and then bring the same bytes. */
        if (pair[1].host.start < devsym__end_of(pair[0].host) &&
            pair[1].host.start - pair[1].offset != pair[0].host.start - pair[0].offset) {
            status = refuse(plan, spaces, pair);
        }
        furthest = devsym__end_of(pair[1].host) > devsym__end_of(pair[0].host) ? i : furthest;
    }
    devsym__discard(ranges.items);
    return status;
}
