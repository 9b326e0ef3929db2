"""Public and private keys as text that other tools read.

Each format imports only what it needs, because `biokey pubkey` has to start quickly.
"""

from __future__ import annotations

from base64 import b64encode, urlsafe_b64encode
from typing import TYPE_CHECKING

from biokey.errors import InvalidArgument

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA65PrivateKey
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

    from biokey.extractor.keys import Keys

    PrivateKey = Ed25519PrivateKey | X25519PrivateKey | MLDSA65PrivateKey

KINDS = ("ed25519", "x25519", "ml-dsa-65")

# The kinds of key that each format can hold. The first is its default.
PUBLIC = {
    "ssh": KINDS[:1],
    "pem": KINDS,
    "jwk": KINDS[:2],
    "age": KINDS[1:2],
    "age-identity": KINDS[1:2],
}
PRIVATE = {"pkcs8": KINDS, "openssh": KINDS[:1], "jwk": KINDS[:2], "age": KINDS[1:2]}

# A SubjectPublicKeyInfo in DER, up to the key (RFC 8410, RFC 9881).
_SPKI = {
    "ed25519": "302a300506032b6570032100",
    "x25519": "302a300506032b656e032100",
    "ml-dsa-65": "308207b2300b0609608648016503040312038207a100",
}


def choose(
    table: dict[str, tuple[str, ...]], name: str | None, kind: str | None
) -> tuple[str, str]:
    """A format and a kind of key that it holds. For None, the first that fits."""
    for each, kinds in table.items():
        if name in (None, each) and kind in (None, *kinds):
            return each, kind or kinds[0]
    if name in table:
        raise InvalidArgument(f"the {name} format holds {' or '.join(table[name])}, not {kind}")
    raise InvalidArgument(f"the formats are {', '.join(table)}, and the types {', '.join(KINDS)}")


def derive_key(keys: Keys, kind: str, label: str) -> PrivateKey:
    if kind == "ml-dsa-65":
        return keys.mldsa65(label)
    return keys.ed25519(label) if kind == "ed25519" else keys.x25519(label)


def public_key(public: bytes, name: str, kind: str | None = None, label: str = "") -> str:
    """A raw public key in one of the PUBLIC formats. Only an age identity holds the label."""
    _, kind = choose(PUBLIC, name, kind)
    if name == "ssh":
        from biokey.integrations import ssh

        return ssh.public_line(public) + "\n"
    if name == "jwk":
        return _jwk(kind, x=public)
    if name == "pem":
        return pem("PUBLIC KEY", bytes.fromhex(_SPKI[kind]) + public)
    from biokey.integrations import age_keys

    recipient = age_keys.recipient(public)
    if name == "age":
        return recipient + "\n"
    return f"# public key: {recipient}\n{age_keys.plugin_identity(public, label)}\n"


def private_key(key: PrivateKey, name: str) -> str:
    """A private key in one of the PRIVATE formats, unencrypted."""
    from cryptography.hazmat.primitives.asymmetric import ed25519, x25519
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    from biokey.integrations import age_keys

    classes = {"ed25519": ed25519.Ed25519PrivateKey, "x25519": x25519.X25519PrivateKey}
    kind = next((kind for kind, cls in classes.items() if isinstance(key, cls)), "ml-dsa-65")
    choose(PRIVATE, name, kind)
    private, public = key.private_bytes_raw(), key.public_key().public_bytes_raw()
    if name == "jwk":
        return _jwk(kind, x=public, d=private)
    if name == "age":
        return f"# public key: {age_keys.recipient(public)}\n{age_keys.secret_identity(private)}\n"
    layout = PrivateFormat.OpenSSH if name == "openssh" else PrivateFormat.PKCS8
    return key.private_bytes(Encoding.PEM, layout, NoEncryption()).decode()


def pem(title: str, data: bytes, width: int = 64) -> str:
    text = b64encode(data).decode()
    lines = (text[start : start + width] for start in range(0, len(text), width))
    return "\n".join([f"-----BEGIN {title}-----", *lines, f"-----END {title}-----", ""])


def _jwk(kind: str, **parts: bytes) -> str:
    """An octet key pair of RFC 8037."""
    import json

    encoded = {name: urlsafe_b64encode(part).decode().rstrip("=") for name, part in parts.items()}
    return json.dumps({"kty": "OKP", "crv": kind.capitalize(), **encoded}) + "\n"
