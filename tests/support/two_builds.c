/* A kernels' file that was built with other flags than the host's. */
#define OTHER_BUILD
#include "support/two_builds.h"

#include <devsym/kernel.h>

DEVSYM_GLOBAL(build_table, build_table_global);
DEVSYM_GLOBAL(build_pair, build_pair_global);
