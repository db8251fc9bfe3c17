/* A class template with one description and two instantiations. */
#ifndef TESTS_TEMPLATE_ARRAY_H
#define TESTS_TEMPLATE_ARRAY_H

#include <devsym/devsym.h>

template <class T, class Count> struct template_array {
    T *data;
    Count count;
};

template <class T, class Count> DEVSYM_TEMPLATE(template_array<T, Count>, a) {
    DEVSYM_ARRAY(a->data, a->count);
}

typedef template_array<short, int> short_array;
typedef template_array<double, size_t> double_array;
DEVSYM_INSTANCE(short_array);
DEVSYM_INSTANCE(double_array);

/* Registers both from a file that a plain C++ compiler builds. */
devsym_status register_template_arrays(devsym_registry *in, short_array *shorts,
                                       double_array *doubles);

#endif
