"""Private files that appear whole or not at all, whenever the writer is killed."""

from __future__ import annotations

import errno
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from biokey.errors import BiokeyError

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

StrPath = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOCK_POLL = 0.005  # Seconds between two tries at a lock.


def refuse_existing(path: StrPath) -> None:
    if os.path.lexists(path):
        raise BiokeyError(f"{path} already exists, and is left as it is")


def read_limited(path: StrPath, limit: int, what: str) -> bytes:
    with open(path, "rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise BiokeyError(f"{path} is too large: {what} has at most {limit:,} bytes")
    return data


def write_private(
    path: StrPath, data: bytes, *, replace: bool = False, staging: str | None = None
) -> None:
    with private_output(path, replace=replace, staging=staging) as file:
        file.write(data)


@contextmanager
def private_output(
    path: StrPath, *, replace: bool = False, staging: str | None = None, durable: bool = True
) -> Iterator[BinaryIO]:
    """A 0600 file that takes the name `path` only if the block ends well.

    It is written under a random hidden name. A caller that holds a lock can fix that name with
    `staging`, so that the next write clears away what a killed one left. Unless it is `durable`,
    a power cut may bring back the whole old file.
    """
    if not replace:
        refuse_existing(path)
    elif os.path.exists(path) and not os.path.isfile(path):
        raise BiokeyError(f"{path} is not a regular file")
    target = os.path.realpath(path)
    staged = staged_path(target, staging or os.urandom(6).hex())
    try:
        discard(staged)
        with open(staged, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else _rename_to_new)(staged, target)
    except OSError as error:
        # A failed write names no file. One that names another file is not this one's fault.
        if error.filename == staged or (error.filename is None and error.errno in _NO_ROOM):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            os.unlink(staged)
    if durable:
        sync_folder(os.path.dirname(target))


def staged_path(path: StrPath, staging: str) -> str:
    folder, name = os.path.split(os.path.realpath(path))
    return os.path.join(folder, f".{name[:50]}.{staging}.tmp")


def _rename_to_new(staged: str, target: str) -> None:
    try:
        os.link(staged, target)  # Unlike a rename, this fails if the name has been taken.
    except OSError:  # It has, or this is a USB stick: FAT has no hard links.
        refuse_existing(target)
        os.rename(staged, target)


def discard(path: StrPath) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def make_folder(folder: str) -> None:
    """Make a folder and its missing parents, privately and durably."""
    folder = os.path.abspath(folder)
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        if parent == folder:
            raise FileNotFoundError(errno.ENOENT, "No such drive", folder)
        make_folder(parent)
        os.makedirs(folder, 0o700, exist_ok=True)
        sync_folder(parent)


def sync_folder(folder: str) -> None:
    """Make a rename outlast a power cut. Windows and some file systems cannot, and say so."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class _HeldLocks(threading.local):
    def __init__(self) -> None:
        self.folders: set[str] = set()


_held = _HeldLocks()


@contextmanager
def lock_folder(folder: str, patience: float = float("inf")) -> Iterator[None]:
    """Wait up to `patience` seconds for other writers. A thread may take its own lock again.

    The system frees the lock when its holder dies.
    """
    folder = os.path.realpath(folder)
    if folder in _held.folders:
        yield
        return
    if sys.platform == "win32":
        descriptor = os.open(os.path.join(folder, ".biokey.lock"), os.O_CREAT | os.O_WRONLY)
    else:
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        deadline = time.monotonic() + patience
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise TimeoutError(errno.ETIMEDOUT, "Another process is writing here", folder)
            time.sleep(_LOCK_POLL)
        _held.folders.add(folder)
        yield
    finally:
        _held.folders.discard(folder)
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # As POSIX and Windows report a lock that is taken.
        return False
    return True
