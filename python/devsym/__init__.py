"""Fills a CUDA struct or global, pointers and all, from NumPy, CuPy and PyTorch, and back."""

from devsym._declare import assertions, declare
from devsym._error import Error
from devsym._native import version as __version__
from devsym._symbol import Symbol, bind, to_device
from devsym._types import Array, Inline, Pointer, dtype, field, struct

__all__ = [
    "Array",
    "Error",
    "Inline",
    "Pointer",
    "Symbol",
    "__version__",
    "assertions",
    "bind",
    "declare",
    "dtype",
    "field",
    "struct",
    "to_device",
]
