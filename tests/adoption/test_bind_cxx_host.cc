/* The C++ cases, on the host back end. */
#include "cxx_cases.h"
