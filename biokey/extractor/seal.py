"""The outer layer of stored data: a checksum, and encryption under the device secret.

    magic | version | sealed? | salt (32) | identifier (16) | ciphertext and tag | SHA-256 (32)

Data that is not sealed has its body in place of the salt, identifier and ciphertext.
"""

import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.constant_time import bytes_eq

from biokey.errors import InvalidHelper, WrongDeviceSecret
from biokey.extractor.primitives import derive, sha256

HELPER_MAGIC = b"biokey-helper"
VERSION = 1
SECRET_SIZE = SALT_SIZE = CHECKSUM_SIZE = 32
IDENTIFIER_SIZE = TAG_SIZE = 16
NONCE = bytes(12)  # Each salt gives a new key, which encrypts one message.


def check_device_secret(device_secret: bytes | None) -> None:
    if device_secret is not None and (
        not isinstance(device_secret, bytes | bytearray) or len(device_secret) != SECRET_SIZE
    ):
        raise WrongDeviceSecret(f"a device secret is exactly {SECRET_SIZE} random bytes")


def seal(magic: bytes, body: bytes, device_secret: bytes | None) -> bytes:
    return seal_with_salt(magic, body, device_secret, secrets.token_bytes(SALT_SIZE))


def seal_with_salt(magic: bytes, body: bytes, device_secret: bytes | None, salt: bytes) -> bytes:
    """For test vectors. A salt that is used twice repeats the cipher's key and nonce."""
    check_device_secret(device_secret)
    data = magic + bytes([VERSION, device_secret is not None])
    if device_secret is not None:
        identifier, cipher = _keys(device_secret, salt)
        data += salt + identifier
        body = cipher.encrypt(NONCE, body, data)
    return data + body + sha256(data + body)


def unseal(magic: bytes, data: bytes, device_secret: bytes | None) -> bytes:
    """The body of `data`. Damage raises `InvalidHelper`, and never passes for a wrong secret."""
    check_device_secret(device_secret)
    start = len(magic) + 2
    if not data.startswith(magic):
        raise InvalidHelper(
            "the helper data is damaged or not biokey's: it does not start as it should"
        )
    data, checksum = data[:-CHECKSUM_SIZE], data[-CHECKSUM_SIZE:]
    if len(data) < start or sha256(data) != checksum:
        raise InvalidHelper("the helper data is damaged: its checksum does not match")
    version, sealed = data[start - 2 : start]
    if version != VERSION:
        raise InvalidHelper(
            f"the helper data has format version {version}, which this biokey cannot read"
        )
    end = start + SALT_SIZE + IDENTIFIER_SIZE
    if sealed > 1 or (sealed and len(data) < end + TAG_SIZE):
        raise InvalidHelper("the helper data is damaged: its seal is malformed")
    if device_secret is None:
        if sealed:
            raise WrongDeviceSecret("the helper data is sealed, and no device secret was given")
        return data[start:]
    # Otherwise anyone could swap in unsealed data of their own, whose keys they know.
    if not sealed:
        raise WrongDeviceSecret("a device secret was given, but the helper data is not sealed")
    identifier, cipher = _keys(device_secret, data[start : start + SALT_SIZE])
    if not bytes_eq(identifier, data[start + SALT_SIZE : end]):
        raise WrongDeviceSecret("the helper data was sealed under another device secret")
    try:
        return cipher.decrypt(NONCE, data[end:], data[:end])
    except InvalidTag:
        raise InvalidHelper("the helper data was altered: it fails authentication") from None


def reseal(helper: bytes, old_secret: bytes | None, new_secret: bytes) -> bytes:
    """The same helper data under another device secret. No key changes."""
    return seal(HELPER_MAGIC, unseal(HELPER_MAGIC, helper, old_secret), new_secret)


def _keys(device_secret: bytes, salt: bytes) -> tuple[bytes, ChaCha20Poly1305]:
    material = derive(device_secret, "seal", salt, IDENTIFIER_SIZE + 32)
    return material[:IDENTIFIER_SIZE], ChaCha20Poly1305(material[IDENTIFIER_SIZE:])
