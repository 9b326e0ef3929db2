"""A model of everyone's handwriting, as an attacker would hold it. It bounds claimed strength."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log, log2, pi
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from biokey.arrays import Floats, Ints
from biokey.errors import InvalidProfile
from biokey.hashing.intervals import IntervalMatrix

MAX_GROUPS = 16
MAX_COMPONENTS = 512
REACH = 64  # Intervals on each side of a mean that are counted. Fewer could only lower a bound.


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """A mixture of Gaussians over the integer features, each with a full covariance.

    `roots` holds the lower triangle of each covariance's Cholesky factor, row by row. A bound of
    b bits supports a claim of `trust * b - margin`: real attackers have better models than this.
    """

    kind: ClassVar[str] = "population"
    stored: ClassVar[tuple[str, ...]] = ("shares", "means", "roots", "trust", "margin")
    shares: NDArray[np.float32]
    means: NDArray[np.float32]
    roots: NDArray[np.float16]
    trust: float
    margin: float

    def __post_init__(self) -> None:
        groups, size = self.means.shape
        if not (
            1 <= groups <= MAX_GROUPS
            and size <= MAX_COMPONENTS
            and self.shares.shape == (groups,)
            and self.roots.shape == (groups, size * (size + 1) // 2)
            and [a.dtype.char for a in (self.shares, self.means, self.roots)] == ["f", "f", "e"]
            and ((self.shares > 0) & (self.shares <= 1)).all()
            and (np.abs(self.means) < 2**20).all()
            and (self.roots[:, np.arange(1, size + 1).cumsum() - 1] >= 0.25).all()
            and 0 <= self.trust <= 1
            and self.margin >= 0
        ):
            raise InvalidProfile("the profile's population model is malformed")

    @cached_property
    def factors(self) -> Floats:
        """The Cholesky factor of each Gaussian's covariance."""
        groups, size = self.means.shape
        factors = np.zeros((groups, size, size))
        factors[:, np.tri(size, dtype=bool)] = self.roots
        return factors

    def min_entropy(self, matrix: IntervalMatrix) -> Floats:
        """Each component's min-entropy in bits, given its interval's length and offset."""
        middle = matrix.hash(np.rint(self.shares @ self.means).astype(np.int64))
        centers = matrix.centers(middle + np.arange(-REACH, REACH + 1)[:, None, None])
        spreads = np.linalg.norm(self.factors, axis=2)
        logs = np.log(self.shares[:, None] / spreads) - ((centers - self.means) / spreads) ** 2 / 2
        density = np.exp(logs - logs.max(axis=(0, 1))).sum(axis=1)
        bits: Floats = np.log2(density.sum(axis=0) / density.max(axis=0))
        return bits

    def rank(self, matrix: IntervalMatrix, vector: Ints) -> float:
        """log2 of how many hash vectors are likelier than this, under its likeliest Gaussian.

        They fill an ellipsoid, so they number about its volume over that of one cell of the grid.
        """
        size = len(vector)
        radii = np.linalg.norm(self._whitened(matrix.centers(vector)), axis=1) + 1e-9
        scales = np.log2(self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        ball = size / 2 * log2(pi) - lgamma(size / 2 + 1) / log(2)
        volume = ball + (scales + size * np.log2(radii)).min()
        return max(0.0, float(volume - np.log2(matrix.lengths).sum()))

    def remoteness(self, point: Floats) -> float:
        """A point's distance from the nearest Gaussian, where 1 is usual for that Gaussian."""
        return float(np.sqrt((self._whitened(point) ** 2).mean(axis=1).min()))

    def leaning(self, point: Floats, toward: Floats) -> float:
        """How far a point lies toward another: 0 at everyone's mean, and 1 at that other."""
        middle = self._whitened((self.shares @ self.means).astype(np.float64))
        own, other = self._whitened(point) - middle, self._whitened(toward) - middle
        return float((own * other).sum() / (other * other).sum())

    def discount(self, bits: float) -> float:
        """The claim that a bound supports."""
        return self.trust * bits - self.margin

    def _whitened(self, point: Floats) -> Floats:
        """By substitution: LAPACK's threads can take a second over this on a busy machine."""
        rest: Floats = np.subtract(point, self.means, dtype=np.float64)
        for i in range(rest.shape[1]):
            rest[:, i] /= self.factors[:, i, i]
            rest[:, i + 1 :] -= rest[:, i, None] * self.factors[:, i + 1 :, i]
        return rest
