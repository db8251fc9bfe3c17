/* Stands for a header with an inline global. It is compiled twice, once with -DMAIN. */
#include "expect.h"

inline DEVSYM__DEVICE numbers shared; // NOLINT(clang-diagnostic-c++17-extensions)
DEVSYM_EXPOSE(numbers, shared);

void add_one(int count);

#ifdef MAIN
int main() {
    int values[2] = {1, 2};
    numbers host = {values, 2};
    devsym_registry *registry = devsym_default_registry();
    EXPECT(devsym_register(registry, "shared", DEVSYM_TYPE_OF(numbers), &host) == DEVSYM_OK);
    EXPECT(devsym_upload_all(registry) == DEVSYM_OK);
    add_one(2);
    EXPECT(devsym_download_all(registry) == DEVSYM_OK && values[1] == 3);
}
#else
DEVSYM_KERNEL(increment, size_t i) {
    shared.data[i]++;
}

void add_one(int count) {
    DEVSYM_LAUNCH(increment, count);
}
#endif
