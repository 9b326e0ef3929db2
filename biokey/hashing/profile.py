"""A profile: the named, immutable bundle of parts that turns ink into a hash vector.

Each part is a frozen dataclass whose fields are numbers, strings or numpy arrays. That is all
`profile_file` needs to store one, and a part checks its own fields, raising `InvalidProfile`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from cryptography.hazmat.primitives.hashes import SHA256, Hash

from biokey.arrays import Ints
from biokey.errors import InvalidProfile
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.population import Population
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
    population: Population | None = None  # Without one, no strength can be claimed.
    trained_on: tuple[str, ...] = ()  # The names of the corpora that it was fitted to.

    def __post_init__(self) -> None:
        methods = (self.features, "extract"), (self.intervals, "fit"), (self.code, "decode")
        if not (
            all(hasattr(part, method) for part, method in methods)
            and isinstance(self.population, Population | None)
            and isinstance(self.trained_on, tuple)
            and all(isinstance(name, str) for name in self.trained_on)
            and 2 <= self.min_samples <= 100
        ):
            raise InvalidProfile("the profile has a part of the wrong kind")
        size = len(self.features.names)
        if self.population and self.population.means.shape[1] != size:
            raise InvalidProfile("the profile's population model does not fit its features")
        self.code.parity_size(size)

    @cached_property
    def digest(self) -> bytes:
        """SHA-256 of the profile's file, by which helper data names it."""
        from biokey.hashing.profile_file import dumps

        digest = Hash(SHA256())
        digest.update(dumps(self))
        return digest.finalize()

    def __repr__(self) -> str:
        return f"<Profile {self.name}>"
