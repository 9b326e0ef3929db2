"""The trained parts of a profile: a projection of the ink's description, and centered intervals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from biokey.arrays import Floats, Ints
from biokey.errors import InvalidProfile
from biokey.hashing.description import SIZE, describe
from biokey.hashing.intervals import IntervalMatrix
from biokey.ink.model import Ink

UNIT = 64  # Integer steps in a usual writer's standard deviation.
LIMIT = 2**20  # No real feature comes near this.


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """Components in which writers differ most, and one writer's samples vary by about `UNIT`."""

    kind: ClassVar[str] = "projection"
    weights: NDArray[np.float16]  # One row for each component.
    bias: NDArray[np.float32]

    def __post_init__(self) -> None:
        if self.bias.ndim != 1 or self.weights.shape != (len(self.bias), SIZE):
            raise InvalidProfile("the profile's projection has the wrong shape")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"component {i + 1}" for i in range(len(self.bias)))

    def extract(self, ink: Ink) -> Ints:
        return self.project(describe(ink))

    def project(self, description: Floats) -> Ints:
        values = UNIT * (description @ self._matrix + self.bias)
        rounded: Ints = np.rint(values.clip(-LIMIT, LIMIT)).astype(np.int64)
        return rounded

    @cached_property
    def _matrix(self) -> Floats:
        return self.weights.astype(np.float64).T


@dataclass(frozen=True)
class CenteredIntervals:
    """Intervals around the enrollment mean, all of one width: `scale * variance ** power`.

    A width for each component would gain almost nothing, and would leak.
    """

    kind: ClassVar[str] = "centered"
    scale: float
    power: float
    strict: float  # The factor on the width in a strict enrollment.

    def __post_init__(self) -> None:
        if not (0.1 <= self.scale <= 100 and 0 <= self.power <= 0.5 and 0.1 <= self.strict <= 1):
            raise InvalidProfile("the profile's interval rule is out of range")

    def fit(self, features: Ints, *, strict: bool = False) -> tuple[IntervalMatrix, Ints]:
        variance = max(0.1, features.var(axis=0, ddof=1).mean() / UNIT**2)
        width = UNIT * self.scale * variance**self.power * (self.strict if strict else 1)
        centers = np.rint(features.mean(axis=0)).astype(np.int64)
        matrix = IntervalMatrix.around(centers, np.full(len(centers), int(width) | 1))
        return matrix, matrix.hash(centers)
