#include "device.h"

/* On the host back end, each process has a "device" of its own. */
void heat_use_own_device(void) {}
