"""A profile: the named, immutable bundle of parts that turns ink into a hash vector.

Each part is a frozen dataclass whose fields are numbers, strings or numpy arrays. That is all
`profile_file` needs to store one, and a part checks its own fields, raising `InvalidProfile`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from biokey.arrays import Ints
from biokey.hashing.intervals import IntervalMatrix
from biokey.ink.model import Ink


class FeatureSet(Protocol):
    @property
    def names(self) -> tuple[str, ...]:
        """One name for each feature."""

    def extract(self, ink: Ink) -> Ints:
        """The features of one sample. Raises `InvalidInk` if it lacks a needed channel."""


class IntervalRule(Protocol):
    def fit(self, features: Ints, *, strict: bool = False) -> tuple[IntervalMatrix, Ints]:
        """The interval matrix and enrolled hash vector, from one row of features per sample."""


class Code(Protocol):
    """Error correction for one hash vector."""

    def parity_size(self, components: int) -> int:
        """The length of the parity in bytes."""

    def parity(self, vector: Ints) -> bytes:
        """The Reed-Solomon parity of a hash vector."""

    def decode(self, matrix: IntervalMatrix, features: Ints, parity: bytes) -> Iterator[Ints]:
        """Hash vectors near a sample's that have this parity, likeliest first. Any may be wrong."""


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    name: str
    features: FeatureSet
    intervals: IntervalRule
    code: Code
    min_samples: int

    def __repr__(self) -> str:
        return f"<Profile {self.name}>"
