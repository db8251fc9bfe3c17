"""The rarer cases of reading a value, which the extension calls.

A TypeError or ValueError from here has a text that goes on from the field's path.
"""

from __future__ import annotations

import enum
import itertools
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from devsym import _driver

CUDA, MANAGED = 2, 13  # DLPack's kinds of device
MAX_RANK = 64  # NumPy's


def refuse_mask(value: object) -> None:
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        raise TypeError(
            "is a masked array, whose mask kernels would not see; pass its filled() or its data"
        )


def aligned_empty(count: int, dtype: np.dtype[Any], alignment: int) -> NDArray[Any]:
    memory = np.empty(count * dtype.itemsize + alignment, np.uint8)
    return np.ndarray(count, dtype, memory, -memory.ctypes.data % alignment)


# ---- Inputs ----


def may_be_rounded(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """Which values are so large that a floating-point `dtype` lacks some integers near them."""
    part_bytes = dtype.itemsize // (2 if dtype.kind == "c" else 1)
    # Of the two types of 16 bits, bfloat16 has the lower limit.
    limit = {2: 2**8, 4: 2**24}.get(part_bytes, 2**53)
    return np.asarray(np.abs(array.real) >= np.float64(limit))


def refuse_nulls(value: Any) -> None:
    """For an array or a table, of NumPy, Arrow or pandas."""
    refuse_mask(value)
    is_table = hasattr(value, "num_columns") and hasattr(value, "columns")
    columns = value.columns if is_table else [value]
    counts = [getattr(column, "null_count", 0) for column in columns]
    is_frame = hasattr(value, "columns") and hasattr(value, "isna")
    columns = [column for _, column in value.items()] if is_frame else [value]
    if any(isinstance(count, int) and count for count in counts) or any(
        hasattr(getattr(column, "dtype", None), "na_value") and column.isna().any()
        for column in columns
    ):
        raise ValueError("has nulls, which a kernel could not tell from data")


def refuse_nested_nulls(value: Any) -> None:
    """A level at a time, and by type, so that plain items cost no Python code each."""
    plain = numbers.Number, np.generic, str, bytes, enum.Enum
    level = [value]
    for _ in range(MAX_RANK):
        kinds = set(map(type, level)) - {np.ndarray}
        kinds = {kind for kind in kinds if not issubclass(kind, plain)}
        if not kinds:
            return
        rows = {id(own): own for own in level if type(own) in kinds}
        if not all(issubclass(kind, (list, tuple)) for kind in kinds):
            for key, own in list(rows.items()):
                if not isinstance(own, (list, tuple)):
                    refuse_nulls(rows.pop(key))
        level = list(itertools.chain.from_iterable(rows.values()))


def as_ndarray(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    refuse_nested_nulls(value)
    if getattr(value, "requires_grad", False):
        value = value.detach()
    if str(getattr(value, "dtype", "")) == "torch.bfloat16":  # which NumPy lacks
        value = value.float()
    try:
        if dtype.names and isinstance(value, (list, tuple)):
            return records_of(value, dtype)
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise TypeError(
            f"cannot be converted to an array of {dtype}: {error}"
        ) from None


def exported(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The data of an object with __array__, such as a pandas column, in its own dtype."""
    return np.asarray(as_ndarray(value, dtype), order="C")


def with_integers(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """NumPy makes floats of integers that stand among floats, or that no one of its types holds.
    Where that may have rounded them, they are read as objects."""
    array = as_ndarray(value, dtype)
    is_frame = hasattr(value, "columns") and hasattr(value, "astype")
    is_rounded = (
        array.dtype.kind in "fc"
        and (is_frame or isinstance(value, Sequence))
        and (dtype.kind in "iu" or may_be_rounded(array, dtype).any())
    )
    if not is_rounded:
        return array
    given = np.array(value.astype(object) if is_frame else value, object)
    # An item may be an array of rank 0, as the sum of a tensor is.
    items = [own.item() if hasattr(own, "item") else own for own in given.flat]
    if not any(isinstance(own, int) for own in items):
        return array
    return np.array(items, object).reshape(array.shape)


def records_of(items: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Tuples are read as objects first, so that each field is checked as an array of its own."""
    loose = [(name, object, dtype[name].shape) for name in dtype.names or ()]
    if isinstance(items, list) and items and isinstance(items[0], np.void):
        return np.array(items)
    return np.array(items, loose)


def keeps_integers(source: NDArray[Any], target: NDArray[Any]) -> bool:
    """Whether a floating-point copy has them exactly. NumPy's own comparison would round both."""
    if source.dtype.kind not in "iuO":
        return True
    is_large = may_be_rounded(target, target.dtype)
    given, kept = source[is_large], target[is_large].real.astype(np.float64)
    if source.dtype.kind == "O":
        return all(
            int(own) == copy
            for own, copy in zip(given, kept.tolist(), strict=True)
            if isinstance(own, numbers.Integral)
        )
    is_in_range = kept < float(np.iinfo(source.dtype).max + 1)
    return bool((is_in_range & (kept.astype(source.dtype) == given)).all())


def keeps_values(source: NDArray[Any], target: NDArray[Any]) -> bool:
    if target.dtype.kind in "biu":
        return np.can_cast(source.dtype, target.dtype) or bool((target == source).all())
    # NumPy calls the cast from int64 to float64 safe, so integers come first.
    if not keeps_integers(source, target):
        return False
    if np.can_cast(source.dtype, target.dtype):
        return True
    return bool(np.isinf(source[np.isinf(target)].astype(complex)).all())


def copy_numbers(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Rounds floating-point numbers, but changes no value in any other way."""
    if source.dtype.kind == "O":
        strangers = [
            own
            for own in source.flat
            if not isinstance(own, (numbers.Number, np.bool_))
        ]
        if strangers:
            raise TypeError(
                f"holds a {type(strangers[0]).__name__}, which is no number"
            )
    elif source.dtype.kind not in "biufc" and source.dtype.name != "bfloat16":
        raise TypeError(
            f"holds {source.dtype}, which cannot be converted to {target.dtype}"
        )
    if source.dtype.kind == "c" and target.dtype.kind != "c":
        raise TypeError(f"holds {source.dtype}, whose imaginary parts would be lost")
    try:
        with np.errstate(all="ignore"):
            np.copyto(target, source, casting="unsafe")
            is_kept = keeps_values(source, target)
    except (OverflowError, TypeError, ValueError):
        is_kept = False
    if not is_kept:
        raise ValueError(f"has a value that {target.dtype} cannot hold")


def copy_fields(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Records are matched by the names of their fields, where NumPy would go by their order."""
    if source.dtype == target.dtype:
        target[...] = source
    elif target.dtype.kind == "S":
        target[...] = source
        if (target != source.astype("S")).any():
            raise ValueError(f"has a text that {target.dtype} cannot hold")
    elif not target.dtype.names:
        copy_numbers(source, target)
    elif source.dtype.kind == "O":
        copy_fields(records_of(source.tolist(), target.dtype), target)
    elif missing := set(target.dtype.names) - set(source.dtype.names or ()):
        raise TypeError(f"holds {source.dtype}, which has no field {min(missing)}")
    else:
        for name in target.dtype.names:
            copy_fields(source[name], target[name])


def converted(
    value: Any,
    dtype: np.dtype[Any],
    alignment: int,
    encode: Callable[[Any], int] | None = None,
) -> NDArray[Any]:
    """A copy in C's order. For an enum, `encode` gives the value of a member."""
    source = with_integers(value, dtype)
    if source.ndim == 0 and source.dtype.kind in "OSU":
        raise TypeError(
            f"must be an array or a list of {dtype}, not {type(value).__name__}"
        )
    if encode and (isinstance(value, (list, tuple)) or source.dtype.kind == "O"):
        members = np.array(value, object)
        source = np.array(list(map(encode, members.flat)), dtype).reshape(members.shape)
    target = aligned_empty(source.size, dtype, alignment).reshape(source.shape)
    if source.size:
        copy_fields(source, target)
    return target


def require_shape(array: Any, shape: tuple[int, ...]) -> None:
    given = tuple(getattr(array, "shape", shape))
    if len(given) > 1 and given != shape:
        raise ValueError(f"has the shape {given}, not {shape}")


# ---- Lists and rows ----


def holds_objects(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "") == "O"


def has_records(value: Any) -> bool:
    """Whether it is an array that might hold the bytes of structs."""
    is_array = isinstance(value, np.ndarray) or hasattr(
        value, "__cuda_array_interface__"
    )
    return is_array and not holds_objects(value)


def form_of_rows(value: Any) -> str:
    dtype = getattr(value, "dtype", None)
    is_arrow = hasattr(value, "__arrow_c_array__") or hasattr(
        value, "__arrow_c_stream__"
    )
    rank = len(getattr(value, "shape", ()))
    # A pandas column of objects would be converted to Arrow, and so copied.
    if is_arrow and not isinstance(dtype, np.dtype) and rank < 2:
        return "column"
    return "matrix" if rank == 2 and not holds_objects(value) else "list"


def items_of(value: Any) -> list[Any]:
    refuse_mask(value)
    is_array = len(getattr(value, "shape", ())) > 0
    if isinstance(value, (str, bytes, Mapping)) or not (
        is_array or isinstance(value, Sequence)
    ):
        name = "None" if value is None else type(value).__name__
        raise TypeError(f"must be a list, not {name}")
    return list(value)


def has_views(value: Any) -> bool:
    """The rows or records of an array are new views each time, and cannot have been replaced."""
    has_fields = getattr(getattr(value, "dtype", None), "names", None)
    return len(getattr(value, "shape", ())) > 1 or bool(has_fields)


def is_equivalent(value: Any, source: Any) -> bool:
    """For a string, an address, or an array with no elements."""
    if isinstance(source, (str, numbers.Integral)):
        return isinstance(value, (str, numbers.Integral)) and bool(value == source)
    is_empty = 0 in getattr(value, "shape", ())
    return is_empty and value.shape == getattr(source, "shape", None)


def first_rows(rows: Any, count: int) -> Any:
    return rows[:count]


def first_of_tensor(tensor: Any, count: int) -> Any:
    """A flat view of the start of its memory."""
    if hasattr(
        tensor, "as_strided"
    ):  # PyTorch, whose reshape() copies a permuted tensor
        return tensor.as_strided((count,), (1,))
    if not getattr(getattr(tensor, "flags", None), "c_contiguous", True):
        return tensor.ravel(order="K")[:count]
    if not hasattr(tensor, "reshape"):
        raise ValueError("got another count from a kernel, but cannot be sliced")
    return tensor.reshape(-1)[:count]


# ---- The CUDA array interface ----


class Interface(NamedTuple):
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes; none for C's order
    stream: int | None


def cuda_interface(value: Any) -> Interface | None:
    try:
        interface = value.__cuda_array_interface__
    except (AttributeError, RuntimeError, TypeError):
        return None
    if interface.get("mask") is not None:
        raise TypeError("has a mask, which kernels would not see")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V":  # only the array's own dtype says more
        dtype = (
            value.dtype
            if isinstance(getattr(value, "dtype", None), np.dtype)
            else dtype
        )
    return Interface(
        interface["data"][0] or 0,
        dtype,
        tuple(map(int, interface["shape"])),
        tuple(map(int, interface.get("strides") or ())),
        interface.get("stream"),
    )


def device_of(array: Interface) -> tuple[int, int]:
    """As __dlpack_device__ gives it. Memory that any device can reach counts as managed."""
    ordinal = _driver.device_of_memory(array.address) if 0 not in array.shape else None
    return (MANAGED, 0) if ordinal is None else (CUDA, ordinal)
