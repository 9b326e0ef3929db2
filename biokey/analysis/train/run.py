"""The steps of training, in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from biokey.analysis.corpus import Corpus
from biokey.analysis.parallel import SERIAL, Runner
from biokey.analysis.train import examples
from biokey.analysis.train.discriminant import discriminants
from biokey.analysis.train.examples import Class, Rows, importance
from biokey.analysis.train.mixture import fit_population
from biokey.analysis.train.network import fit_network
from biokey.arrays import Floats
from biokey.errors import InvalidArgument, InvalidCorpus
from biokey.extractor.body import MAX_NAME
from biokey.extractor.primitives import is_name
from biokey.hashing.biokey1.features import Biokey1Features
from biokey.hashing.learned import UNIT, CenteredIntervals, Layer, Projection
from biokey.hashing.population import Population
from biokey.hashing.profile import Profile
from biokey.hashing.soft_code import SoftCode

DISCRIMINANTS = 288
COMPONENTS = 160
INTERVALS = CenteredIntervals(scale=5.95, power=0.25, strict=0.9)
SYMBOLS, SPARE = 5, 1
POOR_SAMPLE = 1.72  # The variance of a sample that is hard to decode, in a usual writer's.
MIN_SAMPLES = 4
MIN_WRITERS = 4
HELD_OUT = 4  # One writer in this many is left out of a trial fit, to measure overfitting.


def train(
    corpora: Sequence[Corpus], *, seed: int = 0, name: str = "custom", runner: Runner = SERIAL
) -> Profile:
    """A profile fitted to these corpora. The same corpora, in order, and seed give the same one."""
    if not is_name(name, MAX_NAME):
        raise InvalidArgument("a profile's name is 1 to 64 bytes of plain text")
    if seed < 0:
        raise InvalidArgument("the seed is 0 or more")
    for corpus in corpora:
        for writing in corpus.writings:
            if len(writing.genuine) < MIN_SAMPLES:
                raise InvalidCorpus(
                    f"{corpus.name} has {len(writing.genuine)} genuine samples of "
                    f"{writing.writer}/{writing.kind}, and training needs {MIN_SAMPLES} of each"
                )
    if sum(len(corpus.writers) for corpus in corpora) < MIN_WRITERS:
        raise InvalidCorpus(f"training needs at least {MIN_WRITERS} writers, and dozens to be good")
    classes = examples.classes(corpora, seed, runner)
    splices = examples.splices(corpora, seed, runner)
    projection = calibrated(classes, splices, seed, runner)
    population = fit_population(*_crowd(projection, classes, splices), np.random.default_rng(seed))
    names = tuple(corpus.name for corpus in corpora)
    code = SoftCode(SYMBOLS, SPARE, _shrink(population))
    return Profile(name, projection, INTERVALS, code, MIN_SAMPLES, population, names)


def _shrink(population: Population) -> int:
    """The share of a poor sample's power that is not noise, in 64ths: the least-squares factor."""
    squares = population.means**2 + (population.factors**2).sum(axis=2)
    power = float(population.shares @ squares.mean(axis=1)) / UNIT**2
    return max(32, round(64 * (1 - POOR_SAMPLE / power)))


def calibrated(classes: Sequence[Class], splices: Rows, seed: int, runner: Runner) -> Projection:
    """A projection under which the samples of a writer it has not seen vary by about 1."""
    writers = list(
        dict.fromkeys(c.writer for c in sorted(classes, key=lambda c: not len(c.forged)))
    )
    held = set(writers[::HELD_OUT])
    sets = classes, [c for c in classes if c.writer not in held]
    full, trial = runner.map("fitting", partial(fit_projection, splices=splices, seed=seed), sets)
    unseen = [c for c in classes if c.writer in held]
    overfit = _spread(trial, unseen) / _spread(full, unseen)
    return replace(full, gain=float(np.float32(1 / (_spread(full, classes) * overfit))))


def fit_projection(classes: Sequence[Class], splices: Rows, seed: int) -> Projection:
    rng = np.random.default_rng(seed)
    center, directions = discriminants(classes, splices, DISCRIMINANTS)
    directions /= _spread_of([c.genuine @ directions[:, :COMPONENTS] for c in classes], classes)
    narrow = directions.astype(np.float32)
    offset = (center @ directions).astype(np.float32)
    reduced = [
        c._replace(genuine=c.genuine @ narrow - offset, forged=c.forged @ narrow - offset)
        for c in classes
    ]
    first, first_bias, second, second_bias = fit_network(reduced, COMPONENTS, INTERVALS.power, rng)

    # A random rotation gives every component the same noise, which suits intervals of one width.
    turn = np.eye(DISCRIMINANTS)
    rotation = np.linalg.qr(rng.normal(size=(COMPONENTS, COMPONENTS)))[0]
    turn[:COMPONENTS, :COMPONENTS] = rotation
    linear = Layer.rounded(directions @ turn, np.zeros(DISCRIMINANTS))
    return Biokey1Features(
        replace(linear, biases=-linear(center).astype(np.float32)),
        Layer.rounded(turn.T @ first, first_bias.astype(np.float64)),
        Layer.rounded(second @ rotation, second_bias @ rotation),
        1.0,
    )


def _spread(projection: Projection, classes: Sequence[Class]) -> float:
    real = [c for c in classes if not c.flip]
    return _spread_of([projection.project(c.genuine.astype(np.float64)) for c in real], real)


def _spread_of(points: Sequence[Floats], classes: Sequence[Class]) -> float:
    """The geometric mean of the classes' standard deviations, by their importance."""
    variances = [rows.var(axis=0, ddof=1).mean() + 1e-12 for rows in points]
    return float(np.exp(importance(classes, 1e-6, 1e6) @ np.log(variances) / 2))


def _crowd(
    projection: Projection, classes: Sequence[Class], splices: Rows
) -> tuple[Floats, Floats]:
    """Points that stand for everyone's writing, and a weight for each."""
    parts = [c.genuine[:: 4 if c.flip else 1] for c in classes if c.flip < 8] + [splices]
    shares = [*importance([c for c in classes if c.flip < 8], 0.35, 3.0), 2.0]
    weights = [np.full(len(p), share / len(p)) for p, share in zip(parts, shares, strict=True)]
    points = [projection.project(part.astype(np.float64)) for part in parts]
    return np.concatenate(points), np.concatenate(weights)
