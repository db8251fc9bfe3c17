/* Prints the report that docs/diagnostics.md shows. Usage: picture text|graphviz [OBJECT'S NAME] */
#include "sample.h"

#include <devsym/kernel.h>
#include <devsym/report.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    int *ids;
    int count;
} cell;

DEVSYM_TYPE(cell, c) {
    DEVSYM_ARRAY(c->ids, c->count);
}

typedef struct {
    cell *cells;
    int cell_count;
    double *flux;
} mesh_data;

DEVSYM_TYPE(mesh_data, m) {
    DEVSYM_ARRAY_OF(cell, m->cells, m->cell_count);
    DEVSYM_ARRAY(m->flux, m->cell_count, DEVSYM_SCRATCH);
}

DEVSYM_GLOBAL(mesh_data, mesh);

int main(int argc, char **argv) {
    enum {
        CELLS = 100
    };
    static int ids[CELLS][8];
    static cell cells[CELLS];
    for (int i = 0; i < CELLS; i++) {
        cells[i] = (cell){ids[i], 4 + i % 4};
    }
    mesh_data host_mesh = {cells, CELLS, NULL};
    cell corner = {ids[3] + 5, 2};
    const bool is_text = argc < 2 || strcmp(argv[1], "text") == 0;

    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    CHECK(devsym_register(registry, "mesh", DEVSYM_TYPE_OF(mesh_data), &host_mesh));
    CHECK(devsym_register_object(registry, argc > 2 ? argv[2] : "corner", DEVSYM_TYPE_OF(cell),
                                 &corner));
    CHECK(devsym_upload_all(registry));
    CHECK(devsym_download(registry, "mesh"));
    CHECK(devsym_report(registry, NULL, 0, is_text ? DEVSYM_REPORT_TEXT : DEVSYM_REPORT_GRAPHVIZ,
                        stdout));
    CHECK(devsym_close(registry));
    return 0;
}
