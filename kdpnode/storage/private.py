"""Read and write the files that must survive a crash and stay private.

The command line imports this module on every run, so it stays light.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from kdpnode.errors import BadInput, KdpError

MAX_FILE_BYTES = 64 * 2**20
_USUAL_BYTES = 64 * 2**10

T = TypeVar("T", bound=Struct)


class _Header(Struct):
    format: int = 1


def make_private_folder(path: Path) -> None:
    """Make `path` and any missing parents, each open to its owner only."""
    # Path.mkdir(parents=True) would give the mode to the last folder alone.
    for folder in reversed([path, *path.parents]):
        if not folder.is_dir():
            try:
                folder.mkdir(mode=0o700, exist_ok=True)
                _sync_folder(folder.parent)
            except OSError as error:
                raise KdpError(f"cannot make the folder {folder}: {error.strerror}") from error


def write_private(path: Path, data: bytes, *, replace: bool = True) -> None:
    """Write a file that only its owner can read. After a crash it is whole, or as it was."""
    make_private_folder(path.parent)
    draft = path.parent / f".{os.urandom(8).hex()}.tmp"
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            if replace:
                draft.replace(path)
            else:
                path.hardlink_to(draft)  # Unlike a rename, this fails if the name is taken.
        finally:
            draft.unlink(missing_ok=True)
        _sync_folder(path.parent)
    except FileExistsError as error:
        raise KdpError(f"{path} already exists, and was left alone") from error
    except OSError as error:
        raise KdpError(f"cannot write {path}: {error.strerror}") from error


def write_error(folder: Path) -> str | None:
    """Try to write a small file in `folder`, and say why that failed, if it did."""
    probe = folder / f".{os.urandom(8).hex()}.tmp"
    try:
        write_private(probe, os.urandom(4096))  # A whole block, which no file system compresses.
    except KdpError as error:
        return getattr(error.__cause__, "strerror", None) or str(error)
    probe.unlink()
    return None


def read_file(path: Path, *, called: str | None = None) -> bytes | None:
    """Return a file's content, or None if there is none. Errors give `called` for its path."""
    try:
        with path.open("rb") as file:
            data = file.read(_USUAL_BYTES)  # A read first allocates all that it may return.
            if len(data) == _USUAL_BYTES:
                data += file.read(MAX_FILE_BYTES)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise KdpError(f"cannot read {called or path}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise KdpError(f"{called or path} is larger than {MAX_FILE_BYTES // 2**20} MiB")
    return data


def save(path: Path, value: Struct, *, replace: bool = True) -> None:
    """Store `value` as JSON. Its class must have the field `format: int = 1`."""
    text = msgspec.json.format(msgspec.json.encode(value, order="deterministic"))
    write_private(path, text + b"\n", replace=replace)


def load(path: Path, kind: type[T]) -> T | None:
    """Return what `save` stored, or None if there is no such file."""
    data = read_file(path)
    if data is None:
        return None
    known = next(field.default for field in msgspec.structs.fields(kind) if field.name == "format")
    try:
        text = data.decode("utf-8-sig")  # An invite may have been pasted into Notepad.
        # The format comes first: a newer file may have any shape, and is not damaged.
        found = msgspec.json.decode(text, type=_Header).format
        if found > known:
            raise KdpError(
                f"{path} has format {found}, and this kdpnode reads up to {known}. Upgrade kdpnode."
            )
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise KdpError(
            f"{path} is damaged or is the wrong kind of file ({error}). It was left alone."
        ) from error


def load_given(path: Path, kind: type[T]) -> T:
    """Load a file that a user named, and that must therefore exist."""
    value = load(path, kind)
    if value is None:
        raise BadInput(f"there is no file {path}")
    return value


@contextmanager
def locked(folder: Path, *, if_busy: str | None = None) -> Iterator[None]:
    """Hold a folder against other commands. Wait for it, or raise `if_busy` if that is given."""
    with _opened(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (fcntl.LOCK_NB if if_busy else 0))
        except BlockingIOError as error:
            raise KdpError(if_busy) from error
        yield


def _sync_folder(folder: Path) -> None:
    with _opened(folder) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise KdpError(f"cannot open {folder}: {error.strerror}") from error
    try:
        yield descriptor
    finally:
        os.close(descriptor)
