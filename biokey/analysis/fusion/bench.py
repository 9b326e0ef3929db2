"""The comparisons of section 4.2, on ten samples of each writer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product

import numpy as np

from biokey.analysis.det import ErrorCurve
from biokey.analysis.distances import UNBOUNDED, Normalization
from biokey.analysis.fusion.matcher import Expert, Fusion, Reference
from biokey.analysis.fusion.weights import WEIGHTINGS
from biokey.analysis.parallel import SERIAL, Runner
from biokey.arrays import Floats, Ints
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.profile import Profile

SAMPLES = 10
TUNING = slice(4, 6)  # H5 and H6.
TEST = slice(6, 10)  # H7 to H10.
_TASKS = 8  # Each carries a copy of all features, so there are few.


class Bench:
    """Every writer against every reference, one writer's references at a time.

    `features` has, for each writing, an array by writer, sample and feature. The writers are the
    same in each, so that a probe of two writings comes from one hand.
    """

    def __init__(
        self,
        profile: Profile,
        features: Mapping[str, Ints],
        distances: Sequence[str],
        runner: Runner = SERIAL,
    ) -> None:
        references = {k: [_references(profile, rows) for rows in a] for k, a in features.items()}
        self._trials, self._runner = _Trials(features, references, distances), runner
        self.writers, _, components = next(iter(features.values())).shape
        # Weights and normalization are settled here, before any test sample is seen.
        keys = list(product(features, distances))
        curves, spans = self._run([Fusion((Expert(*key),)) for key in keys], TUNING)
        self.tuning_eers = {key: curve.eer for key, curve in zip(keys, curves, strict=True)}
        self.normalizations = dict.fromkeys(keys, Normalization())
        for key, (least, most) in zip(keys, spans.tolist(), strict=True):
            if key[1] in UNBOUNDED:
                self.normalizations[key] = Normalization.spanning(least, most, components)

    def fusion(self, keys: Sequence[tuple[str, str]], weighting: str = "equal") -> Fusion:
        """The fusion of these (writing, distance) pairs, weighted by their tuning error rates."""
        weights = WEIGHTINGS[weighting]([self.tuning_eers[key] for key in keys]).tolist()
        pairs = zip(keys, weights, strict=True)
        return Fusion(tuple(Expert(*key, w, self.normalizations[key]) for key, w in pairs))

    def calibrated(self, weighting: str) -> Fusion:
        """All components fused, with the threshold at the tuning samples' equal error rate."""
        fusion = self.fusion(list(self.tuning_eers), weighting)
        return replace(fusion, threshold=self.curves([fusion], TUNING)[0].threshold)

    def curves(self, fusions: Sequence[Fusion], samples: slice) -> list[ErrorCurve]:
        return self._run(fusions, samples)[0]

    def _run(self, fusions: Sequence[Fusion], samples: slice) -> tuple[list[ErrorCurve], Floats]:
        """Each fusion's curve, and a row with its least and its greatest score."""
        everyone = np.arange(self.writers)
        own = [self._trials.scores(fusions, w, np.array([w]), samples) for w in range(self.writers)]
        genuine = np.concatenate(own, axis=1)
        curves, spans = [*map(ErrorCurve, genuine)], _spans(genuine)
        count = partial(self._trials.impostors, fusions, samples, genuine)
        shares = np.array_split(everyone, min(self.writers, _TASKS))
        stage = "tuning" if samples == TUNING else "testing"
        for counted, seen in self._runner.map(stage, count, shares):
            spans = _spans(spans, seen)
            for curve, part in zip(curves, counted, strict=True):
                curve.merge(part)
        return curves, spans


@dataclass(frozen=True, repr=False)
class _Trials:
    """What a worker needs for its share of the comparisons."""

    features: Mapping[str, Ints]
    references: Mapping[str, list[Reference]]
    distances: Sequence[str]

    def scores(
        self, fusions: Sequence[Fusion], writer: int, probes: Ints, samples: slice
    ) -> Floats:
        """A row for each fusion: the samples of the writers `probes` against one's references."""
        found: dict[tuple[str, str], Floats] = {}
        for kind, array in self.features.items():
            values = self.references[kind][writer].distances(array[probes, samples], self.distances)
            found.update(zip(product([kind], self.distances), values, strict=True))
        return np.array([fusion.combine(found).ravel() for fusion in fusions])

    def impostors(
        self, fusions: Sequence[Fusion], samples: slice, genuine: Floats, writers: Ints
    ) -> tuple[list[ErrorCurve], Floats]:
        curves, spans = [*map(ErrorCurve, genuine)], _spans(genuine)
        everyone = np.arange(len(next(iter(self.features.values()))))
        for writer in writers:
            scores = self.scores(fusions, writer, np.delete(everyone, writer), samples)
            spans = _spans(spans, scores)
            for curve, row in zip(curves, scores, strict=True):
                curve.add_impostors(row)
        return curves, spans


def _spans(*scores: Floats) -> Floats:
    joined = np.concatenate(scores, axis=1)
    return np.column_stack([joined.min(axis=1), joined.max(axis=1)])


def _references(profile: Profile, rows: Ints) -> Reference:
    """R1 to R4, each from three of H1 to H4, stacked so that one call compares with all four."""
    fits = [profile.intervals.fit(rows[list(chosen)]) for chosen in combinations(range(4), 3)]
    parts = np.array([(matrix.lengths, matrix.offsets, vector) for matrix, vector in fits])
    lengths, offsets, vectors = parts.swapaxes(0, 1)[:, :, None, None]
    return Reference(profile, IntervalMatrix(lengths, offsets), vectors)
