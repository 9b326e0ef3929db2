"""The hidden layer, trained on rehearsed enrollments to keep owners near and forgers far.

Each step enrolls a few writings, measures every probe's distance in interval widths, and takes a
logistic loss on it. The corpora are small, so training is short and the weights decay.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from biokey.analysis.train.examples import Class, Rows, importance
from biokey.arrays import Floats
from biokey.hashing.learned import LEVELING, gate, leveling

UNITS = 384
STEPS = 300
RATE, DECAY = 1.5e-3, 1.5
NOISE = 0.4  # Added to the inputs, in within-writer deviations.
WRITINGS, ENROLLED, OWN, FORGED = 32, 6, 6, 5  # The shape of a batch.
SHARPNESS = 8.0
HEADROOM = 0.32  # The threshold's logarithm, over the mean of the owners' distances.
OWN_WEIGHT, OTHER_WEIGHT, OTHER_MARGIN = 3.0, 2.0, 0.3
SPREAD_WEIGHT = 20.0  # On variance that gathers in few directions, which an attacker would exploit.
UNFORGED_SHARE, REAL_WEIGHT = 0.2, 4.0
INPUT_GAIN, OUTPUT_GAIN = 0.57, 1.76  # They set how fast each layer learns.


class Batch(NamedTuple):
    inputs: Rows  # For each writing: its enrolled samples, its own probes, then forgeries.
    shares: Rows  # Of each enrolled sample in its writing's mean. 0 pads a short writing.
    strangers: Rows  # 1 where two writings have different writers.


def fit_network(
    classes: Sequence[Class], size: int, power: float, rng: np.random.Generator
) -> list[Rows]:
    """The hidden and the output layer's matrix and bias. `classes` hold discriminants."""
    wide = classes[0].genuine.shape[1]
    shapes = (wide, UNITS), (UNITS,), (UNITS, size), (size,)
    weights = [np.zeros(shape, np.float32) for shape in shapes]
    weights[0] += rng.uniform(-1, 1, shapes[0]) / np.sqrt(wide)
    moments = [[np.zeros_like(w), np.zeros_like(w)] for w in weights]
    batches = _Batches(classes, rng)
    for step in range(1, STEPS + 1):
        rate = RATE * min(1, 2.02 - 2 * step / STEPS)
        slopes = gradients(weights, batches.draw(), power)[1]
        for weight, slope, (mean, square) in zip(weights, slopes, moments, strict=True):  # AdamW.
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope * slope - square)
            unbiased = (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            weight -= rate * (unbiased * mean / (np.sqrt(square) + 1e-9) + DECAY * weight)
    gains = INPUT_GAIN, 1, OUTPUT_GAIN, OUTPUT_GAIN
    return [weight * gain for weight, gain in zip(weights, gains, strict=True)]


def gradients(weights: Sequence[Rows], batch: Batch, power: float) -> tuple[float, list[Rows]]:
    """The loss on a batch, and its gradient for each of the weights."""
    first, first_bias, second, second_bias = weights
    size = len(second_bias)
    inputs = batch.inputs.reshape(-1, len(first))
    hidden = INPUT_GAIN * inputs @ first + first_bias
    opened = gate(hidden)
    raw = inputs[:, :size] + OUTPUT_GAIN * ((hidden * opened) @ second + second_bias)
    level = leveling(raw)

    loss, slope = _loss((raw * level).reshape(len(batch.inputs), -1, size), batch, power)

    slope = slope.reshape(raw.shape)
    along = (slope * raw).sum(axis=1, keepdims=True) / (raw * raw).sum(axis=1, keepdims=True)
    slope = OUTPUT_GAIN * level * (slope - LEVELING * along * raw)
    inner = slope @ second.T * opened * (1 + hidden * (1 - opened))
    return loss, [
        INPUT_GAIN * inputs.T @ inner,
        inner.sum(0),
        (hidden * opened).T @ slope,
        slope.sum(0),
    ]


def _loss(points: Rows, batch: Batch, power: float) -> tuple[float, Rows]:
    count, _, size = points.shape
    shares = batch.shares[..., None]
    means = (shares * points[:, :ENROLLED]).sum(axis=1)
    away = points[:, :ENROLLED] - means[:, None]
    scatter = (shares * away * away).sum(axis=(1, 2))[:, None] + 1e-6
    probes = points[:, ENROLLED:].reshape(-1, size)
    squares = (means**2).sum(1)[:, None] + (probes**2).sum(1) - 2 * means @ probes.T + 1e-3
    distance = np.log(squares) / 2 - power * np.log(scatter)

    # Rows are enrollments and columns probes. The threshold follows the owners' own distances.
    same, own = np.eye(count, dtype=np.float32), (np.arange(OWN + FORGED) < OWN).astype(np.float32)
    owners, forgers, others = (
        np.kron(same, own),
        np.kron(same, 1 - own),
        np.kron(batch.strangers, own),
    )
    owners, forgers, others = (part / max(part.sum(), 1) for part in (owners, forgers, others))
    beyond = distance - (owners * distance).sum() - HEADROOM
    loss, slope = 0.0, np.zeros_like(distance)
    for weight, excess, sign in [
        (OWN_WEIGHT * owners, beyond, 1),
        (forgers, -beyond, -1),
        (OTHER_WEIGHT * others, OTHER_MARGIN - beyond, -1),
    ]:
        loss += float((weight * np.logaddexp(0, SHARPNESS * excess)).sum())
        slope += sign * SHARPNESS * weight * gate(SHARPNESS * excess)
    slope -= owners * slope.sum()

    pull = slope / squares
    on_probes = pull.sum(axis=0)[:, None] * probes - pull.T @ means
    on_means = pull.sum(axis=1)[:, None] * means - pull @ probes
    on_away = -2 * power * (slope.sum(axis=1, keepdims=True) / scatter)[..., None] * shares * away

    centered = means - means.mean(axis=0)
    gram = centered @ centered.T
    total, gathered = gram.trace(), (gram**2).sum()
    loss += SPREAD_WEIGHT * float(gathered / total**2)
    on_means += 4 * SPREAD_WEIGHT / total**2 * (gram @ centered - gathered / total * centered)

    on_enrolled = on_away + shares * on_means[:, None]
    return loss, np.concatenate([on_enrolled, on_probes.reshape(count, -1, size)], axis=1)


class _Batches:
    def __init__(self, classes: Sequence[Class], rng: np.random.Generator) -> None:
        self.classes, self.rng = classes, rng
        self.chances = importance(classes, UNFORGED_SHARE, REAL_WEIGHT)
        self.alike = defaultdict(list)
        for c in classes:
            self.alike[c.writer[0], c.kind, c.flip].append(c)

    def draw(self) -> Batch:
        chosen = [
            self.classes[i] for i in self.rng.choice(len(self.classes), WRITINGS, p=self.chances)
        ]
        rows, shares = zip(*map(self._rehearse, chosen), strict=True)
        inputs = np.array(rows)
        inputs += NOISE * self.rng.standard_normal(inputs.shape, np.float32)
        strangers = [[a.writer != b.writer for a in chosen] for b in chosen]
        return Batch(inputs, np.array(shares, np.float32), np.array(strangers, np.float32))

    def _rehearse(self, c: Class) -> tuple[Rows, Floats]:
        """Enroll from the first or last ten samples, as in one sitting. Probe with the rest."""
        rng, count = self.rng, len(c.genuine)
        sitting = rng.permutation(min(10, count))[: min(ENROLLED, count - 1)]
        enrolled = sitting if rng.random() < 0.5 else count - 1 - sitting
        own = rng.choice(np.delete(np.arange(count), enrolled), OWN)
        # Without forgeries, other writers of the same kind of writing stand in.
        others = [o for o in self.alike[c.writer[0], c.kind, c.flip] if o.writer != c.writer]
        others = others or [o for o in self.classes if o.writer != c.writer]
        fakes = c.forged if len(c.forged) else others[rng.integers(len(others))].genuine
        rows = c.genuine[np.resize(enrolled, ENROLLED)], c.genuine[own], rng.choice(fakes, FORGED)
        return np.concatenate(rows), (np.arange(ENROLLED) < len(enrolled)) / np.float32(
            len(enrolled)
        )
