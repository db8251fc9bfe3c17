/* The log, the leak report, the ranges, and when the checks run. */
#include "diagnostics/monitor.h"

#include "base/clock.h"
#include "base/escape.h"
#include "diagnostics/checks.h"
#include "diagnostics/nvtx.h"
#include "diagnostics/wording.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    uint64_t calls, uploaded_bytes, downloaded_bytes;
} totals;

typedef struct devsym__monitor {
    FILE *log; /* may be NULL; owned unless it is stderr or stdout */
    bool reports_leaks, has_ranges;
    /* At the end of the previous call. devsym_wait lets other calls run in its middle, so totals
     * from a call's beginning would credit it with their work. */
    totals logged;
    bool has_logged_kernel_failure;

} devsym__monitor;

/* ---- The environment ------------------------------------------------------------------------ */

typedef struct {
    const char *variable;
    enum {
        OFF,
        ON,
        OTHER
    } kind;
    const char *text; /* without the blanks around it, and so with no terminator */
    int length;
} setting;

static bool says(setting value, const char *word) {
    return strlen(word) == (size_t)value.length && strncasecmp(value.text, word, strlen(word)) == 0;
}

/* Everything is off in a setuid program. */
static setting read_setting(const char *variable) {
    static const char blanks[] = " \t\r\n\f\v";
    static const char *const words[][2] = {
        {"0", "1"}, {"off", "on"}, {"false", "true"}, {"no", "yes"}};
    const char *text = secure_getenv(variable);
    text = text ? text + strspn(text, blanks) : "";
    setting value = {variable, OTHER, text, (int)strlen(text)};
    while (value.length > 0 && strchr(blanks, text[value.length - 1])) {
        value.length--;
    }
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (value.length == 0 || says(value, words[i][OFF])) {
            value.kind = OFF;
        } else if (says(value, words[i][ON])) {
            value.kind = ON;
        }
    }
    return value;
}

static devsym_status refuse_setting(setting value, const char *choices) {
    return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "%s is \"%.*s\"; set it to %s", value.variable,
                        (int)devsym__min(value.length, 200), value.text, choices);
}

static devsym_status open_log(setting value, FILE **log) {
    if (value.kind == ON || says(value, "stderr") || says(value, "stdout")) {
        *log = says(value, "stdout") ? stdout : stderr;
        return DEVSYM_OK;
    }
    /* A longer name is cut to one that is still too long. */
    char path[PATH_MAX + 1];
    (void)snprintf(path, sizeof path, "%.*s", value.length, value.text);
    *log = fopen(path, "ae");
    return *log ? DEVSYM_OK
                : DEVSYM__FAIL(DEVSYM_ERROR_IO, "DEVSYM_LOG names the file \"%s\": %s",
                               devsym__escape(path).text, strerror(errno));
}

static devsym_status start_checking(setting value, devsym__engine *engine) {
    engine->inspect_download = devsym__check_download;
    if (says(value, "sanitizer")) {
        engine->pool.placement = DEVSYM__ALONE;
        return DEVSYM_OK;
    }
    if (value.kind != ON) {
        return refuse_setting(value, "0, 1 or sanitizer");
    }
    engine->pool.placement = DEVSYM__GUARDED;
    return devsym__side_stream(&engine->transport, &engine->pool.guard_stream);
}

devsym_status devsym__open_monitor(devsym_registry *registry) {
    const setting log = read_setting("DEVSYM_LOG"), leaks = read_setting("DEVSYM_LEAKS"),
                  check = read_setting("DEVSYM_CHECK");
    const bool has_ranges = devsym__nvtx_is_attached();
    if (log.kind == OFF && leaks.kind == OFF && check.kind == OFF && !has_ranges) {
        return DEVSYM_OK;
    }
    if (leaks.kind == OTHER) {
        return refuse_setting(leaks, "0 or 1");
    }
    if (check.kind != OFF) {
        DEVSYM__TRY(start_checking(check, &registry->engine));
    }
    registry->monitor = devsym__allocate(1, sizeof *registry->monitor);
    DEVSYM__TRY(DEVSYM__NEED(registry->monitor));
    *registry->monitor = (devsym__monitor){.reports_leaks = leaks.kind == ON,
                                           .has_ranges = has_ranges,
                                           .logged.calls = registry->engine.device.calls};
    return log.kind == OFF ? DEVSYM_OK : open_log(log, &registry->monitor->log);
}

void devsym__close_monitor(devsym_registry *registry) {
    FILE *log = registry->monitor ? registry->monitor->log : NULL;
    if (log && log != stderr && log != stdout) {
        (void)fclose(log);
    }
    free(registry->monitor);
    registry->monitor = NULL;
}

/* ---- The log and the ranges ----------------------------------------------------------------- */

