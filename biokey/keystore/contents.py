"""What the index and the vault hold, and their encoding. docs/spec-keystore.md defines both."""

from __future__ import annotations

import re
import struct
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from biokey.errors import InvalidArgument
from biokey.extractor.primitives import framed, sha256
from biokey.extractor.strength import Strength
from biokey.keystore.errors import InvalidKeystore
from biokey.keystore.format import BOX_OVERHEAD, DEFAULT_LABEL

MAX_SLOTS = 16
MAX_RETIRED = 64
MAX_PUBLIC_KEYS = 4096
MAX_PUBLIC_KEY = 8192  # Room for ML-DSA.
MAX_SECRETS = 100_000
MAX_SECRET = 2**20
MAX_NAME = 1024  # Bytes of UTF-8.
DEFAULT_KEYS = (("ed25519", DEFAULT_LABEL), ("x25519", DEFAULT_LABEL))

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_CLAIM = struct.Struct(">dd")


class Slot(NamedTuple):
    """One way in. `profile` is a custom profile's file, or empty for a built-in one."""

    name: str
    helper: bytes
    profile: bytes
    wrapped_root: bytes


class Retired(NamedTuple):
    """A slot that copies of the file made under `device_id` may still hold."""

    device_id: bytes
    claim: Strength
    helper: bytes


class Index(NamedTuple):
    """What the device secret opens. Helpers are sealed under `helper_key`, which never changes."""

    helper_key: bytes
    has_passphrase: bool
    slots: tuple[Slot, ...]
    public_keys: Mapping[tuple[str, str], bytes]
    secret_names: frozenset[str]

    def __repr__(self) -> str:
        return "<Index>"


class Vault(NamedTuple):
    """What the root opens. `claims` has one entry for each slot, in order."""

    claims: tuple[Strength, ...]
    retired: tuple[Retired, ...]
    secrets: Mapping[str, bytes]

    def __repr__(self) -> str:
        return "<Vault>"

    def strength(self, device_id: bytes) -> Strength:
        """The weakest of every slot that this device secret opens, in this file or an old copy."""
        claims = [*self.claims, *(old.claim for old in self.retired if old.device_id == device_id)]
        return Strength(
            min(claim.handwriting_bits for claim in claims),
            min(claim.passphrase_bits for claim in claims),
        )


def clean_name(name: str, what: str) -> str:
    """A name in normal form, safe to print on a terminal."""
    name = unicodedata.normalize("NFC", name)
    if not _is_name(name):
        raise InvalidArgument(
            f"a {what} has 1 to {MAX_NAME} bytes of text, without control characters"
        )
    return name


def _is_name(name: str) -> bool:
    try:
        return 0 < len(name.encode()) <= MAX_NAME and not _CONTROL.search(name)
    except UnicodeEncodeError:
        return False


def encode_index(index: Index) -> bytes:
    keys = sorted(index.public_keys.items())
    return framed(
        index.helper_key,
        bytes([index.has_passphrase]),
        _table((s.name.encode(), s.helper, s.profile, s.wrapped_root) for s in index.slots),
        _table((kind.encode(), label.encode(), key) for (kind, label), key in keys),
        _table((name.encode(),) for name in sorted(index.secret_names)),
    )


def decode_index(data: bytes) -> Index:
    helper_key, flags, slot_table, key_table, name_table = _record(data, 5)
    _require(len(helper_key) == 32 and flags in (b"\0", b"\1"), "the index's first fields")
    slots = tuple(Slot(_name(name), *rest) for name, *rest in _rows(slot_table, 4, MAX_SLOTS))
    _require(0 < len(slots) == len({slot.name for slot in slots}), "the slots' names")
    _require(all(len(slot.wrapped_root) == BOX_OVERHEAD + 32 for slot in slots), "a wrapped root")
    rows = _ascending(_rows(key_table, 3, MAX_PUBLIC_KEYS), 2)
    keys = {(_name(kind), _name(label)): key for kind, label, key in rows}
    _require(all(0 < len(key) <= MAX_PUBLIC_KEY for key in keys.values()), "a public key")
    _require(all(len(keys.get(name, b"")) == 32 for name in DEFAULT_KEYS), "the default keys")
    names = frozenset(_name(name) for (name,) in _ascending(_rows(name_table, 1, MAX_SECRETS), 1))
    return Index(helper_key, flags == b"\1", slots, keys, names)


def encode_vault(vault: Vault, index: bytes) -> bytes:
    """The vault holds the index's hash, so that the device secret alone changes nothing unseen."""
    return framed(
        sha256(index),
        _table((_CLAIM.pack(*claim[:2]),) for claim in vault.claims),
        _table((old.device_id, _CLAIM.pack(*old.claim[:2]), old.helper) for old in vault.retired),
        _table((name.encode(), value) for name, value in sorted(vault.secrets.items())),
    )


def decode_vault(data: bytes, index: bytes | None) -> Vault:
    """`index` is None only in recovery, when the device secret is lost."""
    digest, claim_table, retired_table, secret_table = _record(data, 4)
    _require(len(digest) == 32, "the index's hash")
    if index is not None and digest != sha256(index):
        raise InvalidKeystore("the keystore was altered by someone who holds its device secret")
    claims = tuple(_claim(claim) for (claim,) in _rows(claim_table, 1, MAX_SLOTS))
    rows = _rows(retired_table, 3, MAX_RETIRED)
    retired = tuple(Retired(device, _claim(claim), helper) for device, claim, helper in rows)
    _require(bool(claims) and all(len(old.device_id) == 16 for old in retired), "the claims")
    rows = _ascending(_rows(secret_table, 2, MAX_SECRETS), 1)
    _require(all(len(value) <= MAX_SECRET for _, value in rows), "a secret's size")
    return Vault(claims, retired, {_name(name): value for name, value in rows})


def check_agreement(index: Index, vault: Vault) -> None:
    _require(len(index.slots) == len(vault.claims), "the number of claims")
    _require(index.secret_names == vault.secrets.keys(), "the list of secrets")


def _table(rows: Iterable[tuple[bytes, ...]]) -> bytes:
    return framed(*(field for row in rows for field in row))


def _rows(data: bytes, width: int, limit: int) -> list[tuple[bytes, ...]]:
    fields: list[bytes] = []
    at, size = 0, len(data)
    while at < size and len(fields) < width * limit:
        start = at + 4
        at = start + int.from_bytes(data[at:start])
        fields.append(data[start:at])
    _require(at == size and len(fields) % width == 0, "a table's length")
    return list(zip(*[iter(fields)] * width, strict=True))


def _record(data: bytes, width: int) -> tuple[bytes, ...]:
    _require(bool(data), "an empty part")
    return _rows(data, width, 1)[0]


def _ascending(rows: list[tuple[bytes, ...]], key: int) -> list[tuple[bytes, ...]]:
    _require(all(a[:key] < b[:key] for a, b in pairwise(rows)), "a table's order")
    return rows


def _name(data: bytes) -> str:
    name = data.decode(errors="surrogateescape")
    _require(_is_name(name), "a name")
    return name


def _claim(data: bytes) -> Strength:
    _require(len(data) == _CLAIM.size, "a claim's length")
    bits = _CLAIM.unpack(data)
    _require(all(0 <= value < float("inf") for value in bits), "a claim")
    return Strength(*bits)


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise InvalidKeystore(f"the keystore is malformed: {what}")
