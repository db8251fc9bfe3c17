/* Marks ranges through NVTX, where its headers were found. */
#include "diagnostics/nvtx.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static nvtxDomainHandle_t domain;

/* The domain is NULL if no tool is there to create it. */
static void create_domain(void) {
    domain = nvtxDomainCreateA("devsym");
}

bool devsym__nvtx_is_attached(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    return domain != NULL;
}

void devsym__nvtx_push(const char *title) {
    const nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                              .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                              .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                              .message.ascii = title};
    nvtxDomainRangePushEx(domain, &attributes);
}

void devsym__nvtx_pop(void) {
    nvtxDomainRangePop(domain);
}
#else
bool devsym__nvtx_is_attached(void) {
    return false;
}

void devsym__nvtx_push(const char *title) {
    (void)title;
}

void devsym__nvtx_pop(void) {}
#endif
