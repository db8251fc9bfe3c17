/* The states in which a symbol refuses a call. */
#include "transfer/symbol.h"

devsym_status devsym__check_state(const devsym__symbol *symbol, bool needs_contents) {
    const char *obstacle = NULL;
    if (symbol->is_unloaded) {
        obstacle = "the code that defines its global was unloaded; release it";
    } else if (symbol->awaits_delivery) {
        obstacle = "a download is pending; call devsym_wait on its stream first";
    } else if (needs_contents && symbol->is_stale) {
        obstacle = "it is stale, because the device failed during a transfer; upload it again";
    } else if (needs_contents && !symbol->mapping) {
        obstacle = "it has not been uploaded; upload it first";
    }
    return obstacle ? devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_STATE, "%s", obstacle), symbol->name)
                    : DEVSYM_OK;
}

devsym_status devsym__need_host(const devsym__symbol *symbol) {
    return symbol->has_no_host
               ? devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                                            "DEVSYM_SET wrote it, and kept no host memory; set it "
                                            "again, bind it, or use devsym_download_copy"),
                               symbol->name)
               : DEVSYM_OK;
}

devsym_status devsym__refuse_adopted(const devsym__symbol *symbol) {
    return symbol->adopted ? devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                                                        "its elements are adopted, and only their "
                                                        "owner moves them; leave it out, or "
                                                        "devsym_copy it to another symbol"),
                                           symbol->name)
                           : DEVSYM_OK;
}

void devsym__mark_stale(devsym__symbols symbols) {
    for (size_t i = 0; i < symbols.count; i++) {
        symbols.items[i]->is_stale = true;
    }
}

bool devsym__any_stale(devsym__symbols symbols) {
    DEVSYM__EACH(symbol, &symbols) {
        if ((*symbol)->is_stale) {
            return true;
        }
    }
    return false;
}

bool devsym__is_sound(const devsym__symbol *symbol) {
    const devsym__global *global = symbol->root->variable.global;
    return symbol->mapping && !symbol->is_stale && !symbol->is_unloaded &&
           !(global && devsym__has_shut_down(global));
}

devsym_status devsym__add_roots(devsym__roots *roots, devsym__symbols symbols) {
    DEVSYM__EACH(symbol, &symbols) {
        DEVSYM__TRY(DEVSYM__PUSH(roots, devsym__root_of(*symbol)));
    }
    return DEVSYM_OK;
}
