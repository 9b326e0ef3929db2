"""The min/max interval rule (Vielhauer and Steinmetz 2004, equations 1 to 3)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from biokey.arrays import Ints
from biokey.errors import InvalidProfile
from biokey.hashing.intervals import FEATURE_LIMIT, IntervalMatrix

MAX_TOLERANCE = 10_000  # Percent. Table 2 ends at 1,800.


@dataclass(frozen=True, eq=False, repr=False)
class MinMaxIntervals:
    """Each feature's enrolled range, widened on both sides by its tolerance, in percent."""

    kind: ClassVar[str] = "min-max"
    stored: ClassVar[tuple[str, ...]] = ("tolerances",)
    tolerances: Ints

    def __post_init__(self) -> None:
        percent = self.tolerances
        if not (
            isinstance(percent, np.ndarray)
            and percent.ndim == 1
            and percent.dtype.kind in "iu"
            and ((percent >= 0) & (percent <= MAX_TOLERANCE)).all()
        ):
            raise InvalidProfile(f"tolerances are whole percentages from 0 to {MAX_TOLERANCE}")

    def fit(self, features: Ints, *, strict: bool = False) -> tuple[IntervalMatrix, Ints]:
        """The papers have no strict setting. Here it halves the tolerances."""
        if features.shape[1] != len(self.tolerances) or features.min() < 0:
            raise InvalidProfile("the min/max rule needs one tolerance per non-negative feature")
        low, high = features.min(axis=0), features.max(axis=0)
        whole = 200 if strict else 100
        margin = ((high - low) * self.tolerances.astype(np.int64) + whole // 2) // whole
        matrix = IntervalMatrix.spanning(
            np.maximum(low - margin, 0), np.minimum(high + margin, FEATURE_LIMIT - 1)
        )
        return matrix, matrix.hash(low)

    def follow(self, center: Ints, count: int, features: Ints, radius: int) -> Ints:
        """The papers' intervals do not learn."""
        return center

    def shift(self, matrix: IntervalMatrix, vector: Ints, center: Ints, count: int) -> Ints:
        return 0 * center
