"""Which writings a trained profile refuses, and how many bits it claims for the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from biokey.arrays import Floats, Ints
from biokey.hashing import screening
from biokey.hashing.complexity import complexity_of
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.population import Population
from biokey.ink.lettering import written
from biokey.ink.model import Ink

# A drawing of up to this many new pieces claims nothing: an icon, a PIN, a word of three letters.
FREE_PIECES = 13
# Three more bring it to 20 bits. Later ones are worth 1 each, since a long word is no less a word.
SHAPE_PIECES, SHAPE_BITS = (FREE_PIECES, 16, 124), (0, 20, 128)
# The population model fits writing well up to the first remoteness, and poorly past the second.
NEAR_AND_FAR = 0.9, 1.0
# The models were fitted to fluent writing, which takes 60 to 400 ms for each new piece.
SLOWEST_PIECE_MS = 400
COPYBOOK_LEANING = 0.5  # Past this, a writing is more like textbook letters than like real hands.
_COPYBOOK_WORDS = """quick brown 3057 jumps over lazy HOUSE water stone field 28641 night green
    Table dream north cards"""
# Every past copy of helper data that learned gives the audit's attacker 3 to 6 bits at the median,
# and at most about this much for most writers. Each claim pays it at enrollment.
LEARNING_LOSS = 10.0


@dataclass(frozen=True)
class Assessor:
    """A profile's calibration. It is no part of the profile's file, so a release can correct it."""

    reach: float  # The greatest `Population.remoteness` of real handwriting.
    # Bits added to the model's own margin, at each end of `NEAR_AND_FAR`. Writers of a script that
    # it has not seen lie far out and resemble one another, so it overrates them most.
    added_margins: tuple[float, float] = (0.0, 0.0)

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
        """The least of three bounds: by the ink's shape, by min-entropy and by rank."""
        pieces = complexity_of(inks).new
        writing_ms = np.median([sum(s[-1, 2] - s[0, 2] for s in ink.strokes) for ink in inks])
        if pieces <= FREE_PIECES or writing_ms > SLOWEST_PIECE_MS * pieces:
            return 0.0
        by_shape = float(np.interp(pieces, SHAPE_PIECES, SHAPE_BITS))
        bound = min(float(population.min_entropy(matrix).sum()), population.rank(matrix, vector))
        remoteness = population.remoteness(matrix.centers(vector))
        margin = float(np.interp(remoteness, NEAR_AND_FAR, self.added_margins))
        by_population = population.discount(bound - parity_bits) - margin - LEARNING_LOSS
        return max(0.0, min(by_shape, by_population))

    def in_range(self, population: Population, center: Floats, copybook_mean: Floats) -> bool:
        """Whether the population model can speak for a writing with these mean features.

        To the model, a word in textbook letters is rare. To an attacker it is a first guess.
        """
        return (
            population.remoteness(center) <= self.reach
            and population.leaning(center, copybook_mean) <= COPYBOOK_LEANING
        )


def copybook() -> list[Ink]:
    """Words in textbook letters, printed and joined. Only their manner counts, not their text."""
    return [written(word, hand) for hand, word in enumerate(_COPYBOOK_WORDS.split() * 2)]
