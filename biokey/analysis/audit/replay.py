"""Attacks that feed ink to the decoder. Each gives log2 of its guesses, or None if it fails."""

from __future__ import annotations

from collections.abc import Sequence
from math import log2

import numpy as np

from biokey.analysis.audit.target import Target
from biokey.analysis.audit.variations import varied
from biokey.arrays import Floats, Ints
from biokey.errors import InvalidInk
from biokey.ink.model import Ink

DECODED = 40  # Of a replay's inks. The rest have more wrong components than any of these.
RESTARTS = 2
STEPS = 200  # From each start.


def offset_score(target: Target, features: Ints) -> Floats:
    """For each row, how near the middles of the intervals it falls. It needs no Argon2id."""
    matrix = target.matrix
    phases = (features - matrix.centers(matrix.hash(features))) / matrix.lengths
    score: Floats = np.cos(2 * np.pi * phases).mean(axis=1)
    return score


def replay(target: Target, features: Ints) -> float | None:
    """Try every ink, best score first. Each earlier ink is charged one guess, not its whole list."""
    ordered = features[np.argsort(-offset_score(target, features))]
    wrong = (target.matrix.hash(ordered) != target.truth).sum(axis=1)
    for index in sorted(np.argsort(wrong, kind="stable")[:DECODED]):
        if place := target.place(target.candidates(ordered[index])):
            return log2(index + place)
    return None


def climb(target: Target, starts: Sequence[Ink], rng: np.random.Generator) -> float | None:
    """Deform ink, and keep each change that brings it nearer to some vector with the parity.

    Scoring is free, so only the candidates of the inks that are kept count as guesses.
    """

    def judge(ink: Ink) -> tuple[float, list[Ints]]:
        features = target.profile.features.extract(ink)
        found = target.candidates(features)
        nearest = found[0] if found else target.matrix.hash(features)
        return target.matrix.misfit(features, nearest) + (not found), found

    guessed: set[bytes] = set()
    for start in sorted(starts, key=lambda ink: judge(ink)[0])[:RESTARTS]:
        best, least = start, np.inf
        for step in range(STEPS):
            try:
                ink = varied(best, rng, rng.uniform(0.1, 0.7)) if step else start
                misfit, found = judge(ink)
            except InvalidInk:  # Deformed past a limit.
                continue
            if misfit < least:
                best, least = ink, misfit
                place = target.place(found)
                guessed.update(vector.tobytes() for vector in found[:place])
                if place:
                    return log2(len(guessed))
    return None
