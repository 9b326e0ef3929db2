"""Linear discriminant analysis: the directions in which writers differ most from one another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from biokey.analysis.train.examples import SITTING, Rows, WritingClass, importance
from biokey.arrays import Floats

RIDGE = 0.3  # Added to the within-writer scatter's diagonal, in units of its mean.
FORGERY_WEIGHT = 12.0  # Of the forgeries' scatter about their targets, beside that between writers.
DRIFT_WEIGHT = 2.0  # Of the drift between a writer's sittings, beside the scatter of all samples.
SPLICE_WEIGHT = 3.0  # As FORGERY_WEIGHT. Splices crowd together, where an attacker's guesses start.
UNFORGED_SHARE = 0.3  # Of the scatters, from ink without forgeries.
REAL_WEIGHT = 5.0


class Discriminants(NamedTuple):
    center: Rows  # The mean description.
    directions: Rows  # A column for each, the most telling first.

    def of(self, rows: Rows) -> Rows:
        return (rows - self.center) @ self.directions

    def scaled(self, factor: float) -> Discriminants:
        return self._replace(directions=self.directions * np.float32(factor))


def discriminants(
    classes: Sequence[WritingClass], count: int, splices: Rows | None = None
) -> Discriminants:
    means = np.array([c.genuine.mean(axis=0) for c in classes])
    weights = importance(classes, UNFORGED_SHARE, REAL_WEIGHT)
    center = weights @ means
    within = _scatter(
        part
        for c, mean, weight in zip(classes, means, weights, strict=True)
        for residuals in [_tempered(c.genuine - mean)]
        for part in [(residuals, weight), (_drift(residuals), DRIFT_WEIGHT * weight)]
    )
    between = _scatter(
        part
        for c, mean, weight in zip(classes, means, weights, strict=True)
        for part in [((mean - center)[None], weight), (c.forged - mean, FORGERY_WEIGHT * weight)]
    )
    if splices is not None:
        between += _scatter([(splices - splices.mean(axis=0), SPLICE_WEIGHT)])
    within[np.diag_indices_from(within)] += RIDGE * within.diagonal().mean() + 1e-12
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T
    directions = (
        whitening @ np.linalg.eigh(whitening.T @ between @ whitening)[1][:, : -count - 1 : -1]
    )
    # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
    directions *= np.sign(directions.sum(axis=0))
    return Discriminants(center.astype(np.float32), directions.astype(np.float32))


def _tempered(residuals: Rows) -> Rows:
    """Shrink large residuals, so that a few wild samples do not set the scatter."""
    tempered: Rows = residuals * ((residuals**2).sum(axis=1, keepdims=True) + 1e-9) ** -0.25
    return tempered


def _drift(residuals: Rows) -> Rows:
    """Half the way from the first sitting's mean to the second's. No row if there is only one."""
    if len(residuals) < 2 * SITTING:
        return residuals[:0]
    drift: Rows = (residuals[SITTING:].mean(axis=0) - residuals[:SITTING].mean(axis=0)) / 2
    return drift[None]


def _scatter(parts: Iterable[tuple[Rows, float]]) -> Floats:
    """The weighted sum of each part's mean outer product."""
    scaled = (rows * np.sqrt(weight / len(rows)) for rows, weight in parts if len(rows))
    total = np.zeros(())
    while batch := list(islice(scaled, 200)):
        rows = np.concatenate(batch, dtype=np.float32)
        total = total + (rows.T @ rows).astype(np.float64)
    return total
