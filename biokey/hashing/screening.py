"""The samples that enrollment refuses: trivial, repeated, or unlike one another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from biokey.arrays import Floats, Ints
from biokey.errors import OddSample, WeakEnrollment
from biokey.hashing.learned import UNIT
from biokey.hashing.triviality import trivial_shape
from biokey.ink.model import Ink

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
    common = {name: shape for name, inks in samples.items() if (shape := common_shape(inks))}
    if refuse and len(common) >= require:
        name, shape = list(common.items())[-1]
        raise WeakEnrollment(
            f"the {called[name]} is {shape}, which anyone would try first: "
            "write a signature, a long word or a drawing of many parts",
            name,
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
    return common.keys() | repeats


def common_shape(inks: Sequence[Ink]) -> str | None:
    """What these samples of one writing are, in words, if it is too simple to protect anything."""
    shapes = [shape for ink in inks if (shape := trivial_shape(ink))]
    return (
        f"little more than {max(shapes, key=shapes.count)}"
        if 2 * len(shapes) >= len(inks)
        else None
    )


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
