/* A header that test_check.c and two_builds.c compile with different types. */
#ifndef TESTS_TWO_BUILDS_H
#define TESTS_TWO_BUILDS_H

#include <devsym/devsym.h>

#ifdef OTHER_BUILD
typedef double build_real;
#else
typedef float build_real;
#endif

typedef struct {
    build_real *values;
    int count;
} build_column;

DEVSYM_TYPE(build_column, column) {
    DEVSYM_ARRAY(column->values, column->count);
}

typedef struct {
    const char *title;
    build_column *columns;
    int count;
} build_table;

DEVSYM_TYPE(build_table, table) {
    DEVSYM_STRING(table->title);
    DEVSYM_ARRAY_OF(build_column, table->columns, table->count);
}

typedef struct {
#ifdef OTHER_BUILD
    int *second, *first;
#else
    int *first, *second;
#endif
} build_pair;

DEVSYM_TYPE(build_pair, pair) {
    DEVSYM_ARRAY(pair->first, 1);
    DEVSYM_ARRAY(pair->second, 1);
}

#endif
