/* Looks at what a download has fetched, before any of it is written to the host. */
#include "diagnostics/checks.h"

devsym_status devsym__check_download(const devsym__mirror *mirror, const devsym__shapes *shapes) {
    DEVSYM__SCOPED devsym__ranges readable = {0};
    DEVSYM__TRY(devsym__list_readable(&readable));
    DEVSYM__EACH(shape, shapes) {
        DEVSYM__SCOPED_TAPE unrolled = {0};
        const devsym__tape *tape = &(*shape)->tape;
        DEVSYM__TRY(devsym__without_strips(&tape, &unrolled));
        DEVSYM__TRY(devsym__check_undescribed(
            &(devsym__scan){mirror->engine, &readable, tape, mirror, *shape}));
    }
    return DEVSYM_OK;
}
