/* Times devsym's transfers beside their rivals and targets. A missed target is only printed; a
 * wrong result or a failed call makes the exit status 1, after all the rest has been measured. */
#include "transfers/frame/frame.h"

int main(int argc, char **argv) {
    static const section sections[] = {{"table", table_section},   {"sweep", sweep_section},
                                       {"cold", cold_section},     {"ranges", ranges_section},
                                       {"linear", linear_section}, {"pinned", pinned_section}};
    return run_sections(argc, argv, sections, COUNT_OF(sections));
}
