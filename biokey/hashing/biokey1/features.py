"""biokey1's features: a trained projection of the pen's movement, without pressure."""

from __future__ import annotations

from typing import ClassVar

from biokey.arrays import Floats
from biokey.hashing.assessment import Assessor
from biokey.hashing.biokey1.description import SIZE, describe
from biokey.hashing.learned import Projection
from biokey.ink.model import Ink


class Biokey1Features(Projection):
    kind: ClassVar[str] = "projection"
    inputs: ClassVar[int] = SIZE
    leveling: ClassVar[float] = 0.85
    assessor: ClassVar[Assessor] = Assessor(reach=1.15)

    def describe(self, ink: Ink) -> Floats:
        return describe(ink)
