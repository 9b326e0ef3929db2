"""A sample as about 2,200 numbers that vary smoothly with the ink.

Most are square roots of joint histograms with soft bins: how much of the trace goes this way at
that speed, turns like this at that height, and so on. Released profiles depend on every constant.
"""

from __future__ import annotations

import numpy as np

from biokey.arrays import Floats
from biokey.hashing.trace import STEP_MS, TINY, Complexes, Trace, smoothed
from biokey.ink.model import Ink

SIZE = 2197
FLOOR = 1e-4  # Under each square root, which would otherwise magnify a nearly empty bin.
STEP_LAGS = (4, 10)
PROGRESS_LAGS = (0.025, 0.06, 0.13)
HOOK_MS = np.array([[40.0], [120.0]])


def describe(ink: Ink) -> Floats:
    position, movement, air, step_ms = Trace.of(ink)
    count = len(air)
    down = 1 - air + TINY
    mean_speed = np.abs(movement) @ down / down.sum() + TINY
    velocity = movement / mean_speed
    speed = np.abs(velocity) + 1e-6
    # Weighing a step by the root of its speed lies between weighing by time and by length.
    pace = np.sqrt(speed)
    inked, flown = pace * down / (pace @ down), pace * air / (pace @ down)
    both = (inked + 0.4 * flown) / (1 + 0.4 * flown.sum())
    progress = _share_before(both)

    position = position - inked @ position
    width, height = np.sqrt(inked @ position.real**2), np.sqrt(inked @ position.imag**2)
    size = np.hypot(width, height) + TINY
    x, y = position.real / (width + 0.1 * size), position.imag / (height + 0.1 * size)
    acceleration = _slope(smoothed(velocity, 1.0)) * STEP_MS / step_ms
    change = acceleration * velocity.conj() / (speed**2 + 0.1)
    turn, push = change.imag, change.real
    bend = np.arcsinh(8 * turn)

    way12, way = _ways(velocity, 12), _ways(velocity, 8)
    pull = _ways(acceleration, 8)
    when, when6 = _bins(progress, 0, 1, 10), _bins(progress, 0, 1, 6)
    across, across5 = _bins(x, -1.5, 1.5, 8), _bins(x, -1.3, 1.3, 5)
    level, level3 = _bins(y, -1.6, 1.6, 5), _bins(y, -1.2, 1.2, 3)
    fast, fast3 = _bins(pace, 0.3, 1.6, 5), _bins(pace, 0.55, 1.35, 3)
    turning, turning3 = _bins(bend, -2.2, 2.2, 7), _bins(bend, -1.3, 1.3, 3)
    pushing = _bins(np.arcsinh(8 * push), -1.6, 1.6, 5)
    sweep = smoothed(velocity, 5.0)
    swept = np.sqrt(np.abs(sweep)) + TINY

    pairs = [(across5, level3), (turning3, when6), (level3, when6), (fast3, when6)]
    cells = [(a[:, None] * b).reshape(-1, count) for a, b in [*pairs, (turning3, level3)]]
    histograms = [
        _joint(inked, way12, when, across, level, fast, turning),
        _joint(inked, way, pull, pushing, *cells),
        _joint(inked, turning, fast, when, level, across, pushing),
        _joint(inked, fast, when, level, across),
        _joint(inked, pull, when),
        _joint(inked, across, level),
        _joint(swept / swept.sum(), _ways(sweep, 8), when),
        _joint(flown / 2, way, _bins(progress, 0, 1, 5)),
        _joint(flown / 2, across5, level3),
        _joint(down / down.sum(), _hooks(air, step_ms), way, fast, turning),
    ]
    for lag in STEP_LAGS:
        histograms.append(_joint(np.sqrt(both[:-lag] * both[lag:]), way[:, :-lag], way[:, lag:]))
    for share in PROGRESS_LAGS:
        ahead = np.searchsorted(progress, progress + share)
        histograms.append(_joint(both * (ahead < count), way, way.take(ahead, 1, mode="clip")))

    waves = np.cos(np.pi * np.arange(1, 11)[:, None] * progress) * both
    delay = _share_before(down + air / 2) - progress
    rhythm = [waves @ pace, waves @ np.tanh(5 * turn) / 2, waves @ air, 3 * waves[:6] @ delay]
    totals = [
        count * step_ms,
        down.sum() * step_ms,
        len(ink.starts) ** 0.5,
        (width + 0.05 * size) / (height + 0.05 * size),
        mean_speed * down.sum() / size,
        inked @ np.abs(turn) + 0.01,
        inked @ np.abs(acceleration) + 0.01,
        inked @ np.abs(_slope(acceleration)) + 0.002,
        down @ np.abs(turn) + 1,
        down @ np.abs(push) + 1,
        down @ speed**2 / down.sum() + 0.1,
    ]
    roots = np.sqrt(np.concatenate(histograms) + FLOOR)
    return np.concatenate([roots, *rhythm, 0.3 * np.log(totals), [0.6 * air.mean()]])


def _joint(weights: Floats, first: Floats, *seconds: Floats) -> Floats:
    """The joint histogram of one binned signal with each of the others. Bins are rows."""
    return (np.concatenate(seconds) @ (first * weights).T).ravel()


def _bins(values: Floats, low: float, high: float, count: int) -> Floats:
    """Each value's share in `count` bins whose centers run from `low` to `high`."""
    place = (np.minimum(np.maximum(values, low), high) - low) * ((count - 1) / (high - low))
    return _shares(-1.5 * (place - np.arange(count)[:, None]) ** 2)


def _ways(vectors: Complexes, count: int) -> Floats:
    """Each vector's share in `count` directions. One of no length goes every way alike."""
    compass = np.exp(-2j * np.pi * np.arange(count)[:, None] / count)
    cosines = (compass * (vectors / (np.abs(vectors) + 1e-3))).real
    return _shares(2.7 * (count / (2 * np.pi)) ** 2 * cosines)


def _shares(logits: Floats) -> Floats:
    weights = np.exp(logits)
    shares: Floats = weights / weights.sum(axis=0)
    return shares


def _hooks(air: Floats, step_ms: float) -> Floats:
    """How near each step is to the start and to the end of its stroke."""
    index, lifted = np.arange(len(air)), air > 0.5 + 1e-6
    since = index - np.maximum.accumulate(np.where(lifted, index, -1))
    until = np.minimum.accumulate(np.where(lifted, index, len(air))[::-1])[::-1] - index
    nearness: Floats = np.exp(-step_ms * np.concatenate([since / HOOK_MS, until / HOOK_MS]))
    return nearness


def _share_before(weights: Floats) -> Floats:
    shares: Floats = (weights.cumsum() - weights / 2) / weights.sum()
    return shares


def _slope(values: Complexes) -> Complexes:
    held = np.concatenate([values[:1], values, values[-1:]])
    return np.asarray((held[2:] - held[:-2]) / 2, np.complex128)
