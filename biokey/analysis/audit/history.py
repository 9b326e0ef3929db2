"""Attacks by someone who holds every past copy of helper data that learned.

The copies show each step that the center took, though not where it is. Each is also one more grid
to try ink against.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from biokey.analysis.audit.counting import Gaussian
from biokey.analysis.audit.models import Guide
from biokey.analysis.audit.replay import replay
from biokey.analysis.audit.target import Target
from biokey.arrays import Floats, Ints

REPLAYED_COPIES = 4  # Spread over the history. Neighboring copies are nearly the same grid.
# Steps share the drift of their sitting, so they tell less than independent ones would. The
# attacker tries each of these weights on them.
TEMPERS = (1.0, 0.2, 0.04)
AXES = 20  # Of the steps, among which the center is sought.
WIDENINGS = (0.5, 2.0, 10.0)  # Along those, relative to the prior's mean variance.


def cost(target: Target, guide: Guide, trail: Ints, known: Sequence[Ints], inks: Ints) -> float:
    """log2 of the guesses, given the target's `trail` of centers, of which only the steps show.

    `known` are other writers' trails, `guide` is the best model without any, and `inks` are the
    features of the ink at hand.
    """
    moves = trail - trail[0]
    # The last copy can be attacked in place of the first, and its center is often more usual.
    shifted = guide.model._replace(mean=guide.model.mean - moves[-1])
    models = [
        guide.model,
        shifted,
        *_informed(guide.model, trail, known),
        *_informed(shifted, trail, known),
    ]
    models += _along_steps(guide.model, trail)
    best = min(models, key=lambda model: model.log_volume(target.center[None])[0])
    costs = [target.guess([Guide(best, guide.turns)]).bits]
    for move in moves[:: -len(moves) // REPLAYED_COPIES]:
        copy = replace(target, matrix=replace(target.matrix, offsets=target.matrix.offsets + move))
        if (bits := replay(copy, inks)) is not None:
            costs.append(bits)
    return min(costs)


def _informed(prior: Gaussian, trail: Ints, known: Sequence[Ints]) -> Iterator[Gaussian]:
    """The prior, given that each step's product with the first center is what others' suggest."""
    shown = [_shown(each) for each in known]
    products = [steps @ each[0] for (steps, _), each in zip(shown, known, strict=True)]
    clues = [each for _, each in shown]
    slopes = np.linalg.lstsq(np.vstack(clues), np.concatenate(products), rcond=None)[0]
    errors = [true - each @ slopes for true, each in zip(products, clues, strict=True)]
    by_step, by_writer = np.mean([e.var() for e in errors]), np.var([e.mean() for e in errors])

    steps, own = _shown(trail)
    noise = (by_step + 1e-6) * np.eye(len(steps)) + by_writer
    spread, surprise = steps @ prior.covariance, own @ slopes - steps @ prior.mean
    for temper in TEMPERS:
        gain = np.linalg.solve(spread @ steps.T + noise / temper, spread).T
        covariance = prior.covariance - gain @ spread
        yield Gaussian(prior.mean + gain @ surprise, (covariance + covariance.T) / 2)
        yield Gaussian(prior.mean + gain @ surprise, prior.covariance)


def _along_steps(prior: Gaussian, trail: Ints) -> Iterator[Gaussian]:
    """The prior, widened along the steps' axes whose variance is nearest to their mean.

    Learning adds noise of that variance in the center's direction, so in a long history the
    center becomes one of those axes.
    """
    steps = np.diff(trail, axis=0)
    steps = steps / np.linalg.norm(steps, axis=1, keepdims=True)  # Early ones are far longer.
    _, lengths, axes = np.linalg.svd(steps, full_matrices=False)
    usual = (lengths**2).sum() / steps.shape[1]
    nearest = axes[np.argsort(np.abs(np.log(lengths**2 / usual + 1e-9)))[:AXES]]
    for widening in WIDENINGS:
        added = widening * prior.covariance.diagonal().mean() * nearest.T @ nearest
        yield Gaussian(prior.mean, prior.covariance + added)


def _shown(trail: Ints) -> tuple[Floats, Floats]:
    """What the copies show: the steps, and the terms that tie them to the center on a sphere."""
    steps, before = np.diff(trail, axis=0).astype(float), trail[:-1] - trail[0]
    terms = np.sum([steps * steps, steps * before, before * before], axis=2)
    return steps, np.column_stack([np.ones(len(steps)), *terms])
