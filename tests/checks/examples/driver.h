/* What the files of this folder share. Each follows the examples of the page that it is named
 * after, and runs them on the host back end. */
#ifndef DRIVER_H
#define DRIVER_H

#include <devsym/array.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition)                                                                       \
    ((condition) ? (void)0                                                                      \
                 : (fprintf(stderr, "%s:%d: %s is false; %s\n", __FILE__, __LINE__, #condition, \
                            devsym_error_message()),                                            \
                    exit(EXIT_FAILURE)))

#define REGISTRY devsym_default_registry()
#define ADD(name, T, host) EXPECT(!devsym_register_object(REGISTRY, name, DEVSYM_TYPE_OF(T), host))

/* On the host back end, the test can play a kernel through this address. */
static inline void *device_struct(const char *name) {
    void *device = NULL;
    EXPECT(!devsym_device_pointer(REGISTRY, name, NULL, &device));
    return device;
}

#endif
