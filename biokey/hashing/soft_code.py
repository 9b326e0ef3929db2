"""Reed-Solomon over the lowest bit of each hash component, decoded softly.

A component that slips is almost always off by one, toward the nearer edge of its interval, so its
lowest bit is all that needs protecting, and its distance from that edge is its reliability.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from biokey.arrays import Ints
from biokey.errors import InvalidProfile
from biokey.hashing import reed_solomon
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.ordered_statistics import likeliest_flips

MAX_SYMBOLS = 16


@dataclass(frozen=True)
class SoftCode:
    """`symbols` syndromes for each writing, and `spare` more that required writings share.

    A sample's features are first multiplied by `shrink` 64ths. The enrolled mean lies nearer to
    everyone's mean, 0, than a noisy sample does, so this makes the error to correct smaller.
    """

    kind: ClassVar[str] = "soft-reed-solomon"
    stored: ClassVar[tuple[str, ...]] = ("symbols", "spare", "shrink")
    symbols: int
    spare: int
    shrink: int

    def __post_init__(self) -> None:
        if not (self.symbols >= 1 and self.spare >= 0 and self.symbols + self.spare <= MAX_SYMBOLS):
            raise InvalidProfile(f"the code needs 1 to {MAX_SYMBOLS} parity symbols")
        if not 32 <= self.shrink <= 64:
            raise InvalidProfile("the code's shrink is out of range")

    def parity_size(self, components: int) -> int:
        if components % 8 or components <= 8 * (self.symbols + self.spare):
            raise InvalidProfile("the code needs components in eights, and more than its parity")
        return self.symbols

    def parity(self, vector: Ints) -> bytes:
        return _syndromes(vector, self.symbols)

    def spare_parity(self, vector: Ints) -> bytes:
        """The syndromes that follow `parity`. `decode` accepts the two joined."""
        return _syndromes(vector, self.symbols + self.spare)[self.symbols :]

    def expected(self, features: Ints) -> Ints:
        """The best guess at the enrolled mean, from one sample."""
        return (features * self.shrink + 32) // 64

    def decode(self, matrix: IntervalMatrix, features: Ints, parity: bytes) -> Iterator[Ints]:
        features = self.expected(features)
        vector = matrix.hash(features)
        # From -1 at the interval's lower edge to 1 at its upper edge.
        place = 2 * (features - matrix.centers(vector)) / matrix.lengths
        checks = parity_checks(len(vector), len(parity))
        failed = (checks @ (vector & 1) & 1) ^ np.unpackbits(np.frombuffer(parity, np.uint8))
        toward = np.where(place < 0, -1, 1)
        for flips in likeliest_flips(checks, failed, 1 - np.abs(place)):
            yield vector + flips * toward


@lru_cache(maxsize=8)
def parity_checks(components: int, symbols: int) -> NDArray[np.uint8]:
    """The code's binary image: column i holds the parity bits of a lone 1 in component i."""
    columns = b"".join(_syndromes(unit, symbols) for unit in np.eye(components, dtype=np.int64))
    return np.unpackbits(np.frombuffer(columns, np.uint8)).reshape(components, -1).T.copy()


def _syndromes(vector: Ints, count: int) -> bytes:
    return reed_solomon.syndromes(np.packbits(vector & 1).tobytes(), count)
