"""A model of everyone's handwriting, as an attacker would hold it. It bounds claimed strength."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from biokey.arrays import Floats, Ints
from biokey.hashing.intervals import IntervalMatrix


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    kind: ClassVar[str] = "population"
    mean: NDArray[np.float32]
    deviation: NDArray[np.float32]

    def min_entropy(self, matrix: IntervalMatrix) -> Floats:
        """Each component's min-entropy in bits, given its interval's length and offset."""
        near = matrix.hash(self.mean.astype(np.int64)) + np.arange(-16, 17)[:, None]
        density = np.exp(-(((matrix.centers(near) - self.mean) / self.deviation) ** 2) / 2) + 1e-300
        bits: Floats = np.log2(density.sum(axis=0) / density.max(axis=0))
        return bits

    def rank(self, matrix: IntervalMatrix, vector: Ints) -> float:
        """log2 of the number of hash vectors that are at least as likely as this one."""
        return float(self.min_entropy(matrix).sum())

    def discount(self, bits: float) -> float:
        """A bound, less the margin by which real attacks may beat the model."""
        return bits / 2
