"""Where device secrets are kept: with the caller, in a named file, or in this machine's store."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from contextlib import suppress

from biokey import files
from biokey.errors import BiokeyError, InvalidArgument, WrongDeviceSecret
from biokey.extractor.primitives import sha256
from biokey.keystore import device_record, keychain, places
from biokey.keystore.device_record import DeviceRecord
from biokey.keystore.format import Container

_LOST = "If it is lost, run 'biokey recover'"


class Devices(ABC):
    folder = ""  # Where this place keeps its files, if it has any.

    @abstractmethod
    def find(self, container: Container) -> DeviceRecord:
        """The secret of this keystore. Raises `WrongDeviceSecret`."""

    @abstractmethod
    def add(self, record: DeviceRecord) -> None:
        """Keep one more secret, durably, and lose none."""

    @abstractmethod
    def remove(self, device_id: bytes) -> None:
        """Forget a secret, if it is here."""

    @abstractmethod
    def describe(self, device_id: bytes) -> str:
        """Where a secret is, for the user."""

    def new_secret(self) -> bytes:
        import secrets

        return secrets.token_bytes(32)

    def adopt(self, fingerprint: bytes) -> DeviceRecord | None:
        """The secret that a new keystore with this root must use, or None for a fresh one."""
        return None

    def pinned(self, path: str) -> set[bytes]:
        """The roots allowed at a keystore's path. Empty if the path has no pin of its own."""
        return set()

    def pin(self, path: str, fingerprints: set[bytes]) -> None:
        """Only a store that serves several keystores needs more than the record's own pin."""
        return


class GivenSecret(Devices):
    """32 bytes that the caller looks after."""

    def __init__(self, secret: bytes) -> None:
        if len(secret) != 32:
            raise InvalidArgument(f"a device secret has 32 bytes, not {len(secret)}")
        self._secret = secret

    def find(self, container: Container) -> DeviceRecord:
        return self.adopt(container.fingerprint)

    def adopt(self, fingerprint: bytes) -> DeviceRecord:
        return DeviceRecord(fingerprint, self._secret)

    def add(self, record: DeviceRecord) -> None:
        """The caller has it already."""

    def new_secret(self) -> bytes:
        return self._secret

    def remove(self, device_id: bytes) -> None:
        """Forgetting it is the caller's job."""

    def describe(self, device_id: bytes) -> str:
        return "given by the caller"


class DeviceFile(Devices):
    """A file that serves one root, and so pins it. It holds two secrets during a rotation."""

    def __init__(self, path: files.StrPath) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        self.folder = os.path.dirname(self.path)

    def records(self) -> list[DeviceRecord]:
        try:
            data = files.read_limited(self.path, device_record.MAX_FILE, "a device secret")
        except FileNotFoundError:
            return []
        return device_record.decode(data, self.path)

    def find(self, container: Container) -> DeviceRecord:
        records = self.records()
        for record in records:
            if record.id == container.device_id:
                return record
        if not records:
            raise WrongDeviceSecret(f"there is no device secret at {self.path}. {_LOST}")
        if any(record.fingerprint == container.fingerprint for record in records):
            raise WrongDeviceSecret(
                f"the device secret {self.path} belongs to an earlier or later copy of this "
                "keystore: it has been rotated"
            )
        raise WrongDeviceSecret(
            f"wrong device secret, or another keystore was put in place: {self.path} is pinned to "
            f"{records[0].fingerprint.hex()}, and the keystore is {container.fingerprint.hex()}"
        )

    def adopt(self, fingerprint: bytes) -> DeviceRecord | None:
        own = []
        with suppress(WrongDeviceSecret):
            own = [record for record in self.records() if record.fingerprint == fingerprint]
        if not own and os.path.lexists(self.path):
            raise BiokeyError(
                f"{self.path} already exists, and a device secret is never overwritten. "
                "Each keystore has its own: name a new file with --device-secret"
            )
        return own[-1] if own else None

    def add(self, record: DeviceRecord) -> None:
        records = self.records()
        if records and record.replaces not in [old.id for old in records]:
            files.refuse_existing(self.path)
        files.make_folder(self.folder)
        self._write([*records, record], replace=bool(records))

    def remove(self, device_id: bytes) -> None:
        records = self.records()
        kept = [record for record in records if record.id != device_id]
        if kept and kept != records:
            self._write(kept, replace=True)
        elif records and not kept:
            os.unlink(os.path.realpath(self.path))
            files.sync_folder(self.folder)

    def _write(self, records: list[DeviceRecord], replace: bool) -> None:
        data = device_record.encode(*records)
        files.write_private(self.path, data, replace=replace, staging="next" if replace else None)

    def describe(self, device_id: bytes) -> str:
        return self.path


