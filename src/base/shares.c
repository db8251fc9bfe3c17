#include "base/shares.h"

typedef struct {
    size_t item_count;
    void (*run)(void *, devsym__share);
    void *argument;
} loop;

static void run_share(void *argument, size_t number) {
    const loop *self = argument;
    self->run(self->argument, devsym__share_of(self->item_count, number));
}

void devsym__for_shares(devsym__workers *workers, size_t item_count,
                        void (*run)(void *argument, devsym__share), void *argument) {
    const size_t shares = devsym__share_count(item_count);
    if (shares == 1) {
        run(argument, (devsym__share){0, 0, item_count});
        return;
    }
    devsym__workers_rouse(workers, shares);
    devsym__workers_run(workers, run_share, &(loop){item_count, run, argument}, shares);
}

devsym_status devsym__sieve_finish(const devsym__sieve *sieve,
                                   devsym_status (*handle)(void *argument, size_t index),
                                   void *argument, size_t *item_count) {
    *item_count = 0;
    for (size_t number = 0; number < devsym__share_count(sieve->index_count); number++) {
        const devsym__share share = devsym__share_of(sieve->index_count, number);
        for (size_t at = share.end; at > share.begin + sieve->made[number]; at--) {
            size_t index;
            memcpy(&index, sieve->items + (at - 1) * sieve->item_bytes, sizeof index);
            DEVSYM__TRY(handle(argument, index));
        }
        if (*item_count != share.begin) {
            memmove(sieve->items + *item_count * sieve->item_bytes,
                    sieve->items + share.begin * sieve->item_bytes,
                    sieve->made[number] * sieve->item_bytes);
        }
        *item_count += sieve->made[number];
    }
    return DEVSYM_OK;
}
