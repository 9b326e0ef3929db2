"""A sample as numbers that vary smoothly with the ink."""

from __future__ import annotations

import numpy as np

from biokey.arrays import Floats
from biokey.ink.model import Ink

SIZE = 12 * (10 + 6 + 6 + 6 + 12 * 3 + 12) + 2


def _bins(v: Floats, low: float, high: float, n: int) -> Floats:
    z = (v.clip(low, high)[:, None] - np.linspace(low, high, n)) * (n - 1) / (high - low)
    e = np.exp(-1.5 * z * z)
    return np.asarray(e / e.sum(1, keepdims=True))


def describe(ink: Ink) -> Floats:
    x, y, t = ink.points[:, :3].T
    grid = np.linspace(0, t[-1], int(np.clip(t[-1] / 5, 64, 4000)))
    kernel = np.exp(-(np.arange(-6, 7) ** 2) / 8)
    z = np.interp(grid, t, x + 1j * y)
    z = np.convolve(np.pad(z, 6, "edge"), kernel / kernel.sum(), "valid")
    z = (z - z.mean()) / (z.std() + 1e-300)
    v = np.gradient(z)
    speed = np.abs(v) / (np.abs(v).mean() + 1e-300) + 1e-9
    weight = np.sqrt(speed) / np.sqrt(speed).sum()
    way = np.exp(5 * np.cos(np.angle(v)[:, None] - np.arange(12) * np.pi / 6))
    way /= way.sum(1, keepdims=True)
    rows = np.arange(len(z))
    others = [_bins(weight.cumsum(), 0, 1, 10), _bins(np.log(speed), -1.5, 1, 6)]
    others += [_bins(p / (p.std() + 1e-9), -1.6, 1.6, 6) for p in (z.real, z.imag)]
    others += [way[np.minimum(rows + lag, len(z) - 1)] for lag in (8, 20, 40, 70)]
    joint = np.sqrt((way.T * weight) @ np.hstack(others)).ravel()
    return np.append(joint, [0.3 * np.log(t[-1] + 1), 0.1 * np.log(len(ink.starts))])
