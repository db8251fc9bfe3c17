/* Opens a registry with the monitor's hooks: the log, the leak report, the checks and the ranges.
 */
#include "registry/monitor.h"

#include "base/clock.h"
#include "diagnostics/checks.h"
#include "diagnostics/escape.h"
#include "diagnostics/nvtx.h"
#include "diagnostics/wording.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    uint64_t calls, uploaded_bytes, downloaded_bytes;
} totals;

typedef struct devsym__monitor {
    FILE *log; /* may be NULL; owned unless it is stderr */
    bool reports_leaks, has_ranges;
    /* At the end of the previous call. devsym_wait lets other calls run in its middle, so totals
     * from a call's beginning would credit it with their work. */
    totals logged;
} devsym__monitor;

/* ---- The environment ------------------------------------------------------------------------ */

/* NULL if the variable is unset, empty or 0, or if the program is setuid. */
static const char *setting(const char *variable) {
    const char *value = secure_getenv(variable);
    return value && value[0] != '\0' && strcmp(value, "0") != 0 ? value : NULL;
}

static devsym_status refuse_setting(const char *variable, const char *choices) {
    return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "%s is \"%s\"; set it to %s", variable,
                        devsym__escape(setting(variable)).text, choices);
}

static devsym_status open_log(const char *value, FILE **log) {
    *log = strcmp(value, "1") == 0 ? stderr : fopen(value, "ae");
    return *log ? DEVSYM_OK
                : DEVSYM__FAIL(DEVSYM_ERROR_IO, "DEVSYM_LOG names the file \"%s\": %s",
                               devsym__escape(value).text, strerror(errno));
}

static devsym_status start_checking(const char *value, devsym__engine *engine) {
    if (strcmp(value, "sanitizer") == 0) {
        engine->pool.placement = DEVSYM__ALONE;
        return DEVSYM_OK;
    }
    if (strcmp(value, "1") != 0) {
        return refuse_setting("DEVSYM_CHECK", "0, 1 or sanitizer");
    }
    engine->pool.placement = DEVSYM__GUARDED;
    return devsym__side_stream(&engine->transport, &engine->pool.guard_stream);
}

static devsym_status monitor_open(devsym_registry *registry) {
    const char *log = setting("DEVSYM_LOG"), *leaks = setting("DEVSYM_LEAKS"),
               *check = setting("DEVSYM_CHECK");
    const bool has_ranges = devsym__nvtx_is_attached();
    if (!log && !leaks && !check && !has_ranges) {
        return DEVSYM_OK;
    }
    if (leaks && strcmp(leaks, "1") != 0) {
        return refuse_setting("DEVSYM_LEAKS", "0 or 1");
    }
    DEVSYM__TRY(check ? start_checking(check, &registry->engine) : DEVSYM_OK);
    registry->monitor = devsym__allocate(1, sizeof *registry->monitor);
    if (!registry->monitor) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    *registry->monitor = (devsym__monitor){.reports_leaks = leaks != NULL,
                                           .has_ranges = has_ranges,
                                           .logged.calls = registry->engine.device.calls};
    return log ? open_log(log, &registry->monitor->log) : DEVSYM_OK;
}

static void monitor_close(devsym_registry *registry) {
    if (registry->monitor && registry->monitor->log && registry->monitor->log != stderr) {
        (void)fclose(registry->monitor->log);
    }
    free(registry->monitor);
    registry->monitor = NULL;
}

/* ---- The log and the ranges ----------------------------------------------------------------- */

static void write_title(devsym__call *call, const char *verb, const char *const *names,
                        size_t count) {
    char *const title = call->watch.title;
    const size_t size_bytes = sizeof call->watch.title;
    if (!names) {
        (void)snprintf(title, size_bytes, "%s of all symbols", verb);
    } else if (count == 0 || !names[0]) {
        (void)snprintf(title, size_bytes, "%s", verb);
    } else if (count == 1) {
        (void)snprintf(title, size_bytes, "%s \"%s\"", verb, devsym__escape(names[0]).text);
    } else {
        (void)snprintf(title, size_bytes, "%s \"%s\" and %zu more", verb,
                       devsym__escape(names[0]).text, count - 1);
    }
}

static void monitor_begin(devsym__call *call) {
    call->watch.title[0] = '\0';
    call->watch.started_ns = devsym__now_ns();
}

static void monitor_announce(devsym__call *call, const char *verb, const char *const *names,
                             size_t count) {
    write_title(call, verb, names, count);
    if (call->registry->monitor->has_ranges) {
        devsym__nvtx_push(call->watch.title);
    }
}

