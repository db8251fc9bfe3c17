/* DEVSYM_ALIGN gives what a real texture object needs. */
#include "support/cases.h"

static __device__ const char *texture_label;
static __constant__ const float *texture_source;
static __device__ float *texture_result;

static __global__ void texture_fetch(cudaTextureObject_t texture) {
    texture_result[threadIdx.x] = 2 * tex1Dfetch<float>(texture, (int)threadIdx.x);
}

TEST(an_aligned_array_can_back_a_texture_object) {
    float *source = NEW(float, 101) + 1, *result = NEW(float, 100);
    for (int i = 0; i < 100; i++) {
        source[i] = (float)i;
    }
    OK(DEVSYM_BIND_ARRAY(registry, texture_label, "odd", 3));
    OK(DEVSYM_BIND_ARRAY(registry, texture_source, source, 100, DEVSYM_ALIGN(512)));
    OK(DEVSYM_BIND_ARRAY(registry, texture_result, result, 100, DEVSYM_OUTPUT));
    OK(devsym_upload_all(registry));

    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear.devPtr = device_address("texture_source", source);
    resource.res.linear.desc = cudaCreateChannelDesc<float>();
    resource.res.linear.sizeInBytes = 100 * sizeof(float);
    const cudaTextureDesc reading = {};
    cudaTextureObject_t texture = 0;
    ck_assert_int_eq(cudaCreateTextureObject(&texture, &resource, &reading, NULL), cudaSuccess);
    texture_fetch<<<1, 100>>>(texture);
    OK(devsym_download_all(registry));
    ck_assert_int_eq(cudaDestroyTextureObject(texture), cudaSuccess);
    for (int i = 0; i < 100; i++) {
        REQUIRE(result[i] == 2.0f * i);
    }
}
