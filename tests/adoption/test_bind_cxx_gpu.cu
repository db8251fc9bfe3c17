/* The C++ cases, on CUDA. */
#include "cxx_cases.h"
