#include "base/bytes.h"
#include "store/host_shape.h"
#include "store/rebind.h"
#include "transfer/send.h"
#include "transfer/transfer.h"
#include "transfer/unpacking.h"

#define MOST_RESIDENT_BYTES (32 * DEVSYM__MIB)

/* A lazy shadow costs several times what small staging costs an upload. */
enum {
    RESIDENT_DEBT = 4
};

static devsym_status check_hosts(devsym__engine *engine, devsym__symbols symbols) {
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(
            devsym__require_host_shape(&engine->store, symbols.items[i], 0, engine->max_links));
    }
    return DEVSYM_OK;
}

/* The symbols keep the schedule. Sets `*is_checked` if it has checked the hosts' shape. */
static devsym_status get_schedule(devsym__engine *engine, devsym__symbols symbols,
                                  devsym__schedule **schedule, bool *is_checked) {
    *is_checked = false;
    for (size_t i = 0; i < symbols.count; i++) {
        *is_checked |= symbols.items[i]->may_be_recounted;
    }
    /* A refit would change a binding under the schedule. */
    DEVSYM__TRY(*is_checked ? check_hosts(engine, symbols) : DEVSYM_OK);
    *schedule = devsym__find_schedule(symbols, DEVSYM__OUTWARD);
    if (*schedule) {
        return DEVSYM_OK;
    }
    *schedule = devsym__schedule_create(symbols.count);
    const devsym_status status = *schedule
                                     ? devsym__plan_unpacking(*schedule, &engine->store, symbols)
                                     : DEVSYM_ERROR_NO_MEMORY;
    if (status != DEVSYM_OK) {
        devsym__schedule_destroy(*schedule);
        return status;
    }
    devsym__keep_schedule(symbols, DEVSYM__OUTWARD, *schedule);
    return DEVSYM_OK;
}

/* Whether the image has so little besides the cargo that it is best fetched in one go. */
static bool is_mostly_wanted(const devsym__schedule *schedule) {
    const uint64_t image_bytes = schedule->survey.layout.size_bytes;
    uint64_t wanted_bytes = schedule->cargo.size_bytes;
    for (size_t i = 0; i < schedule->survey.eager.count; i++) {
        wanted_bytes += schedule->survey.eager.items[i].value;
    }
    return image_bytes <= wanted_bytes + devsym__max(DEVSYM__BRIDGED_GAP_BYTES, wanted_bytes / 8);
}

/* Whether staging can hold the whole image, and so serve as the shadow. */
static bool fits_in_staging(devsym__engine *engine, const devsym__schedule *schedule) {
    const uint64_t image_bytes = schedule->survey.layout.size_bytes;
    if (image_bytes > MOST_RESIDENT_BYTES || !is_mostly_wanted(schedule) ||
        devsym__has_pinned_span(engine, &schedule->cargo)) {
        return false;
    }
    devsym__staging_expect(&engine->staging, &engine->device, image_bytes,
                           RESIDENT_DEBT * image_bytes);
    return image_bytes <= engine->staging.size_bytes;
}

/* Checks the hosts while the device copies. */
static devsym_status fetch_into_staging(devsym__shadow *shadow, bool is_checked) {
    devsym__engine *engine = shadow->engine;
    const uint64_t image_bytes = shadow->survey->layout.size_bytes;
    const devsym__batch batch = devsym__batch_of(shadow->route.segments, 0, image_bytes,
                                                 (uint64_t)engine->staging.bytes, DEVSYM__OUTWARD);
    devsym_status status = devsym__issue(engine, &batch, shadow->route.stream);
    devsym__rouse_for(engine, image_bytes);
    if (status == DEVSYM_OK && !is_checked) {
        status = check_hosts(engine, shadow->symbols);
    }
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(engine, shadow->route.stream);
        return status;
    }
    DEVSYM__TRY(devsym__engine_wait(engine, shadow->route.stream));
    return devsym__shadow_adopt(shadow, engine->staging.bytes);
}

