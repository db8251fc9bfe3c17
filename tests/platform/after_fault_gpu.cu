/* After a kernel's fault, every message on the way to a new registry gives the only remedy. */
#include <devsym/array.h>
#include <devsym/kernel.h>

#include <stdio.h>
#include <string.h>

DEVSYM_GLOBAL(devsym_array_i32, numbers);

DEVSYM_KERNEL(write_through_null, size_t i) {
    numbers.data[i] = 1;
}

static devsym_status open_and_upload(devsym_registry **registry) {
    static int32_t data[4];
    static devsym_array_i32 host = {data, 4};
    devsym_status status = devsym_open(registry, NULL);
    if (status == DEVSYM_OK) {
        status = devsym_register_object(*registry, "host", DEVSYM_TYPE_OF(devsym_array_i32), &host);
    }
    return status == DEVSYM_OK ? devsym_upload_all(*registry) : status;
}

static bool advises_a_restart(devsym_status status) {
    printf("%s: %s\n", devsym_status_name(status), devsym_error_message());
    return status != DEVSYM_OK && strstr(devsym_error_message(), "restart the process");
}

int main() {
    devsym_registry *first = NULL, *second = NULL;
    if (open_and_upload(&first) != DEVSYM_OK) {
        puts(devsym_error_message());
        return 1;
    }
    DEVSYM_LAUNCH(write_through_null, 1);
    return !(advises_a_restart(devsym_check_kernels(first)) &&
             advises_a_restart(devsym_close(first)) && advises_a_restart(open_and_upload(&second)));
}