static void write_title(devsym__watch *watch, const char *verb, const char *const *names,
                        size_t count) {
    char *const title = watch->title;
    const size_t size_bytes = sizeof watch->title;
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

void devsym__start_watch(devsym__watch *watch) {
    watch->title[0] = '\0';
    watch->started_ns = devsym__now_ns();
}

void devsym__name_watch(const devsym_registry *registry, devsym__watch *watch, const char *verb,
                        const char *const *names, size_t count) {
    write_title(watch, verb, names, count);
    if (registry->monitor->has_ranges) {
        devsym__nvtx_push(watch->title);
    }
}

static void log_call(FILE *log, const devsym__watch *watch, totals done) {
    const double microseconds = (double)(devsym__now_ns() - watch->started_ns) / 1e3;
    const double size_bytes = (double)(done.uploaded_bytes + done.downloaded_bytes);
    (void)fprintf(log,
                  "devsym: %s: %" PRIu64 " bytes up, %" PRIu64 " down, %" PRIu64
                  " device call%s, %.1f us, %.2f GB/s\n",
                  watch->title, done.uploaded_bytes, done.downloaded_bytes, done.calls,
                  devsym__plural(done.calls), microseconds,
                  microseconds > 0 ? size_bytes / microseconds / 1e3 : 0);
}

void devsym__end_watch(const devsym_registry *registry, devsym__watch *watch, devsym_status status,
                       const char *verb, const char *name) {
    devsym__monitor *monitor = registry->monitor;
    const bool is_announced = watch->title[0] != '\0';
    if (is_announced && monitor->has_ranges) {
        devsym__nvtx_pop();
    }
    if (!monitor->log) {
        return;
    }
    const devsym__device *device = &registry->engine.device;
    const totals before = monitor->logged;
    monitor->logged = (totals){device->calls, device->uploaded_bytes, device->downloaded_bytes};
    const totals done = {device->calls - before.calls,
                         device->uploaded_bytes - before.uploaded_bytes,
                         device->downloaded_bytes - before.downloaded_bytes};
    const char *kernel_failure = registry->engine.transport.kernel_failure;
    if (kernel_failure[0] && !monitor->has_logged_kernel_failure) {
        monitor->has_logged_kernel_failure = true;
        (void)fprintf(monitor->log, "devsym: %s: transfers use copies alone, because %s\n", verb,
                      kernel_failure);
    }
    if (status != DEVSYM_OK) {
        (void)fprintf(monitor->log, "devsym: %s: %s\n", devsym_status_name(status),
                      devsym_error_message());
    } else if (is_announced || done.calls > 0) {
        if (!is_announced) {
            write_title(watch, verb, &name, 1);
        }
        log_call(monitor->log, watch, done);
    }
    /* A log is read after a crash. */
    (void)fflush(monitor->log);
}

/* Without memory for a survey, it counts only what is adopted. */
static uint64_t reached_bytes(devsym__engine *engine, devsym__symbol *symbol) {
    uint64_t size_bytes = symbol->adopted ? symbol->adopted->content.size_bytes : 0;
    const devsym__party party = devsym__party_of(&symbol);
    if (!party.mapping || devsym__is_whole(party)) {
        return size_bytes + (party.mapping ? party.mapping->block_bytes : 0);
    }
    DEVSYM__SCOPED_SURVEY survey = {0};
    if (devsym__take_survey(engine, &party, 1, DEVSYM__TO_READ, &survey) == DEVSYM_OK) {
        DEVSYM__EACH(block, &survey.table->blocks) {
            size_bytes += block->flags & DEVSYM__BLOCK_ROOT ? 0 : block->size_bytes;
        }
    }

    return size_bytes;
}

void devsym__report_leaks(devsym_registry *registry) {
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
                  symbol_count, devsym__plural(symbol_count), pool->block_count,
                  devsym__plural(pool->block_count), pool->block_bytes, registry->export_count,
                  devsym__plural(registry->export_count));
    devsym__named *named = registry->names;
    for (int listed = 0; named && listed < LISTED_SYMBOLS; listed++, named = named->hh.next) {
        const uint64_t size_bytes = reached_bytes(&registry->engine, &named->symbol);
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

devsym_status devsym__check_before(devsym_registry *registry, devsym__symbols symbols,
                                   devsym__intent intent, bool is_async) {
    devsym__engine *engine = &registry->engine;
    if (engine->pool.placement == DEVSYM__PACKED) {
        return DEVSYM_OK;
    }
    if (intent == DEVSYM__TO_UPLOAD) {
        DEVSYM__TRY(devsym__check_host(engine, symbols));
    }
    DEVSYM__TRY(devsym__check_guards(engine, symbols, is_async));
    return intent == DEVSYM__TO_USE || is_async ? DEVSYM_OK : devsym__check_owners(engine, symbols);
}

devsym_status devsym__check_after_waiting(devsym_registry *registry) {
    if (registry->engine.pool.placement != DEVSYM__GUARDED) {
        return DEVSYM_OK;
    }
    devsym__symbols symbols;
    DEVSYM__TRY(devsym__select(registry, NULL, 0, &symbols));
    return devsym__check_guards(&registry->engine, symbols, true);
}
