/* A download into fresh memory: a shadow that the user keeps. */
#include "base/bytes.h"
#include "transfer/reconcile.h"
#include "transfer/transfer.h"

typedef DEVSYM__VECTOR(devsym__symbol *) symbol_list;

/* Descriptions may read through such a pointer, and the copy has nothing for it to point to. */
static devsym_status refuse_released(const devsym__symbol *symbol,
                                     const devsym__payload *released) {
    const devsym__root root = devsym__root_of(symbol);
    for (size_t i = 0; i < root.shape.link_count; i++) {
        if (symbol->binding.places[i].target == released) {
            return DEVSYM__FAIL_AT(&root, i, DEVSYM_ERROR_STATE,
                                   "points into a symbol that has been released or resized; use "
                                   "devsym_download, or upload again");
        }
    }
    return DEVSYM_OK;
}

/* The symbol, then every registered one that it leads to. */
static devsym_status gather(devsym__store *store, devsym__symbol *first, symbol_list *list) {
    const uint64_t listed = devsym__take_marks(store, 0);
    first->root->mark = listed;
    DEVSYM__TRY(DEVSYM__PUSH(list, first));
    for (size_t i = 0; i < list->count; i++) {
        const devsym__binding *binding = &list->items[i]->binding;
        DEVSYM__TRY(devsym__check_state(list->items[i], true));
        for (size_t j = 0; j < binding->reached_count; j++) {
            devsym__payload *payload = binding->reached[j];
            if ((payload->flags & DEVSYM__PAYLOAD_ROOT) && !payload->set->symbol) {
                DEVSYM__TRY(refuse_released(list->items[i], payload));
            } else if (payload->set->symbol && payload->mark != listed) {
                payload->mark = listed;
                DEVSYM__TRY(DEVSYM__PUSH(list, payload->set->symbol));
            }
        }
    }
    return DEVSYM_OK;
}

static void zero_host_only(const devsym__shadow *shadow, const devsym__link *links,
                           const devsym__place *places, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (links[i].kind == DEVSYM__KIND_HOST_ONLY) {
            memset((void *)devsym__shadow_address(shadow, places[i].holder, links[i].slot), 0,
                   links[i].site->element_bytes);
        }
    }
}

/* Leaves no device address in a field that is, or was, described. */
static void scrub(devsym__shadow *shadow, const devsym__reading *reading) {
    devsym__layout *layout = &shadow->survey->layout;
    devsym__layout_mark(layout, &shadow->engine->store);
    zero_host_only(shadow, reading->trace.links.items, reading->places.items,
                   reading->places.count);
    for (size_t i = 0; !reading->has_changed && i < shadow->symbols.count; i++) {
        const devsym__binding *binding = &shadow->symbols.items[i]->binding;
        zero_host_only(shadow, binding->shape.links, binding->places, binding->shape.link_count);
    }
    for (size_t i = 0; i < layout->units.count; i++) {
        const devsym__fields *opaque = layout->units.items[i].payload->opaque;
        for (size_t j = 0; opaque && j < opaque->count; j++) {
            const uint64_t field =
                shadow->base + layout->units.items[i].offset + opaque->items[j].offset;
            const uint64_t offset = field - shadow->base;
            const size_t rank = DEVSYM__RANK(&shadow->survey->slots, offset);
            const bool is_translated =
                opaque->items[j].is_pointer &&
                ((rank > 0 && shadow->survey->slots.items[rank - 1].offset == offset) ||
                 devsym__load_address(field) - shadow->base <= layout->size_bytes);
            if (!is_translated) {
                memset((void *)field, 0, opaque->items[j].size_bytes);
            }
        }
    }
}

static devsym_status fill(devsym__shadow *shadow, void *image) {
    devsym__entry whole = {0, shadow->survey->layout.size_bytes};
    const devsym__index windows = devsym__one_range(&whole);
    DEVSYM__TRY(devsym__order_after_pending(shadow->engine, shadow->symbols, NULL));
    DEVSYM__TRY(
        devsym__pipe_image(shadow->engine, DEVSYM__OUTWARD, shadow->route, &windows, image));
    DEVSYM__TRY(devsym__shadow_adopt(shadow, image));
    devsym__reading reading;
    const devsym_status status = devsym__examine(shadow, &reading);
    if (status == DEVSYM_OK) {
        scrub(shadow, &reading);
    }
    devsym__reading_destroy(&reading);
    return status;
}

static devsym_status copy_survey(devsym__engine *engine, devsym__symbols symbols,
                                 devsym__survey *survey, void **copy) {
    char *image = devsym__allocate_aligned(survey->layout.size_bytes, DEVSYM__MAX_ALIGNMENT);
    if (!image) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    devsym__shadow shadow = {.engine = engine,
                             .symbols = symbols,
                             .survey = survey,
                             .route = {&survey->layout.segments, NULL},
                             .hides_outside = true};
    const devsym_status status = fill(&shadow, image);
    devsym__shadow_destroy(&shadow);
    if (status != DEVSYM_OK) {
        free(image);
        return status;
    }
    *copy = image + survey->layout.units.items[0].offset;
    return DEVSYM_OK;
}

devsym_status devsym__download_copy(devsym__engine *engine, devsym__symbol *symbol, void **copy) {
    DEVSYM__TRY(devsym__refuse_adopted(symbol));
    symbol_list list = {0};
    devsym__survey survey = {0};
    devsym_status status = gather(&engine->store, symbol, &list);
    const devsym__symbols symbols = {list.items, list.count};
    if (status == DEVSYM_OK) {
        status = devsym__survey_make(&survey, &engine->store, symbols);
    }
    if (status == DEVSYM_OK) {
        status = copy_survey(engine, symbols, &survey, copy);
    }
    devsym__survey_destroy(&survey);
    free(list.items);
    return status;
}

/* The first root lies less than the largest alignment into its image. */
void devsym_free_copy(void *copy) {
    free((void *)((uint64_t)copy & -(uint64_t)DEVSYM__MAX_ALIGNMENT));
}