static devsym_status write_host(const devsym__shadow *shadow, const devsym__cargo *cargo) {
    if (shadow->is_whole) {
        devsym__handle_cargo(shadow->engine, DEVSYM__OUTWARD, cargo, (char *)shadow->base, 0,
                             shadow->survey->layout.size_bytes);
        return DEVSYM_OK;
    }
    const devsym_status status =
        devsym__haul(shadow->engine, DEVSYM__OUTWARD, shadow->route, cargo);
    if (status != DEVSYM_OK && status != DEVSYM_ERROR_NO_MEMORY) {
        devsym__mark_stale(shadow->symbols);
    }
    return status;
}

/* A change in memory that is not written back leaves the host with its old shape. */
static bool hosts_match_draft(devsym__symbols symbols, const devsym__draft *draft) {
    bool matches = true;
    devsym__hold_cause(true);
    for (size_t i = 0; matches && i < symbols.count; i++) {
        const devsym__binding old = symbols.items[i]->binding;
        symbols.items[i]->binding = draft->bindings[i];
        (void)devsym__host_matches(symbols.items[i], 0, &matches);
        symbols.items[i]->binding = old;
    }
    devsym__hold_cause(false);
    return matches;
}

/* The counts that did come back must not pass for changes that the user made. */
static void allow_recount(devsym__symbols symbols) {
    for (size_t i = 0; i < symbols.count; i++) {
        symbols.items[i]->may_be_recounted = true;
    }
}

static devsym_status write_revised(devsym__shadow *shadow, devsym__reading *reading) {
    devsym__store *store = &shadow->engine->store;
    devsym__revision revision;
    devsym_status status =
        devsym__revise(&revision, store, shadow->symbols, shadow->survey, reading);
    if (status == DEVSYM_OK) {
        status = write_host(shadow, &revision.cargo);
    }
    if (status == DEVSYM_OK) {
        for (size_t i = 0; i < revision.pointers.count; i++) {
            devsym__store_address(revision.pointers.items[i].key, revision.pointers.items[i].value);
        }
        if (hosts_match_draft(shadow->symbols, &revision.draft)) {
            devsym__rebind(&revision.draft, store, shadow->symbols);
        } else {
            allow_recount(shadow->symbols);
        }
    }
    devsym__revision_destroy(&revision);
    return status;
}

static devsym_status bring_back(devsym__engine *engine, devsym__symbols symbols,
                                devsym__schedule *schedule, devsym__route route, bool is_checked) {
    devsym__shadow shadow = {
        .engine = engine, .symbols = symbols, .survey = &schedule->survey, .route = route};
    devsym__reading reading = {0};
    devsym_status status;
    if (fits_in_staging(engine, schedule)) {
        status = fetch_into_staging(&shadow, is_checked);
    } else {
        status = is_checked ? DEVSYM_OK : check_hosts(engine, symbols);
        status = status == DEVSYM_OK ? devsym__shadow_map(&shadow) : status;
    }
    if (status == DEVSYM_OK) {
        status = devsym__examine(&shadow, &reading);
    }
    if (status == DEVSYM_OK) {
        status = reading.has_changed ? write_revised(&shadow, &reading)
                                     : write_host(&shadow, &schedule->cargo);
    }
    devsym__reading_destroy(&reading);
    devsym__shadow_destroy(&shadow);
    return status;
}

/* The symbols accept no call that could replace their schedule until this is delivered. */
typedef struct {
    devsym__pending pending;
    devsym__schedule *schedule;
    devsym__segments segments; /* where the image is once the stream has passed */
    size_t count;
    devsym__symbol *symbols[];
} pending_download;

