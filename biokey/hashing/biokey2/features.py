"""biokey2's features: one trained projection for any device, and one for pens with pressure."""

from __future__ import annotations

from typing import ClassVar

from biokey.arrays import Floats
from biokey.hashing.assessment import Assessor
from biokey.hashing.biokey2.description import MOVEMENT_SIZE, PRESSURE_SIZE, describe
from biokey.hashing.learned import Projection
from biokey.hashing.pressure import require_pressure
from biokey.ink.model import Ink

LEVELING = 0.7  # Less than biokey1's, which crowds together writers unlike those it was trained on.


class MovementFeatures(Projection):
    kind: ClassVar[str] = "movement-projection"
    inputs: ClassVar[int] = MOVEMENT_SIZE
    leveling: ClassVar[float] = LEVELING
    assessor: ClassVar[Assessor] = Assessor(reach=1.15, added_margins=(-30.0, 25.0))

    def describe(self, ink: Ink) -> Floats:
        return describe(ink, pressure=False)


class PressureFeatures(Projection):
    kind: ClassVar[str] = "pressure-projection"
    inputs: ClassVar[int] = MOVEMENT_SIZE + PRESSURE_SIZE
    leveling: ClassVar[float] = LEVELING
    assessor: ClassVar[Assessor] = Assessor(reach=1.15, added_margins=(-30.0, 10.0))

    def describe(self, ink: Ink) -> Floats:
        require_pressure(ink)
        return describe(ink, pressure=True)
