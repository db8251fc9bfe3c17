#include "driver.h"

int main(void) {
    float value = 1;
    devsym_array_f32 state = {&value, 1};
    ADD("state", devsym_array_f32, &state);
    EXPECT(!devsym_upload_all(REGISTRY) && checkpoint(REGISTRY) && !devsym_close(REGISTRY));
    value = 0;
    ADD("state", devsym_array_f32, &state);
    EXPECT(restart(REGISTRY) && !devsym_download_all(REGISTRY) && value == 1);
    return 0;
}
