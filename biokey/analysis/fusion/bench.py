"""The comparisons of section 4.2, on ten samples of each writer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from biokey.analysis.det import ErrorCurve
from biokey.analysis.distances import UNBOUNDED, Normalization
from biokey.analysis.fusion.matcher import Expert, Fusion, Reference
from biokey.analysis.fusion.weights import WEIGHTINGS
from biokey.arrays import Floats, Ints
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.profile import Profile

SAMPLES = 10
TUNING = slice(4, 6)  # H5 and H6.
TEST = slice(6, 10)  # H7 to H10.


class Bench:
    """Every writer against every reference, one writer's references at a time.

    `features` has, for each writing, an array by writer, sample and feature. The writers are the
    same in each, so that a probe of two writings comes from one hand.
    """

    def __init__(
        self, profile: Profile, features: Mapping[str, Ints], distances: Sequence[str]
    ) -> None:
        self._features, self._distances = features, distances
        self._references = {
            kind: [_references(profile, rows) for rows in array] for kind, array in features.items()
        }
        self.writers, _, components = next(iter(features.values())).shape
        self._ranges: dict[tuple[str, str], tuple[float, float]] = {}
        experts = [Expert(*key) for key in product(features, distances)]
        # Weights and normalization are settled here, before any test sample is seen.
        curves = self.curves([Fusion((expert,)) for expert in experts], TUNING)
        self.tuning_eers = {
            (e.writing, e.distance): c.eer for e, c in zip(experts, curves, strict=True)
        }
        self.normalizations = {
            key: Normalization.spanning(*span, components)
            if key[1] in UNBOUNDED
            else Normalization()
            for key, span in self._ranges.items()
        }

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
        everyone = np.arange(self.writers)
        own = [self._compare(writer, everyone == writer, samples) for writer in range(self.writers)]
        curves = [ErrorCurve([fusion.combine(each) for each in own]) for fusion in fusions]
        for writer in range(self.writers):
            distances = self._compare(writer, everyone != writer, samples)
            for fusion, curve in zip(fusions, curves, strict=True):
                curve.add_impostors(fusion.combine(distances))
        return curves

    def _compare(
        self, writer: int, probes: np.ndarray, samples: slice
    ) -> dict[tuple[str, str], Floats]:
        found = {}
        for kind, array in self._features.items():
            reference = self._references[kind][writer]
            values = reference.distances(array[probes, samples], self._distances)
            found.update(zip(product([kind], self._distances), values, strict=True))
        if samples == TUNING:
            for key, distances in found.items():
                least, most = self._ranges.get(key, (np.inf, -np.inf))
                self._ranges[key] = (
                    min(least, float(distances.min())),
                    max(most, float(distances.max())),
                )
        return found


def _references(profile: Profile, rows: Ints) -> Reference:
    """R1 to R4, each from three of H1 to H4, stacked so that one call compares with all four."""
    fits = [profile.intervals.fit(rows[list(chosen)]) for chosen in combinations(range(4), 3)]
    parts = np.array([(matrix.lengths, matrix.offsets, vector) for matrix, vector in fits])
    lengths, offsets, vectors = parts.swapaxes(0, 1)[:, :, None, None]
    return Reference(profile, IntervalMatrix(lengths, offsets), vectors)
