/* What registering by name refuses before it asks the driver. test_modules_gpu.cu has the rest. */
#include "support/cases.h"

#include <devsym/module.h>

TEST(registering_by_name_checks_its_arguments) {
    const devsym_type *type = DEVSYM_TYPE_OF(int_array);
    int_array *host = new_array(1, 0);
    FAILS(devsym_register_in_module(registry, "x", type, host, NULL), DEVSYM_ERROR_ARGUMENT,
          "register \"x\": `module` is NULL");
    FAILS(devsym_register_in_library(registry, "x", type, host, NULL), DEVSYM_ERROR_ARGUMENT,
          "`library` is NULL");
    FAILS(devsym_register_beside(registry, "x", type, host, NULL), DEVSYM_ERROR_ARGUMENT,
          "`kernel` is NULL");
    FAILS(devsym_register_in_module(NULL, "x", type, host, NULL), DEVSYM_ERROR_ARGUMENT,
          "`registry` is NULL");
    FAILS(devsym_register_in_module(registry, NULL, type, host, NULL), DEVSYM_ERROR_ARGUMENT,
          "`name` is NULL");
    FAILS(devsym_register_beside(registry, "x", type, host, (struct CUfunc_st *)&registry),
          DEVSYM_ERROR_ARGUMENT, "cudaGetFuncBySymbol");
    ck_assert_uint_eq(STAT(SYMBOLS), 0);
}

#ifndef __CUDACC__
TEST(the_host_back_end_has_no_modules) {
    FAILS(devsym_register_in_module(registry, "x", DEVSYM_TYPE_OF(int_array), new_array(1, 0),
                                    WILD(struct CUmod_st)),
          DEVSYM_ERROR_ARGUMENT, "host back end");
}
#endif
