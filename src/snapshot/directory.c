/* Writes and reads a snapshot's header and tables, and holds what it reads to its bounds. */
#include "snapshot/directory.h"

#include "trace/statement.h"

#include <inttypes.h>
#include <string.h>

/* More than any machine holds, and small enough that sums of sizes cannot overflow. */
#define MAX_DATA_BYTES ((uint64_t)1 << 47)

#define SIZE_OF(vector) ((vector).count * sizeof *(vector).items)

void devsym__directory_destroy(devsym__directory *directory) {
    free(directory->symbols.items);
    free(directory->fields.items);
    free(directory->leaves.items);
    devsym__recycle(directory->payloads.items);
    devsym__recycle(directory->pointers.items);
    free(directory->names.items);
    *directory = (devsym__directory){0};
}

devsym_status devsym__directory_add_name(devsym__directory *directory, const char *text,
                                         uint32_t *name) {
    const size_t size_bytes = strlen(text) + 1;
    if (directory->names.count + size_bytes > UINT32_MAX) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT, "the names of types and fields exceed 4 GiB");
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&directory->names, size_bytes));
    memcpy(directory->names.items + directory->names.count, text, size_bytes);
    *name = (uint32_t)directory->names.count;
    directory->names.count += size_bytes;
    return DEVSYM_OK;
}

static size_t header_bytes_of(const devsym__header *header) {
    return header->version == 1 ? offsetof(devsym__header, leaf_count) : sizeof *header;
}

static uint64_t total_bytes_of(const devsym__header *header) {
    const uint64_t checksum_bytes = 3 * sizeof(uint64_t);
    return header_bytes_of(header) + header->leaf_count * sizeof(devsym__leaf_record) +
           header->symbol_count * sizeof(devsym__symbol_record) +
           header->field_count * sizeof(devsym__field_record) +
           header->payload_count * sizeof(devsym__payload_record) +
           header->pointer_count * sizeof(devsym__pointer_record) + header->name_bytes +
           header->data_bytes + checksum_bytes;
}

devsym_status devsym__directory_write(const devsym__directory *directory,
                                      devsym__byte_stream *stream) {
    devsym__header header = {.byte_order = DEVSYM__BYTE_ORDER_MARK,
                             .version = DEVSYM__SNAPSHOT_VERSION,
                             .symbol_count = (uint32_t)directory->symbols.count,
                             .field_count = (uint32_t)directory->fields.count,
                             .payload_count = directory->payloads.count,
                             .pointer_count = directory->pointers.count,
                             .name_bytes = directory->names.count,
                             .leaf_count = directory->leaves.count};
    memcpy(header.magic, DEVSYM__SNAPSHOT_MAGIC, sizeof header.magic);
    for (size_t i = 0; i < directory->payloads.count; i++) {
        header.data_bytes += directory->payloads.items[i].size_bytes;
    }
    DEVSYM__TRY(devsym__byte_stream_set_size(stream, total_bytes_of(&header)));
    DEVSYM__TRY(devsym__byte_stream_write(stream, &header, sizeof header));
    DEVSYM__TRY(devsym__byte_stream_write_checksum(stream));
    DEVSYM__TRY(
        devsym__byte_stream_write(stream, directory->symbols.items, SIZE_OF(directory->symbols)));
    DEVSYM__TRY(
        devsym__byte_stream_write(stream, directory->fields.items, SIZE_OF(directory->fields)));
    DEVSYM__TRY(
        devsym__byte_stream_write(stream, directory->leaves.items, SIZE_OF(directory->leaves)));
    DEVSYM__TRY(
        devsym__byte_stream_write(stream, directory->payloads.items, SIZE_OF(directory->payloads)));
    DEVSYM__TRY(
        devsym__byte_stream_write(stream, directory->pointers.items, SIZE_OF(directory->pointers)));
    DEVSYM__TRY(
        devsym__byte_stream_write(stream, directory->names.items, SIZE_OF(directory->names)));
    return devsym__byte_stream_write_checksum(stream);
}

