"""The keystore file's outer layer, as bytes in and bytes out. docs/spec-keystore.md defines it.

The file has two encrypted parts. The *index* is under the device secret, and authenticates every
byte before it. The *vault* is under the root alone, so that the recovery phrase opens it.
"""

from __future__ import annotations

from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from biokey.errors import WrongDeviceSecret
from biokey.extractor.primitives import derive, framed, sha256
from biokey.keystore.errors import InvalidKeystore

MAGIC = b"biokey-keystore"
VERSION = 1
MAX_FILE = 64 * 2**20
DEFAULT_LABEL = "default"
BOX_OVERHEAD = 32 + 16  # Salt and tag.
_HEADER = 52  # Magic, version, fingerprint, device id and the vault's length.


class Container(NamedTuple):
    fingerprint: bytes
    device_id: bytes
    vault: bytes
    sealed_index: bytes

    def __repr__(self) -> str:
        return f"<Container {self.fingerprint.hex()}>"


def fingerprint_of(root: bytes) -> bytes:
    return derive(root, "keystore-fingerprint", length=16)


def device_id_of(device_secret: bytes, fingerprint: bytes) -> bytes:
    """Names a device secret, and binds it to one root."""
    return derive(device_secret, "keystore-device-id", fingerprint, 16)


def box(secret: bytes, purpose: str, plain: bytes, context: bytes) -> bytes:
    """AES-256-GCM under a key that is used once, which makes a fixed nonce safe."""
    import secrets  # Only writers pay for this import.

    salt = secrets.token_bytes(32)
    return salt + AESGCM(derive(secret, purpose, salt)).encrypt(bytes(12), plain, context)


def unbox(secret: bytes, purpose: str, boxed: bytes, context: bytes) -> bytes:
    try:
        return AESGCM(derive(secret, purpose, boxed[:32])).decrypt(bytes(12), boxed[32:], context)
    except InvalidTag:
        part = purpose.removeprefix("keystore-")
        raise InvalidKeystore(f"the keystore was altered: its {part} is not authentic") from None


def _prefix(fingerprint: bytes) -> bytes:
    return MAGIC + bytes([VERSION]) + fingerprint


def wrap_root(slot_key: bytes, root: bytes) -> bytes:
    return box(slot_key, "keystore-root", root, _prefix(fingerprint_of(root)))


def unwrap_root(slot_key: bytes, wrapped: bytes, fingerprint: bytes) -> bytes:
    root = unbox(slot_key, "keystore-root", wrapped, _prefix(fingerprint))
    if fingerprint_of(root) != fingerprint:
        raise InvalidKeystore("the keystore was altered: a slot holds another root")
    return root


def seal_vault(root: bytes, vault: bytes) -> bytes:
    return box(root, "keystore-vault", vault, _prefix(fingerprint_of(root)))


def open_vault(container: Container, root: bytes) -> bytes:
    return unbox(root, "keystore-vault", container.vault, _prefix(fingerprint_of(root)))


def pack(fingerprint: bytes, device_secret: bytes, sealed_vault: bytes, index: bytes) -> bytes:
    """The whole file. It takes no root, so the device secret rotates without handwriting."""
    head = _prefix(fingerprint) + device_id_of(device_secret, fingerprint) + framed(sealed_vault)
    body = head + box(device_secret, "keystore-index", index, head)
    return body + sha256(body)


def parse(data: bytes, *, salvage: bool = False) -> Container:
    """Split a file, authenticating nothing. `salvage` looks for the vault in a damaged one."""
    if not salvage:
        if not data.startswith(MAGIC):
            raise InvalidKeystore("the file is not a biokey keystore, or its start is damaged")
        if len(data) > MAX_FILE or sha256(data[:-32]) != data[-32:]:
            raise InvalidKeystore(
                "the keystore is damaged: its checksum is wrong. "
                "Restore a backup, or run 'biokey recover'"
            )
        if data[len(MAGIC)] != VERSION:
            raise InvalidKeystore(f"the keystore has format {data[len(MAGIC)]}: upgrade biokey")
    end = _HEADER + int.from_bytes(data[48:_HEADER])
    container = Container(data[16:32], data[32:48], data[_HEADER:end], data[end:-32])
    if not salvage and min(len(container.vault), len(container.sealed_index)) < BOX_OVERHEAD:
        raise InvalidKeystore("the keystore is malformed: a part is cut short")
    return container


def open_index(container: Container, device_secret: bytes) -> bytes:
    if device_id_of(device_secret, container.fingerprint) != container.device_id:
        raise WrongDeviceSecret("the device secret is not this keystore's")
    head = _prefix(container.fingerprint) + container.device_id + framed(container.vault)
    return unbox(device_secret, "keystore-index", container.sealed_index, head)
