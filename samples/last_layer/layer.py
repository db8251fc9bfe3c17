"""Calls last_layer.cu through ctypes, and speaks the DLPack protocol on its behalf."""

import ctypes
from typing import Any, Protocol

# A capsule keeps the pointer to its name, so these must live as long as the program.
FRESH = {True: b"dltensor_versioned", False: b"dltensor"}
USED = {True: b"used_dltensor_versioned", False: b"used_dltensor"}
CPU, CUDA = 1, 2
LEGACY_DEFAULT_STREAM = 1


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


Pointer, Name, Capsule = ctypes.c_void_p, ctypes.c_char_p, ctypes.py_object
new_capsule = python_function("PyCapsule_New", Capsule, Pointer, Name, Pointer)
capsule_has_name = python_function("PyCapsule_IsValid", ctypes.c_int, Capsule, Name)
capsule_pointer = python_function("PyCapsule_GetPointer", Pointer, Capsule, Name)
rename_capsule = python_function("PyCapsule_SetName", ctypes.c_int, Capsule, Name)


class Tensor(Protocol):
    """An array of NumPy, PyTorch, CuPy or any other framework that speaks DLPack."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


class LastLayer:
    """Give the layer itself to a framework's from_dlpack to get the latest scores."""

    def __init__(self, library_path: str) -> None:
        self.library = ctypes.CDLL(library_path)
        self.library.devsym_error_message.restype = ctypes.c_char_p
        self.check(self.library.layer_open())
        self.is_on_gpu = bool(self.library.layer_is_on_gpu())

    def close(self) -> None:
        self.check(self.library.layer_close())

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.library.devsym_error_message().decode())

    def adopt(self, name: str, tensor: Tensor) -> None:
        # Naming our stream makes the producer order its queued work before that stream.
        stream = (
            LEGACY_DEFAULT_STREAM if tensor.__dlpack_device__()[0] == CUDA else None
        )
        try:
            capsule = tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1.0
            capsule = tensor.__dlpack__(stream=stream)
        is_versioned = bool(capsule_has_name(capsule, FRESH[True]))
        pointer = Pointer(capsule_pointer(capsule, FRESH[is_versioned]))
        self.check(self.library.layer_adopt(name.encode(), pointer, is_versioned))
        # Only now: after a refusal, the capsule must still call the deleter itself.
        rename_capsule(capsule, USED[is_versioned])

    def run(self, activations: Tensor, weights: Tensor, bias: Tensor) -> None:
        pictures, channels, _, _ = activations.shape
        (classes,) = bias.shape
        if tuple(weights.shape) != (classes, channels):
            raise ValueError(f"the weights must be {classes} x {channels}")
        self.adopt("activations", activations)
        self.adopt("weights", weights)
        self.adopt("bias", bias)
        self.check(
            self.library.layer_run(ctypes.c_int64(pictures), ctypes.c_int64(classes))
        )

    def address(self, name: str) -> int:
        address = Pointer()
        self.check(self.library.layer_address(name.encode(), ctypes.byref(address)))
        return address.value or 0

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CUDA if self.is_on_gpu else CPU, 0)

    def __dlpack__(
        self, *, max_version: tuple[int, int] | None = None, **_: Any
    ) -> Any:
        # The export waits for the kernel, so the consumer's stream does not matter. The capsule has
        # no destructor: this is for from_dlpack, which takes the tensor at once.
        is_versioned = max_version is not None and max_version[0] >= 1
        tensor = Pointer()
        self.check(self.library.layer_export(ctypes.byref(tensor), is_versioned))
        return new_capsule(tensor, FRESH[is_versioned], None)
