"""The one key derivation that every key in biokey comes from."""

from cryptography.hazmat.primitives.hashes import SHA256, Hash
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

MAX_LENGTH = 255 * 32  # HKDF-SHA-256's limit.


def framed(*fields: bytes) -> bytes:
    """Join fields, each behind its 4-byte length, so that no two lists give the same bytes."""
    return b"".join(len(field).to_bytes(4) + field for field in fields)


def derive(secret: bytes, purpose: str, label: bytes = b"", length: int = 32) -> bytes:
    """HKDF-SHA-256. Purposes are constants in the source, so no label reaches another purpose."""
    info = framed(purpose.encode(), label, length.to_bytes(4))
    return HKDF(SHA256(), length, salt=b"biokey/1", info=info).derive(secret)


def sha256(data: bytes) -> bytes:
    digest = Hash(SHA256())
    digest.update(data)
    return digest.finalize()
