"""One enrollment, and every sample tried against it through the real decoder and tag."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from biokey.analysis.conditions import CONDITIONS
from biokey.analysis.corpus import Writing
from biokey.analysis.evaluate.protocol import Measured, Protocol, extract
from biokey.arrays import Ints
from biokey.errors import InvalidInk, NoMatch, OddSample, WeakEnrollment
from biokey.extractor.keys import Keys
from biokey.extractor.reproduction import search
from biokey.hashing.profile import Profile

# Bins for a sample's distance from the enrolled centers, so that no list of distances is kept.
DISTANCES = np.concatenate([[0], np.geomspace(0.02, 50, 600), [np.inf]])


class Impostor(NamedTuple):
    features: list[Ints]  # For each writing in the key, a row for each sample.
    trained: bool


class Trial(NamedTuple):
    writer: str
    kinds: str
    writings: list[Writing]
    measured: list[Measured]
    impostors: list[Impostor]


@dataclass
class Outcome:
    writer: str
    kinds: str
    tallies: dict[str, tuple[int, int]] = field(default_factory=dict)  # Successes and trials.
    distances: dict[str, Ints] = field(default_factory=dict)  # Counts in `DISTANCES`.
    bits: float | None = None
    wrong_keys: int = 0

    def add(self, name: str, results: Iterable[bool]) -> None:
        listed = list(results)
        count, trials = self.tallies.get(name, (0, 0))
        self.tallies[name] = count + sum(listed), trials + len(listed)


def run_trial(profile: Profile, protocol: Protocol, conditions: bool, trial: Trial) -> Outcome:
    outcome = Outcome(trial.writer, trial.kinds)
    try:
        enrollment, helper = protocol.enroll(trial.writings, profile)
    except WeakEnrollment as refusal:
        outcome.add("refused", [True])
        outcome.add("refused_for_one_sample", [isinstance(refusal, OddSample)])
        return outcome
    outcome.add("refused", [False])
    outcome.add("refused_for_one_sample", [False])
    outcome.bits = enrollment.strength.handwriting_bits
    expected, subsets = enrollment.keys.symmetric("evaluation"), helper.subsets

    def opens(sample: Sequence[Ints], number: int) -> bool:
        # With k of n, an unlock asks for k writings. Successive tries take the subsets in turn.
        try:
            key, _ = search(helper, profile, {i: sample[i] for i in subsets[number % len(subsets)]})
        except NoMatch:
            return False
        right = Keys(key, enrollment.strength).symmetric("evaluation") == expected
        outcome.wrong_keys += not right
        return right

    splits = [protocol.split(writing) for writing in trial.writings]
    pairs = list(zip(trial.measured, splits, strict=True))
    fits = [profile.intervals.fit(m.genuine[s[0]], strict=protocol.strict) for m, s in pairs]

    def attempt(name: str, features: Sequence[Ints]) -> list[bool]:
        samples = list(zip(*features, strict=False))
        results = [opens(sample, number) for number, sample in enumerate(samples)]
        outcome.add(name, results)
        squares = [
            np.mean(((rows[: len(samples)] - matrix.centers(vector)) / matrix.lengths) ** 2, axis=1)
            for rows, (matrix, vector) in zip(features, fits, strict=True)
        ]
        counts = np.histogram(np.sqrt(np.mean(squares, axis=0)), DISTANCES)[0]
        outcome.distances[name] = outcome.distances.get(name, 0) + counts
        return results

    owner = attempt("one_try", [m.genuine[tried] for m, (_, tried) in pairs])
    outcome.add("three_tries", (any(owner[n : n + 3]) for n in range(0, len(owner) - 2, 3)))
    if (later := trial.writings[0].later) is not None:
        for n, result in zip(splits[0][1], owner, strict=False):
            outcome.add("later_sitting" if n >= later else "first_sitting", [result])
    attempt("skilled_forgers", [measured.forgeries for measured in trial.measured])
    for impostor in trial.impostors:
        results = attempt("other_writers", impostor.features)
        if not impostor.trained:
            outcome.add("other_writers_not_trained_on", results)

    for name, change in CONDITIONS.items() if conditions else ():
        for number in range(len(owner)):
            inks = [w.genuine[s[1][number]] for w, s in zip(trial.writings, splits, strict=True)]
            try:
                result = opens(list(extract(profile, [change(ink) for ink in inks])), number)
            except InvalidInk:  # Thinning can leave a single point.
                result = False
            outcome.add(name, [result])
    return outcome
