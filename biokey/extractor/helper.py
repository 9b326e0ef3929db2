"""Helper data: what is stored for an enrollment, and its bytes inside the seal."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb

from biokey.errors import InvalidArgument, InvalidHelper, InvalidProfile
from biokey.extractor.seal import HELPER_MAGIC, unseal
from biokey.extractor.stretch import Stretch

MAX_WRITINGS = 5
MAX_COMPONENTS = 1024
MAX_NAME = 64  # Bytes of UTF-8.
MAX_LENGTH = 2**31 - 1  # Of an interval.
MAX_PARITY = 255  # Bytes for one writing.
MAX_SIZE = 64 * 1024
KEY_SIZE = 32
CLAIM_SIZE = 4


@dataclass(frozen=True, repr=False)
class Writing:
    """One writing's interval matrix and parity."""

    name: str
    lengths: tuple[int, ...]
    offsets: tuple[int, ...]
    parity: bytes

    @cached_property
    def packed(self) -> bytes:
        matrix = struct.pack(f">{2 * len(self.lengths)}I", *self.lengths, *self.offsets)
        return _counted(self.name.encode()) + matrix + _counted(self.parity)


@dataclass(frozen=True, repr=False)
class Helper:
    salt: bytes
    profile_name: str
    profile_digest: bytes
    stretch: Stretch
    require: int
    writings: tuple[Writing, ...]
    shared_parity: bytes
    wraps: tuple[bytes, ...] = ()  # The key, wrapped once for each of `subsets`.
    claim: bytes = b""  # The strength, encrypted: in the clear it would filter guesses.
    tag: bytes = b""

    @property
    def subsets(self) -> list[tuple[int, ...]]:
        """The sets of writings that open it, by index."""
        return list(combinations(range(len(self.writings)), self.require))

    def header(self) -> bytes:
        """Everything before the wraps."""
        size = len(self.writings[0].lengths)
        cost = self.stretch.memory_kib, self.stretch.iterations, self.stretch.lanes
        parts = [
            self.salt,
            _counted(self.profile_name.encode()),
            self.profile_digest,
            struct.pack(">IBBBBH", *cost, self.require, len(self.writings), size),
        ]
        parts += [writing.packed for writing in self.writings]
        return b"".join(parts) + _counted(self.shared_parity)

    def tagged(self) -> bytes:
        """Everything before the tag."""
        return self.header() + b"".join(self.wraps) + self.claim


def is_name(name: str) -> bool:
    """Whether this can name a writing or a profile: short, and with no control character."""
    return (
        not any(c < " " or "\x7f" <= c <= "\x9f" or "\ud800" <= c <= "\udfff" for c in name)
        and 1 <= len(name.encode()) <= MAX_NAME
    )


def check_storable(helper: Helper) -> None:
    """Refuse a custom profile whose helper data could be written, and then never opened."""
    if not is_name(helper.profile_name):
        raise InvalidProfile(f"a profile's name is 1 to {MAX_NAME} bytes of plain text")
    first = helper.writings[0]
    if len(first.lengths) > MAX_COMPONENTS or len(first.parity) > MAX_PARITY:
        raise InvalidProfile(
            f"helper data holds at most {MAX_COMPONENTS} components "
            f"and {MAX_PARITY} bytes of parity for a writing"
        )


def open_helper(data: bytes, device_secret: bytes | None) -> Helper:
    """Unseal and parse helper data. Every parameter is bounded before it is used."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidHelper(f"helper data is bytes, not {type(data).__name__}")
    if len(data) > MAX_SIZE:
        raise InvalidHelper(f"the helper data is over {MAX_SIZE} bytes long")
    return parse_body(unseal(HELPER_MAGIC, bytes(data), device_secret))


def parse_body(body: bytes) -> Helper:
    reader = _Reader(body)
    salt, profile_name, digest = reader.take(KEY_SIZE), reader.name(), reader.take(KEY_SIZE)
    *cost, require, count, size = struct.unpack(">IBBBBH", reader.take(10))
    try:
        stretch = Stretch(*cost)
    except InvalidArgument as error:
        raise _malformed(str(error)) from None
    if not 1 <= require <= count <= MAX_WRITINGS:
        raise _malformed(f"it asks for {require} of {count} writings")
    if not 1 <= size <= MAX_COMPONENTS:
        raise _malformed(f"it has {size} components")
    writings = tuple(reader.writing(size) for _ in range(count))
    if len({writing.name for writing in writings}) < count:
        raise _malformed("two writings have one name")
    shared = reader.counted()
    wraps = tuple(reader.take(KEY_SIZE) for _ in range(comb(count, require)))
    claim, tag = reader.take(CLAIM_SIZE), reader.take(KEY_SIZE)
    if reader.rest:
        raise _malformed("it goes on past its end")
    return Helper(salt, profile_name, digest, stretch, require, writings, shared, wraps, claim, tag)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        if len(self.rest) < size:
            raise _malformed("it ends early")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def counted(self) -> bytes:
        return self.take(self.take(1)[0])

    def name(self) -> str:
        name = self.counted().decode(errors="surrogateescape")
        if not is_name(name):
            raise _malformed("a name is empty, too long or not plain text")
        return name

    def writing(self, size: int) -> Writing:
        name = self.name()
        values = struct.unpack(f">{2 * size}I", self.take(8 * size))
        lengths, offsets = values[:size], values[size:]
        if not all(o < n <= MAX_LENGTH for n, o in zip(lengths, offsets, strict=True)):
            raise _malformed("an interval's length or offset is out of range")
        return Writing(name, lengths, offsets, self.counted())


def _counted(field: bytes) -> bytes:
    return bytes([len(field)]) + field


def _malformed(reason: str) -> InvalidHelper:
    return InvalidHelper(f"the helper data is malformed: {reason}")
