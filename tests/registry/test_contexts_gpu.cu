/* A registry belongs to the context that was current at open, and leaves the caller's alone. */
#include "support/gated_stream.h"

#include <cuda.h>
#include <dlfcn.h>

DEVSYM_GLOBAL(stream_words, contexts_words);

namespace {

const char *const name = "contexts_words";

/* The suite is not linked with the driver, so that it starts on machines without one. */
CUresult (*get_current)(CUcontext *);
CUresult (*set_current)(CUcontext);
CUresult (*create_context)(CUcontext *, unsigned flags, CUdevice);
CUresult (*destroy_context)(CUcontext);
CUresult (*pop_current)(CUcontext *);
CUcontext primary;

template <class Function> void look_up(Function *&function, const char *symbol) {
    void *entry = dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
    REQUIRE(entry);
    function = (Function *)entry;
}

void find_the_primary_context() {
    look_up(get_current, "cuCtxGetCurrent");
    look_up(set_current, "cuCtxSetCurrent");
    look_up(create_context, "cuCtxCreate_v2");
    look_up(destroy_context, "cuCtxDestroy_v2");
    look_up(pop_current, "cuCtxPopCurrent_v2");
    REQUIRE(cudaSetDevice(0) == cudaSuccess);
    REQUIRE(get_current(&primary) == CUDA_SUCCESS && primary);
}

/* Makes the call with `context` current, and checks that it still is afterwards. The primary
 * context is back before any assertion, so that a failure does not spread to later tests. */
template <class Call> auto call_in(CUcontext context, Call call) {
    CUcontext left = NULL;
    REQUIRE(set_current(context) == CUDA_SUCCESS);
    const auto result = call();
    const CUresult asked = get_current(&left);
    REQUIRE(set_current(primary) == CUDA_SUCCESS && asked == CUDA_SUCCESS);
    ck_assert_ptr_eq(left, context);
    return result;
}

#define IN(context, call) call_in(context, [&] { return call; })

__device__ uint32_t last_word;

__global__ void add_and_keep_the_last(uint32_t amount) {
    for (int i = 0; i < contexts_words.count; i++) {
        last_word = contexts_words.data[i] += amount;
    }
}

/* Runs in the current context. Returns 0 if the global is empty, or on any failure. */
uint32_t add_and_read_the_last(uint32_t amount) {
    uint32_t word = 0;
    if (cudaMemcpyToSymbol(last_word, &word, sizeof word) == cudaSuccess) {
        add_and_keep_the_last<<<1, 1>>>(amount);
        (void)cudaMemcpyFromSymbol(&word, last_word, sizeof word);
    }
    return word;
}

} // namespace

TEST(two_contexts_hold_their_own_copies_of_a_global) {
    find_the_primary_context();
    CUcontext second;
    REQUIRE(create_context(&second, 0, 0) == CUDA_SUCCESS && pop_current(&second) == CUDA_SUCCESS);
    stream_words first_host = new_stream_words(100, 1), second_host = new_stream_words(200, 2);
    devsym_registry *other = NULL;
    OK(IN(second, devsym_open(&other, NULL)));

    /* From here on, each registry is called with the other's context current. */
    OK(IN(second, devsym_register(registry, name, DEVSYM_TYPE_OF(stream_words), &first_host)));
    OK(IN(primary, devsym_register(other, name, DEVSYM_TYPE_OF(stream_words), &second_host)));
    OK(IN(second, devsym_upload(registry, name)));
    OK(IN(primary, devsym_upload(other, name)));
    REQUIRE(IN(primary, add_and_read_the_last(10)) == first_host.data[99] + 10);
    REQUIRE(IN(second, add_and_read_the_last(20)) == second_host.data[199] + 20);

    OK(IN(second, devsym_download(registry, name)));
    OK(IN(primary, devsym_download_async(other, &name, 1, NULL)));
    OK(IN(primary, devsym_wait(other, NULL)));
    ck_assert_uint_eq(stream_words_checksum(&first_host), seed_checksum(100, 11));
    ck_assert_uint_eq(stream_words_checksum(&second_host), seed_checksum(200, 22));

    REQUIRE(IN(primary, devsym_upload(other, "contexts_unknown")) == DEVSYM_ERROR_NOT_FOUND);
    OK(IN(primary, devsym_close(other)));
    REQUIRE(IN(second, add_and_read_the_last(0)) == 0);
    REQUIRE(IN(primary, add_and_read_the_last(0)) == first_host.data[99]);
    REQUIRE(destroy_context(second) == CUDA_SUCCESS);
}

TEST(a_thread_without_a_context_is_left_without_one) {
    find_the_primary_context();
    const CUcontext none = NULL;
    stream_words host = new_stream_words(100, 1);
    devsym_registry *other = NULL;
    OK(IN(none, devsym_open(&other, NULL)));
    OK(IN(none, devsym_register(other, name, DEVSYM_TYPE_OF(stream_words), &host)));
    OK(IN(none, devsym_upload(other, name)));
    REQUIRE(IN(primary, add_and_read_the_last(10)) == host.data[99] + 10);
    OK(IN(none, devsym_download(other, name)));
    OK(IN(none, devsym_close(other)));
    ck_assert_uint_eq(stream_words_checksum(&host), seed_checksum(100, 11));
}
