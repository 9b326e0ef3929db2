"""Split one writer's samples into enrollment and test, many times, and tally what happens."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from biokey.arrays import Floats, Ints
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.profile import Profile

TOLERANCE_STEP = 5  # Percent, as in Table 2.
_TOLERANCE_STEPS = 401  # Up to 2,000%. Table 2 ends at 1,800%.
_SET = 10  # The paper splits ten samples, of which those not enrolled are tested.
_KEPT = 5  # Enrollments per writer that the guessing attack is tried on.


@dataclass(frozen=True)
class Splits:
    """`count` seeded random splits a writer, or with None every split of the first ten samples."""

    enrolled: int
    count: int | None
    seed: int

    def of(self, samples: int, writer: int) -> Ints:
        """A row of sample numbers for each split, the enrolled ones first."""
        size = min(samples, max(_SET, self.enrolled + 1))
        rng = np.random.default_rng([self.seed, writer])
        if self.count is None or (samples == size and comb(size, self.enrolled) <= self.count):
            chosen = combinations(range(size), self.enrolled)
            return rng.permutation([[*c, *(n for n in range(size) if n not in c)] for c in chosen])
        return np.array([rng.permutation(samples)[:size] for _ in range(self.count)])


@dataclass(eq=False, repr=False)
class Tally:
    """Sums over splits. Tallies of several writers add up, in memory that does not grow."""

    splits: int
    deviation: Floats
    hash_values: Counter[tuple[int, int]]  # How often a test gave this feature this value.
    needed: Ints  # For each feature, how many tests needed each step of tolerance.

    @classmethod
    def empty(cls, features: int) -> Tally:
        return cls(0, np.zeros(features), Counter(), np.zeros((features, _TOLERANCE_STEPS), int))

    def add(self, other: Tally) -> None:
        self.splits += other.splits
        self.deviation += other.deviation
        self.hash_values.update(other.hash_values)
        self.needed += other.needed

    def entropy(self) -> Floats:
        """Equation 10 for each feature, in bits."""
        features = np.array([feature for feature, _ in self.hash_values])
        counts = np.array(list(self.hash_values.values()))
        share = counts / np.bincount(features, counts)[features]
        return np.bincount(features, share * np.log2(1 / share)).astype(float)

    def tolerances(self, coverage: float) -> Ints:
        """The least tolerances, in percent, whose intervals hold this share of the tests."""
        held = self.needed.cumsum(axis=1)
        steps: Ints = np.argmax(held >= coverage * held[:, -1:], axis=1)
        return TOLERANCE_STEP * steps


@dataclass(frozen=True, eq=False, repr=False)
class Enrolled:
    """One split's enrollment, and the features of its test samples."""

    matrix: IntervalMatrix
    vector: Ints
    tests: Ints


def deviation(enrolled: Ints, tests: Ints) -> Floats:
    """Equation 9. The last two axes of each argument are samples and features."""
    low, high = enrolled.min(axis=-2), enrolled.max(axis=-2)
    middle = (low + high) / 2
    furthest = np.maximum(abs(middle - tests.min(axis=-2)), abs(middle - tests.max(axis=-2)))
    # Where all enrolled values agree, the paper divides by 0. By its equation 4, one integer spans
    # 0.5 to either side, and no other half-range is less than that.
    result: Floats = furthest / np.maximum((high - low) / 2, 0.5)
    return result


def run_splits(
    profile: Profile, splits: Splits, writer: int, rows: Ints
) -> tuple[Tally, list[Enrolled]]:
    """The tally of one writer's splits, and the first few enrollments."""
    tally = Tally.empty(rows.shape[1])
    kept: list[Enrolled] = []
    order = splits.of(len(rows), writer)
    for block in np.array_split(order, -(-len(order) // 256)):
        enrolled, tests = rows[block[:, : splits.enrolled]], rows[block[:, splits.enrolled :]]
        fits = [
            Enrolled(*profile.intervals.fit(e), t) for e, t in zip(enrolled, tests, strict=True)
        ]
        kept += fits[: _KEPT - len(kept)]
        tally.splits += len(block)
        tally.deviation += deviation(enrolled, tests).sum(axis=0)
        hashes = np.concatenate([fit.matrix.hash(fit.tests) for fit in fits])
        for feature, column in enumerate(hashes.T.tolist()):
            tally.hash_values.update({(feature, v): n for v, n in Counter(column).items()})
        _count_needed(tally.needed, enrolled, tests)
    return tally, kept


def _count_needed(needed: Ints, enrolled: Ints, tests: Ints) -> None:
    low, high = enrolled.min(axis=1, keepdims=True), enrolled.max(axis=1, keepdims=True)
    beyond = np.maximum(np.maximum(low - tests, tests - high), 0)
    steps = -(-100 * beyond // (TOLERANCE_STEP * np.maximum(high - low, 1)))
    # No tolerance widens a range of 0, so a miss there says nothing about which to choose.
    counted = (high > low) | (beyond == 0)
    np.add.at(needed, (counted.nonzero()[2], np.minimum(steps[counted], _TOLERANCE_STEPS - 1)), 1)
