"""What one kind of writing tells across writers: guessability, and the hash's error rates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from biokey.analysis.det import ErrorCurve
from biokey.analysis.distances import hamming
from biokey.analysis.features.trials import Enrolled
from biokey.arrays import Floats, Ints

_OTHERS = 100  # Writers set against each one. More would make the cost quadratic.


def guess_rates(writers: Sequence[Sequence[Enrolled]]) -> Floats:
    """For each feature, how often one guess from the interval matrix finds the hash component.

    The attacker knows the other writers' enrollments, and takes the best of three guesses: the
    commonest component; the commonest among those whose offset is, like the victim's, 0 or not,
    which exploits clamping at zero; and the interval of the victim's grid that holds most of them.
    """
    known = [enrollments[0] for enrollments in writers]
    centers = np.array([each.matrix.centers(each.vector) for each in known]).astype(np.int64)
    vectors = np.array([each.vector for each in known])
    clamped = np.array([each.matrix.offsets == 0 for each in known])
    hits = np.zeros((3, vectors.shape[1]))
    # The victim counts here. Left out, it would tip every near tie against its own component.
    usual = _commonest(np.array([each.vector for enrollments in writers for each in enrollments]))
    for writer, enrollments in enumerate(writers):
        others = _others(writer, len(writers))
        abstentions = 2**40 + others[:, None]  # Each differs, and sorts after any real vote.
        for each in enrollments:
            alike = clamped[others] == (each.matrix.offsets == 0)
            votes = (
                np.where(alike, vectors[others], abstentions),
                each.matrix.hash(centers[others]),
            )
            hits += (np.array([usual, *map(_commonest, votes)]) == each.vector) / len(enrollments)
    # No corpus can show that a guess succeeds for fewer than one of its writers.
    rates: Floats = np.clip(hits.max(axis=0), 1, len(writers)) / len(writers)
    return rates


def hamming_curve(writers: Sequence[Sequence[Enrolled]]) -> ErrorCurve:
    """Error rates by the number of differing components, before any error correction."""
    own = [hamming(each.matrix.hash(each.tests), each.vector) for w in writers for each in w]
    curve = ErrorCurve(np.concatenate(own))
    probes = np.array([enrollments[0].tests[0] for enrollments in writers])
    for writer, enrollments in enumerate(writers):
        others = probes[_others(writer, len(writers))]
        for each in enrollments:
            curve.add_impostors(hamming(each.matrix.hash(others), each.vector))
    return curve


def _others(writer: int, writers: int) -> Ints:
    return (writer + np.arange(1, min(writers, _OTHERS + 1))) % writers


def _commonest(votes: Ints) -> Ints:
    """The mode of each column, and the least of them in a tie."""
    ordered = np.sort(votes, axis=0)
    row = np.arange(len(ordered))[:, None]
    starts = np.diff(ordered, axis=0, prepend=ordered[:1]) != 0
    run = row - np.maximum.accumulate(row * starts, axis=0)
    return np.take_along_axis(ordered, run.argmax(axis=0, keepdims=True), axis=0).ravel()
