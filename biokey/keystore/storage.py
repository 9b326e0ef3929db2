"""Where a keystore's bytes are kept: in a file, or in the caller's own storage."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Protocol, TypeAlias, runtime_checkable

from biokey import files
from biokey.errors import InvalidArgument
from biokey.keystore import format, places
from biokey.keystore.device_record import Home


@runtime_checkable
class Storage(Protocol):
    """A place for one keystore, such as a row of a database."""

    @property
    def name(self) -> str:
        """Tells this keystore from the caller's others, and never changes: "users/42"."""

    def load(self) -> bytes | None:
        """The stored bytes, or None if there are none yet."""

    def swap(self, old: bytes | None, new: bytes) -> bool:
        """Store `new` durably if `old` is what is stored, in one step. Say whether it was."""


Where: TypeAlias = files.StrPath | Storage | None


class KeystoreFile:
    """A file that is replaced whole, under a lock on its folder."""

    def __init__(self, path: files.StrPath | None) -> None:
        self.name = places.keystore_path(path)

    @property
    def home(self) -> Home:
        path = volume = os.path.realpath(self.name)
        while not os.path.ismount(volume) and os.path.dirname(volume) != volume:
            volume = os.path.dirname(volume)
        return Home(path, volume)

    @property
    def names(self) -> list[str]:
        """The path as given, which a planted link cannot change, and then the real one."""
        return list(dict.fromkeys([self.name, os.path.realpath(self.name)]))

    @property
    def read_only(self) -> bool:
        return not os.access(self.name, os.W_OK)

    def load(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return files.read_limited(self.name, format.MAX_FILE, "a keystore")
        return None

    def lock(self, patience: float = float("inf")) -> AbstractContextManager[None]:
        folder = os.path.dirname(os.path.realpath(self.name))
        files.make_folder(folder)
        return files.lock_folder(folder, patience)

    def tidy(self) -> None:
        """Under the lock, delete what a killed change had staged. It may be an unguarded copy."""
        files.discard(files.staged_path(self.name, "next"))

    def commit(
        self,
        old: bytes | None,
        new: bytes,
        announce: Callable[[], None] | None,
        durable: bool = True,
    ) -> bool:
        """As `Storage.swap`. `announce` runs when only the rename is left, and can stop it."""
        with self.lock():
            if self.load() != old:
                return False
            with files.private_output(
                self.name, replace=True, staging="next", durable=durable
            ) as file:
                file.write(new)
                if announce:
                    file.flush()
                    os.fsync(file.fileno())
                    announce()
        return True


class CallersStorage:
    """A `Storage`, with the methods of a `KeystoreFile`. Its `swap` takes the place of a lock."""

    read_only = False

    def __init__(self, storage: Storage) -> None:
        if not isinstance(storage.name, str) or not storage.name or "\0" in storage.name:
            raise InvalidArgument("a storage's name is text that tells it from the others")
        self._storage, self.name = storage, storage.name
        self.home = Home(f"storage:{self.name}")
        self.names = [self.home.name]

    def load(self) -> bytes | None:
        data = self._storage.load()
        if data is not None and not isinstance(data, bytes | bytearray | memoryview):
            raise InvalidArgument(f"a storage loads bytes or None, not {type(data).__name__}")
        return None if data is None else bytes(data)

    def lock(self, patience: float = float("inf")) -> AbstractContextManager[None]:
        return nullcontext()

    def tidy(self) -> None:
        """A swap stages nothing."""

    def commit(
        self,
        old: bytes | None,
        new: bytes,
        announce: Callable[[], None] | None,
        durable: bool = True,
    ) -> bool:
        swapped = self._storage.swap(old, new)
        if not isinstance(swapped, bool):  # Taking None for a failure would drop a secret in use.
            raise InvalidArgument(f"a storage's swap returns True or False, not {swapped!r}")
        if swapped and announce:
            announce()
        return swapped


def resolve(where: Where) -> KeystoreFile | CallersStorage:
    if isinstance(where, str | os.PathLike | None):
        return KeystoreFile(where)
    if isinstance(where, Storage):
        return CallersStorage(where)
    raise InvalidArgument(
        f"a keystore is at a path, or in a storage with name, load and swap, "
        f"not in {type(where).__name__}"
    )


def may_use(home: Home, device_id: bytes) -> bool:
    """Whether the keystore at `home` needs this device secret, or that cannot be ruled out."""
    if not home.volume or not os.path.ismount(home.volume):
        return True
    try:
        with open(home.name, "rb") as file:
            start = file.read(format.HEADER_SIZE)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return False
    except OSError:
        return True
    return format.read_header(start, format.VERSION).device_id == device_id