/* Comes before the header's checksum, whose place another version may change. */
static devsym_status read_kind(devsym__header *header, devsym__byte_stream *stream) {
    const char *name = stream->medium->name;
    DEVSYM__TRY(devsym__byte_stream_read(stream, header, offsetof(devsym__header, symbol_count)));
    if (memcmp(header->magic, DEVSYM__SNAPSHOT_MAGIC, sizeof header->magic) != 0) {
        return DEVSYM__FAIL(DEVSYM_ERROR_FORMAT, "%s is not a devsym snapshot", name);
    }
    if (header->byte_order == __builtin_bswap32(DEVSYM__BYTE_ORDER_MARK)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_FORMAT,
                            "%s comes from a machine with the other byte order", name);
    }
    if (header->byte_order != DEVSYM__BYTE_ORDER_MARK || header->version == 0) {
        return DEVSYM__DAMAGED(stream, "%s", "it has no valid byte order and version");
    }
    if (header->version > DEVSYM__SNAPSHOT_VERSION) {
        return DEVSYM__FAIL(DEVSYM_ERROR_FORMAT,
                            "%s has format version %" PRIu32
                            ", which needs a newer libdevsym; this one reads up to version %u",
                            name, header->version, DEVSYM__SNAPSHOT_VERSION);
    }
    return DEVSYM_OK;
}

static devsym_status read_header(devsym__header *header, devsym__byte_stream *stream,
                                 uint64_t max_pointers) {
    const size_t kind_bytes = offsetof(devsym__header, symbol_count);
    DEVSYM__TRY(read_kind(header, stream));
    DEVSYM__TRY(devsym__byte_stream_read(stream, (char *)header + kind_bytes,
                                         header_bytes_of(header) - kind_bytes));
    DEVSYM__TRY(devsym__byte_stream_verify_checksum(stream, "header"));
    if (header->pointer_count > UINT32_MAX || header->name_bytes > UINT32_MAX ||
        header->leaf_count > UINT32_MAX || header->data_bytes > MAX_DATA_BYTES ||
        header->payload_count >= UINT32_MAX || header->symbol_count == 0 ||
        header->payload_count < header->symbol_count ||
        header->payload_count > header->symbol_count + header->pointer_count) {
        return DEVSYM__DAMAGED(stream, "%s", "its header claims impossible sizes");
    }
    DEVSYM__TRY(devsym__byte_stream_set_size(stream, total_bytes_of(header)));
    const uint64_t statements = devsym__max(header->pointer_count, header->field_count);
    if (statements > max_pointers) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT,
                            "%s has %" PRIu64 " pointers or fields; raise the option max_pointers",
                            stream->medium->name, statements);
    }
    return DEVSYM_OK;
}

/* Doubles the table as its records arrive, so a false count costs no memory. */
static devsym_status read_table(devsym__byte_stream *stream, void *items, size_t *count,
                                size_t *capacity, size_t item_bytes, uint64_t wanted) {
    enum {
        FIRST_ITEMS = 4096
    };
    while (*count < wanted) {
        /* A medium that knows its size has been found to have all the records. */
        const size_t next = stream->medium->readable_bytes != DEVSYM__UNKNOWN_BYTES
                                ? wanted
                                : devsym__min(wanted, devsym__max(2 * *count, FIRST_ITEMS));
        if (next > *capacity) {
            DEVSYM__TRY(devsym__grow(items, capacity, next, item_bytes));
        }
        char *bytes;
        memcpy(&bytes, items, sizeof bytes);
        DEVSYM__TRY(devsym__byte_stream_read(stream, bytes + *count * item_bytes,
                                             (next - *count) * item_bytes));
        *count = next;
    }
    return DEVSYM_OK;
}

#define READ_TABLE(stream, vector, wanted)                                   \
    read_table(stream, &(vector).items, &(vector).count, &(vector).capacity, \
               sizeof *(vector).items, wanted)

static bool are_names_sound(const devsym__directory *directory) {
    const size_t end = directory->names.count;
    bool are_sound = end == 0 || directory->names.items[end - 1] == '\0';
    for (size_t i = 0; i < directory->symbols.count; i++) {
        const devsym__symbol_record *symbol = &directory->symbols.items[i];
        are_sound &= symbol->name < end && symbol->type_name < end;
    }
    for (size_t i = 0; i < directory->fields.count; i++) {
        const devsym__field_record *field = &directory->fields.items[i];
        are_sound &= field->owner_name < end && field->name < end && field->element_name < end;
    }
    return are_sound;
}

