/* Replays and validations of a symbol's host memory. */
#include "sync/host_shape.h"

#include "graph/path.h"
#include "graph/replay.h"

#define HAS_CHANGED \
    "changed on the host since the last transfer; upload again, or use devsym_download_copy"

static devsym_status find_difference(devsym__engine *engine, const devsym__symbol *symbol,
                                     size_t enough_edges, bool checks_alignment,
                                     uint32_t *difference) {
    const devsym__root root = devsym__root_of(symbol);
    return devsym__run_replay(&(devsym__replay){symbol->mapping.graph, &root, &engine->tracing,
                                                NULL, enough_edges, checks_alignment},
                              difference);
}

devsym_status devsym__host_matches(devsym__engine *engine, const devsym__symbol *symbol,
                                   size_t enough_edges, bool *matches) {
    uint32_t difference;
    DEVSYM__TRY(find_difference(engine, symbol, enough_edges, false, &difference));
    *matches = difference == DEVSYM__NO_EDGE;
    return DEVSYM_OK;
}

devsym_status devsym__host_fits(devsym__engine *engine, const devsym__symbol *symbol, bool *fits) {
    uint32_t difference;
    DEVSYM__TRY(find_difference(engine, symbol, 0, true, &difference));
    *fits = difference == DEVSYM__NO_EDGE;
    return DEVSYM_OK;
}

devsym_status devsym__retrace_host(devsym__engine *engine, const devsym__mapping *mapping,
                                   devsym__root root, devsym__check_kind kind,
                                   devsym__graph **graph) {
    devsym__subject subject = {.root = root, .has_changed = true};
    devsym__validation validation = {.kind = kind,
                                     .spaces = &(devsym__space){mapping->graph, 0, NULL},
                                     .subjects = &subject,
                                     .count = 1,
                                     .options = &engine->tracing};
    const devsym_status status = devsym__validate(&validation);
    if (status == DEVSYM_OK) {
        *graph = subject.graph;
        subject.graph = NULL;
    }
    devsym__validation_destroy(&validation);
    return status;
}

devsym__graph *devsym__replace_graph(devsym__engine *engine, devsym__mapping *mapping,
                                     devsym__graph *graph) {
    devsym__graph *const old = mapping->graph;
    mapping->graph = graph;
    devsym__mapping_touch(&engine->pool, mapping);
    return old;
}

devsym_status devsym__follow_host_shape(devsym__engine *engine, devsym__symbol *symbol,
                                        size_t enough_edges, devsym__graph **replaced) {
    devsym__mapping *mapping = &symbol->mapping;
    uint32_t difference;
    DEVSYM__TRY(find_difference(engine, symbol, enough_edges, false, &difference));
    if (difference == DEVSYM__NO_EDGE) {
        return DEVSYM_OK;
    }
    if (mapping->may_lag) {
        devsym__graph *graph = NULL;
        DEVSYM__TRY(devsym__retrace_host(engine, mapping, devsym__root_of(symbol),
                                         DEVSYM__CHECK_RECOUNTED_HOST, &graph));
        *replaced = devsym__replace_graph(engine, mapping, graph);
        return DEVSYM_OK;
    }
    return difference < mapping->graph->live_edge_count
               ? DEVSYM__FAIL_AT(symbol->name, mapping->graph, difference, DEVSYM_ERROR_SHAPE,
                                 HAS_CHANGED)
               : devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_SHAPE,
                                            "the number of described pointers " HAS_CHANGED),
                               symbol->name);
}

devsym_status devsym__require_host_shape(devsym__engine *engine, devsym__symbol *symbol,
                                         size_t enough_edges) {
    devsym__graph *replaced = NULL;
    const devsym_status status = devsym__follow_host_shape(engine, symbol, enough_edges, &replaced);
    devsym__graph_destroy(replaced);
    return status;
}
