/* DLPack's structs: from its own header where that is installed, and otherwise restated from its
 * stable ABI. Headers before 1.0, such as Debian 12's, lack only the versioned tensor. */
#ifndef DEVSYM_INTEROP_DLPACK_ABI_H
#define DEVSYM_INTEROP_DLPACK_ABI_H

#include <stdint.h>

#if __has_include(<dlpack/dlpack.h>) && !defined(DEVSYM_WITHOUT_DLPACK_HEADER)
#include <dlpack/dlpack.h>
#else
typedef enum {
    kDLCPU = 1,
    kDLCUDA = 2,
    kDLCUDAHost = 3,
    kDLCUDAManaged = 13
} DLDeviceType;

enum {
    kDLInt = 0,
    kDLUInt = 1,
    kDLFloat = 2
};

typedef struct {
    DLDeviceType device_type;
    int32_t device_id;
} DLDevice;

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} DLDataType;

typedef struct {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

struct DLManagedTensor {
    DLTensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensor *);
};
#endif

#ifndef DLPACK_MAJOR_VERSION
#define DLPACK_FLAG_BITMASK_READ_ONLY 1u

struct DLManagedTensorVersioned {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *);
    uint64_t flags;
    DLTensor dl_tensor;
};
#elif DLPACK_MAJOR_VERSION != 1
#error "devsym knows DLPack 1.x: build it with CPPFLAGS=-DDEVSYM_WITHOUT_DLPACK_HEADER"
#endif

#endif
