"""The samples that enrollment refuses: common shapes, repeated, or unlike one another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from biokey.arrays import Floats, Ints
from biokey.errors import OddSample, WeakEnrollment
from biokey.hashing.complexity import complexity_of
from biokey.hashing.learned import UNIT
from biokey.ink.model import Ink

# A letter, a digit or a usual symbol has no more new pieces than this.
COMMON_PIECES = 7
# A looped letter such as g has a few more, but stands upright, as signatures seldom do.
UPRIGHT_ASPECT, UPRIGHT_PIECES = 0.8, 10
# Some signatures are a flourish of no more pieces. They claim nothing, but are no common shape
# either: those are compact, or regular as a zigzag is. A flourish has at least this width over its
# height, this many new pieces, and this share of new ones among its pieces.
FLOURISH_ASPECT, FLOURISH_PIECES, FLOURISH_NEW = 1.5, 5, 0.8

# Distances are root mean squares over the components, in units of a usual writer's spread.
COPY = 0.03  # No hand repeats itself this exactly.
ODD = 1.75  # An odd sample is this much farther from the rest than they are apart.
SCATTERED = 2.8  # Samples that are mostly this far apart are not of one writing.
SAME_WRITING = 0.8  # Two writings' means are this near, relative to their samples' distances.


def screen(
    samples: Mapping[str, Sequence[Ink]],
    features: Mapping[str, Ints],
    *,
    require: int,
    refuse: bool,
) -> set[str]:
    """The names of the writings that protect nothing: common shapes, and repeats of another."""
    # A lone writing has a default name, which its writer never chose.
    called = {name: name if len(samples) > 1 or require > 1 else "writing" for name in samples}
    common = [name for name, inks in samples.items() if is_common(inks)]
    if refuse and len(common) >= require:
        raise WeakEnrollment(
            f"the {called[common[-1]]} is a common shape, as simple as a dot, a line, a circle, "
            "a letter or a star: write a signature, a long word or a drawing of many parts",
            common[-1],
        )
    scaled = {name: rows / UNIT for name, rows in features.items()}
    repeats = set()
    for first, second in combinations(scaled, 2):
        spread = max(np.median(_apart(scaled[name])) for name in (first, second))
        if _distance(scaled[first].mean(0), scaled[second].mean(0)) < SAME_WRITING * spread:
            if refuse:
                raise WeakEnrollment(f"the {first} and the {second} are the same writing", second)
            repeats.add(second)
    if refuse:
        for name, rows in scaled.items():
            _check_agreement(name, called[name], rows)
    return {*common, *repeats}


def is_common(inks: Sequence[Ink]) -> bool:
    """Whether a writing is as simple as a letter, a digit or a usual symbol."""
    new, drawn, aspect = complexity_of(inks)
    if aspect < UPRIGHT_ASPECT:
        return new <= UPRIGHT_PIECES
    flourish = aspect >= FLOURISH_ASPECT and new >= max(FLOURISH_PIECES, FLOURISH_NEW * drawn)
    return new <= COMMON_PIECES and not flourish


def _check_agreement(name: str, called: str, rows: Floats) -> None:
    apart = _apart(rows)
    if apart.min() < COPY:
        first, second = list(combinations(range(len(rows)), 2))[int(apart.argmin())]
        raise OddSample(
            f"samples {first + 1} and {second + 1} of the {called} are the same sample, repeated: "
            "write each one anew",
            second,
            name,
        )
    far = np.sort(_distance(rows[:, None], rows[None]), axis=1)[:, 1:]
    odd = int(np.median(far, axis=1).argmax())
    usual = np.median(_apart(np.delete(rows, odd, axis=0)))
    if usual > SCATTERED:
        raise WeakEnrollment(
            f"the samples of the {called} are too unlike each other: "
            "write the same thing each time",
            name,
        )
    if np.median(far[odd]) > usual + ODD:
        raise OddSample(
            f"sample {odd + 1} of the {called} is unlike the others: write it again", odd, name
        )


def _apart(rows: Floats) -> Floats:
    """The distance between each pair of samples."""
    first, second = np.triu_indices(len(rows), 1)
    return _distance(rows[first], rows[second])


def _distance(a: Floats, b: Floats) -> Floats:
    distance: Floats = np.sqrt(np.mean((a - b) ** 2, axis=-1))
    return distance
