"""Reed-Solomon over whole hash components."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from biokey.arrays import Ints
from biokey.errors import InvalidProfile
from biokey.hashing import reed_solomon
from biokey.hashing.intervals import IntervalMatrix

MAX_ERRORS = 34  # With more, the parity of 69 components is longer than they are.
_WIDTH = 4  # Bytes in a component.


@dataclass(frozen=True, eq=False, repr=False)
class ComponentCode:
    """Corrects up to `errors` components, however wrong each is.

    A component does not fit one symbol, so each of its four bytes has a codeword of its own.
    """

    kind: ClassVar[str] = "whole-components"
    stored: ClassVar[tuple[str, ...]] = ("errors",)
    errors: int

    def __post_init__(self) -> None:
        if type(self.errors) is not int or not 0 <= self.errors <= MAX_ERRORS:
            raise InvalidProfile(f"the number of errors is a whole number from 0 to {MAX_ERRORS}")

    @property
    def spare(self) -> int:
        """Writings share no parity under this code."""
        return 0

    def spare_parity(self, vector: Ints) -> bytes:
        return b""

    def expected(self, features: Ints) -> Ints:
        return features

    def parity_size(self, components: int) -> int:
        if components + 2 * self.errors > reed_solomon.MAX_SYMBOLS:
            raise InvalidProfile(f"{components} components and their parity exceed one codeword")
        return _WIDTH * 2 * self.errors

    def parity(self, vector: Ints) -> bytes:
        size = self.parity_size(len(vector)) // _WIDTH
        return b"".join(reed_solomon.encode(plane, size) for plane in _planes(vector) if size)

    def decode(self, matrix: IntervalMatrix, features: Ints, parity: bytes) -> Iterator[Ints]:
        vector = matrix.hash(features)
        if not self.errors:
            yield vector
            return
        size, planes = 2 * self.errors, b""
        for n, plane in enumerate(_planes(vector)):
            fixed = reed_solomon.correct(plane, parity[n * size : (n + 1) * size])
            if fixed is None:
                return
            planes += fixed
        joined = np.frombuffer(planes, np.uint8).reshape(_WIDTH, -1).T.tobytes()
        corrected = np.frombuffer(joined, ">i4").astype(np.int64)
        # The four codewords may each have changed other components.
        if np.count_nonzero(corrected != vector) <= self.errors:
            yield corrected


def _planes(vector: Ints) -> list[bytes]:
    data = vector.astype(">i4").tobytes()
    return [data[n::_WIDTH] for n in range(_WIDTH)]
