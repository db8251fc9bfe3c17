"""The library's registries, which the package opens as it needs them and never closes."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from devsym import _native
from devsym._error import Error
from devsym._handles import CodeKind, current_device

if TYPE_CHECKING:
    from devsym._symbol import Symbol

HOST = -1  # in place of a device's number


class Context:
    """What the package holds in one CUDA context, or on the host back end."""

    def __init__(self, device: int, registry: int) -> None:
        self.device = device
        # A registry has each name once, so a name that is in use goes to the next registry.
        self.names: dict[int, set[str]] = {registry: set()}
        # Python objects are read and written under it, and the library's calls take turns anyway.
        self.lock = threading.RLock()
        self.is_inherited = False
        self.last_thread: int | None = None
        # Kernels may use a global at any time, so it stays until it is closed or bound again.
        self.globals: dict[tuple[CodeKind, int, str], Symbol[Any]] = {}
        # One wait delivers all the downloads of a registry and a stream.
        self.downloads: dict[tuple[int, int], list[Symbol[Any]]] = {}

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        if self.is_inherited:
            raise Error(
                "this symbol belongs to the parent process", "DEVSYM_ERROR_STATE"
            )
        with self.lock:
            if self.last_thread not in (None, threading.get_ident()):
                raise SystemExit  # which ends a daemon thread quietly
            yield

    def registry_for(self, name: str) -> int:
        for registry, names in self.names.items():
            if name not in names:
                return registry
        registry = _native.open_registry(self.device == HOST)
        self.names[registry] = set()
        return registry


# A CUDA context is known by its default registry.
contexts: dict[int, Context] = {}


def current_context(backend: str) -> Context:
    if backend not in ("cuda", "host"):
        raise ValueError(f'the back end must be "cuda" or "host", not {backend!r}')
    key = HOST if backend == "host" else _native.default_registry()
    if key in contexts:
        return contexts[key]
    if key == HOST:
        return contexts.setdefault(key, Context(HOST, _native.open_registry(True)))
    return contexts.setdefault(key, Context(current_device(), key))


@atexit.register
def stop_other_threads() -> None:
    """Lets the calls of daemon threads finish, and keeps those threads from starting others.

    Python may end such a thread at any point from now on, even within the native code.
    """
    for context in list(contexts.values()):
        with context.lock:
            context.last_thread = threading.get_ident()


def forget_parent() -> None:
    for context in contexts.values():
        context.is_inherited = True
    contexts.clear()


os.register_at_fork(after_in_child=forget_parent)
