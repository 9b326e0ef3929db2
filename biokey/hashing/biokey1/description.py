"""A sample as about 2,200 numbers that vary smoothly with the ink."""

from __future__ import annotations

from biokey.arrays import Floats
from biokey.hashing.motion import Motion, crossed
from biokey.ink.model import Ink

SIZE = 2197


def describe(ink: Ink) -> Floats:
    motion = Motion(ink)
    return motion.outline(
        [
            crossed(motion.across5, motion.level3),
            crossed(motion.turning3, motion.when6),
            crossed(motion.level3, motion.when6),
            crossed(motion.fast3, motion.when6),
            crossed(motion.turning3, motion.level3),
        ]
    )
