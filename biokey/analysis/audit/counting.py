"""How many guesses come before the true hash vector, when there are too many to list.

An enrollment centers each interval on the writer's mean, so the candidates are the points of a
lattice, and under a Gaussian model the likelier ones are those inside an ellipsoid. This is
written apart from the extractor's own estimate, which it is there to check.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from biokey.arrays import Floats, Ints
from biokey.hashing.intervals import IntervalMatrix

PARTICLES = 400  # Enough for a standard error of a few tenths of a bit.
_WINDOW = np.arange(-3.0, 4.0)[:, None]  # Holds all the mass of a spread below 1.


class Gaussian(NamedTuple):
    mean: Floats
    covariance: Floats

    def in_cells(self, matrix: IntervalMatrix) -> Gaussian:
        """A model of features as a model of their hash vector."""
        origin = matrix.centers(np.zeros_like(matrix.lengths))
        return self.moved(origin, matrix.lengths)

    def moved(self, origin: Floats | Ints, unit: Floats | Ints) -> Gaussian:
        return Gaussian((self.mean - origin) / unit, self.covariance / unit / unit[:, None])

    def log_volume(self, points: Floats) -> Floats:
        """For each row, log2 of the volume that is likelier than it, up to a constant."""
        root = np.linalg.cholesky(self.covariance)
        radii = np.linalg.norm(np.linalg.solve(root, (points - self.mean).T), axis=0)
        volumes: Floats = len(root) * np.log2(radii + 1e-12) + np.log2(root.diagonal()).sum()
        return volumes


class Chain(NamedTuple):
    """A Gaussian as one component after another, each given those before it."""

    order: Ints
    mean: Floats  # This and the rest are in that order.
    spreads: Floats
    weights: Floats  # Row j predicts component j from the earlier ones' distances to the mean.

    @classmethod
    def surest_first(cls, model: Gaussian) -> Chain:
        """Put first the components whose value is least in doubt, so that a search forks late."""
        size = len(model.mean)
        mean, variance = model.mean.copy(), model.covariance.diagonal().copy()
        root, order = np.zeros((size, size)), np.zeros(size, np.int64)
        for step in range(size):
            slip = np.rint(mean) - mean
            sureness = (1.1 - 2 * np.abs(slip)) / np.maximum(variance, 1e-300)
            sureness[order[:step]] = -1
            order[step] = best = sureness.argmax()
            column = model.covariance[best] - root[:step, best] @ root[:step]
            root[step] = column / np.sqrt(column[best])
            mean += column * slip[best] / column[best]
            variance -= root[step] ** 2
        lower = np.tril(root[:, order].T)
        spreads = lower.diagonal()
        weights = np.tril(-np.linalg.inv(lower / spreads), -1)
        return cls(order, model.mean[order], spreads, weights)

    def costs(self, point: Floats | Ints) -> Floats:
        """Each component's share of the squared distance of a point, given in this order."""
        away = point - self.mean
        shares: Floats = ((away - self.weights @ away) / self.spreads) ** 2
        return shares


def log_count(model: Gaussian, truth: Ints, steps: Ints | int = 1) -> float:
    """log2 of the number of vectors at least as likely as `truth`, and whole `steps` from it.

    Sequential importance sampling, from the model widened until `truth` is typical of it.
    """
    size = len(truth)
    chain = Chain.surest_first(model.moved(truth, np.broadcast_to(steps, size)))
    limit = chain.costs(np.zeros(size)).sum()
    heat = max(limit / size, 1e-9)
    rng = np.random.default_rng(0)
    away = np.zeros((size, PARTICLES))
    cost, log_weight = np.zeros(PARTICLES), np.zeros(PARTICLES)
    for j in range(size):
        center = chain.mean[j] + chain.weights[j, :j] @ away[:j]
        value, log_mass = _draw(center, chain.spreads[j] * np.sqrt(heat), rng)
        away[j] = value - chain.mean[j]
        cost += ((value - center) / chain.spreads[j]) ** 2
        log_weight += log_mass
        weight = np.exp(log_weight - log_weight.max())
        if weight.sum() ** 2 < PARTICLES / 2 * (weight @ weight):
            marks = (np.arange(PARTICLES) + rng.random()) * weight.mean()
            kept = np.searchsorted(weight.cumsum(), marks).clip(max=PARTICLES - 1)
            away[: j + 1], cost = away[: j + 1, kept], cost[kept]
            log_weight[:] = log_weight.max() + np.log(weight.mean())
    likelier = cost < limit * (1 - 1e-9)
    terms = (log_weight + cost / (2 * heat))[likelier] - np.log(PARTICLES)
    return float(np.logaddexp.reduce(terms, initial=0.0) / np.log(2))  # 0.0 is the truth itself.


def _draw(center: Floats, spread: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Integers from a discrete Gaussian about each center, and the log of its total mass."""
    if spread >= 1:
        value = np.rint(rng.normal(center, np.sqrt(spread**2 - 1 / 12)))
        return value, np.full(len(center), np.log(spread * np.sqrt(2 * np.pi)))
    nearest = np.rint(center)
    window = _WINDOW if spread > 0.4 else _WINDOW[2:-2]
    energy = (nearest - center + window) ** 2 / (2 * spread**2)
    least = energy[len(window) // 2]
    mass = np.exp(least - energy).cumsum(axis=0)
    pick = (mass < rng.random(len(center)) * mass[-1]).sum(axis=0)
    return nearest + window[pick, 0], np.log(mass[-1]) - least


def guess_bits(model: Gaussian, truth: Ints, parity_bits: int) -> float:
    """log2 of the rank of `truth` among the vectors that have its parity.

    A parity over lowest bits passes every vector that differs by even amounts only. Of the rest
    it passes one in 2 ** parity_bits, as a random code would.
    """
    certain = log_count(model, truth, 2) if parity_bits else 0.0
    return add_passing(certain, log_count(model, truth), parity_bits)


def add_passing(certain: float, among: float, parity_bits: int) -> float:
    """Add to `certain` vectors those of the others `among` them that pass a parity. All log2."""
    if among <= certain:
        return certain
    others = among + np.log2(-np.expm1((certain - among) * np.log(2)))
    return float(np.logaddexp2(certain, others - parity_bits))
