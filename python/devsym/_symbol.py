"""A Python object's copy on the device, as a global or as a kernel argument."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import typing
import weakref
from collections.abc import Iterator, Sized
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import numpy as np

from devsym import _native
from devsym._error import Error
from devsym._handles import Code, CodeKind, Stream, code_of, stream_of
from devsym._layouts import layouts_of
from devsym._registries import HOST, Context, current_context
from devsym._types import (
    NUMBERS,
    Box,
    Inline,
    Options,
    Pointer,
    Type,
    box_type,
    declaration_of,
    struct_type,
)

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")
NO_CODE = Code(CodeKind.NONE, 0, None)
serial_numbers = itertools.count(1)


class DevicePointer(np.uint64):
    """A kernel argument that keeps its symbol alive."""

    symbol: object


class DeviceValue(np.ndarray):
    """The same for a struct by value."""

    symbol: object


def type_of(value: Any, annotation: Any) -> Type:
    """The type of a root: a struct's own, or that of a box around any other value."""
    if annotation is None and isinstance(value, np.ndarray):
        if value.dtype.name not in NUMBERS:
            raise TypeError(
                f"CUDA has no number like {value.dtype}; for an array of structs, give "
                "type=devsym.Inline[TheStruct]"
            )
        annotation = Inline[value.dtype.type]
    elif annotation is None:
        annotation = type(value)
        if not declaration_of(annotation) and not isinstance(value, np.generic):
            raise TypeError(
                f"the type of a {annotation.__name__} in CUDA is not known; pass a @devsym.struct, "
                "a NumPy array or a NumPy scalar, or give `type`"
            )
    if declaration_of(annotation):
        return struct_type(annotation)
    origin = typing.get_origin(annotation)
    if origin is not Inline and origin is not Pointer:
        return box_type(annotation, Options())
    if not isinstance(value, Sized) and not hasattr(value, "shape"):
        return box_type(annotation, Options())
    length = math.prod(value.shape) if hasattr(value, "shape") else len(value)
    if origin is Pointer:
        return box_type(annotation, Options(count=str(length)))
    if length == 0:
        raise ValueError("the value has no elements")
    return box_type(annotation, Options(length=length))


def checked_name(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"the name must be a str, not {type(name).__name__}")
    if not name or not name.isprintable():
        raise ValueError(f"{name!r} is no name")
    return name


def checked_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("the path has a zero character")
    return encoded


def release(native: _native.Symbol, names: set[str], name: str, code: Code) -> None:
    """The end of a symbol that nobody closed. The arguments keep its objects and code till now."""
    try:
        native.release()
    except Error:
        # As during a capture. The library still has the symbol, so its types must stay.
        unreleased.append(native)
    else:
        names.discard(name)


unreleased: list[_native.Symbol] = []


