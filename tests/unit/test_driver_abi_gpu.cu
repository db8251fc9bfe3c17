/* Holds what src/backend restates about the driver to CUDA's own headers. Most of it is checked
 * while this file compiles, so it needs no GPU. */
#include "support/harness.h"

extern "C" {
#include "backend/cuda_driver.h"
#include "backend/cuda_errors.h"
}

#include <cuda.h>
#include <type_traits>

#define SAME_VALUE(ours, theirs) static_assert((int)(ours) == (int)(theirs), #ours)
SAME_VALUE(DEVSYM__CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(DEVSYM__CU_NOT_FOUND, CUDA_ERROR_NOT_FOUND);
SAME_VALUE(DEVSYM__CU_NOT_READY, CUDA_ERROR_NOT_READY);
SAME_VALUE(DEVSYM__CU_NOT_PERMITTED, CUDA_ERROR_NOT_PERMITTED);
SAME_VALUE(DEVSYM__CU_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED);
SAME_VALUE(DEVSYM__CU_CAPTURE_IMPLICIT, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
SAME_VALUE(DEVSYM__CU_CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(DEVSYM__CU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME_VALUE(DEVSYM__CU_SCHEDULE_BLOCKING_SYNC, CU_CTX_SCHED_BLOCKING_SYNC);
SAME_VALUE(DEVSYM__CU_EVENT_BLOCKING_SYNC, CU_EVENT_BLOCKING_SYNC);
SAME_VALUE(DEVSYM__CU_EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING);
SAME_VALUE(DEVSYM__CU_HOST_ALLOC_DEVICE_MAP, CU_MEMHOSTALLOC_DEVICEMAP);
SAME_VALUE(DEVSYM__CU_MEMORY_TYPE_HOST, CU_MEMORYTYPE_HOST);
SAME_VALUE(DEVSYM__CU_POINTER_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT);
SAME_VALUE(DEVSYM__CU_POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME_VALUE(DEVSYM__CU_POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED);
SAME_VALUE(DEVSYM__CU_POINTER_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME_VALUE(DEVSYM__CU_POINTER_RANGE_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
SAME_VALUE(DEVSYM__CU_POINTER_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
SAME_VALUE(DEVSYM__CU_POINTER_ACCESS_FLAGS, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS);
SAME_VALUE(DEVSYM__CU_ACCESS_READ_WRITE, CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE);
SAME_VALUE(DEVSYM__CU_FIND_FOR_LEGACY_STREAM, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
SAME_VALUE(0, CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(DEVSYM__CU_VERSION <= CUDA_VERSION, "this toolkit is older than devsym supports");

#define SAME_CODE(code, name, cause) SAME_VALUE(code, name);
DEVSYM__CUDA_CAUSES(SAME_CODE)

/* What a calling convention sees of a type. A number is its size, and a handle points to nothing.
 */
template <size_t> struct number;
template <class T, bool = std::is_integral<T>::value || std::is_enum<T>::value> struct erased {
    typedef void type;
};
template <class T> struct erased<T, true> { typedef number<sizeof(T)> type; };
template <class T> struct erased<T *, false> {
    typedef typename erased<typename std::remove_cv<T>::type>::type *type;
};
template <class Result, class... Parameters> struct erased<Result(Parameters...), false> {
    typedef typename erased<Result>::type *type(typename erased<Parameters>::type *...);
};

template <class Ours, class Theirs>
constexpr bool is_called_alike =
    std::is_same<typename erased<Ours>::type, typename erased<Theirs>::type>::value;

static_assert(!is_called_alike<int(unsigned *), int(size_t *)>, "a narrower output must show");
static_assert(!is_called_alike<int(void *), int(void **)>, "a missing indirection must show");
static_assert(!is_called_alike<int(), int(CUcontext)>, "a new argument must show");

/* cuda.h renames many of these to their _v2 forms, which are what DEVSYM__CU_VERSION selects. */
#define SAME_SIGNATURE(name, parameters) \
    static_assert(is_called_alike<int parameters, decltype(name)>, #name);
DEVSYM__CU_FUNCTIONS(SAME_SIGNATURE)
#if CUDA_VERSION >= DEVSYM__CU_GREEN_VERSION
DEVSYM__CU_GREEN_FUNCTIONS(SAME_SIGNATURE)
#endif
#if CUDA_VERSION >= DEVSYM__CU_BATCH_VERSION
DEVSYM__CU_BATCH_FUNCTIONS(SAME_SIGNATURE)
SAME_VALUE(DEVSYM__CU_SOURCE_IN_STREAM_ORDER, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
SAME_VALUE(sizeof(devsym__cu_copy_attributes), sizeof(CUmemcpyAttributes));
SAME_VALUE(offsetof(devsym__cu_copy_attributes, source_order),
           offsetof(CUmemcpyAttributes, srcAccessOrder));
#endif
SAME_SIGNATURE(cuGetProcAddress, DEVSYM__CU_FIND_PARAMETERS)

#define CODE(code, name, cause) code,

TEST(an_error_has_the_words_of_the_driver_or_of_the_runtime) {
    for (const int code : {DEVSYM__CUDA_CAUSES(CODE)}) {
        REQUIRE(devsym__conclude(devsym__cuda_explain(code, "it"), "test", NULL) != DEVSYM_OK);
        const char *message = devsym_error_message();
        ck_assert_msg(strstr(message, cudaGetErrorName((cudaError_t)code)) ||
                          strstr(message, "CUDA_ERROR_"),
                      "%s", message);
    }
}
