/* Keeps the records of DEVSYM_CALLBACK and DEVSYM_DERIVED, and asks them for device addresses. */
#include "transfer/code.h"
#include "base/locks.h"

#include <stdatomic.h>
#include <string.h>

enum {
    BUCKET_COUNT = 251
};

/* Under DEVSYM__CODE_LOCK. */
static devsym__code_record *buckets[BUCKET_COUNT];
static _Atomic uint64_t epoch;

/* Puts `now` in the place of `before` in a record's bucket. NULL is the bucket's end. */
static void replace(const void *key, const devsym__code_record *before, devsym__code_record *now) {
    devsym__code_record **at = &buckets[(uint64_t)key % BUCKET_COUNT];
    while (*at && *at != before) {
        at = &(*at)->next;
    }
    *at = *at == before ? now : NULL;
    epoch++;
}

void devsym__link_code(devsym__code_record *record) {
    DEVSYM__HOLD(DEVSYM__CODE_LOCK);
    record->next = NULL;
    replace(record->key, NULL, record);
}

void devsym__unlink_code(devsym__code_record *record) {
    DEVSYM__HOLD(DEVSYM__CODE_LOCK);
    replace(record->key, record, record->next);
}

/* The record with this key that follows `skipped` others. */
static const devsym__code_record *find(const void *key, size_t skipped) {
    DEVSYM__HOLD(DEVSYM__CODE_LOCK);
    const devsym__code_record *record = buckets[(uint64_t)key % BUCKET_COUNT];
    while (record && (record->key != key || skipped-- > 0)) {
        record = record->next;
    }
    return record;
}

/* Only classes have sites. */
static const devsym__code_record *find_equal(const void *key,
                                             int (*are_equal)(const void *, const void *)) {
    const devsym__code_record *found = NULL;
    DEVSYM__HOLD(DEVSYM__CODE_LOCK);
    for (size_t i = 0; i < BUCKET_COUNT && !found; i++) {
        for (const devsym__code_record *record = buckets[i]; record && !found;
             record = record->next) {
            found = record->sites && are_equal(key, record->key) ? record : NULL;
        }
    }
    return found;
}

/* Descriptions ask for each object, on every worker, so each thread remembers its last answers. */
const devsym__code_record *devsym__find_class(const void *key,
                                              int (*are_equal)(const void *, const void *)) {
    static _Thread_local struct {
        const void *key;
        uint64_t epoch;
        const devsym__code_record *record;
    } answers[16];
    const uint64_t now = epoch;
    const size_t slot = (uint64_t)key * 0x9E3779B97F4A7C15u >> 60;
    if (answers[slot].key != key || answers[slot].epoch != now) {
        const devsym__code_record *record = find(key, 0);
        answers[slot].key = key;
        answers[slot].epoch = now;
        answers[slot].record = record ? record : find_equal(key, are_equal);
    }
    return answers[slot].record;
}

/* ---- Names in snapshots --------------------------------------------------------------------- */

static const char *stored_name_of(const devsym__code_record *record) {
    return record->stored_name ? record->stored_name : record->name;
}

/* Two records of one name are of the same code only if it is a class that is not local to a file.
 */
static devsym_status find_named(const char *name, const devsym__code_record **found) {
    bool is_ambiguous = false;
    *found = NULL;
    DEVSYM__HOLD(DEVSYM__CODE_LOCK);
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        for (const devsym__code_record *record = buckets[i]; record; record = record->next) {
            if (strcmp(stored_name_of(record), name) == 0) {
                is_ambiguous |= *found && (*found)->key != record->key &&
                                (!record->sites || strstr(name, "_GLOBAL__N"));
                *found = *found ? *found : record;
            }
        }
    }
    if (!*found) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_TYPE,
            "the snapshot has the function or class %.300s, which is not registered "
            "here; add DEVSYM_CALLBACK or DEVSYM_DERIVED for it",
            name);
    }
    return is_ambiguous ? DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                                       "two files register their own %s, which a snapshot cannot "
                                       "tell apart; rename one",
                                       (*found)->name)
                        : DEVSYM_OK;
}

devsym_status devsym__name_code(const void *key, const char **name) {
    const devsym__code_record *record = find(key, 0);
    if (!record) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                            "it has the address of code that is no longer registered");
    }
    *name = stored_name_of(record);
    return find_named(*name, &record);
}

