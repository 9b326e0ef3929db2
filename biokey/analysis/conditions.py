"""The same writing as another window, zoom or device would have recorded it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import dist

import numpy as np

from biokey.arrays import Floats
from biokey.ink.model import Ink

# signature_pad's `throttle` and `minDistance`, and ink that fills 80% of a 500 x 200 canvas.
PAD_PERIOD_MS = 16
PAD_LEAST_MOVE = 5
PAD_INK_SIZE = (400, 160)


def placed(ink: Ink, scale: float = 1.0, shift: tuple[float, float] = (0.0, 0.0)) -> Ink:
    strokes = [np.hstack([s[:, :2] * scale + shift, s[:, 2:]]) for s in ink.strokes]
    return Ink.from_strokes(strokes, ink.channels)


def curved(ink: Ink, power: float = 1.0, scale: float = 1.0) -> Ink:
    """With any pressure raised to a power, as a softer or firmer driver does, and scaled."""
    if "pressure" not in ink.channels:
        return ink
    points = ink.points.copy()
    points[:, ink.channels.index("pressure")] = scale * ink.channel("pressure").clip(0) ** power
    return Ink.from_strokes(np.split(points, ink.starts[1:]), ink.channels)


def resampled(ink: Ink, period_ms: float) -> Ink:
    """Each stroke at a fixed rate, and where the pen lifts."""
    return Ink.from_strokes([_resample(s, period_ms) for s in ink.strokes], ink.channels)


def _resample(stroke: Floats, period_ms: float) -> Floats:
    t = stroke[:, 2]
    ticks = np.append(np.arange(t[0], t[-1], period_ms), t[-1])
    points = np.column_stack([np.interp(ticks, t, column) for column in stroke.T])
    return np.vstack([stroke[0], points[1:] if len(points) > 1 else stroke[1:][-1:]])


def thinned(ink: Ink) -> Ink:
    """What the signature_pad library keeps: a point every 16 ms, if it has moved over 5 pixels."""
    extent = np.ptp(ink.points[:, :2], axis=0)
    on_pad = placed(ink, 1 / max(float((extent / PAD_INK_SIZE).max()), 1e-12))
    strokes = []
    for stroke in on_pad.strokes:
        kept: list[list[float]] = []
        for row in _resample(stroke, PAD_PERIOD_MS).tolist():
            if not kept or dist(row[:2], kept[-1][:2]) > PAD_LEAST_MOVE:
                kept.append(row)
        strokes.append(kept)
    return Ink.from_strokes(strokes, ink.channels)


CONDITIONS: dict[str, Callable[[Ink], Ink]] = {
    "moved": partial(placed, shift=(1000.0, -700.0)),
    "scaled 0.5": partial(placed, scale=0.5),
    "scaled 4": partial(placed, scale=4.0),
    "resampled at 60 Hz": partial(resampled, period_ms=1000 / 60),
    "resampled at 240 Hz": partial(resampled, period_ms=1000 / 240),
    "thinned by signature_pad": thinned,
}
PRESSURE_CONDITIONS: dict[str, Callable[[Ink], Ink]] = {
    "pressure scaled 0.001": partial(curved, scale=0.001),
    "pressure to the power 0.5": partial(curved, power=0.5),
    "pressure to the power 2": partial(curved, power=2.0),
}
