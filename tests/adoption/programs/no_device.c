/* Built for CUDA, and run with no visible device. */
#include <devsym/devsym.h>
#include <string.h>

typedef struct {
    int value;
} number;

DEVSYM_TYPE(number, n) {}

int main(void) {
    number host = {1}, *device = NULL;
    return DEVSYM_TO_DEVICE(number, &host, &device) != DEVSYM_ERROR_NO_DEVICE ||
           devsym_upload_all(devsym_default_registry()) != DEVSYM_ERROR_NO_DEVICE ||
           !strstr(devsym_error_message(), "the default registry could not open: ");
}
