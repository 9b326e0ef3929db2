"""Shapes that anyone would try first. Their features can be unusual, and still protect nothing."""

from __future__ import annotations

import numpy as np

from biokey.arrays import Floats
from biokey.ink.model import Ink

POINTS = 64
STRAIGHT = 0.08  # A line's width over its length.
ROUND = 0.1  # How far a circle's points stray from an ellipse, relative to its radius.
AIMLESS = 0.2  # The correlation of one move with the next. A hand's is near 1.
JUMPY = 0.06  # A move's length, relative to the ink's extent.
SHORT = 0.1  # A path this short, relative to the ink's extent, is a dot.


def trivial_shape(ink: Ink) -> str | None:
    """What the ink is, in words, if it is only dots, up to two lines, or a circle."""
    extent = np.ptp(ink.points[:, :2], axis=0).max()
    paths = [(s[:, :2], np.hypot(*np.diff(s[:, :2], axis=0).T)) for s in ink.strokes]
    drawn = [_evenly(xy, steps) for xy, steps in paths if steps.sum() > SHORT * extent]
    length = sum(steps.sum() for _, steps in paths)
    if length <= 5 * SHORT * extent or (len(paths) == 1 and _trembling(paths[0][0], extent)):
        return "a dot"
    if not drawn:
        return None
    if _straight(np.concatenate(drawn)) and length < 1.5 * extent:
        return "a line"
    if len(drawn) <= 2 and length < 4 * extent and all(map(_straight, drawn)):
        return "a line or two"
    if len(drawn) <= 2 and _round(np.concatenate(drawn)):
        return "a circle"
    return None


def _trembling(xy: Floats, extent: float) -> bool:
    """Whether a resting pen's noise is all there is. Size cannot tell: ink has no fixed unit."""
    moves = np.diff(xy, axis=0)
    moves = moves[moves.any(axis=1)]
    onward = (moves[1:] * moves[:-1]).sum() / (moves * moves).sum()
    return bool(onward < AIMLESS and np.median(np.hypot(*moves.T)) > JUMPY * extent)


def _evenly(xy: Floats, steps: Floats) -> Floats:
    along = np.concatenate([[0], np.cumsum(steps)])
    at = np.linspace(0, along[-1], POINTS)
    return np.column_stack([np.interp(at, along, column) for column in xy.T])


def _straight(xy: Floats) -> bool:
    long, short = np.linalg.svd(xy - xy.mean(axis=0), compute_uv=False)
    return bool(short <= STRAIGHT * long)


def _round(xy: Floats) -> bool:
    # Whitening makes an ellipse a circle, which least squares then fits, even to an arc.
    white = np.linalg.svd(xy - xy.mean(axis=0), full_matrices=False)[0]
    design = np.column_stack([2 * white, np.ones(len(white))])
    center = np.linalg.lstsq(design, (white**2).sum(axis=1), rcond=None)[0][:2]
    radii = np.hypot(*(white - center).T)
    return bool(radii.std() <= ROUND * radii.mean())
