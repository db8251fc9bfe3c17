/* The section "linear": how time and host memory grow with ten times the pointers. */
#include "transfers/movers/mover.h"

#include <cuda_runtime_api.h>
#include <sys/resource.h>
#include <unistd.h>

/* In pairs. */
static const shape shapes[] = {{SHAPE_LIST, 1000000, sizeof(list_node), NULL},
                               {SHAPE_LIST, 10000000, sizeof(list_node), NULL},
                               {SHAPE_ROWS, 100000, 256, NULL},
                               {SHAPE_ROWS, 1000000, 256, NULL}};

static double resident_bytes(void) {
    FILE *file = fopen("/proc/self/statm", "r");
    double pages;
    if (!file || fscanf(file, "%*f %lf", &pages) != 1) {
        fail("cannot read /proc/self/statm");
    }
    fclose(file);
    return pages * (double)sysconf(_SC_PAGESIZE);
}

/* A process has one peak, so each shape gets a process of its own. */
static void linear_job(size_t index) {
    const label name = shape_label(&shapes[index]);
    name_job("%s.linear", name.text);
    void *address;
    CUDA(cudaGetSymbolAddress(&address, mesh_symbol())); /* starts CUDA and loads the module */
    workload *w = workload_create(&shapes[index]);
    const double before_bytes = resident_bytes();
    /* Several runs however slow, so that no median is of a first download, which also plans. */
    is_full_run = true;
    measure_mover(&devsym_mover, "linear", w);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    result_put(((double)usage.ru_maxrss * KIB - before_bytes) / MIB, "%s.linear.peak_extra_mib",
               name.text);
}

static double peak_mib(const shape *s) {
    return result_get("%s.linear.peak_extra_mib", shape_label(s).text);
}

void linear_section(void) {
    run_jobs_apart(linear_job, COUNT_OF(shapes));
    printf("%-20s %9s %9s %9s  peak extra resident memory\n", "", "first", "again", "download");
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const shape *s = &shapes[i];
        printf("%-20s", shape_label(s).text);
        for (phase p = 0; p < PHASE_COUNT; p++) {
            printf(" %9s", duration_label(measured_us(s, "linear", p)).text);
        }
        printf("  %.0f MiB, %.0f B a block\n", peak_mib(s),
               peak_mib(s) * MIB / (double)s->block_count);
        if (i % 2 == 1) {
            printf("%-20s", " growth (linear: 10)");
            for (phase p = 0; p < PHASE_COUNT; p++) {
                printf(" %8.1fx", measured_us(s, "linear", p) / measured_us(s - 1, "linear", p));
            }
            printf("  %.1fx\n", peak_mib(s) / peak_mib(s - 1));
        }
    }
}
