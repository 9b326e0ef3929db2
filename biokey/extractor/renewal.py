"""Enrolling a writing again without leaking it.

Two grids of different widths over one writing act as a vernier, and fresh parity leaks again. On
the same grid nothing new is stored. On a shifted grid of the same width, the new parity follows
from the old one and the shift, so little is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from biokey.arrays import Ints
from biokey.errors import InvalidArgument
from biokey.extractor.helper import Helper
from biokey.extractor.reproduction import matrix_of
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.profile import Profile

# Unrelated writing sits anywhere in a grid's intervals. The same writing sits near their centers,
# and this many standard deviations tell the two apart (3 in 100,000 by chance).
SAME_WRITING = 4.0
# Samples this near the old centers, in interval lengths, will unlock about as well as on new ones.
GRID_FITS = 0.2
# The most that the audit's attacker gained from two grids of one width.
SHIFT_LOSS = 5.0


class Fit(NamedTuple):
    matrix: IntervalMatrix
    vector: Ints
    loss: float  # Bits lost to an attacker who also holds the earlier helper data.


def fit(profile: Profile, features: Ints, earlier: Sequence[Helper], *, strict: bool) -> Fit:
    """The grid for these samples: an earlier one, an earlier width, or a new one."""
    mean = features.mean(axis=0).round().astype(np.int64)
    related = [
        (matrix, writing.parity, helper.shared_parity)
        for helper in earlier
        if helper.profile_digest == profile.digest and profile.population
        for writing in helper.writings
        if len(writing.lengths) == len(mean)
        and len(writing.parity) == profile.code.parity_size(len(mean))
        and _centered(matrix := matrix_of(writing), mean) > SAME_WRITING
    ]
    if not related:
        return Fit(*profile.intervals.fit(features, strict=strict), 0.0)
    if strict and related[0][0].lengths[0] % 2:
        raise InvalidArgument(
            "this writing was enrolled without strict, and a narrower grid beside the old one "
            "would leak it: enroll another writing strictly"
        )
    loss = 8.0 * sum(map(len, {shared for _, _, shared in related}))
    for matrix, parity, _ in related:
        vector = next(profile.code.decode(matrix, mean, parity), None)
        if vector is not None and matrix.misfit(features, vector) <= GRID_FITS:
            return Fit(matrix, vector, loss + SHIFT_LOSS * _several_grids(related))
    matrix = IntervalMatrix.around(mean, related[0][0].lengths)
    return Fit(matrix, matrix.hash(mean), loss + SHIFT_LOSS)


def _centered(matrix: IntervalMatrix, features: Ints) -> float:
    return float(matrix.centrality(features) * np.sqrt(2 * len(features)))


def _several_grids(related: Sequence[tuple[IntervalMatrix, bytes, bytes]]) -> bool:
    return len({matrix.offsets.tobytes() for matrix, _, _ in related}) > 1
