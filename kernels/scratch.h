#include <stdint.h>
typedef struct { uint64_t x; } devsym__scratch_slot;
