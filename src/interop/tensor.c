/* Reads and writes DLPack's description of a tensor. */
#include "interop/tensor.h"

#include <stdio.h>

enum {
    NAME_BYTES = 48
};

static DLDataType dtype_of(const devsym__array_type *type) {
    return (DLDataType){(uint8_t)type->number_kind, (uint8_t)(8 * type->element_bytes), 1};
}

static DLDevice device_of(const devsym__device *device) {
    return device->backend->id == DEVSYM_BACKEND_HOST
               ? (DLDevice){kDLCPU, 0}
               : (DLDevice){kDLCUDA, device->backend->ordinal()};
}

/* As the frameworks spell it: "float32", "bfloat16". */
static const char *name_dtype(DLDataType dtype, char name[NAME_BYTES]) {
    static const char *const kinds[] = {"int",    "uint",    "float", "handle",
                                        "bfloat", "complex", "bool"};
    const int length =
        dtype.code < sizeof kinds / sizeof *kinds
            ? snprintf(name, NAME_BYTES, "%s%u", kinds[dtype.code], dtype.bits)
            : snprintf(name, NAME_BYTES, "type code %u of %u bits", dtype.code, dtype.bits);
    if (dtype.lanes != 1) {
        (void)snprintf(name + length, NAME_BYTES - (size_t)length, "x%u", dtype.lanes);
    }
    return name;
}

static const char *name_device(DLDevice where, char name[NAME_BYTES]) {
    switch ((int)where.device_type) {
    case kDLCPU:
        return "the CPU";
    case kDLCUDAHost:
        return "the CPU (pinned)";
    case kDLCUDAManaged:
        return "CUDA managed memory";
    case kDLCUDA:
        (void)snprintf(name, NAME_BYTES, "CUDA device %d", where.device_id);
        return name;
    default:
        (void)snprintf(name, NAME_BYTES, "a device of DLPack type %d", (int)where.device_type);
        return name;
    }
}

static devsym_status check_device(DLDevice where, const devsym__device *device) {
    const DLDevice own = device_of(device);
    const bool is_usable =
        own.device_type == kDLCPU
            ? where.device_type == kDLCPU || where.device_type == kDLCUDAHost
            : where.device_type == kDLCUDAManaged ||
                  (where.device_type == kDLCUDA && where.device_id == own.device_id);
    char names[2][NAME_BYTES];
    return is_usable ? DEVSYM_OK
                     : DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                                    "the tensor is on %s, but the registry is on %s",
                                    name_device(where, names[0]), name_device(own, names[1]));
}

/* CuPy (14.2, at least) divides a negative stride in bytes by the element size as if it were
 * unsigned. The result cannot be meant, because it is 2^63 bytes or more. */
static int64_t mend_stride(int64_t stride, size_t element_bytes) {
    uint64_t stride_bytes = 0;
    return __builtin_mul_overflow(stride, element_bytes, &stride_bytes)
               ? stride
               : (int64_t)stride_bytes / (int64_t)element_bytes;
}

devsym_status devsym__read_tensor(const DLTensor *tensor, bool is_read_only,
                                  const devsym__device *device, devsym__elements *elements) {
    DEVSYM__TRY(check_device(tensor->device, device));
    const devsym__array_type *type = elements->type;
    const DLDataType wanted = dtype_of(type), given = tensor->dtype;
    if (given.code != wanted.code || given.bits != wanted.bits || given.lanes != wanted.lanes) {
        char names[2][NAME_BYTES];
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "the tensor holds %s, but %s holds %s",
                            name_dtype(given, names[0]), type->name, name_dtype(wanted, names[1]));
    }
    if (is_read_only && !type->is_read_only) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "the tensor is read-only, but kernels may write to a %s; give the "
                            "global the matching devsym_const_* type",
                            type->name);
    }
    if (tensor->ndim < 0 || (tensor->ndim > 0 && !tensor->shape)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the tensor has a rank of %d%s", tensor->ndim,
                            tensor->ndim > 0 ? " but no shape" : "");
    }
    if (__builtin_add_overflow((uint64_t)tensor->data, tensor->byte_offset, &elements->data)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the tensor's byte offset overflows");
    }
    elements->data = tensor->data ? elements->data : 0;
    DEVSYM__TRY(devsym__set_dimensions(elements, tensor->ndim, tensor->shape, tensor->strides));
    for (int64_t d = 0; d < elements->shape.rank; d++) {
        elements->shape.stride[d] = mend_stride(elements->shape.stride[d], type->element_bytes);
    }
    return DEVSYM_OK;
}

DLTensor devsym__tensor_of(devsym__elements *elements, const devsym__device *device) {
    /* Many consumers ignore a byte offset, so there is none. */
    return (DLTensor){.data = (void *)elements->data,
                      .device = device_of(device),
                      .ndim = (int32_t)elements->shape.rank,
                      .dtype = dtype_of(elements->type),
                      .shape = elements->shape.extent,
                      .strides = elements->shape.stride};
}
