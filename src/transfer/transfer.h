/* The transfers, as the registry calls them: with its lock held and its device entered, on symbols
 * whose state it has checked. */
#ifndef DEVSYM_TRANSFER_TRANSFER_H
#define DEVSYM_TRANSFER_TRANSFER_H

#include "transfer/mapping.h"

/* When a call takes effect. A blocking call has the NULL stream. */
typedef struct {
    bool is_async;
    devsym_stream stream;
} devsym__timing;

devsym_status devsym__upload(devsym__engine *engine, devsym__symbols symbols,
                             devsym__timing timing);
devsym_status devsym__download(devsym__engine *engine, devsym__symbols symbols,
                               devsym__timing timing);
devsym_status devsym__download_copy(devsym__engine *engine, devsym__symbol *symbol, void **copy);
devsym_status devsym__swap(devsym__engine *engine, devsym__symbol *first, devsym__symbol *second);

/* `symbols` are all that there are. The device must be idle, and nothing pending. */
devsym_status devsym__trim(devsym__engine *engine, devsym__symbols symbols);

/* Gives a symbol whose struct has no pointers a mapping, without writing the device. */
devsym_status devsym__assume_uploaded(devsym__engine *engine, devsym__symbol *symbol);

/* ---- Parts of a symbol (range.c, arguments.c) ----------------------------------------------- */

devsym_status devsym__move_range(devsym__engine *engine, devsym__way way, devsym__symbol *symbol,
                                 devsym__range host);

/* Whether a block of the symbol's mapping is its own struct, or among `reached` and no struct. NULL
 * stands for all blocks. */
bool devsym__is_reached(const devsym__symbol *symbol, const devsym__blocks *reached,
                        const devsym__block *block);

/* The symbol's block that held a host range at the last transfer, or NULL. `shape` is its own, or
 * NULL. This and the next two read no user memory. */
devsym_status devsym__find_block(devsym__engine *engine, devsym__symbol *symbol,
                                 const devsym__shape *shape, devsym__range host,
                                 const devsym__block **block);

/* The device address of such a range. */
devsym_status devsym__translate(devsym__engine *engine, devsym__symbol *symbol, devsym__range host,
                                uint64_t *device);

/* A kernel may have exchanged a block's array with scratch, which only its pointer on the device
 * tells. If so, sets `*shift` to the distance to the array's new place. `shape` may be NULL. */
devsym_status devsym__follow_exchange(devsym__engine *engine, devsym__symbol *symbol,
                                      devsym__shape *shape, const devsym__block *block,
                                      uint64_t *shift);

/* Fails if host memory covers one of the symbol's described pointers or host-only fields. */
devsym_status devsym__refuse_described(devsym__engine *engine, devsym__symbol *symbol,
                                       devsym__range host);

/* Fetches bytes that the library needs for itself, in the default stream. */
devsym_status devsym__peek(devsym__engine *engine, const devsym__table *table, devsym__range device,
                           void *bytes);

/* Fills `value` with the host's struct as the device would have it. */
devsym_status devsym__make_value(devsym__engine *engine, devsym__symbol *symbol, void *value);

/* ---- A symbol's life (release.c) ------------------------------------------------------------ */

/* Gives a symbol another host struct of the same size, which the next upload follows. */
devsym_status devsym__rebind(devsym__engine *engine, devsym__symbol *symbol, uint64_t host,
                             bool is_other_type);

void devsym__set_context(devsym__engine *engine, devsym__symbol *symbol, const void *context);

/* Gives a symbol that has just left its mapping the struct that a new one has for it. */
void devsym__set_root(devsym__engine *engine, devsym__symbol *symbol, devsym__payload *root,
                      devsym__payloads *leftovers);

/* Zeroes the structs that kernels could still reach after a release. With `pending`, queues it. */
devsym_status devsym__zero_roots(devsym__engine *engine, devsym__symbols symbols,
                                 devsym__pending *pending);

/* The same for one symbol, blocking. It is slow, but needs no memory. */
devsym_status devsym__zero_root(devsym__engine *engine, const devsym__symbol *symbol);

/* Works out what the symbols share with others, for which letting go of them needs memory. It
 * leaves their parties in the engine. */
devsym_status devsym__prepare_release(devsym__engine *engine, devsym__symbols symbols);

/* Drops one of each symbol's holds. The last frees it and all that it alone has, so no queued work
 * may still use that. */
void devsym__let_go(devsym__engine *engine, devsym__symbols symbols);

/* ---- Exchanges between globals (loans.c) ---------------------------------------------------- */

/* Notes which sizes of elements a symbol's struct points to, if it is a global with a mapping. */
void devsym__note_pointers(devsym__engine *engine, devsym__symbol *symbol, uint32_t element_sizes);

/* Before a blocking call replaces or drops the symbols' memory: if a kernel has handed some of it
 * to another global, it becomes a loan. */
devsym_status devsym__lend_exchanged(devsym__engine *engine, devsym__symbols symbols);

/* The sizes of the elements that both one of the symbols and another global point to. */
uint32_t devsym__find_exchangeable(devsym__engine *engine, devsym__symbols symbols);

/* For a symbol whose struct has been overwritten, or with `keeps_scratch` all but its scratch
 * pointers. `leftovers` is as for devsym__leave_over, and needs room for all lent payloads. */
void devsym__return_loans(devsym__engine *engine, devsym__symbol *symbol, bool keeps_scratch,
                          devsym__payloads *leftovers);
size_t devsym__count_lent(const devsym__engine *engine);

/* For two symbols whose structs have changed places. */
void devsym__swap_loans(devsym__engine *engine, devsym__symbol *first, devsym__symbol *second);

/* The bit of `element_sizes` for elements of this size. */
static inline uint32_t devsym__size_bit(uint64_t element_bytes) {
    return 1u << element_bytes % 31;
}

#endif
