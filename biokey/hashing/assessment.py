"""Which writings a trained profile refuses, and how many bits it claims for the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from biokey.arrays import Ints
from biokey.hashing import screening
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.population import Population
from biokey.ink.model import Ink


@dataclass(frozen=True)
class Assessor:
    """A profile's calibration. It is no part of the profile's file, so a release can correct it."""

    def screen(
        self,
        samples: Mapping[str, Sequence[Ink]],
        features: Mapping[str, Ints],
        *,
        require: int,
        refuse: bool,
    ) -> set[str]:
        return screening.screen(samples, features, require=require, refuse=refuse)

    def claim(
        self,
        population: Population,
        matrix: IntervalMatrix,
        vector: Ints,
        parity_bits: int,
        inks: Sequence[Ink],
    ) -> float:
        if screening.common_shape(inks):
            return 0.0
        bound = min(float(population.min_entropy(matrix).sum()), population.rank(matrix, vector))
        return max(0.0, population.discount(bound - parity_bits))
