/* Keeps plans with their symbols. */
#include "sync/plan.h"

#include "sync/mirror.h"

devsym__plan *devsym__plan_create(devsym__symbols symbols, devsym__way way) {
    devsym__plan *plan = devsym__allocate(1, sizeof *plan + 3 * symbols.count * sizeof(uint64_t));
    if (!plan) {
        return NULL;
    }
    devsym__symbol **own = (devsym__symbol **)(plan + 1);
    devsym__mapping **mappings = (devsym__mapping **)(own + symbols.count);
    *plan = (devsym__plan){.way = way,
                           .symbols = {own, symbols.count},
                           .mappings = {mappings, symbols.count},
                           .ids = (uint64_t *)(mappings + symbols.count)};
    for (size_t i = 0; i < symbols.count; i++) {
        own[i] = symbols.items[i];
        mappings[i] = &symbols.items[i]->mapping;
    }
    return plan;
}

static inline devsym__plan **slot_of(devsym__symbols symbols, size_t number, devsym__way way) {
    return &symbols.items[number]->plans[way][symbols.count > 1];
}

void devsym__plan_destroy(devsym__plan *plan) {
    if (!plan) {
        return;
    }
    for (size_t i = 0; i < plan->symbols.count; i++) {
        devsym__plan **slot = slot_of(plan->symbols, i, plan->way);
        *slot = *slot == plan ? NULL : *slot;
    }
    devsym__layout_destroy(&plan->layout);
    devsym__copy_list_destroy(&plan->list);
    devsym__scratch_table_destroy(&plan->scratch);
    devsym__protection_destroy(&plan->protection);
    free(plan->eager.items);
    devsym__recycle(plan);
}

devsym__plan *devsym__find_plan(const devsym__engine *engine, devsym__symbols symbols,
                                devsym__way way) {
    devsym__plan *plan = *slot_of(symbols, 0, way);
    if (!plan || plan->symbols.count != symbols.count ||
        (way == DEVSYM__DOWN && plan->opaque_epoch != engine->pool.opaque_epoch)) {
        return NULL;
    }
    for (size_t i = 0; i < symbols.count; i++) {
        if (plan->ids[i] != symbols.items[i]->mapping.id || symbols.items[i]->is_stale) {
            return NULL;
        }
    }
    return plan;
}

void devsym__keep_plan(const devsym__engine *engine, devsym__plan *plan) {
    plan->opaque_epoch = engine->pool.opaque_epoch;
    for (size_t i = 0; i < plan->symbols.count; i++) {
        devsym__plan **slot = slot_of(plan->symbols, i, plan->way);
        devsym__plan_destroy(*slot);
        *slot = plan;
        plan->ids[i] = plan->symbols.items[i]->mapping.id;
    }
}

void devsym__forget_plans(devsym__symbol *symbol) {
    for (int way = 0; way < 2; way++) {
        devsym__plan_destroy(symbol->plans[way][0]);
        devsym__plan_destroy(symbol->plans[way][1]);
    }
}

devsym_status devsym__download_plan(devsym__engine *engine, devsym__symbols symbols,
                                    devsym__plan **found) {
    *found = devsym__find_plan(engine, symbols, DEVSYM__DOWN);
    if (*found) {
        return devsym__index_layout(&(*found)->layout, engine, (*found)->mappings);
    }
    devsym__plan *plan = devsym__plan_create(symbols, DEVSYM__DOWN);
    if (!plan) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    /* First, so that the new tables can have the memory of the old ones. */
    devsym__keep_plan(engine, plan);
    devsym_status status = devsym__lay_out(&plan->layout, engine, plan->mappings);
    if (status == DEVSYM_OK) {
        status = devsym__index_layout(&plan->layout, engine, plan->mappings);
    }
    if (status == DEVSYM_OK) {
        status = devsym__choose_eager(&plan->layout, plan->mappings, &plan->eager);
    }
    if (status != DEVSYM_OK) {
        devsym__plan_destroy(plan);
        return status;
    }
    *found = plan;
    return DEVSYM_OK;
}
