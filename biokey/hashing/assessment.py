"""Which writings a trained profile refuses, and how many bits it claims for the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from biokey.arrays import Ints
from biokey.hashing import screening
from biokey.hashing.complexity import complexity_of
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.population import Population
from biokey.ink.model import Ink

# A drawing of up to this many new pieces claims nothing: an icon, a PIN, a word of three letters.
FREE_PIECES = 11
BITS_PER_PIECE = 4.0  # For each further one: about eight directions and two lengths.
# Every past copy of helper data that learned gives the audit's attacker about this much, for the
# writer at the 90th percentile. Each claim pays it at enrollment, since old copies may survive.
LEARNING_LOSS = 10.0


@dataclass(frozen=True)
class Assessor:
    """A profile's calibration. It is no part of the profile's file, so a release can correct it."""

    reach: float  # The greatest `Population.remoteness` of real handwriting.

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
        """The least of three bounds, or 0 for ink that the population model cannot speak for."""
        if population.remoteness(matrix.centers(vector)) > self.reach:
            return 0.0
        by_shape = BITS_PER_PIECE * (complexity_of(inks).new - FREE_PIECES)
        bound = min(float(population.min_entropy(matrix).sum()), population.rank(matrix, vector))
        by_population = population.discount(bound - parity_bits) - LEARNING_LOSS
        return max(0.0, min(by_shape, by_population))
