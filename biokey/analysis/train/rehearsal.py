"""Batches for the hidden layer: enrollments, each with its owner's later tries and forgeries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from biokey.analysis.train.examples import SITTING, Rows, WritingClass, importance

WRITINGS, ENROLLED, OWN, FORGED, CROWD = 32, 6, 6, 8, 320  # The shape of a batch.
NOISE = 0.7  # Added to the inputs, in within-writer deviations.
# A forgery is moved up to this share of the way to its target. Few real ones are near enough to
# teach anything, and the layer soon knows those by heart.
PRACTICE = 0.45
UNFORGED_SHARE, REAL_WEIGHT = 0.2, 4.0


class Batch(NamedTuple):
    inputs: Rows  # For each writing: its enrolled samples, its own probes, then forgeries.
    strangers: Rows  # Equal weights, summing to 1, where two writings have different writers.
    crowd: Rows  # Writing by anyone.


class Rehearsals:
    def __init__(
        self, classes: Sequence[WritingClass], crowd: Rows, rng: np.random.Generator
    ) -> None:
        self.classes, self.crowd, self.rng = classes, crowd, rng
        self.chances = importance(classes, UNFORGED_SHARE, REAL_WEIGHT)
        self.alike = defaultdict(list)
        for c in classes:
            self.alike[c.writer[0], c.kind, c.flip].append(c)

    def draw(self) -> Batch:
        rng = self.rng
        chosen = [self.classes[i] for i in rng.choice(len(self.classes), WRITINGS, p=self.chances)]
        inputs = np.array([self._rehearse(c) for c in chosen])
        inputs += NOISE * rng.standard_normal(inputs.shape, np.float32)
        strangers = np.array([[a.writer != b.writer for a in chosen] for b in chosen], np.float32)
        return Batch(
            inputs, strangers / max(OWN * strangers.sum(), 1), rng.choice(self.crowd, CROWD)
        )

    def _rehearse(self, c: WritingClass) -> Rows:
        """Enroll from the first or the last sitting, and probe with the other samples."""
        rng, count = self.rng, len(c.genuine)
        sitting = rng.permutation(min(SITTING, count))[: min(ENROLLED, count - 1)]
        chosen = sitting if rng.random() < 0.5 else count - 1 - sitting
        enrolled = c.genuine[np.resize(chosen, ENROLLED)]
        own = rng.choice(np.delete(c.genuine, chosen, axis=0), OWN)
        fakes = rng.choice(c.forged if len(c.forged) else self._stranger(c).genuine, FORGED)
        practice = PRACTICE * rng.random((FORGED, 1), np.float32)
        return np.concatenate([enrolled, own, fakes + practice * (enrolled.mean(axis=0) - fakes)])

    def _stranger(self, c: WritingClass) -> WritingClass:
        """Another writer, of the same kind of writing if there is one, to stand in for a forger."""
        others = [o for o in self.alike[c.writer[0], c.kind, c.flip] if o.writer != c.writer]
        others = others or [o for o in self.classes if o.writer != c.writer]
        return others[self.rng.integers(len(others))]
