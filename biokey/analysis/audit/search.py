"""The guessing attack run for real: list the likeliest vectors that have the stored parity.

A beam search fixes one component after another. The parity is solved so that it dictates the
lowest bits of the last and least certain components, so every vector listed passes it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from biokey.analysis.audit.counting import Chain, Gaussian
from biokey.arrays import Ints

_BLOCK = 8  # Components between two copies of the whole beam: their values fill one 64-bit word.
_ROWS = 4096  # Rows converted to floats at once, to stay in the cache.
_REACH = 127  # Values are kept as 8-bit distances from the model's mean.
_FORKS = 32  # The most values tried for one component.


def search(model: Gaussian, checks: Ints, syndrome: Ints, truth: Ints, limit: int) -> Ints | None:
    """The guesses in order, up to and including `truth`, or None if `limit` do not reach it.

    Every guess v has `checks @ v % 2 == syndrome`. `truth` stands in for the confirmation tag: it
    never steers the search, and only cuts short work that can no longer change the outcome.
    """
    chain = Chain.surest_first(model)
    origin = np.rint(chain.mean).astype(np.int64)
    goal = truth[chain.order] - origin
    if np.abs(goal).max() > _REACH:
        return None
    ordered = checks[:, chain.order]
    rules = _solve(ordered, (syndrome + ordered @ origin) % 2)
    centered = chain._replace(mean=chain.mean - origin)
    for width in sorted({max(limit >> shift, min(limit, 256)) for shift in (12, 8, 4, 0)}):
        found = _beam(centered, rules, goal, width)
        # A beam that is barely wide enough has lost vectors that belong before the truth.
        if found is not None and (len(found) <= width // 16 or width == limit):
            return (found + origin)[:, np.argsort(chain.order)]
    return None


def _solve(checks: Ints, syndrome: Ints) -> dict[int, Ints]:
    """For each dictated component: the earlier ones, and last a constant, that sum to its bit."""
    rows = np.column_stack([checks, syndrome]).astype(np.int64)
    pivots: dict[int, int] = {}
    unused = np.ones(len(rows), bool)
    for column in reversed(range(checks.shape[1])):
        holders = np.flatnonzero(unused & (rows[:, column] == 1))
        if len(holders):
            rows[holders[1:]] ^= rows[holders[0]]
            pivots[column] = holders[0]
            unused[holders[0]] = False
    return {column: rows[row] for column, row in pivots.items()}


def _beam(chain: Chain, rules: dict[int, Ints], goal: Ints, width: int) -> NDArray[np.int8] | None:
    size = len(goal)
    # A component's expected value and its dictated bit are both linear in the earlier values.
    forms = np.zeros((size, 2, size), np.float32)
    forms[:, 0] = chain.weights
    for column, rule in rules.items():
        forms[column, 1, :column] = rule[:column]
    bases = (chain.mean - chain.weights @ chain.mean).tolist()
    ceiling = float(chain.costs(goal).sum()) * (1 + 1e-4) + 1e-4
    paths, cost, true_row = np.zeros((1, 0), np.int8), np.zeros(1, np.float32), 0
    for start in range(0, size, _BLOCK):
        block = range(start, min(start + _BLOCK, size))
        ahead = _apply(forms[block, :, :start].reshape(2 * len(block), start), paths)
        source, recent = np.arange(len(cost)), np.zeros((len(cost), _BLOCK), np.int8)
        for k, j in enumerate(block):
            within = _apply(forms[j, :, start : block.stop], recent[:, : len(block)])
            center = bases[j] + ahead[2 * k].take(source) + within[0]
            if j in rules:
                total = ahead[2 * k + 1].take(source) + within[1]
                bit = ((total.astype(np.int32) + int(rules[j][-1])) & 1).astype(np.float32)
                nearest, step = 2 * np.rint((center - bit) / 2) + bit, 2
            else:
                nearest, step = np.rint(center), 1
            parents, values, cost = _fork(
                cost, center, nearest, step, float(chain.spreads[j]), width, ceiling
            )
            alive = np.flatnonzero((parents == true_row) & (values == goal[j]))
            if not len(alive):
                return None
            true_row, source, recent = alive[0], source.take(parents), recent.take(parents, axis=0)
            recent[:, k] = values
        paths = np.hstack([paths.take(source, axis=0), recent[:, : len(block)]])
    before = np.flatnonzero(cost < cost[true_row])
    return paths[[*before[cost[before].argsort()], true_row]]


def _apply(forms: NDArray[np.float32], paths: NDArray[np.int8]) -> NDArray[np.float32]:
    chunks = range(0, len(paths), _ROWS)
    return np.hstack([forms @ paths[at : at + _ROWS].astype(np.float32).T for at in chunks])


def _fork(
    cost: NDArray[Any],
    center: NDArray[Any],
    nearest: NDArray[Any],
    step: int,
    spread: float,
    width: int,
    ceiling: float,
) -> tuple[Ints, NDArray[Any], NDArray[Any]]:
    """The `width` cheapest ways to extend the paths: each one's parent, new value and cost."""
    parents = np.arange(len(cost))
    toward = np.copysign(np.float32(step), center - nearest)
    found: list[tuple[NDArray[Any], ...]] = []
    for turn in range(_FORKS):  # Outward from the center, on alternate sides.
        values = nearest + toward * ((turn + 1) // 2 * (1 if turn % 2 else -1))
        costs = cost + ((values - center) / spread) ** 2
        kept = np.flatnonzero((costs <= ceiling) & (np.abs(values) <= _REACH))
        if len(kept) < len(costs):
            parents, values, costs, cost, center, nearest, toward = (
                each.take(kept) for each in (parents, values, costs, cost, center, nearest, toward)
            )
        found.append((parents, values, costs))
        if not len(kept):
            break
        so_far = np.concatenate([entry[2] for entry in found])
        if len(so_far) >= width:
            ceiling = float(np.partition(so_far, width - 1)[width - 1])
    parents, values, costs = (np.concatenate(column) for column in zip(*found, strict=True))
    kept = np.flatnonzero(costs <= ceiling)[:width]
    return parents.take(kept), values.take(kept), costs.take(kept)
