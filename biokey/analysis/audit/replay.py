"""Attacks that feed ink to the decoder. Each gives log2 of its guesses, or None if it fails."""

from __future__ import annotations

from collections.abc import Sequence
from math import log2

import numpy as np

from biokey.analysis.audit.target import Target
from biokey.analysis.evaluate.protocol import extract
from biokey.analysis.variations import varied
from biokey.arrays import Ints
from biokey.errors import InvalidInk
from biokey.ink.model import Ink

DECODED = 40  # Of a replay's inks. The rest have more wrong components than any of these.
RESTARTS = 2
STEPS = 200  # From each start.


def replay(target: Target, features: Ints) -> float | None:
    """Try every ink, best score first. Each earlier ink is charged as only one guess."""
    ordered = features[np.argsort(-target.matrix.centrality(features))]
    wrong = (target.matrix.hash(ordered) != target.truth).sum(axis=1)
    for index in sorted(np.argsort(wrong, kind="stable")[:DECODED]):
        if place := target.place(target.candidates(ordered[index])):
            return log2(index + place)
    return None


def climb(target: Target, starts: Sequence[Ink], rng: np.random.Generator) -> float | None:
    """Deform ink, and keep each change that fits the offsets and the parity better.

    Scoring is free. The candidates of the inks that were kept are guessed first, then the rest.
    """

    def judge(ink: Ink) -> tuple[float, list[Ints]]:
        (features,) = extract(target.profile, [ink])
        found = target.candidates(features)
        by_parity = target.matrix.misfit(features, found[0]) if found else 1.0
        return by_parity - float(target.matrix.centrality(features)) / 2, found

    kept: list[Ints] = []
    dropped: list[Ints] = []
    for start in sorted(starts, key=lambda ink: judge(ink)[0])[:RESTARTS]:
        best, least = start, np.inf
        for step in range(STEPS):
            try:
                ink = varied(best, rng, rng.uniform(0.1, 0.7)) if step else start
                misfit, found = judge(ink)
            except InvalidInk:  # Deformed past a limit.
                continue
            if misfit >= least:
                dropped += found
                continue
            best, least = ink, misfit
            kept += found
            if target.place(found):
                return _cost(target, kept)
    return _cost(target, kept + dropped)


def _cost(target: Target, guesses: Sequence[Ints]) -> float | None:
    place = target.place({vector.tobytes(): vector for vector in guesses}.values())
    return log2(place) if place else None