static bool are_symbols_sound(const devsym__directory *directory) {
    uint64_t fields_left = directory->fields.count, pointers_left = directory->pointers.count;
    for (size_t i = 0; i < directory->symbols.count; i++) {
        const devsym__symbol_record *symbol = &directory->symbols.items[i];
        const devsym__payload_record *root = &directory->payloads.items[i];
        if (symbol->field_count > fields_left || symbol->pointer_count > pointers_left ||
            root->size_bytes < symbol->type_bytes || root->flags != 0) {
            return false;
        }
        fields_left -= symbol->field_count;
        pointers_left -= symbol->pointer_count;
    }
    return fields_left == 0 && pointers_left == 0;
}

static bool are_leaves_sound(const devsym__directory *directory) {
    uint64_t end = 0;
    DEVSYM__EACH(leaf, &directory->leaves) {
        const uint32_t last_owner = leaf > directory->leaves.items ? leaf[-1].owner : 0;
        if (leaf->owner < last_owner ||
            leaf->owner >= directory->symbols.count + directory->fields.count ||
            leaf->name >= directory->names.count ||
            (leaf->owner == last_owner && leaf->offset < end) || leaf->offset > MAX_DATA_BYTES ||
            leaf->size_bytes == 0 || leaf->count == 0 ||
            leaf->count > MAX_DATA_BYTES / leaf->size_bytes) {
            return false;
        }
        end = leaf->offset + leaf->count * leaf->size_bytes;
    }
    return true;
}

static bool are_payloads_sound(const devsym__directory *directory, uint64_t data_bytes) {
    for (size_t i = 0; i < directory->payloads.count; i++) {
        const devsym__payload_record *payload = &directory->payloads.items[i];
        if (payload->size_bytes > devsym__min(data_bytes, DEVSYM__MAX_ARRAY_BYTES - 1) ||
            payload->size_bytes == 0 || payload->phase >= payload->alignment ||
            payload->alignment > DEVSYM__MAX_ALIGNMENT ||
            (payload->alignment & (payload->alignment - 1)) ||
            (payload->flags & ~(uint32_t)DEVSYM__RECORD_SCRATCH)) {
            return false;
        }
        data_bytes -= payload->size_bytes;
    }
    return data_bytes == 0;
}

static bool are_pointers_sound(const devsym__directory *directory) {
    for (size_t i = 0; i < directory->pointers.count; i++) {
        const devsym__pointer_record *pointer = &directory->pointers.items[i];
        if (pointer->holder >= directory->payloads.count ||
            (pointer->target == DEVSYM__CODE_TARGET
                 ? (uint32_t)pointer->offset >= directory->names.count
                 : pointer->target >= directory->payloads.count)) {
            return false;
        }
        const devsym__payload_record *holder = &directory->payloads.items[pointer->holder];
        if (holder->size_bytes < sizeof(void *) ||
            pointer->slot > holder->size_bytes - sizeof(void *) ||
            (holder->flags & DEVSYM__RECORD_SCRATCH)) {
            return false;
        }
    }
    return true;
}

devsym_status devsym__directory_read(devsym__directory *directory, devsym__byte_stream *stream,
                                     uint64_t max_pointers) {
    devsym__header header = {0};
    DEVSYM__TRY(read_header(&header, stream, max_pointers));
    DEVSYM__TRY(READ_TABLE(stream, directory->symbols, header.symbol_count));
    DEVSYM__TRY(READ_TABLE(stream, directory->fields, header.field_count));
    DEVSYM__TRY(READ_TABLE(stream, directory->leaves, header.leaf_count));
    DEVSYM__TRY(READ_TABLE(stream, directory->payloads, header.payload_count));
    DEVSYM__TRY(READ_TABLE(stream, directory->pointers, header.pointer_count));
    DEVSYM__TRY(READ_TABLE(stream, directory->names, header.name_bytes));
    DEVSYM__TRY(devsym__byte_stream_verify_checksum(stream, "directory"));
    const char *unsound = !are_names_sound(directory)                         ? "names"
                          : !are_symbols_sound(directory)                     ? "symbols"
                          : !are_leaves_sound(directory)                      ? "leaves"
                          : !are_payloads_sound(directory, header.data_bytes) ? "payloads"
                          : !are_pointers_sound(directory)                    ? "pointers"
                                                                              : NULL;
    return unsound ? DEVSYM__DAMAGED(stream, "its table of %s is out of bounds", unsound)
                   : DEVSYM_OK;
}
