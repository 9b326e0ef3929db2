"""Linear discriminant analysis: the directions in which writers differ most from one another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from biokey.analysis.train.examples import Class, Rows, importance
from biokey.arrays import Floats
from biokey.hashing.biokey1.description import SIZE

RIDGE = 0.5  # Added to the within-writer scatter's diagonal, in units of its mean.
FORGERY_WEIGHT = 8.0  # Of the forgeries' scatter about their targets, beside that between writers.
SPLICE_WEIGHT = 3.0  # Likewise. Splices crowd together, where an attacker's guesses start.
UNFORGED_SHARE = 0.3  # Of the scatters, from ink without forgeries.
REAL_WEIGHT = 5.0


def discriminants(classes: Sequence[Class], splices: Rows, count: int) -> tuple[Floats, Floats]:
    """The mean description, and a column for each direction, the most telling first."""
    means = np.array([c.genuine.mean(axis=0) for c in classes])
    weights = importance(classes, UNFORGED_SHARE, REAL_WEIGHT)
    center = weights @ means
    within = _scatter(
        (_tempered(c.genuine - mean), weight)
        for c, mean, weight in zip(classes, means, weights, strict=True)
    )
    between = _scatter(
        part
        for c, mean, weight in zip(classes, means, weights, strict=True)
        for part in [((mean - center)[None], weight), (c.forged - mean, FORGERY_WEIGHT * weight)]
    )
    between += _scatter([(splices - splices.mean(axis=0), SPLICE_WEIGHT)])
    within[np.diag_indices(SIZE)] += RIDGE * within.trace() / SIZE + 1e-12
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T
    directions = (
        whitening @ np.linalg.eigh(whitening.T @ between @ whitening)[1][:, : -count - 1 : -1]
    )
    # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
    return center, directions * np.sign(directions.sum(axis=0))


def _tempered(residuals: Rows) -> Rows:
    """Shrink large residuals, so that a few wild samples do not set the scatter."""
    tempered: Rows = residuals * ((residuals**2).sum(axis=1, keepdims=True) + 1e-9) ** -0.25
    return tempered


def _scatter(parts: Iterable[tuple[Rows, float]]) -> Floats:
    """The weighted sum of each part's mean outer product."""
    scaled = (rows * np.sqrt(weight / len(rows)) for rows, weight in parts if len(rows))
    total = np.zeros((SIZE, SIZE))
    while batch := list(islice(scaled, 200)):
        rows = np.concatenate(batch, dtype=np.float32)
        total += rows.T @ rows
    return total
