/* Nothing refers to this file, so a linker leaves it in its archive. */
#include "parts.h"

#include <devsym/kernel.h>

DEVSYM_GLOBAL(numbers, left_behind);