static void log_call(FILE *log, const devsym__call *call, totals done) {
    const double microseconds = (double)(devsym__now_ns() - call->watch.started_ns) / 1e3;
    const double size_bytes = (double)(done.uploaded_bytes + done.downloaded_bytes);
    (void)fprintf(log,
                  "devsym: %s: %" PRIu64 " bytes up, %" PRIu64 " down, %" PRIu64
                  " device call%s, %.1f us, %.2f GB/s\n",
                  call->watch.title, done.uploaded_bytes, done.downloaded_bytes, done.calls,
                  devsym__plural(done.calls), microseconds,
                  microseconds > 0 ? size_bytes / microseconds / 1e3 : 0);
}

static void monitor_end(devsym__call *call, devsym_status status, const char *verb,
                        const char *name) {
    devsym__monitor *monitor = call->registry->monitor;
    const bool is_announced = call->watch.title[0] != '\0';
    if (is_announced && monitor->has_ranges) {
        devsym__nvtx_pop();
    }
    if (!monitor->log) {
        return;
    }
    const devsym__device *device = &call->registry->engine.device;
    const totals before = monitor->logged;
    monitor->logged = (totals){device->calls, device->uploaded_bytes, device->downloaded_bytes};
    if (status != DEVSYM_OK) {
        (void)fprintf(monitor->log, "devsym: %s: %s\n", devsym_status_name(status),
                      devsym_error_message());
    } else if (is_announced || device->calls != before.calls) {
        if (!is_announced) {
            write_title(call, verb, &name, 1);
        }
        log_call(monitor->log, call,
                 (totals){device->calls - before.calls,
                          device->uploaded_bytes - before.uploaded_bytes,
                          device->downloaded_bytes - before.downloaded_bytes});
    }
    /* A log is read after a crash. */
    (void)fflush(monitor->log);
}

static void monitor_report_leaks(const devsym_registry *registry) {
    enum {
        LISTED_SYMBOLS = 20
    };
    if (!registry->monitor->reports_leaks) {
        return;
    }
    FILE *file = registry->monitor->log ? registry->monitor->log : stderr;
    const devsym__pool *pool = &registry->engine.pool;
    const unsigned symbol_count = HASH_COUNT(registry->names);
    (void)fprintf(file,
                  "devsym: left at close: %u symbol%s, %" PRIu64 " payload%s of %" PRIu64
                  " bytes, %zu exported tensor%s\n",
                  symbol_count, devsym__plural(symbol_count), pool->payload_count,
                  devsym__plural(pool->payload_count), pool->payload_bytes, registry->export_count,
                  devsym__plural(registry->export_count));
    const devsym__named *named = registry->names;
    for (int listed = 0; named && listed < LISTED_SYMBOLS; listed++, named = named->hh.next) {
        const devsym__mapping *mapping = &named->symbol.mapping;
        uint64_t size_bytes = mapping->adopted ? mapping->adopted->block.size_bytes : 0;
        for (size_t i = 1; mapping->graph && i < devsym__block_count(mapping->graph); i++) {
            size_bytes += devsym__is_other_root(mapping->graph, i)
                              ? 0
                              : devsym__block_at(mapping->graph, i)->size_bytes;
        }
        (void)fprintf(
            file, "devsym:   \"%s\": %" PRIu64 " reference%s, reaches %" PRIu64 " bytes%s\n",
            devsym__escape(named->name).text, named->references, devsym__plural(named->references),
            size_bytes, named->symbol.adopted ? ", adopted" : "");
    }
    if (named) {
        (void)fprintf(file, "devsym:   and %u more\n", symbol_count - LISTED_SYMBOLS);
    }
}

/* ---- The checks ----------------------------------------------------------------------------- */

static devsym_status monitor_check(devsym_registry *registry, devsym__symbols symbols,
                                   bool is_upload, bool is_async) {
    devsym__engine *engine = &registry->engine;
    if (engine->pool.placement == DEVSYM__PACKED) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(is_upload ? devsym__check_host(engine, symbols) : DEVSYM_OK);
    return devsym__check_guards(engine, symbols, is_async);
}

static devsym_status monitor_check_all(devsym_registry *registry) {
    devsym__symbols symbols;
    DEVSYM__TRY(devsym__select(registry, NULL, 0, &symbols));
    return devsym__check_guards(&registry->engine, symbols, true);
}

devsym_status devsym_open(devsym_registry **registry, const devsym_options *options) {
    static const devsym__monitor_hooks hooks = {
        monitor_open, monitor_close, monitor_begin,     monitor_announce,
        monitor_end,  monitor_check, monitor_check_all, monitor_report_leaks};
    return devsym__conclude(devsym__open_registry(registry, options, &hooks), "open", NULL);
}
