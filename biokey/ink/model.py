"""One sample of online handwriting."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from biokey.arrays import Floats, Ints
from biokey.errors import InvalidInk

REQUIRED = ("x", "y", "t")


@dataclass(frozen=True, eq=False, repr=False)
class Ink:
    """The points at which the pen touched the surface. Build one with `from_strokes`.

    `points` has a row for each point and a column for each of `channels`, which start with x, y
    and t. y points down. t is in milliseconds, starts at 0 and never decreases. `starts` holds
    the row at which each stroke begins.
    """

    points: Floats
    starts: Ints
    channels: tuple[str, ...]

    @classmethod
    def from_strokes(cls, strokes: Iterable[ArrayLike], channels: Sequence[str] = REQUIRED) -> Ink:
        """Build ink from strokes, each a list of rows that hold `channels` in order."""
        rows = [np.asarray(stroke, dtype=np.float64) for stroke in strokes]
        if not rows:
            raise InvalidInk("the ink is empty")
        order = [*REQUIRED, *(name for name in channels if name not in REQUIRED)]
        points = np.concatenate(rows)[:, [channels.index(name) for name in order]]
        if not np.isfinite(points).all():
            raise InvalidInk("the ink holds a value that is not finite")
        if len(points) < 2:
            raise InvalidInk("the ink has only one point")
        points[:, 2] = np.maximum.accumulate(points[:, 2] - points[0, 2])
        points.flags.writeable = False
        return cls(points, np.cumsum([0, *map(len, rows[:-1])]), tuple(order))

    @property
    def strokes(self) -> list[Floats]:
        return np.split(self.points, self.starts[1:])

    def channel(self, name: str) -> Floats:
        if name not in self.channels:
            raise InvalidInk(f"the ink has no {name} channel")
        return self.points[:, self.channels.index(name)]

    def __repr__(self) -> str:
        return "<Ink>"
