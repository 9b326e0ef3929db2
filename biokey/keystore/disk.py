"""Reading and replacing a keystore's file, in an order that a kill at any point cannot hurt."""

from __future__ import annotations

import os
import re
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from biokey import files
from biokey.errors import BiokeyError, InvalidArgument
from biokey.keystore import contents, devices, format, places
from biokey.keystore.contents import Index, Vault
from biokey.keystore.device_record import DeviceRecord
from biokey.keystore.errors import InvalidKeystore, NoKeystore

# A staged file of this name has a device secret that no keystore has used yet.
_FIRST = "first"


class Snapshot(NamedTuple):
    """One reading of the file, authenticated under its device secret."""

    container: format.Container
    device: DeviceRecord
    index_bytes: bytes
    contents: Index

    def vault(self, root: bytes) -> Vault:
        vault = contents.decode_vault(format.open_vault(self.container, root), self.index_bytes)
        contents.check_agreement(self.contents, vault)
        return vault

    def __repr__(self) -> str:
        return "<Snapshot>"


def open_snapshot(container: format.Container, device: DeviceRecord) -> Snapshot:
    index = format.open_index(container, device.secret)
    return Snapshot(container, device, index, contents.decode_index(index))


def build(root: bytes, device: DeviceRecord, index: Index, vault: Vault) -> tuple[bytes, Snapshot]:
    """A whole file. It is read back as a reader would, so none is saved that would not open."""
    if (
        len(vault.secrets) > contents.MAX_SECRETS
        or len(index.public_keys) > contents.MAX_PUBLIC_KEYS
    ):
        raise InvalidArgument(
            f"a keystore holds at most {contents.MAX_SECRETS:,} secrets "
            f"and {contents.MAX_PUBLIC_KEYS:,} public keys"
        )
    plain = contents.encode_index(index._replace(secret_names=frozenset(vault.secrets)))
    sealed = format.seal_vault(root, contents.encode_vault(vault, plain))
    data = format.pack(device.fingerprint, device.secret, sealed, plain)
    if len(data) > format.MAX_FILE:
        raise InvalidArgument(f"a keystore holds at most {format.MAX_FILE >> 20} MiB")
    snapshot = open_snapshot(format.parse(data), device)
    snapshot.vault(root)
    return data, snapshot


class Disk:
    """A keystore's path, and the place of its device secret."""

    def __init__(self, path: files.StrPath | None, device_secret: devices.DeviceSecret) -> None:
        if "" in (path, device_secret):  # Most likely a shell variable that is not set.
            raise InvalidArgument("the path of the keystore or its device secret is empty")
        path = path or os.environ.get("BIOKEY_KEYSTORE") or places.default_keystore()
        self.path = os.path.abspath(os.path.expanduser(path))
        self.devices = devices.resolve(device_secret)
        self.refuse_as_device(self.devices)

    def refuse_as_device(self, place: devices.Devices) -> None:
        real = os.path.realpath
        if isinstance(place, devices.DeviceFile) and real(place.path) == real(self.path):
            raise InvalidArgument("the keystore and its device secret need a file each")

    def read(self) -> bytes:
        try:
            return files.read_limited(self.path, format.MAX_FILE, "a keystore")
        except FileNotFoundError:
            raise NoKeystore(
                f"there is no keystore at {self.path}: 'biokey enroll' makes one"
            ) from None

    def load(self, expected: str | None = None) -> Snapshot:
        data = self.read()
        while True:
            try:
                return self._authenticate(data, expected)
            except BiokeyError:
                # Readers take no lock, so a rotation may have passed between the two reads.
                if data == (data := self.read()):
                    raise

    def _authenticate(self, data: bytes, expected: str | None) -> Snapshot:
        container = format.parse(data)
        found = container.fingerprint
        if expected is not None and found != _parse_fingerprint(expected):
            raise InvalidKeystore(f"the keystore is {found.hex()}, not the expected {expected}")
        pinned = self.devices.pinned(self.path)
        if expected is None and pinned and found not in pinned:
            raise InvalidKeystore(
                f"another keystore, {found.hex()}, was put in place of {min(pinned).hex()} at "
                f"{self.path}. If you did that, name it once with --fingerprint"
            )
        snapshot = open_snapshot(container, self.devices.find(container))
        if found not in pinned:
            with suppress(OSError):  # A read-only home folder still opens its keystore.
                self.devices.pin(self.path, {found})
        return snapshot

    def lock(self) -> AbstractContextManager[None]:
        folder = os.path.dirname(os.path.realpath(self.path))
        files.make_folder(folder)
        return files.lock_folder(folder)

    def save(self, data: bytes) -> None:
        """Replace the file. The caller holds the lock."""
        files.write_private(self.path, data, replace=True, staging="next")

    def save_with_device(self, data: bytes, device: DeviceRecord, place: devices.Devices) -> None:
        """Stage the file, add its new device secret, and only then commit."""
        staging = "next" if os.path.exists(self.path) else _FIRST
        try:
            with files.private_output(self.path, replace=True, staging=staging) as file:
                file.write(data)
                file.flush()
                place.add(device)
                if pinned := place.pinned(self.path):
                    place.pin(self.path, {*pinned, device.fingerprint})
        except BaseException:
            # Ctrl-C can land after the commit, so ask the disk whether the secret is in use.
            with suppress(BiokeyError, OSError):
                if not os.path.exists(self.path) or self.read() != data:
                    place.remove(device.id)
            raise
        self.devices = place
        self.settle_pin(device.fingerprint)

    def settle_pin(self, fingerprint: bytes) -> None:
        with suppress(OSError):  # The change is committed, and must not be reported as failed.
            self.devices.pin(self.path, {fingerprint})

    def clear_unfinished(self) -> None:
        """Drop the device secret of an enrollment that was killed before its commit."""
        staged = files.staged_path(self.path, _FIRST)
        if os.path.exists(staged):
            with self.lock(), suppress(BiokeyError, FileNotFoundError):
                data = files.read_limited(staged, format.MAX_FILE, "a keystore")
                self.devices.remove(format.parse(data).device_id)
                files.discard(staged)

    def rotate(
        self, old: DeviceRecord, new: DeviceRecord, data: bytes, to: devices.Devices
    ) -> None:
        """Add the new secret, commit, delete the old. The caller holds the lock."""
        source = self.devices
        if any(old.replaces):
            with suppress(BiokeyError):  # The last rotation may have been killed before this step.
                source.remove(old.replaces)
        self.save_with_device(data, new, to)
        try:
            source.remove(old.id)
        except (BiokeyError, OSError) as error:
            raise BiokeyError(
                f"the rotation is done, but the old device secret could not be deleted: {error}"
            ) from error


def _parse_fingerprint(text: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]{32}", text):
        raise InvalidArgument("a fingerprint has 32 hex digits, as 'biokey inspect' shows it")
    return bytes.fromhex(text)
