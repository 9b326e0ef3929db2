"""New ink from the ink at hand, to train on or attack with. Further channels are carried along."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from biokey.arrays import Floats
from biokey.hashing.pressure import without_pressure
from biokey.ink.model import Ink

# A hand takes about this long to turn the pen through one radian, and to move between strokes.
MS_PER_RADIAN = 35.0
PAUSE_MS = 150.0
PRESSURE_LAG_MS = 40.0  # How long the pressure takes to follow the movement.
_PICTURE_STEP = 0.06  # Between points, in standard deviations of the ink's height.


def _rebuilt(ink: Ink, points: Floats) -> Ink:
    return Ink.from_strokes(np.split(points, ink.starts[1:]), ink.channels)


def _size(points: Floats) -> float:
    """The ink's height, or part of its width if it is flat."""
    width, height = points[:, :2].std(axis=0)
    return float(max(height, width / 8, 1e-9))


def varied(ink: Ink, rng: np.random.Generator, amount: float = 1.0) -> Ink:
    """Slanted, stretched, bent and retimed at random, smoothly along the trace."""
    points = ink.points.copy()
    xy, t = points[:, :2], points[:, 2]
    waves = np.cos(np.pi * np.outer(t / max(t[-1], 1.0), np.arange(8)))
    drift = waves @ rng.normal(0, amount, (8, 3))
    middle, size = xy.mean(axis=0), _size(points)
    skew = np.eye(2) + rng.normal(0, amount, (2, 2)) * [[0.12, 0.04], [0.2, 0.12]]
    xy[:] = middle + (xy - middle) @ skew + 0.1 * size * drift[:, :2]
    t[:] = np.cumsum(np.diff(t, prepend=0) * np.exp(0.08 * drift[:, 2]))
    return _rebuilt(ink, points)


def flipped(ink: Ink, across: bool, down: bool, backward: bool) -> Ink:
    """Mirrored, or written from the end to the start."""
    signs = np.ones(len(ink.channels))
    signs[:3] = np.where([across, down, backward], -1, 1)
    direction = -1 if backward else 1
    strokes = [stroke[::direction] * signs for stroke in ink.strokes[::direction]]
    strokes = [np.hstack([s[:, :3] - [0, 0, strokes[0][0, 2]], s[:, 3:]]) for s in strokes]
    return Ink.from_strokes(strokes, ink.channels)


def slipped(ink: Ink, rng: np.random.Generator) -> Ink:
    """With one stroke, likelier a short one, out of order, drawn backward or forgotten."""
    strokes = [stroke.copy() for stroke in ink.strokes]
    if len(strokes) < 2:
        return ink
    pauses = [after[0, 2] - stroke[-1, 2] for stroke, after in pairwise(strokes)]
    times = np.array([stroke[-1, 2] - stroke[0, 2] + 20 for stroke in strokes])
    chosen, slip = rng.choice(len(strokes), p=1 / times / (1 / times).sum()), rng.random()
    if slip < 0.5:
        strokes.insert(rng.integers(len(strokes)), strokes.pop(chosen))
    elif slip < 0.8 or times[chosen] > 0.12 * times.sum():
        strokes[chosen] = strokes[chosen][::-1]
        strokes[chosen][:, 2] *= -1
    else:
        del strokes[chosen]
    clock = 0.0
    for stroke, pause in zip(strokes, [*pauses, 0], strict=False):
        stroke[:, 2] += clock - stroke[0, 2]
        clock = stroke[-1, 2] + pause
    return Ink.from_strokes(strokes, ink.channels)


def spliced(
    first: Ink, second: Ink, rng: np.random.Generator, kept: tuple[float, float] = (0.3, 0.7)
) -> Ink:
    """A stretch of one writing, continued by a stretch of another at the same height.

    `kept` is the range of the share that is taken from each.
    """
    channels = [name for name in first.channels if name in second.channels]
    head, tail = (_stretch(ink, channels, rng.uniform(*kept), rng) for ink in (first, second))
    end, start = head[-1][-1], tail[0][0].copy()
    scale = _size(first.points) / _size(second.points)
    for stroke in tail:
        stroke[:, :2] = end[:2] + (stroke[:, :2] - start[:2]) * scale
        stroke[:, 2] += end[2] - start[2]
    return Ink.from_strokes([*head[:-1], np.vstack([head[-1], tail[0][1:]]), *tail[1:]], channels)


def _stretch(ink: Ink, channels: list[str], share: float, rng: np.random.Generator) -> list[Floats]:
    count = len(ink.points)
    length = max(2, round(count * share))
    start = rng.integers(count - length + 1)
    points = np.column_stack([ink.channel(name) for name in channels])[start : start + length]
    cuts = ink.starts - start
    return np.split(points, cuts[(cuts > 0) & (cuts < length)])


def from_picture(ink: Ink) -> Ink:
    """The shape alone, traced again at the speed that the two-thirds power law predicts.

    Points are spaced evenly first, since their spacing gives the timing away, and pressure and
    angles are flattened. The order and direction of strokes stay, as if guessed right.
    """
    step = _PICTURE_STEP * _size(ink.points)
    rest = ink.points[:, 3:].mean(axis=0)
    strokes, clock = [], 0.0
    for stroke in ink.strokes:
        path = stroke[:, 0] + 1j * stroke[:, 1]
        along = np.cumsum(np.abs(np.diff(path, prepend=path[0])))
        count = min(3 + int(along[-1] / step), 2000)
        path = np.interp(np.linspace(0, along[-1], count), along, path)
        moves = np.diff(path)
        turns = np.abs(np.angle(moves[1:] * moves[:-1].conj()))
        slowness = np.cbrt(np.append(turns, turns[-1]) + 0.01)
        duration = MS_PER_RADIAN * (2 + turns.sum())
        t = clock + duration * np.append(0, slowness.cumsum()) / slowness.sum()
        strokes.append(np.column_stack([path.real, path.imag, t, np.tile(rest, (count, 1))]))
        clock = t[-1] + PAUSE_MS
    return Ink.from_strokes(strokes, ink.channels)


def with_usual_pressure(ink: Ink) -> Ink:
    """Pressed as most hands press: harder on downstrokes, and lightly at each stroke's ends."""
    plain, pressures = without_pressure(ink), []
    for stroke in plain.strokes:
        t, moves = stroke[:, 2], np.diff(stroke[:, :2], axis=0, prepend=stroke[:1, :2])
        downward = moves[:, 1] / (np.hypot(*moves.T) + 1e-9)
        lagging = np.interp(t - PRESSURE_LAG_MS, t, downward)
        landed = np.tanh((np.minimum(t - t[0], t[-1] - t) + 10) / PRESSURE_LAG_MS)
        pressures.append(landed * (0.6 + 0.1 * lagging + 0.1 * t / plain.points[-1, 2]))
    points = np.column_stack([plain.points, np.concatenate(pressures)])
    return Ink(points, plain.starts, (*plain.channels, "pressure"))
