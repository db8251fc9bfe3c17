"""Gets CUDA's handles out of other libraries' objects, without importing those libraries."""

import ctypes
import enum
import numbers
from typing import Any, NamedTuple


class CodeKind(enum.IntEnum):
    """The values are those of CodeKind in native/module.cc."""

    NONE = 0
    MODULE = 1
    LIBRARY = 2
    KERNEL = 3


class Code(NamedTuple):
    kind: CodeKind
    handle: int
    owner: object  # keeps the code loaded


class Stream(NamedTuple):
    handle: int
    owner: object  # keeps the stream alive


# The handle classes of cuda.bindings.
CODE_HANDLES = {
    "CUmodule": CodeKind.MODULE,
    "CUlibrary": CodeKind.LIBRARY,
    "cudaLibrary_t": CodeKind.LIBRARY,
    "CUfunction": CodeKind.KERNEL,
}
STREAM_HANDLES = {"CUstream", "cudaStream_t"}

# No handle lies in the first pages, so a small integer is something else, such as a device's number.
MIN_HANDLE = 1 << 16
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


def class_names(value: object) -> set[str]:
    return {cls.__name__ for cls in type(value).__mro__}


def raw_handle(value: object) -> int | None:
    if isinstance(value, ctypes.c_void_p):
        return value.value or 0
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return int(value) if is_integer else None  # type: ignore[call-overload]


def code_of(module: Any) -> Code:
    names = class_names(module)
    if "RawKernel" in names:
        return code_of(module.kernel.module)
    if "RawModule" in names:
        return code_of(module.module)  # which compiles it
    if "Module" in names and hasattr(module, "ptr"):
        code = Code(CodeKind.MODULE, module.ptr, module)
    elif "ObjectCode" in names:
        code = Code(CodeKind.LIBRARY, int(module.handle), module)
    elif known := names & CODE_HANDLES.keys():
        code = Code(CODE_HANDLES[known.pop()], int(module), module)
    elif (handle := raw_handle(module)) is not None:
        code = Code(CodeKind.MODULE, handle, module)
    else:
        raise TypeError(
            "the module must be a cupy.RawModule or RawKernel, a cuda.core ObjectCode, or a "
            f"CUmodule, CUlibrary or CUfunction, not {type(module).__name__}"
        )
    if not MIN_HANDLE <= code.handle < 1 << 64:
        raise ValueError(f"{code.handle} is no handle of loaded code")
    return code


def stream_of(stream: Any, is_host: bool) -> Stream | None:
    """None stays None, which means a blocking call."""
    if stream is None:
        return None
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        handle = (protocol() if callable(protocol) else protocol)[1]
    elif hasattr(stream, "cuda_stream"):  # PyTorch before the protocol
        handle = stream.cuda_stream
    elif "_BaseStream" in class_names(stream):  # CuPy before it
        handle = stream.ptr
    elif class_names(stream) & STREAM_HANDLES:
        handle = int(stream)
    elif (handle := raw_handle(stream)) is None:
        raise TypeError(
            f"the stream must be a CUDA stream, not {type(stream).__name__}"
        )
    handle = 0 if handle == LEGACY_STREAM else int(handle)
    if is_host and handle:
        raise ValueError("the host back end has only the default stream, 0")
    if handle not in (0, PER_THREAD_STREAM) and not MIN_HANDLE <= handle < 1 << 64:
        raise ValueError(f"{handle} is no handle of a stream")
    return Stream(handle, stream)


def current_device() -> int:
    """With no current context the library uses device 0."""
    ordinal = ctypes.c_int(0)
    ctypes.CDLL("libcuda.so.1").cuCtxGetDevice(ctypes.byref(ordinal))
    return ordinal.value
