/* The template tests. nvcc builds them for CUDA, and a C++ compiler for the host back end. */
#ifndef TESTS_TEMPLATE_CASES_H
#define TESTS_TEMPLATE_CASES_H

#include "descriptions/template_array.h"
#include "support/cases.h"

DEVSYM_GLOBAL(short_array, templates_shorts);
DEVSYM_GLOBAL(double_array, templates_doubles);

DEVSYM_KERNEL(halve, size_t i) {
    templates_doubles.data[i] = 0.5 * templates_shorts.data[i];
}

SIZED_TEST(two_instantiations_make_the_round_trip) {
    short_array shorts = {NEW(short, n), n};
    double_array doubles = {NEW(double, n), (size_t)n};
    for (int i = 0; i < n; i++) {
        shorts.data[i] = (short)(i % 1000);
    }
    OK(register_template_arrays(registry, &shorts, &doubles));
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(2, (sizeof(short) + sizeof(double)) * n);
    DEVSYM_LAUNCH(halve, n);
    OK(devsym_download_all(registry));
    for (int i = 0; i < n; i++) {
        REQUIRE(doubles.data[i] == 0.5 * (i % 1000));
    }
}

TEST(instantiations_are_different_types) {
    double_array doubles = {NULL, 0};
    FAILS(devsym_register(registry, "templates_shorts", DEVSYM_TYPE_OF(double_array), &doubles),
          DEVSYM_ERROR_TYPE, "short_array");
    REGISTER("templates_doubles", double_array, &doubles);
}

#endif