devsym_status devsym__resolve_code(devsym__code_cache *cache, const char *name, size_t word,
                                   devsym__code_word *code) {
    DEVSYM__TRY(find_named(name, &code->record));
    const devsym__code_record *record = code->record;
    code->host = word == 0 ? (uint64_t)record->key : 0;
    if (record->sites) {
        if (!__atomic_load_n(record->host_words, __ATOMIC_ACQUIRE)) {
            record->make_specimen(record->host_words);
        }
        if (!__atomic_load_n(record->host_words, __ATOMIC_ACQUIRE)) {
            return DEVSYM__FAIL(
                DEVSYM_ERROR_STATE,
                "the snapshot has a %s, and devsym cannot make one to learn its virtual table; "
                "upload one first, or give the class a default constructor",
                record->name);
        }
        code->host = word < record->word_count
                         ? __atomic_load_n(&record->host_words[word], __ATOMIC_RELAXED)
                         : 0;
    }
    if (!code->host) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "%s has a code address at offset %zu in the snapshot, and none here",
                            record->name, word * sizeof(void *));
    }
    code->device = code->host;
    return devsym__translate_code(cache, record->key, word, &code->device);
}

/* ---- Device addresses ----------------------------------------------------------------------- */

/* Adds a record's words, uncounted, after those of the cache. */
static devsym_status ask(devsym__code_cache *cache, const devsym__code_record *record,
                         size_t position) {
    uint64_t *words = cache->words.items + position;
    /* Two registries of one context must not build an object in the same device variable at once.
     */
    DEVSYM__HOLD(DEVSYM__LEARNING_LOCK);
    DEVSYM__TRY(cache->device->backend->explain(record->learn(words), "learning a code address"));
    return words[0]
               ? DEVSYM_OK
               : DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                              "%s has no code on the device; nvcc drops device code that calls "
                              "a host function, so look at its warnings",
                              record->name);
}

/* Several files may register the same code. Unless they are linked with -rdc=true, each has its own
 * copy on the device, which only its own kernels can call. */
static devsym_status learn(devsym__code_cache *cache, const devsym__code_record *first) {
    const size_t position = cache->words.count, word_count = first->word_count;
    DEVSYM__TRY(DEVSYM__RESERVE(&cache->words, 2 * word_count));
    const uint64_t *words = cache->words.items + position;
    size_t asked_count = 0;
    const devsym__code_record *record;
    for (size_t i = 0; (record = find(first->key, i)); i++) {
        if (!record->learn || record->word_count != word_count) {
            continue;
        }
        DEVSYM__TRY(ask(cache, record, position + (asked_count++ ? word_count : 0)));
        if (asked_count > 1 && words[0] != words[word_count]) {
            return DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                                "%s is registered in two files that each have their own device "
                                "code; register it only with the kernels that call it, or compile "
                                "with -rdc=true",
                                first->name);
        }
    }
    if (asked_count == 0) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                            "%s is registered only in files that nvcc did not compile",
                            first->name);
    }
    DEVSYM__TRY(devsym__index_add(&cache->keys, (uint64_t)first->key, position));
    cache->words.count += word_count;
    const devsym_status status = DEVSYM__SORT(&cache->keys);
    cache->keys.count = status == DEVSYM_OK ? cache->keys.count : 0;
    return status;
}

devsym_status devsym__translate_code(devsym__code_cache *cache, const void *key, size_t word,
                                     uint64_t *address) {
    const devsym__code_record *record = find(key, 0);
    if (!record || word >= record->word_count) {
        return DEVSYM_ERROR_NOT_FOUND;
    }
    if (cache->device->backend->id == DEVSYM_BACKEND_HOST) {
        return DEVSYM_OK;
    }
    /* A key may have come to mean other code since a library was unloaded. */
    const uint64_t now = epoch;
    if (cache->epoch != now) {
        cache->epoch = now;
        cache->keys.count = cache->words.count = 0;
    }
    if (!devsym__index_find(&cache->keys, (uint64_t)key)) {
        DEVSYM__TRY(learn(cache, record));
    }
    *address = cache->words.items[devsym__index_find(&cache->keys, (uint64_t)key)->value + word];
    return *address ? DEVSYM_OK
                    : DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                                   "%s has no virtual table pointer at offset %zu on the device",
                                   record->name, word * sizeof *address);
}

void devsym__code_cache_destroy(devsym__code_cache *cache) {
    devsym__discard(cache->keys.items);
    devsym__discard(cache->words.items);
    *cache = (devsym__code_cache){0};
}
