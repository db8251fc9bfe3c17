/* Device memory belongs to its symbol until a download moves it. This finds the pointers that a
 * kernel has given another symbol's memory, and so perhaps that symbol this one's. */
#include "diagnostics/checks.h"

static devsym_status compare_pointers(devsym__mirror *mirror, const devsym__survey *survey) {
    const devsym__table *table = survey->table;
    DEVSYM__TRY(devsym__mirror_fields(mirror, table));
    DEVSYM__EACH(record, &table->records) {

        /* The call itself follows what it finds in a global's own struct. */
        if (!devsym__is_owner(record->roles) || record->room_bytes == 0 || record->is_hidden ||
            devsym__payload_at(table, record->address)->variable.address) {
            continue;
        }
        const uint64_t start = devsym__start_for(
            record, devsym__load_address(devsym__copy_of(mirror, record->address, 0)));
        if (!devsym__block_at(&table->blocks, start, NULL) &&
            devsym__slabs_hold(&mirror->engine->pool.slabs, start)) {
            return devsym__blame_record(
                DEVSYM__FAIL(
                    DEVSYM_ERROR_DEVICE_DATA,
                    "was pointed by a kernel at the memory of a symbol outside this call, which "
                    "may now have this one's; download the two together first, or name both"),
                &devsym__owner_of(survey, record->address)->uploaded.tape, record);
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__check_owners(devsym__engine *engine, devsym__symbols symbols) {
    DEVSYM__UNCOUNTED(&engine->device);
    DEVSYM__SCOPED_BY(devsym__mirror_close) devsym__mirror mirror = {.engine = engine};
    DEVSYM__SCOPED devsym__symbol_vector sound = {0};
    DEVSYM__SCOPED_SURVEY survey = {0};
    DEVSYM__EACH(symbol, &symbols) {
        if (devsym__is_sound(*symbol)) {
            DEVSYM__TRY(DEVSYM__PUSH(&sound, *symbol));
        }
    }
    if (sound.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, NULL));
    DEVSYM__TRY(devsym__find_parties(engine, DEVSYM__SYMBOLS_IN(&sound)));
    DEVSYM__TRY(devsym__take_survey(engine, engine->parties.items, engine->parties.count,
                                    DEVSYM__TO_READ, &survey));
    return compare_pointers(&mirror, &survey);
}
