/* Thrust works on a payload in place. */
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/reverse.h>

#include "support/cases.h"

TEST(thrust_reads_and_writes_a_payload) {
    const int count = 10000;
    int_array *array = new_array(count, 1);
    REGISTER_OBJECT("array", int_array, array);
    OK(devsym_upload_all(registry));

    int_array device;
    OK(devsym_device_value(registry, "array", &device, sizeof device));
    const int sum = thrust::reduce(thrust::device, device.data, device.data + device.count);
    ck_assert_int_eq(sum, count * (count + 1) / 2);

    int *second_half = (int *)device_address("array", array->data + count / 2);
    thrust::reverse(thrust::device, second_half, second_half + count / 2);
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(array->data, count / 2, 1));
    for (int i = 0; i < count / 2; i++) {
        REQUIRE(array->data[count / 2 + i] == count - i);
    }
}
