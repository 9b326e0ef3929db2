"""One enrollment, and every sample tried against it through the real decoder and tag."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from biokey.analysis.conditions import CONDITIONS, PRESSURE_CONDITIONS
from biokey.analysis.corpus import Writing
from biokey.analysis.evaluate.protocol import Measured, Protocol
from biokey.arrays import Ints
from biokey.errors import InvalidInk, NoMatch, OddSample, WeakEnrollment
from biokey.extractor.learning import learn_from
from biokey.extractor.opened import Enrollment, Match
from biokey.extractor.reproduction import match, search
from biokey.hashing.profile import Profile
from biokey.ink.model import Ink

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
    channels: tuple[str, ...]
    tallies: dict[str, tuple[int, int]] = field(default_factory=dict)  # Successes and trials.
    distances: dict[str, Ints] = field(default_factory=dict)  # Counts in `DISTANCES`.
    bits: float | None = None
    wrong_keys: int = 0

    def add(self, name: str, results: Iterable[bool]) -> None:
        listed = list(results)
        count, trials = self.tallies.get(name, (0, 0))
        self.tallies[name] = count + sum(listed), trials + len(listed)


def run_trial(profile: Profile, protocol: Protocol, conditions: bool, trial: Trial) -> Outcome:
    """The owner's tries in order, with everyone else's spread evenly before, among and after."""
    outcome = Outcome(trial.writer, trial.kinds, profile.channels)
    try:
        slot = _Slot(protocol.enroll(trial.writings, profile)[0], outcome)
    except WeakEnrollment as refusal:
        outcome.add("refused", [True])
        outcome.add("refused_for_one_sample", [isinstance(refusal, OddSample)])
        return outcome
    outcome.add("refused", [False])
    outcome.add("refused_for_one_sample", [False])
    outcome.bits = slot.current.strength.handwriting_bits

    changes = CONDITIONS | PRESSURE_CONDITIONS if profile.channels else CONDITIONS
    tried = [protocol.split(writing)[1] for writing in trial.writings]
    owner = []
    for turn, numbers in enumerate(zip(*tried, strict=False)):
        _attack(slot, trial, turn, turns=1 + min(map(len, tried)))
        inks = [writing.genuine[n] for writing, n in zip(trial.writings, numbers, strict=True)]
        for name, change in changes.items() if conditions else ():
            outcome.add(name, [bool(slot.unlock(inks, turn, change))])
        features = [each.genuine[n] for each, n in zip(trial.measured, numbers, strict=True)]
        slot.note_distance("one_try", features)
        found = slot.unlock(inks, turn)
        owner.append(bool(found))
        if found and protocol.learn:
            slot.learn(found)
    _attack(slot, trial, len(owner), turns=1 + len(owner))

    outcome.add("one_try", owner)
    outcome.add("three_tries", (any(owner[n : n + 3]) for n in range(0, len(owner) - 2, 3)))
    first = trial.writings[0]
    if first.later is not None and not protocol.spills(first):
        for n, result in zip(tried[0], owner, strict=False):
            outcome.add("later_sitting" if n >= first.later else "first_sitting", [result])
    return outcome


class _Slot:
    """An enrollment as it stands after the owner's tries so far."""

    def __init__(self, enrollment: Enrollment, outcome: Outcome) -> None:
        self.current, self.outcome = enrollment.match, outcome
        self._expected = enrollment.keys.symmetric("evaluation")

    def unlock(
        self, inks: Sequence[Ink], number: int, change: Callable[[Ink], Ink] = lambda ink: ink
    ) -> Match | None:
        """The owner's try, by the call that a program makes."""
        now = self.current
        try:
            given = {now.helper.writings[i].name: change(inks[i]) for i in self._asked(number)}
            found = match(now.data, given, device_secret=now.device_secret, profile=now.profile)
        except (NoMatch, InvalidInk):  # Thinning can leave a single point, and a pen no pressure.
            return None
        return found if self._is_right(found.key) else None

    def learn(self, found: Match) -> None:
        self.current = learn_from(found).match

    def opens(self, sample: Sequence[Ints], number: int) -> bool:
        """Someone else's try, from features that were extracted once for all enrollments."""
        features = {i: sample[i] for i in self._asked(number)}
        try:
            key, _ = search(self.current.helper, self.current.profile, features)
        except NoMatch:
            return False
        return self._is_right(key)

    def note_distance(self, name: str, sample: Sequence[Ints]) -> None:
        parts = zip(sample, self.current.notes.hands, self.current.helper.writings, strict=True)
        squares = [np.mean(((row - hand.center) / w.lengths) ** 2) for row, hand, w in parts]
        counts = self.outcome.distances.setdefault(name, np.zeros(len(DISTANCES), np.int64))
        counts[np.searchsorted(DISTANCES, np.sqrt(np.mean(squares)))] += 1

    def _asked(self, number: int) -> Sequence[int]:
        """With k of n, an unlock asks for k writings. Successive tries take the subsets in turn."""
        subsets = self.current.helper.subsets
        return subsets[number % len(subsets)]

    def _is_right(self, key: bytes) -> bool:
        right = replace(self.current, key=key).keys.symmetric("evaluation") == self._expected
        self.outcome.wrong_keys += not right
        return right


def _attack(slot: _Slot, trial: Trial, turn: int, turns: int) -> None:
    """This turn's share of the forgeries and of the other writers' samples."""

    def attempt(name: str, features: Sequence[Ints]) -> list[bool]:
        samples, results = list(zip(*features, strict=False)), []
        for number, sample in enumerate(samples):
            if (2 * number + 1) * turns // (2 * len(samples)) == turn:
                slot.note_distance(name, sample)
                results.append(slot.opens(sample, number))
        slot.outcome.add(name, results)
        return results

    attempt("skilled_forgers", [measured.forgeries for measured in trial.measured])
    for impostor in trial.impostors:
        results = attempt("other_writers", impostor.features)
        if not impostor.trained:
            slot.outcome.add("other_writers_not_trained_on", results)
