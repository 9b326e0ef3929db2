"""Telling writing from hover, a palm or a second finger, whatever the ink's place and size."""

import numpy as np
from numpy.typing import NDArray

from biokey.arrays import Floats, Ints
from biokey.errors import InvalidInk
from biokey.ink.timing import JITTER

Flags = NDArray[np.bool_]

_RESTING = 0.1  # A contact rests if it spans at most this share of the largest stroke.
_LEAP = 0.25  # A share of the whole ink's size that no pen crosses and recrosses in JITTER ms.
_LEAST_RETURNS = 3


def long_runs(flags: Flags) -> Flags:
    """Those of the set flags that stand in a run of three or more."""
    padded = np.concatenate([[False] * 2, flags, [False] * 2])
    middle: Flags = padded[:-2] & padded[1:-1] & padded[2:]
    return middle[:-2] | middle[1:-1] | middle[2:]


def without_hover(points: Floats, starts: Ints, pressure: Floats) -> tuple[Floats, Ints]:
    """Cut strokes where the pressure is gone.

    Pens report none for a point or two as they land, or for a whole light stroke: those stay.
    """
    lifted = pressure <= 0
    if not long_runs(lifted).any():
        return points, starts
    begins = np.zeros(len(points), bool)
    begins[starts] = True
    pressed = np.logical_or.reduceat(~lifted, starts)[np.cumsum(begins) - 1]
    # A gap before each stroke keeps runs from reaching across strokes.
    rows = np.arange(len(points)) + np.cumsum(begins)
    spaced = np.zeros(rows[-1] + 1, bool)
    spaced[rows] = lifted & pressed
    hovering = long_runs(spaced)[rows]
    begins[1:] |= hovering[:-1]
    return points[~hovering], np.flatnonzero(begins[~hovering])


def in_order(t: Floats, starts: Ints) -> bool:
    """Whether every stroke begins after those before it have ended."""
    return bool((np.maximum.accumulate(t)[starts[1:] - 1] - t[starts[1:]] <= JITTER).all())


def untangle(points: Floats, starts: Ints) -> tuple[Floats, Ints]:
    """Sort strokes by time, and drop the contacts that rested while another one wrote."""
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    sizes = (high - low)[:, :2].max(axis=1)
    begins, ends = points[starts, 2], high[:, 2]
    order = np.argsort(begins, kind="stable")
    resting = sizes <= _RESTING * sizes.max()
    moving = order[~resting[order]]
    # For each stroke: the latest end among the moving strokes that begin before it ends.
    reach = np.append(-np.inf, np.maximum.accumulate(ends[moving]))
    overlaps = reach[np.searchsorted(begins[moving], ends - JITTER)] > begins + JITTER
    kept = order[~(resting & overlaps)[order]]
    lengths = np.diff(starts, append=len(points))[kept]
    new_starts = np.cumsum(lengths) - lengths
    points = points[np.arange(lengths.sum()) + np.repeat(starts[kept] - new_starts, lengths)]
    if not in_order(points[:, 2], new_starts):
        raise InvalidInk(
            "two strokes overlap in time: a palm or second finger moved on the surface, "
            "or the file holds more than one sample"
        )
    return points, new_starts


def check_single_contact(points: Floats, starts: Ints) -> None:
    """Refuse a stroke that flits between two places, as when two contacts share one stream."""
    x, y, t = points.T[:3]
    size = max(x.max() - x.min(), y.max() - y.min())
    steps = np.maximum(abs(x[1:] - x[:-1]), abs(y[1:] - y[:-1]))
    steps[starts[1:] - 1] = 0
    leaps = np.flatnonzero(steps > _LEAP * size)
    if len(leaps) < 2 * _LEAST_RETURNS:
        return
    out, back = leaps[:-1], leaps[1:] + 1
    missed = np.maximum(abs(x[back] - x[out]), abs(y[back] - y[out]))
    returns = int(((missed < _LEAP * steps[out]) & (t[back] - t[out] <= JITTER)).sum())
    if returns >= max(_LEAST_RETURNS, len(leaps) / 3):
        raise InvalidInk(
            "a stroke jumps back and forth between two places: "
            "a palm or second finger touched the surface"
        )
