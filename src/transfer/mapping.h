/* A mapping: what is on the device for a group of symbols that share memory. Most groups have one.
 *
 * An upload makes the table's blocks, and a shape whose tape stands for the records. Those are
 * listed from it only when something needs them. From then on the table alone is the truth. */
#ifndef DEVSYM_TRANSFER_MAPPING_H
#define DEVSYM_TRANSFER_MAPPING_H

#include "transfer/engine.h"

typedef struct devsym__mapping {
    devsym__table table; /* with a reference to each of its payloads */
    devsym__symbol_vector members;
    devsym__shape uploaded;
    devsym__shape *shapes;           /* the others */
    size_t cached_entry_count;       /* of those */
    struct devsym__sharing *sharing; /* NULL until a member is about to leave the others */
    devsym__index loose; /* see loose.h: a host field -> its value at the last transfer */
    uint32_t roles;      /* that any of its statements has had */
    bool is_as_uploaded, has_records;
    bool has_lost_members;
    /* Mappings with one number were last uploaded together, and so share no host memory. */
    uint64_t upload;
    bool has_separate_copies; /* of some host memory, perhaps, for all that */
    bool was_restored;        /* and has not been downloaded since */
    bool is_unbound;          /* it was restored, and its blocks stand for no host memory */
    uint64_t block_count, block_bytes; /* its share of the pool's totals */
    /* For a pass over mappings: whether it has met this one, and its number in that pass. */
    uint64_t mark;
    size_t number;
} devsym__mapping;

static inline bool devsym__is_whole(devsym__party party) {
    return party.symbols.count == party.mapping->members.count;
}

static inline devsym__party devsym__party_of(devsym__symbol *const *symbol) {
    return (devsym__party){(*symbol)->mapping, {symbol, 1}};
}

static inline devsym__party devsym__all_of(devsym__mapping *mapping) {
    return (devsym__party){mapping, {mapping->members.items, mapping->members.count}};
}

/* Sorts a call's symbols into `engine->parties`, which last until the next call of this. */
devsym_status devsym__find_parties(devsym__engine *engine, devsym__symbols symbols);

/* With no members. NULL if out of memory. */
devsym__mapping *devsym__mapping_create(devsym__engine *engine);

/* Drops its references, so no queued work may still use its memory. It must have no members. */
void devsym__mapping_destroy(devsym__engine *engine, devsym__mapping *mapping);

/* Makes symbols members of a mapping, which has room for them. */
void devsym__attach(devsym__mapping *mapping, devsym__symbols symbols);

/* Lists the table's records, unless that was done. */
static inline devsym_status devsym__need_records(devsym__engine *engine, devsym__mapping *mapping) {
    if (!mapping->has_records) {
        DEVSYM__TRY(devsym__add_records(&mapping->table.records, &mapping->uploaded.tape,
                                        mapping->uploaded.codes.items, engine->workers));
        mapping->has_records = true;
    }
    return DEVSYM_OK;
}

/* Each drops what was worked out from the records, which must have been listed. The first is enough
 * if only their sizes change, and takes no time for the members that had no shape. */
void devsym__forget_shapes(devsym__mapping *mapping);
void devsym__touch(devsym__mapping *mapping);

/* Gives a mapping a sealed table in place of its own, and takes a reference to each payload. */
void devsym__set_table(devsym__engine *engine, devsym__mapping *mapping, devsym__table *table);

/* Fills an empty index with the loose pointers of the parties' mappings. */
devsym_status devsym__join_loose(const devsym__party *parties, size_t count, devsym__index *loose);

/* Joins the parties' mappings into the first, which changes nothing that a user can see. */
devsym_status devsym__merge(devsym__engine *engine, const devsym__party *parties, size_t count);

/* The cached shape of just these symbols, as they are registered now; or NULL. */
devsym__shape *devsym__cached_shape(devsym__party party);

/* Takes over a shape from devsym__allocate. It may drop the mapping's others. */
void devsym__keep_shape(devsym__mapping *mapping, devsym__shape *shape);

