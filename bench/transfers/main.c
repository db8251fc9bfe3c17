/* Times devsym's transfers beside their rivals. A wrong result or a failed call makes the exit
 * status 1, after all the rest has been measured. */
#include "transfers/sections/sections.h"

#include <cuda_runtime_api.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Unless it is in persistence mode, the driver sets the GPU up again for each process that finds it
 * unused, which can take seconds. This child holds it open, with no context, until it is killed. */
static pid_t keep_driver_loaded(void) {
    const pid_t parent = getpid();
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        int count;
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            cudaGetDeviceCount(&count) == cudaSuccess) {
            pause();
        }
        _exit(EXIT_SUCCESS);
    }
    return child;
}

int main(int argc, char **argv) {
    /* A shape is measured by the first section that has it, so those with more rounds go first. */
    static const section sections[] = {
        {"table", table_section},     {"constants", constants_section},
        {"pinned", pinned_section},   {"one_core", one_core_section},
        {"cold", cold_section},       {"graphs", graphs_section},
        {"changes", changes_section}, {"memory", memory_section},
        {"ranges", ranges_section},   {"linear", linear_section},
        {"sweep", sweep_section}};
    parse_options(argc, argv, sections, COUNT_OF(sections));
    (void)bench_wants_release(&release_mover != NULL); /* says so if it is missing */
    const pid_t holder = keep_driver_loaded();
    const int status = run_sections(sections, COUNT_OF(sections));
    if (holder > 0) {
        kill(holder, SIGKILL);
        waitpid(holder, NULL, 0);
    }
    return status;
}
