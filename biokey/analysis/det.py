"""The trade-off between false matches and false non-matches, and the equal error rate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from biokey.arrays import Floats
from biokey.errors import InvalidArgument


class ErrorCurve:
    """Exact error rates of a distance, in memory that does not grow with the impostor count.

    The curve turns only at a genuine distance. So it is enough to count the impostors that fall
    on each of those, and between each two.
    """

    def __init__(self, genuine: ArrayLike) -> None:
        self._thresholds, counts = np.unique(np.asarray(genuine, float), return_counts=True)
        # Cell 2n + 1 is threshold n itself, and cell 2n lies just below it.
        self._genuine = np.zeros(2 * len(counts) + 1, np.int64)
        self._genuine[1::2] = counts
        self._impostors = np.zeros_like(self._genuine)

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[float]]) -> ErrorCurve:
        """From rows that each hold one genuine distance, and then its impostors'."""
        curve = cls([row[0] for row in rows])
        for row in rows:
            curve.add_impostors(row[1:])
        return curve

    def add_impostors(self, distances: ArrayLike) -> None:
        values = np.asarray(distances, float).ravel()
        cells = self._thresholds.searchsorted(values) + self._thresholds.searchsorted(
            values, "right"
        )
        np.add.at(self._impostors, cells, 1)

    def merge(self, other: ErrorCurve) -> None:
        """Add the impostors that a curve of the same genuine distances has counted."""
        self._impostors += other._impostors

    @property
    def genuine_count(self) -> int:
        return int(self._genuine.sum())

    @property
    def impostor_count(self) -> int:
        return int(self._impostors.sum())

    def rates(self) -> tuple[Floats, Floats]:
        """False match and false non-match rates, from accepting nothing to accepting all."""
        if not self.genuine_count or not self.impostor_count:
            raise InvalidArgument("error rates need both genuine and impostor distances")
        matches = np.append(0, self._impostors.cumsum()) / self.impostor_count
        return matches, 1 - np.append(0, self._genuine.cumsum()) / self.genuine_count

    @property
    def eer(self) -> float:
        """The rate at which both errors are equal, on the straight line between two thresholds."""
        matches, misses = self.rates()
        return float(np.interp(0, matches - misses, matches))

    @property
    def threshold(self) -> float:
        """The least genuine distance at which false matches are as common as false non-matches."""
        matches, misses = self.rates()
        return float(self._thresholds[np.argmax((matches >= misses)[2::2])])
