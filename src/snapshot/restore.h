/* A restore in progress. The snapshot's bytes go to fresh device memory and are checked there, so
 * the symbols see nothing of them until the last step.
 *
 *     choose symbols -> load -> validate -> bind -> commit */
#ifndef DEVSYM_SNAPSHOT_RESTORE_H
#define DEVSYM_SNAPSHOT_RESTORE_H

#include "graph/validate.h"
#include "snapshot/directory.h"
#include "sync/reserve.h"

typedef struct {
    /* The symbol's place in the directory. */
    uint32_t record;
    size_t first_field, first_pointer;
    /* Where its struct's bytes are on the device until the commit. Pointers to the struct already
     * have its final address. */
    uint64_t stand_in;
} devsym__chosen;

typedef struct {
    devsym__engine *engine;
    devsym__byte_stream *stream;
    devsym__directory directory;

    /* Both in the directory's order. */
    devsym__symbol_vector symbols;
    DEVSYM__VECTOR(devsym__chosen) chosen;

    devsym__reservation reservation;
    devsym__range stand_ins; /* from the slabs; empty if there is none */
    /* Foreign pointers that stay: each old field, with the address of the new one as its offset. */
    devsym__segments foreign;
} devsym__restorer;

/* Reserves what the chosen symbols reach, and fills it from the stream, with device addresses for
 * pointers. The graphs have a hidden edge for each, and blocks at no host's addresses. */
devsym_status devsym__load(devsym__restorer *restorer);

/* A block whose bytes are to be read from another place on the device. */
typedef struct {
    devsym__block_id id;
    uint64_t device;
} devsym__substitute;

typedef DEVSYM__VECTOR(devsym__substitute) devsym__substitutes;

/* Runs the descriptions on a mirror of `mappings`, whose structs are in the stand-ins. The caller
 * sets the validation's kind and switches. End it whatever the result. */
devsym_status devsym__validate_loaded(const devsym__restorer *restorer, devsym__mappings mappings,
                                      const devsym__substitutes *substitutes,
                                      devsym__validation *validation);
void devsym__end_validation(devsym__validation *validation);

/* If the validated snapshot fits the symbols' mappings, gives the reservation their graphs, and so
 * their host memory. Whatever differs then looks like a kernel's work. */
devsym_status devsym__bind_restored(devsym__restorer *restorer);

#endif
