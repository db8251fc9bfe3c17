/* The template tests as nvcc builds them. They need test_templates.cc beside them. */
#include "descriptions/template_cases.h"
