"""From hash vectors to the key: Argon2id, the wraps and the confirmation tag.

The key is 32 random bytes. Each subset of writings that may open it gets one wrap: the key, XORed
with a pad that Argon2id and HKDF derive from that subset's hash vectors and the passphrase. A wrap
cannot be tested on its own. The one tag, a MAC of all the helper data under the key, decides.
"""

from __future__ import annotations

import secrets
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cryptography.hazmat.primitives.constant_time import bytes_eq
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from biokey.arrays import Ints
from biokey.extractor.helper import CLAIM_SIZE, KEY_SIZE, Helper, check_storable
from biokey.extractor.primitives import derive, framed, sha256, utf8
from biokey.extractor.strength import MAX_BITS, Strength

TENTHS = 10  # Claims are stored in tenths of a bit, rounded down.


def passphrase_bytes(passphrase: str | None) -> bytes:
    return utf8("" if passphrase is None else passphrase, "NFKD", "passphrase")


def lock(
    helper: Helper, key: bytes, vectors: Sequence[Ints], passphrase: bytes, strength: Strength
) -> Helper:
    """Complete `helper` with a fresh salt, the wraps of `key`, the claim and the tag."""
    salted = replace(helper, salt=secrets.token_bytes(KEY_SIZE))
    return lock_with_salt(salted, key, vectors, passphrase, strength)


def lock_with_salt(
    helper: Helper, key: bytes, vectors: Sequence[Ints], passphrase: bytes, strength: Strength
) -> Helper:
    """For test vectors: `lock`, with the salt that `helper` has. A repeated salt repeats pads."""
    check_storable(helper)
    wraps = tuple(
        _xor(key, _pad(helper, {i: vectors[i] for i in subset}, passphrase))
        for subset in helper.subsets
    )
    bits = strength.handwriting_bits, strength.passphrase_bits
    claim = struct.pack(">HH", *(int(min(b, MAX_BITS) * TENTHS + 1e-6) for b in bits))
    helper = replace(helper, wraps=wraps, claim=_xor(claim, _claim_pad(helper, key)))
    return replace(helper, tag=_tag(helper, key))


def try_unlock(helper: Helper, vectors: Mapping[int, Ints], passphrase: bytes) -> bytes | None:
    """The key, if these are the enrolled vectors of the writings with these indexes."""
    wrap = helper.wraps[helper.subsets.index(tuple(sorted(vectors)))]
    key = _xor(wrap, _pad(helper, vectors, passphrase))
    return key if bytes_eq(_tag(helper, key), helper.tag) else None


def claimed(helper: Helper, key: bytes, *, sealed: bool) -> Strength:
    handwriting, passphrase = struct.unpack(">HH", _xor(helper.claim, _claim_pad(helper, key)))
    return Strength(min(handwriting / TENTHS, MAX_BITS), min(passphrase / TENTHS, MAX_BITS), sealed)


def password(vectors: Mapping[int, Ints], passphrase: bytes) -> bytes:
    """What Argon2id stretches."""
    fields = [bytes([i]) + vectors[i].astype(">i4").tobytes() for i in sorted(vectors)]
    return framed(*fields, passphrase)


def _pad(helper: Helper, vectors: Mapping[int, Ints], passphrase: bytes) -> bytes:
    stretched = helper.stretch.apply(password(vectors, passphrase), helper.salt)
    return derive(stretched, "wrap", sha256(helper.header()))


def _claim_pad(helper: Helper, key: bytes) -> bytes:
    return derive(key, "claim", helper.salt, CLAIM_SIZE)


def _tag(helper: Helper, key: bytes) -> bytes:
    mac = HMAC(derive(key, "confirm"), SHA256())
    mac.update(helper.tagged())
    return mac.finalize()


def _xor(a: bytes, b: bytes) -> bytes:
    return (int.from_bytes(a) ^ int.from_bytes(b)).to_bytes(len(a))
