"""Ordered-statistics decoding of a binary linear code (Fossorier and Lin, 1995)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from biokey.arrays import Floats, Ints

LIST_SIZE = 8


def likeliest_flips(checks: NDArray[np.uint8], failed: Ints, costs: Floats) -> Iterator[Ints]:
    """Sets of bits whose flipping mends the `failed` checks, the cheapest found first."""
    order = np.argsort(costs, kind="stable")
    solved, pivots = _eliminate(np.column_stack([checks[:, order], failed]).astype(np.uint8))
    free = np.delete(np.arange(len(order)), pivots)
    costs = costs[order]
    signs = 1 - 2.0 * np.vstack([np.zeros(len(pivots)), solved[:, free].T])
    own = np.concatenate([[0], costs[free]])
    weights = costs[pivots] * (1 - 2.0 * solved[:, -1]) / 2
    total = own[:, None] + own - (signs * weights) @ signs.T
    total[np.tril_indices(len(own))[0][1:], np.tril_indices(len(own))[1][1:]] = np.inf
    best = np.argpartition(total.ravel(), LIST_SIZE)[:LIST_SIZE]
    for index in best[np.argsort(total.ravel()[best])]:
        chosen = [free[i - 1] for i in divmod(index, len(own)) if i]
        flips = np.zeros(len(order), np.int64)
        flips[order[chosen]] = 1
        flips[order[pivots]] = solved[:, [*chosen, -1]].sum(axis=1) & 1
        yield flips


def _eliminate(matrix: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], list[int]]:
    """Reduced row echelon form over GF(2), for a matrix of full rank, and each row's pivot."""
    packed = np.packbits(matrix, axis=1, bitorder="little")
    rows = [int.from_bytes(row.tobytes(), "little") for row in packed]
    pivots = []
    for i in range(len(rows)):
        row = rows[i]
        lowest = row & -row
        rows = [other ^ row if other & lowest else other for other in rows]
        rows[i] = row
        pivots.append(lowest.bit_length() - 1)
    data = b"".join(row.to_bytes(packed.shape[1], "little") for row in rows)
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    return bits.reshape(len(rows), -1)[:, : matrix.shape[1]], pivots
