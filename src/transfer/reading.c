/* The steps of a reading. */
#include "transfer/reading.h"

devsym_status devsym__read_device(devsym__reading *self) {
    const bool has_roots = self->roots.count > 0;
    for (const devsym__party *party = self->parties; party < self->parties + self->party_count;
         party++) {
        self->roles |= party->mapping->roles;
        self->is_shared |= !devsym__is_whole(*party) || party->mapping->has_lost_members;
        if (!has_roots) {
            DEVSYM__TRY(devsym__add_roots(&self->roots, party->symbols));
        }
    }
    const bool has_scratch = self->roles & DEVSYM__ROLE_SCRATCH;
    DEVSYM__TRY(devsym__take_survey(self->mirror.engine, self->parties, self->party_count,
                                    has_scratch ? DEVSYM__TO_CHANGE : DEVSYM__TO_READ,
                                    &self->survey));
    if (has_scratch) {
        DEVSYM__TRY(devsym__find_exchanges(self));
    }
    DEVSYM__TRY(devsym__trace_mirror(self, devsym__follow_device, DEVSYM_ERROR_DEVICE_DATA));
    return devsym__judge(self);
}

void devsym__reading_end(devsym__reading *self) {
    devsym__mirror_close(&self->mirror);
    devsym__shape_destroy(&self->shape);
    devsym__survey_destroy(&self->survey);
    free(self->roots.items);
    free(self->exchanges.items);
    devsym__discard(self->values);
    devsym__discard(self->is_as_recorded);
    devsym__recycle(self->records.items);
    devsym__discard(self->live.items);
    free(self->cleared.items);
    free(self->moved.items);
    *self = (devsym__reading){.mirror = self->mirror};
}
