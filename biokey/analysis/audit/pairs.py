"""Two enrollments of one writing: telling that they are, and attacking them together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from biokey.analysis.audit.counting import Gaussian, add_passing, log_count
from biokey.analysis.audit.dossier import Dossier
from biokey.analysis.audit.models import Crowd, scatter
from biokey.analysis.audit.target import Guess, Target
from biokey.analysis.evaluate.protocol import Protocol
from biokey.arrays import Floats, Ints
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.profile import Profile

LEAST_SAMPLES = 3  # For the second enrollment, which shares none with the first.
VERNIER = 1.2


class Second(NamedTuple):
    """A later enrollment, made without regard to the first."""

    matrix: IntervalMatrix
    center: Ints
    drift: Floats  # From the first enrollment's mean.

    def grid(self, lengths: Ints) -> IntervalMatrix:
        return IntervalMatrix.around(self.center, lengths)


def second_of(dossier: Dossier, profile: Profile, protocol: Protocol) -> Second | None:
    rows = dossier.genuine[protocol.samples :][-protocol.samples :]
    if len(rows) < LEAST_SAMPLES or protocol.later:
        return None
    matrix, vector = profile.intervals.fit(rows, strict=protocol.strict)
    drift = rows.mean(axis=0) - dossier.genuine[: protocol.samples].mean(axis=0)
    return Second(matrix, np.ceil(matrix.centers(vector)).astype(np.int64), drift)


def drift_model(crowd: Crowd, seconds: Sequence[Second]) -> Floats:
    """The covariance of the change between two enrollments, from other writers."""
    seen = scatter(np.array([sign * second.drift for second in seconds for sign in (1, -1)]))
    floor = np.eye(len(seen)) / 12
    within = crowd.within * np.mean((seen + floor).diagonal() / (crowd.within + floor).diagonal())
    drift: Floats = 0.15 * seen + 0.6 * within + 0.25 * np.diag(seen.diagonal()) + floor
    return drift


def link_scores(
    first: IntervalMatrix, prior: Gaussian, drift: Floats, seconds: Sequence[Second]
) -> dict[str, list[float]]:
    """For each later enrollment, how unlike the first it looks, by three tests."""
    cells = first.hash(np.rint(prior.mean).astype(np.int64)) + np.arange(-8, 9)[:, None]
    centers = first.centers(cells)
    energy = (centers - prior.mean) ** 2 / (2 * prior.covariance.diagonal())
    belief = np.exp(energy.min(axis=0) - energy)
    belief /= belief.sum(axis=0)

    def by_offsets(matrix: IntervalMatrix) -> float:
        # The likelihood ratio of the second grid's phase, wherever the first's true interval is.
        phases = 2 * np.pi * (centers - matrix.centers(0 * matrix.lengths)) / matrix.lengths
        kept = 0.95 * np.exp(-2 * np.pi**2 * drift.diagonal() / matrix.lengths.astype(float) ** 2)
        density = (1 - kept**2) / (1 + kept**2 - 2 * kept * np.cos(phases))  # Wrapped Cauchy.
        return -float(np.log((belief * density).sum(axis=0)).sum())

    return {
        "same_width": [by_offsets(second.grid(first.lengths)) for second in seconds],
        "own_widths": [by_offsets(second.matrix) for second in seconds],
        "widths_alone": [
            float(np.abs(np.log(second.matrix.lengths / first.lengths)).mean())
            for second in seconds
        ],
    }


def combined_losses(
    target: Target, alone: Guess, drift: Floats, second: Second
) -> dict[str, float]:
    """The bits that the second enrollment takes off the first one's guesses, by its width."""
    lengths = target.matrix.lengths
    widths = {
        "same_width": lengths,
        "own_widths": second.matrix.lengths,
        "widths_20_percent_apart": np.rint(VERNIER * lengths).astype(np.int64) | 1,
    }
    return {
        name: max(0.0, alone.rank - _together(target, alone.guide.model, drift, second, width))
        for name, width in widths.items()
    }


def _together(target: Target, prior: Gaussian, drift: Floats, second: Second, width: Ints) -> float:
    """log2 of the true pair's rank, as the first vector and the second's difference from it."""
    first, grid = target.matrix, second.grid(width)
    truth = np.append(target.truth, grid.hash(second.center) - target.truth)
    one, two = prior.in_cells(first), prior.in_cells(grid)
    lift = np.append(np.ones(len(width)), first.lengths / width - 1)
    carried = np.tile(one.covariance, (2, 2)) * lift * lift[:, None]
    noise = np.kron([[0, 0], [0, 1]], drift / width / width[:, None])
    mean = np.append(one.mean, two.mean - one.mean)
    model = min(  # Writers drift by different amounts, and the attacker is told about how much.
        (Gaussian(mean, carried + scale * noise) for scale in (0.25, 0.5, 1, 2, 4)),
        key=lambda model: model.log_volume(truth[None].astype(float))[0],
    )
    # Both parities use one code. So where the difference is right, the second follows from the
    # first and filters nothing more. Only a pair with a wrong difference has to pass both.
    rows, right_difference = len(target.checks), np.repeat([1, 2], len(width))
    past_one = add_passing(log_count(model, truth, right_difference), log_count(model, truth), rows)
    return add_passing(log_count(model, truth, 2), past_one, rows)
