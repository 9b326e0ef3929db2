"""Deviation, entropy and significance of any profile's features (sections 5 to 8 of the paper)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from statistics import median_high
from typing import NamedTuple

import numpy as np

from biokey.analysis.corpus import Corpus
from biokey.analysis.features.extraction import extract_all, usable
from biokey.analysis.features.guessing import guess_rates, hamming_curve
from biokey.analysis.features.results import Analysis, Measures, Summary, WriterEstimates
from biokey.analysis.features.trials import Enrolled, Splits, Tally, run_splits
from biokey.analysis.parallel import SERIAL, Runner
from biokey.arrays import Floats, Ints
from biokey.errors import InvalidArgument
from biokey.hashing.profile import Profile

_INITIAL_WRITERS = 10  # As in the paper's initial test.
_INITIAL_SPLITS = 210  # Every way to enroll six of ten. Several kinds share this number.


class _Result(NamedTuple):
    tally: Tally
    enrollments: list[Enrolled]
    initial: Tally | None
    min_entropy: Floats | None


class _Pool:
    """What a `Summary` is made from, gathered one writing at a time."""

    def __init__(self, features: int) -> None:
        self.tally = Tally.empty(features)
        self.estimates: list[WriterEstimates] = []
        self.guessed = np.zeros(features)
        self.scatter = np.zeros((features, features))

    def summary(self, coverage: float) -> Summary:
        observed = np.log2(np.maximum(len(self.estimates) / self.guessed, 1))
        modelled = [each.min_entropy for each in self.estimates if each.min_entropy is not None]
        spread = np.sqrt(self.scatter.diagonal())
        spread[spread < 1e-6] = np.inf  # A constant feature correlates with nothing.
        return Summary(
            writers=len({each.writer for each in self.estimates}),
            splits=self.tally.splits,
            deviation=self.tally.deviation / self.tally.splits,
            entropy=self.tally.entropy(),
            min_entropy=np.mean(modelled, axis=0) if modelled else observed,
            corpus_min_entropy=observed,
            tolerances=self.tally.tolerances(coverage),
            feature_correlation=np.clip(self.scatter / np.outer(spread, spread), -1, 1),
        )


def analyze(
    corpus: Corpus,
    profile: Profile,
    *,
    samples: int | None = None,
    splits: int | None = 100,
    seed: int = 0,
    coverage: float = 0.99,
    kinds: Sequence[str] | None = None,
    runner: Runner = SERIAL,
) -> Analysis:
    """Measure each feature of `profile`, for each kind of writing and over all of them.

    Each split enrolls `samples` samples: by default six, or one less than most writers have. There
    are `splits` seeded random ones a writer, and None takes every split of the first ten samples.
    The estimated tolerances hold the share `coverage` of the test samples, feature by feature.
    """
    if samples is None:
        usual = median_high([len(writing.genuine) for writing in corpus.writings] or [0])
        samples = max(min(6, usual - 1), profile.min_samples)
    if samples < profile.min_samples:
        raise InvalidArgument(f"{profile.name} enrolls at least {profile.min_samples} samples")
    if (splits is not None and not 1 <= splits <= 100_000) or seed < 0 or not 0 < coverage <= 1:
        raise InvalidArgument(
            "splits run from 1 to 100,000, the seed from 0, and coverage from above 0 to 1"
        )
    writings, left_out = usable(corpus, samples + 1, kinds)
    rows = extract_all(writings, profile, runner)
    names, plan = profile.features.names, Splits(samples, splits, seed)

    first = list(dict.fromkeys(writing.writer for writing in writings))[:_INITIAL_WRITERS]
    kind_count = len({writing.kind for writing in writings})
    small = Splits(samples, None if kind_count == 1 else -(-_INITIAL_SPLITS // kind_count), seed)
    tasks = [(n, rows[n], small if w.writer in first else None) for n, w in enumerate(writings)]
    results = enumerate(runner.map("splits", partial(_measure, profile, plan), tasks))

    overall, initial = _Pool(len(names)), Tally.empty(len(names))
    summaries, curves = {}, {}
    for kind, group in groupby(results, lambda result: writings[result[0]].kind):
        own, enrollments, means = _Pool(len(names)), [], []
        for n, result in group:
            tolerances = result.tally.tolerances(coverage)
            estimates = WriterEstimates(writings[n].writer, kind, tolerances, result.min_entropy)
            for pool in (own, overall):
                pool.tally.add(result.tally)
                pool.estimates.append(estimates)
            if result.initial:
                initial.add(result.initial)
            enrollments.append(result.enrollments)
            means.append(rows[n].mean(axis=0))
        # Pooling stays within a kind, since an attacker may know what was written.
        guessed = guess_rates(enrollments) * len(enrollments)
        centered = np.array(means) - np.mean(means, axis=0)
        for pool in (own, overall):
            pool.guessed += guessed
            pool.scatter += centered.T @ centered
        summaries[kind], curves[kind] = own.summary(coverage), hamming_curve(enrollments)
    return Analysis(
        corpus=corpus.name,
        profile=profile.name,
        trained_on_corpus=corpus.name in profile.trained_on,
        names=names,
        splits=plan,
        coverage=coverage,
        overall=overall.summary(coverage),
        initial=Measures(
            len(first), initial.splits, initial.deviation / initial.splits, initial.entropy()
        ),
        kinds=summaries,
        curves=curves,
        writers=overall.estimates,
        left_out=left_out,
    )


def _measure(profile: Profile, plan: Splits, task: tuple[int, Ints, Splits | None]) -> _Result:
    number, rows, small = task
    tally, enrollments = run_splits(profile, plan, number, rows)
    initial = run_splits(profile, small, number, rows)[0] if small else None
    modelled = None
    if profile.population is not None:
        modelled = profile.population.min_entropy(profile.intervals.fit(rows[: plan.enrolled])[0])
    return _Result(tally, enrollments, initial, modelled)