class MachineStore(Devices):
    """The keychain, or else a private folder: one entry for each secret, named by its id.

    So a keystore can be moved, and a new one never displaces another's secret. Since any of this
    user's keystores finds its secret here, each path is pinned to its root as well.
    """

    def __init__(self) -> None:
        self.folder = places.device_folder()
        self._fetched: dict[bytes, bytes | None] = {}  # The keychain is slow, and may prompt.

    def _file(self, device_id: bytes) -> DeviceFile:
        return DeviceFile(os.path.join(self.folder, f"secret-{device_id.hex()}"))

    def _in_file(self, device_id: bytes) -> bool:
        return os.path.exists(self._file(device_id).path)

    def find(self, container: Container) -> DeviceRecord:
        if self._in_file(container.device_id):
            return self._file(container.device_id).find(container)
        try:
            data = self._fetched.get(container.device_id) or keychain.get(container.device_id.hex())
            self._fetched = {container.device_id: data}
            where = "or in the keychain"
        except keychain.NoKeychain as error:
            data, where = None, f"and {error}"
        if data is None:
            raise WrongDeviceSecret(
                f"this keystore's device secret is not in {self.folder} {where}. "
                f"If it is in a file, name it with --device-secret. {_LOST}"
            )
        return device_record.decode(data, "the keychain's entry")[0]

    def add(self, record: DeviceRecord) -> None:
        # A secret in a file stays in one: its owner may work where the keychain is out of reach.
        if not self._in_file(record.replaces):
            with suppress(keychain.NoKeychain):
                return keychain.put(record.id.hex(), device_record.encode(record))
        self._file(record.id).add(record)

    def remove(self, device_id: bytes) -> None:
        if self._in_file(device_id):
            return self._file(device_id).remove(device_id)
        self._fetched = {}
        keychain.delete(device_id.hex())

    def describe(self, device_id: bytes) -> str:
        return self._file(device_id).path if self._in_file(device_id) else "the system's keychain"

    def _pin_files(self, path: str) -> list[str]:
        """By the path as given, which a planted link cannot change, and then by the real one."""
        names = dict.fromkeys([path, os.path.realpath(path)])
        return [os.path.join(self.folder, f"pin-{sha256(os.fsencode(n)).hex()}") for n in names]

    def pinned(self, path: str) -> set[bytes]:
        for name in self._pin_files(path):
            with suppress(FileNotFoundError):
                data = files.read_limited(name, device_record.MAX_FILE, "a pin")
                return {data[at : at + 16] for at in range(0, len(data) or 1, 16)}
        return set()

    def pin(self, path: str, fingerprints: set[bytes]) -> None:
        files.make_folder(self.folder)
        for name in self._pin_files(path):
            files.write_private(name, b"".join(sorted(fingerprints)), replace=True)


DeviceSecret = files.StrPath | bytes | Devices | None


def resolve(device_secret: DeviceSecret) -> Devices:
    if isinstance(device_secret, Devices):
        return device_secret
    if isinstance(device_secret, bytes | bytearray):
        return GivenSecret(bytes(device_secret))
    path = device_secret or os.environ.get("BIOKEY_DEVICE_SECRET")
    return DeviceFile(path) if path else MachineStore()
