/* The call of <devsym/report.h>. */
#include "diagnostics/report.h"

#include "api/call.h"

#include <devsym/report.h>

devsym_status devsym_report(devsym_registry *registry, const char *const *names, size_t count,
                            uint32_t flags, FILE *file) {
    devsym__call call;
    devsym__begin(&call, registry, "report", NULL);
    return DEVSYM__END(&call, devsym__report(registry, names, count, flags, file));
}
