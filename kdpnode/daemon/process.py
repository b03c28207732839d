"""What a process needs from the system. Every command imports it, so it stays light."""

import fcntl
import gc
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from kdpnode.errors import KdpError
from kdpnode.storage.home import Home

# 1,000 connections to peers, the API's on both its sockets, providers and files, with room over.
DESCRIPTORS = 4096

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # From glibc's malloc.h.


@contextmanager
def hold_lock(home: Home) -> Iterator[None]:
    """Be the only node in `home`. The kernel lets go of the lock if the process dies."""
    try:
        descriptor = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    except FileNotFoundError:
        raise KdpError(
            f"There is no node in {home.path}. Set one up from an invite with: {home.kdp} join FILE"
        ) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KdpError(
                f"A node is already running in {home.path}. See it with: {home.kdp} status"
            ) from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def without_collections() -> Iterator[None]:
    """Import inside this. Modules make many objects and no garbage, so collecting is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def return_freed_memory() -> None:
    """Keep glibc from holding a heap for each thread, and large buffers once they are freed."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, 128 << 10)  # Its default, which would otherwise grow.


def trim_heap() -> None:
    """Give back the free pages inside the heap, which a turn as head or a large search leaves."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if function := getattr(_c_library(), name, None):
        function(*arguments)


@cache
def _c_library() -> object:
    import ctypes

    return ctypes.CDLL(None)


def raise_descriptor_limit() -> None:
    """Raise the soft limit, which is 256 on macOS and 1,024 on Linux."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = DESCRIPTORS if hard == resource.RLIM_INFINITY else min(DESCRIPTORS, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def ungrouped() -> Iterator[None]:
    """Raise an expected failure as itself, however many nurseries wrapped it. Bugs stay grouped."""
    try:
        yield
    except BaseExceptionGroup as group:
        expected, bugs = group.split((KdpError, OSError, KeyboardInterrupt))
        if bugs is not None or expected is None:
            raise
        first: BaseException = expected
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from first.__cause__
