/* Moves blocks between a mapping's own care and counted records. */
#include "memory/mapping.h"

static devsym_status ensure_records(devsym__mapping *mapping) {
    if (!mapping->records) {
        mapping->records =
            devsym__allocate_zeroed(devsym__block_count(mapping->graph), sizeof *mapping->records);
    }
    return mapping->records ? DEVSYM_OK : DEVSYM_ERROR_NO_MEMORY;
}

devsym_status devsym__share_block(devsym__pool *pool, devsym__mapping *mapping, uint32_t block) {
    if (devsym__record_of(mapping, block)) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(ensure_records(mapping));
    devsym__payload *record = devsym__payload_create(*devsym__block_at(mapping->graph, block));
    if (!record) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    record->place = mapping->places[block];
    mapping->places[block] = (devsym__place){record->place.device, 0, 0, DEVSYM__PLACE_SHARED};
    mapping->records[block] = record;
    /* A mapping that is not committed yet has no id, and is not in the totals. */
    if (mapping->id) {
        record->is_counted = true;
        mapping->payload_count--;
        mapping->payload_bytes -= record->block.size_bytes;
        devsym__mapping_touch(pool, mapping);
    }
    return DEVSYM_OK;
}

devsym_status devsym__set_record(devsym__mapping *mapping, uint32_t block,
                                 devsym__payload *record) {
    DEVSYM__TRY(ensure_records(mapping));
    mapping->places[block] = (devsym__place){record->place.device, 0, 0, DEVSYM__PLACE_SHARED};
    mapping->records[block] = record;
    record->references++;
    return DEVSYM_OK;
}

static bool has_field(const devsym__payload *record, size_t sorted_count,
                      devsym__opaque_field field) {
    const devsym__opaque_field *fields = record->opaque.items;
    for (size_t rank = devsym__rank(fields, sorted_count, sizeof *fields, field.offset);
         rank > 0 && fields[rank - 1].offset == field.offset; rank--) {
        if (fields[rank - 1].size_bytes == field.size_bytes &&
            fields[rank - 1].is_pointer == field.is_pointer) {
            return true;
        }
    }
    return false;
}

/* Adds the fields of one holder, which start at `*position`, and moves that past them. */
static devsym_status note_fields(const devsym__graph *graph, size_t *position,
                                 devsym__payload *record) {
    const size_t sorted_count = record->opaque.count;
    const uint32_t holder = devsym__field_at(graph, devsym__edge_by_field(graph, *position)).holder;
    devsym_status status = DEVSYM_OK;
    for (; *position < devsym__edge_count(graph) && status == DEVSYM_OK; ++*position) {
        const devsym__field field =
            devsym__field_at(graph, devsym__edge_by_field(graph, *position));
        const devsym__opaque_field opaque = {field.offset,
                                             (uint32_t)devsym__opaque_bytes(field.statement),
                                             devsym__is_relocated(field.statement)};
        if (field.holder != holder) {
            break;
        }
        if (opaque.size_bytes > 0 && !field.is_duplicate &&
            !has_field(record, sorted_count, opaque)) {
            status = DEVSYM__PUSH(&record->opaque, opaque);
        }
    }
    status = status == DEVSYM_OK ? DEVSYM__SORT(&record->opaque) : status;
    record->opaque.count = status == DEVSYM_OK ? record->opaque.count : sorted_count;
    return status;
}

devsym_status devsym__note_shared_fields(devsym__pool *pool, const devsym__mapping *mapping) {
    const devsym__graph *graph = mapping->graph;
    for (size_t position = 0; mapping->records && position < devsym__edge_count(graph);) {
        const uint32_t holder =
            devsym__field_at(graph, devsym__edge_by_field(graph, position)).holder;
        devsym__payload *record = mapping->records[holder];
        if (!record) {
            position++;
            continue;
        }
        const size_t field_count = record->opaque.count;
        DEVSYM__TRY(note_fields(graph, &position, record));
        pool->opaque_epoch += record->is_counted && record->opaque.count != field_count;
    }
    return DEVSYM_OK;
}

devsym__graph *devsym__mapping_dissolve(devsym__pool *pool, devsym__mapping *mapping) {
    if (mapping->places) {
        const devsym__placing placing = devsym__placing_of(mapping);
        devsym__unplace(pool, &placing);
    }
    for (size_t i = 0; mapping->records && i < devsym__block_count(mapping->graph); i++) {
        if (mapping->records[i]) {
            devsym__drop_payload(pool, mapping->records[i]);
        }
    }
    if (mapping->adopted) {
        devsym__drop_payload(pool, mapping->adopted);
    }
    pool->payload_count -= mapping->payload_count;
    pool->payload_bytes -= mapping->payload_bytes;
    devsym__graph *const graph = mapping->graph;
    devsym__recycle(mapping->places);
    devsym__recycle(mapping->records);
    *mapping = (devsym__mapping){0};
    return graph;
}

void devsym__mapping_drop(devsym__pool *pool, devsym__mapping *mapping) {
    devsym__graph_destroy(devsym__mapping_dissolve(pool, mapping));
}
