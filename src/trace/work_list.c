#include "trace/work_list.h"

/* A queue this short is searched directly, so most symbols never build a table. */
enum {
    MOST_WITHOUT_TABLE = 8,
    FIRST_TABLE_SIZE = 64
};

static bool are_equal(const devsym__work *a, const devsym__work *b) {
    return a->start == b->start && a->count == b->count && a->type == b->type &&
           a->context == b->context && a->direction == b->direction;
}

static uint64_t hash_of(const devsym__work *work) {
    const uint64_t golden = 0x9E3779B97F4A7C15u;
    const uint64_t mixed =
        (work->start + (uint64_t)work->count * golden) ^ ((uint64_t)work->context * 31);
    return ((mixed ^ (mixed >> 29)) * golden) >> 32;
}

/* The hash's high bits pick the place, so a table that grows is rewritten front to back. */
static size_t home_of(uint64_t hash, size_t table_size) {
    return (hash * table_size) >> 32;
}

static void insert(uint64_t *table, size_t table_size, uint64_t entry) {
    size_t place = home_of(entry >> 32, table_size);
    while (table[place] != 0) {
        place = (place + 1) & (table_size - 1);
    }
    table[place] = entry;
}

static devsym_status grow_table(devsym__work_list *list) {
    const size_t size = list->table ? 2 * list->table_size : FIRST_TABLE_SIZE;
    uint64_t *table = devsym__allocate_zeroed(size, sizeof *table);
    if (!table) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    if (list->table) {
        for (size_t i = 0; i < list->table_size; i++) {
            if (list->table[i] != 0) {
                insert(table, size, list->table[i]);
            }
        }
    } else {
        for (size_t i = 0; i < list->queue.count; i++) {
            insert(table, size, hash_of(&list->queue.items[i]) << 32 | (i + 1));
        }
    }
    devsym__recycle(list->table);
    list->table = table;
    list->table_size = size;
    return DEVSYM_OK;
}

static bool contains(const devsym__work_list *list, const devsym__work *work, uint64_t hash) {
    if (!list->table) {
        for (size_t i = 0; i < list->queue.count; i++) {
            if (are_equal(&list->queue.items[i], work)) {
                return true;
            }
        }
        return false;
    }
    for (size_t place = home_of(hash, list->table_size); list->table[place] != 0;
         place = (place + 1) & (list->table_size - 1)) {
        const uint64_t entry = list->table[place];
        if (entry >> 32 == hash && are_equal(&list->queue.items[(uint32_t)entry - 1], work)) {
            return true;
        }
    }
    return false;
}

devsym_status devsym__work_list_add(devsym__work_list *list, const devsym__work *work,
                                    bool *is_new) {
    const uint64_t hash = hash_of(work);
    *is_new = !contains(list, work, hash);
    if (!*is_new) {
        return DEVSYM_OK;
    }
    if (list->queue.count >= MOST_WITHOUT_TABLE && 2 * list->queue.count >= list->table_size) {
        DEVSYM__TRY(grow_table(list));
    }
    DEVSYM__TRY(DEVSYM__PUSH(&list->queue, *work));
    if (list->table) {
        insert(list->table, list->table_size, hash << 32 | list->queue.count);
    }
    return DEVSYM_OK;
}

void devsym__work_list_clear(devsym__work_list *list) {
    if (list->table) {
        devsym__recycle(list->table);
        list->table = NULL;
    }
    list->table_size = 0;
    list->queue.count = 0;
}

void devsym__work_list_destroy(devsym__work_list *list) {
    devsym__recycle(list->table);
    devsym__recycle(list->queue.items);
}
