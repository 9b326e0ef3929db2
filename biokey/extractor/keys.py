"""The keys that an enrollment or a keystore opens to."""

from __future__ import annotations

import unicodedata
from typing import TYPE_CHECKING, Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from biokey.errors import BiokeyError, InvalidArgument
from biokey.extractor.derivation import MAX_LENGTH, derive
from biokey.extractor.strength import Strength

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA65PrivateKey

MAX_TEXT = 1024  # Bytes of UTF-8 in a label or a passphrase.
MIN_LENGTH = 16


class Keys:
    """Any number of independent keys, each named by a label, from one 32-byte secret."""

    def __init__(self, secret: bytes, strength: Strength) -> None:
        self._secret = secret
        self.strength = strength

    def symmetric(self, label: str, length: int = 32) -> bytes:
        """A key of `length` bytes. Keys of different lengths are unrelated."""
        check_length(length)
        return self.for_purpose("symmetric", label, length)

    def ed25519(self, label: str) -> Ed25519PrivateKey:
        """A signing key."""
        return Ed25519PrivateKey.from_private_bytes(self.for_purpose("ed25519", label))

    def x25519(self, label: str) -> X25519PrivateKey:
        """A key-agreement key."""
        return X25519PrivateKey.from_private_bytes(self.for_purpose("x25519", label))

    def mldsa65(self, label: str) -> MLDSA65PrivateKey:
        """A post-quantum signing key (FIPS 204)."""
        try:
            from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA65PrivateKey
        except ImportError:
            raise BiokeyError("ML-DSA needs cryptography 48 or later") from None
        return MLDSA65PrivateKey.from_seed_bytes(self.for_purpose("ml-dsa-65", label))

    def for_purpose(self, purpose: str, label: str = "", length: int = 32) -> bytes:
        """Key bytes for biokey's own layers. `purpose` is a constant, never a user's text."""
        return derive(self._secret, purpose, utf8(label, "NFC", "label"), length)

    def __repr__(self) -> str:
        return "<Keys>"

    def __reduce__(self) -> str:
        raise TypeError("Keys cannot be pickled: that would write the secret out")


def check_length(length: int) -> None:
    if not isinstance(length, int) or not MIN_LENGTH <= length <= MAX_LENGTH:
        raise InvalidArgument(f"a key has {MIN_LENGTH} to {MAX_LENGTH} bytes, not {length!r}")


def utf8(text: str, form: Literal["NFC", "NFKD"], what: str) -> bytes:
    """Text in one normal form, so that it gives the same key however it was typed."""
    try:
        # Normalizing takes quadratic time at worst, and joins at most four characters into one.
        normal = unicodedata.normalize(form, text[: 4 * MAX_TEXT + 1])
        encoded = normal.encode()
    except (TypeError, LookupError, UnicodeEncodeError):
        raise InvalidArgument(f"the {what} must be a string of valid Unicode") from None
    if len(encoded) > MAX_TEXT:
        raise InvalidArgument(f"the {what} is too long: it has at most {MAX_TEXT} bytes")
    # A later Unicode may give such a character a normal form, and the same text another key.
    # The emoji blocks, which grow every year, hold none that has one.
    if any(
        unicodedata.category(c) == "Cn" and not "\U0001f300" <= c <= "\U0001faff" for c in normal
    ):
        raise InvalidArgument(
            f"the {what} has a character that is not in Unicode {unicodedata.unidata_version}, "
            "which this Python knows"
        )
    return encoded
