#include "transfer/schedule.h"

devsym__schedule *devsym__schedule_create(size_t symbol_count) {
    devsym__schedule *schedule =
        devsym__allocate(1, sizeof *schedule + symbol_count * sizeof *schedule->binding_ids);
    if (schedule) {
        *schedule = (devsym__schedule){.symbol_count = symbol_count};
    }
    return schedule;
}

void devsym__schedule_destroy(devsym__schedule *schedule) {
    if (schedule) {
        devsym__survey_destroy(&schedule->survey);
        devsym__cargo_destroy(&schedule->cargo);
        devsym__recycle(schedule);
    }
}

static devsym__schedule **home_of(devsym__symbols symbols, devsym__way way) {
    return &symbols.items[0]->schedules[way][symbols.count > 1];
}

devsym__schedule *devsym__find_schedule(devsym__symbols symbols, devsym__way way) {
    devsym__schedule *schedule = *home_of(symbols, way);
    if (!schedule || schedule->symbol_count != symbols.count) {
        return NULL;
    }
    for (size_t i = 0; i < symbols.count; i++) {
        if (schedule->binding_ids[i] != symbols.items[i]->binding.id ||
            symbols.items[i]->is_stale) {
            return NULL;
        }
    }
    return schedule;
}

void devsym__keep_schedule(devsym__symbols symbols, devsym__way way, devsym__schedule *schedule) {
    for (size_t i = 0; i < symbols.count; i++) {
        schedule->binding_ids[i] = symbols.items[i]->binding.id;
    }
    devsym__schedule_destroy(*home_of(symbols, way));
    *home_of(symbols, way) = schedule;
}

void devsym__forget_schedules(devsym__symbol *symbol) {
    for (int way = 0; way < 2; way++) {
        for (int has_others = 0; has_others < 2; has_others++) {
            devsym__schedule_destroy(symbol->schedules[way][has_others]);
            symbol->schedules[way][has_others] = NULL;
        }
    }
}