class Symbol(Generic[T]):
    """A host object and its copy on the device. bind() and to_device() make one.

    Any thread may use it. No thread may change the host object during a call.
    """

    __module__ = "devsym"

    def __init__(
        self,
        context: Context,
        code: Code,
        name: str | None,
        value: T,
        annotation: Any,
        stream: Any,
    ) -> None:
        self._type = type_of(value, annotation)
        self._name = (
            f"{self._type.name[:64]}#{next(serial_numbers)}" if name is None else name
        )
        self._root: Any = Box(value) if self._type.cls is Box else value
        self._context, self._code = context, code
        self._stream = stream_of(
            stream, context.device == HOST
        )  # of the last call in one
        self._is_busy = self._is_downloading = False
        self._failure: Exception | None = (
            None  # of a download that another wait delivered
        )
        self._native: _native.Symbol | None = None
        with context.locked():
            # This checks the value, so bad input leaves an earlier binding alone.
            native = _native.Symbol(
                self._type,
                layouts_of(self._type),
                self._root,
                self._type.cls is Box,
                context.device,
                self._stream.handle if self._stream else 0,
            )
            self._close_earlier_binding()
            self._registry = context.registry_for(self._name)
            native.attach(self._registry, self._name, int(code.kind), code.handle)
            names = context.names[self._registry]
            names.add(self._name)
            self._native = native
            self._finalizer = weakref.finalize(
                self, release, native, names, self._name, code
            )
            self._finalizer.atexit = False  # CUDA may be gone by then
            try:
                native.upload(
                    bool(self._stream), self._stream.handle if self._stream else 0
                )
            except BaseException:
                self._finalizer()
                raise
            if code.kind != CodeKind.NONE:
                context.globals[self._key] = self

    @property
    def _key(self) -> tuple[CodeKind, int, str]:
        return self._code.kind, self._code.handle, self._name

    def _close_earlier_binding(self) -> None:
        earlier = self._context.globals.get(self._key)
        if earlier and earlier._type.size != self._type.size:
            raise Error(
                f'bind "{self._name}": the variable has {earlier._type.size} bytes, but the value '
                f"has {self._type.size}",
                "DEVSYM_ERROR_TYPE",
            )
        if earlier:
            earlier.close()

    @contextlib.contextmanager
    def _call(self, *, allows_download: bool = False) -> Iterator[_native.Symbol]:
        with self._context.locked():
            if self._native is None:
                raise Error(f'"{self._name}" is closed', "DEVSYM_ERROR_STATE")
            if self._is_busy:
                raise Error(
                    f'"{self._name}" is in the middle of a call', "DEVSYM_ERROR_STATE"
                )
            if self._is_downloading and not allows_download:
                raise Error(
                    f'"{self._name}" has a download pending; call wait() first',
                    "DEVSYM_ERROR_STATE",
                )
            try:
                self._is_busy = True
                yield self._native
            finally:
                self._is_busy = False

    def _content_of(self, root: Any) -> T:
        return typing.cast(T, root.value if self._type.cls is Box else root)

    @property
    def host(self) -> T:
        """The host object. For a scalar, this is where a download puts it."""
        return self._content_of(self._root)

    @property
    def pointer(self) -> np.uint64:
        """The device address, as a kernel argument. It lasts until close()."""
        with self._call(allows_download=True) as native:
            pointer = DevicePointer(native.pointer())
        pointer.symbol = self
        return pointer

    @property
    def value(self) -> np.ndarray[Any, Any]:
        """The struct with device addresses in it, for a kernel that takes it by value.

        It is an array of one element, and lasts until close() or an upload of another shape.
        """
        with self._call(allows_download=True) as native:
            content = bytearray(native.value())
        value = np.frombuffer(content, f"V{len(content)}").view(DeviceValue)
        value.symbol = self
        return value

    def upload(self, stream: Any = None) -> None:
        """Sends the host object as it is now. In a stream, it does not wait for earlier work."""
        own = stream_of(stream, self._context.device == HOST)
        with self._call() as native:
            native.upload(bool(own), own.handle if own else 0)
            self._stream = own

    def download(self, stream: Any = None) -> None:
        """Updates the host object and its arrays in place. In a stream, wait() does that."""
        own = stream_of(stream, self._context.device == HOST)
        with self._call() as native:
            if own is None:
                native.download()
            else:
                native.start_download(own.handle)
                self._is_downloading = True
                self._context.downloads.setdefault(
                    (self._registry, own.handle), []
                ).append(self)
            self._stream = own

    def wait(self) -> None:
        """Blocks until the last call in a stream is done, and delivers that stream's downloads."""
        with self._call(allows_download=True) as native:
            if self._stream:
                self._deliver(self._stream)
                native.forget_retired()
            failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _deliver(self, stream: Stream) -> None:
        """The library gives one error for all of the stream's downloads, so each symbol gets it."""
        key = self._registry, stream.handle
        receivers = self._context.downloads.get(key, [])
        failures: dict[Symbol[Any], Exception] = {}
        for symbol in receivers:
            try:
                typing.cast(_native.Symbol, symbol._native).refresh()
            except Exception as error:  # noqa: BLE001
                failures[symbol] = error
        try:
            _native.wait(*key)
        except Error as error:
            if error.status in ("DEVSYM_ERROR_NO_MEMORY", "DEVSYM_ERROR_STATE"):
                raise  # and the downloads are still pending
            failures |= dict.fromkeys([self, *receivers], error)
        self._context.downloads.pop(key, None)
        self._stream = None
        for symbol in receivers:
            symbol._is_downloading, symbol._stream = False, None
        for symbol in receivers:
            try:
                if symbol not in failures:
                    typing.cast(_native.Symbol, symbol._native).unpack()
            except Exception as error:  # noqa: BLE001
                failures[symbol] = error
        for symbol, failure in failures.items():
            symbol._failure = failure

    def download_copy(self) -> T:
        """The device's data as new objects, with flat arrays. The host object is left alone."""
        with self._call() as native:
            return self._content_of(native.download_copy())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the device's state to a snapshot file, under the symbol's name."""
        with self._call() as native:
            native.save(checked_path(path))

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Replaces the device's state with that of the symbol of this name in a snapshot.

        download() then works if it fits the uploaded arrays, and download_copy() in any case.
        """
        with self._call() as native:
            native.restore(checked_path(path))

    def close(self) -> None:
        """Waits for running kernels, zeroes a global and frees the device's memory.

        A pending download is delivered first. Closing again does nothing.
        """
        if self._context.is_inherited:
            return
        with self._context.locked():
            if self._native is None:
                return
            try:
                if self._is_downloading or self._failure:
                    self.wait()
            finally:
                if not self._is_downloading:
                    self._release()

    def _release(self) -> None:
        with self._call() as native:
            native.release()
            self._finalizer.detach()
            self._context.names[self._registry].discard(self._name)
            self._context.globals.pop(self._key, None)
            self._native, self._stream, self._code = None, None, NO_CODE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> typing.NoReturn:
        raise TypeError(
            "a Symbol cannot be copied or pickled; use download_copy() or save()"
        )

    def __repr__(self) -> str:
        return f"<devsym.Symbol {self._name!r}{', closed' if self._native is None else ''}>"


def bind(
    module: Any, name: str, value: T, *, type: Any = None, stream: Any = None
) -> Symbol[T]:
    """Uploads `value` into the `__device__` or `__constant__` variable `name` of loaded code.

    `value` is a struct, a NumPy scalar, or a NumPy array for a variable that is an array. For any
    other, give its `type`, such as `devsym.Pointer[numpy.float32]`. The variable keeps the data
    until the symbol is closed or the variable is bound again.
    """
    code = code_of(module)  # first, because loading it may create the context
    return Symbol(
        current_context("cuda"), code, checked_name(name), value, type, stream
    )


def to_device(
    value: T,
    *,
    type: Any = None,
    stream: Any = None,
    name: str | None = None,
    backend: Literal["cuda", "host"] = "cuda",
) -> Symbol[T]:
    """Uploads `value` to memory of its own on the current device, for use as a kernel argument.

    That lasts until the symbol is closed or collected. Snapshots know it by `name`. The host back
    end needs no GPU, and keeps the copy in host memory.
    """
    name = None if name is None else checked_name(name)
    return Symbol(current_context(backend), NO_CODE, name, value, type, stream)
