"""Observed rates, with their counts and confidence intervals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import sqrt
from typing import TypedDict

import numpy as np

from biokey.arrays import Ints

_Z = 1.959964  # 95%, two-sided.
_RESAMPLES = 1000
RATE_HEADER = ("rate", "count", "95% interval")


class Rate(TypedDict):
    """`count` of `of` trials. `rate` and its 95% `interval` are None when there was no trial."""

    count: int
    of: int
    rate: float | None
    interval: list[float] | None


def rate(tallies: Iterable[tuple[str, int, int]]) -> Rate:
    """Pool tallies of (writer, count, trials).

    One writer's trials succeed or fail together, so Wilson's interval alone would be too narrow.
    A bootstrap over writers allows for that, but collapses at a count of 0. This spans both.
    """
    by_writer: dict[str, Ints] = {}
    for writer, *tally in tallies:
        by_writer[writer] = np.add(by_writer.get(writer, 0), tally)
    table = np.array([row for row in by_writer.values() if row[1]], np.int64).reshape(-1, 2)
    count, trials = map(int, table.sum(axis=0))
    if not trials:
        return Rate(count=0, of=0, rate=None, interval=None)
    sums = np.random.default_rng(0).choice(table, (_RESAMPLES, len(table))).sum(axis=1)
    ends = [*wilson(count, trials), *np.percentile(sums[:, 0] / sums[:, 1], [2.5, 97.5]).tolist()]
    return Rate(count=count, of=trials, rate=count / trials, interval=[min(ends), max(ends)])


def rate_of_outcomes(outcomes: Iterable[tuple[str, bool]]) -> Rate:
    """Pool single trials, each as its writer and whether it succeeded."""
    return rate((writer, int(succeeded), 1) for writer, succeeded in outcomes)


def wilson(count: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% score interval for independent trials."""
    middle, scale = count + _Z**2 / 2, trials + _Z**2
    half = _Z * sqrt(count * (trials - count) / trials + _Z**2 / 4)
    return max(0.0, (middle - half) / scale), min(1.0, (middle + half) / scale)


def percent(share: float) -> str:
    return f"{100 * share:.1f}%" if share >= 0.01 else f"{100 * share:.2g}%"


def rate_cells(observed: Rate) -> list[str]:
    """The rate, the counts and the interval, as table cells."""
    if observed["rate"] is None or observed["interval"] is None:
        return ["-", "0 of 0", "-"]
    return [
        percent(observed["rate"]),
        f"{observed['count']:,} of {observed['of']:,}",
        " to ".join(map(percent, observed["interval"])),
    ]


def rate_cell(observed: Rate) -> str:
    """The rate and its counts, in one cell."""
    return f"{rate_cells(observed)[0]} ({observed['count']}/{observed['of']})"


class Spread(TypedDict):
    """Percentiles of a figure in bits over `of` enrollments."""

    of: int
    min: float
    p5: float
    p10: float
    median: float
    p90: float
    max: float


def spread(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    rounded = np.percentile(values, [0, 5, 10, 50, 90, 100]).round(1)
    least, p5, p10, median, p90, most = (rounded + 0.0).tolist()  # Adding 0 turns -0.0 into 0.0.
    return Spread(of=len(values), min=least, p5=p5, p10=p10, median=median, p90=p90, max=most)
