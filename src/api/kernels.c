/* The calls of <devsym/ops.h>, and the others that concern kernels. */
#include "api/call.h"
#include "ops/ops.h"

#include <devsym/array.h>
#include <devsym/ops.h>

static devsym_status call_op(devsym_registry *registry, devsym__request request,
                             devsym_stream stream) {
    devsym__call call;
    devsym__begin(&call, registry, devsym__op_verb(request.op), request.names[0]);
    return DEVSYM__END(&call, devsym__operate(registry, &request, stream));
}

devsym_status devsym_fill(devsym_registry *registry, const char *target, long double value,
                          devsym_stream stream) {
    return call_op(registry, (devsym__request){DEVSYM__OP_FILL, {target}, value, NULL}, stream);
}

devsym_status devsym_copy(devsym_registry *registry, const char *target, const char *source,
                          devsym_stream stream) {
    return call_op(registry, (devsym__request){DEVSYM__OP_COPY, {target, source}, 0, NULL}, stream);
}

devsym_status devsym_scale_add(devsym_registry *registry, const char *target, long double factor,
                               const char *source, devsym_stream stream) {
    const devsym__request request = {DEVSYM__OP_SCALE_ADD, {target, source}, factor, NULL};
    return call_op(registry, request, stream);
}

devsym_status devsym_sum(devsym_registry *registry, const char *name, long double *result,
                         devsym_stream stream) {
    return call_op(registry, (devsym__request){DEVSYM__OP_SUM, {name}, 0, result}, stream);
}

devsym_status devsym_min(devsym_registry *registry, const char *name, long double *result,
                         devsym_stream stream) {
    return call_op(registry, (devsym__request){DEVSYM__OP_MIN, {name}, 0, result}, stream);
}

devsym_status devsym_max(devsym_registry *registry, const char *name, long double *result,
                         devsym_stream stream) {
    return call_op(registry, (devsym__request){DEVSYM__OP_MAX, {name}, 0, result}, stream);
}

devsym_status devsym_prepare(devsym_registry *registry) {
    devsym__call call;
    devsym__begin(&call, registry, "prepare", NULL);
    devsym__announce(&call);
    return DEVSYM__END(&call, devsym__prepare(registry));
}

static devsym_status check_kernels(devsym_registry *registry) {
    DEVSYM__TRY(devsym__check_kernels(registry));
    return devsym__check_after_waiting(registry);
}

devsym_status devsym_check_kernels(devsym_registry *registry) {
    devsym__call call;
    devsym__begin(&call, registry, "check_kernels", NULL);
    return DEVSYM__END(&call, check_kernels(registry));
}
