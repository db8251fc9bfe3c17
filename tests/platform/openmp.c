/* Prints how many CPUs devsym believes that an OpenMP program was given. */
#include "base/fault.h"
#include "base/thread.h"

#include <stdio.h>

/* The program is built with thread.c alone, so that it needs no sanitizer's runtime. */
bool (*devsym__fault_hook)(devsym__fault_kind kind);

int omp_get_max_threads(void);

int main(void) {
    cpu_set_t given;
    devsym__given_cpus(&given);
    return omp_get_max_threads() < 1 || printf("%d\n", CPU_COUNT(&given)) < 0;
}