static devsym_status deliver(devsym__engine *engine, devsym__pending *pending) {
    pending_download *download = (pending_download *)pending;
    const devsym__route route = {&download->segments, engine->side_stream};
    const devsym_status status =
        bring_back(engine, (devsym__symbols){download->symbols, download->count},
                   download->schedule, route, false);
    return devsym__blame(status, download->count == 1 ? download->symbols[0]->name : NULL);
}

static void dispose(devsym__engine *engine, devsym__pending *pending) {
    pending_download *download = (pending_download *)pending;
    for (size_t i = 0; i < download->count; i++) {
        download->symbols[i]->awaits_delivery = false;
        devsym__let_go(engine, download->symbols[i]);
    }
    free(download->segments.items);
}

/* Large inputs stay where they are: kernels do not write them, and they are seldom read. */
static devsym_status capture(devsym__engine *engine, pending_download *download,
                             devsym__symbols symbols) {
    devsym__pending *pending = &download->pending;
    const devsym__survey *survey = &download->schedule->survey;
    const devsym__segments *sources = &survey->layout.segments;
    devsym__segment buffer = {.size_bytes = is_mostly_wanted(download->schedule)
                                                ? survey->layout.size_bytes
                                                : survey->inputs_offset};
    devsym_stream side_stream;
    DEVSYM__TRY(devsym__side_stream(engine, &side_stream));
    DEVSYM__TRY(devsym__pending_buffer(engine, pending, buffer.size_bytes, &buffer.device));
    DEVSYM__TRY(DEVSYM__PUSH(&download->segments, buffer));
    for (size_t i = DEVSYM__FLOOR(sources, buffer.size_bytes); i < sources->count; i++) {
        const devsym__segment source = sources->items[i];
        const uint64_t start = devsym__max(source.offset, buffer.size_bytes);
        const uint64_t end = source.offset + source.size_bytes;
        if (start < end) {
            DEVSYM__TRY(
                DEVSYM__PUSH(&download->segments,
                             (devsym__segment){start, source.device + (start - source.offset),
                                               end - start, NULL}));
        }
    }
    devsym__batch batch = devsym__device_batch(sources, buffer.device, DEVSYM__OUTWARD);
    batch.end = buffer.size_bytes;
    DEVSYM__TRY(devsym__pending_prepare(engine, pending, &batch));
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, pending->stream));
    return devsym__pending_queue(engine, pending, symbols,
                                 devsym__issue(engine, &batch, pending->stream));
}

static devsym_status download_later(devsym__engine *engine, devsym__symbols symbols,
                                    devsym__schedule *schedule, devsym_stream stream) {
    devsym__pending *pending = NULL;
    DEVSYM__TRY(devsym__pending_create(
        engine, sizeof(pending_download) + symbols.count * sizeof(devsym__symbol *), stream,
        &pending));
    pending_download *download = (pending_download *)pending;
    pending->deliver = deliver;
    pending->dispose = dispose;
    download->schedule = schedule;
    const devsym_status status = capture(engine, download, symbols);
    if (status != DEVSYM_OK) {
        devsym__pending_destroy(engine, pending);
        return status;
    }
    for (; download->count < symbols.count; download->count++) {
        devsym__symbol *symbol = symbols.items[download->count];
        download->symbols[download->count] = symbol;
        symbol->awaits_delivery = true;
        symbol->holds++;
    }
    return DEVSYM_OK;
}

devsym_status devsym__download(devsym__engine *engine, devsym__symbols symbols,
                               devsym__timing timing) {
    devsym__schedule *schedule = NULL;
    bool is_checked = false;
    DEVSYM__TRY(get_schedule(engine, symbols, &schedule, &is_checked));
    if (timing.is_async) {
        DEVSYM__TRY(is_checked ? DEVSYM_OK : check_hosts(engine, symbols));
        return download_later(engine, symbols, schedule, timing.stream);
    }
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, NULL));
    return bring_back(engine, symbols, schedule,
                      (devsym__route){&schedule->survey.layout.segments, NULL}, is_checked);
}