/* Takes a party out of its mapping, which ends with its last member. The payloads that only they
 * reached go to `leftovers`, which must have room for all of the mapping's; if it is NULL, they are
 * dropped. This reads no user memory. It cannot fail, but unless devsym__prepare_sharing has
 * succeeded, it may leave those payloads until the others leave too. */
void devsym__leave(devsym__engine *engine, devsym__party party, devsym__payloads *leftovers);

/* Lets go of a reference in the same way. */
void devsym__leave_over(devsym__engine *engine, devsym__payload *payload,
                        devsym__payloads *leftovers);

/* Fails if the struct of one of the call's symbols cannot move to memory of another size. */
devsym_status devsym__check_resize(devsym__engine *engine, const devsym__symbol *symbol);

/* ---- sharing.c ------------------------------------------------------------------------------ */

/* Counts the references among a mapping's blocks, unless the party is all of it or that was done.
 */
devsym_status devsym__prepare_sharing(devsym__engine *engine, devsym__party party);

/* Gives the numbers of the party's structs, and then of the blocks that no other member reaches.
 * They last until the next call. With `is_leaving`, the party's references are dropped. */
const uint32_t *devsym__find_unshared(devsym__party party, bool is_leaving, size_t *count);

/* ---- survey.c ------------------------------------------------------------------------------- */

/* One table of all that some parties reach. All zeros is empty. */
typedef struct {
    devsym__table *table; /* `own`, or that of the only mapping */
    devsym__table own;    /* takes no references */
    devsym__mapping *only;
    devsym__index owners; /* if there are several: the start of a payload -> its mapping */
} devsym__survey;

typedef enum {
    DEVSYM__TO_READ, /* it may borrow a mapping's table */
    DEVSYM__TO_CHANGE,
    DEVSYM__TO_FIND_SYMBOLS /* it goes on through the structs of other members, and has no owners */
} devsym__survey_kind;

/* Destroy the survey whatever the result. */
devsym_status devsym__take_survey(devsym__engine *engine, const devsym__party *parties,
                                  size_t count, devsym__survey_kind kind, devsym__survey *survey);

/* The mapping of a surveyed block that is no outside struct. */
static inline devsym__mapping *devsym__owner_of(const devsym__survey *survey, uint64_t device) {
    return survey->only ? survey->only
                        : (devsym__mapping *)devsym__index_floor(&survey->owners, device)->value;
}

void devsym__survey_destroy(devsym__survey *survey);
#define DEVSYM__SCOPED_SURVEY DEVSYM__SCOPED_BY(devsym__survey_destroy) devsym__survey

/* ---- host.c --------------------------------------------------------------------------------- */

/* What a trace of the host accepts in place of the recorded counts. */
typedef enum {
    DEVSYM__SAME_COUNTS,
    DEVSYM__COUNTS_THAT_FIT
} devsym__counts;

/* Traces the host memory of a mapping's roots, which must have the recorded pointers. Destroy the
 * tape whatever the result. */
devsym_status devsym__trace_host(devsym__engine *engine, devsym__mapping *mapping,
                                 const devsym__root *roots, size_t root_count,
                                 devsym__counts counts, devsym__tape *tape);

/* Traces a party's host memory, and caches its shape. Counts that differ are recorded. */
devsym_status devsym__retrace(devsym__engine *engine, devsym__party party, devsym__counts counts,
                              devsym__shape **shape);

/* Replays a shape on the host. A difference from an upload's is DEVSYM_ERROR_SHAPE; one from any
 * other shape gives DEVSYM_ERROR_CANCELLED, and no cause, since only a retrace can judge it. */
devsym_status devsym__replay_host(devsym__engine *engine, const devsym__shape *shape,
                                  devsym__replaying replaying);

/* Gives the party's shape, after checking that the host still has it: all of it or, unless that is
 * 0, its first `enough_entries`. */
devsym_status devsym__check_shape(devsym__engine *engine, devsym__party party,
                                  size_t enough_entries, devsym__shape **shape);

#endif
