#include "driver.h"

int main() {
    float values[] = {1, 2};
    float_span host = {values, 2}, *device = nullptr;
    EXPECT(!DEVSYM_TO_DEVICE(float_span, &host, &device));
    EXPECT(device->data != values && device->data[1] == 2);
}
