# Everything but main, for the tests and the benchmark too.
FACTOR_SOURCES := $(filter-out %/main.c,$(wildcard samples/factor/*.c samples/factor/*.cu))
