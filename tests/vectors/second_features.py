"""The default profile's description, step by step from docs/spec-features.md."""

from itertools import pairwise

import numpy as np
from numpy import arcsinh, cos, exp, log, pi, sqrt, tanh

EPS = 1e-9


def at(s, j):
    return s[min(max(j, 0), len(s) - 1)]


def blur(s, d):
    ks = range(-int(3 * d + 0.5), int(3 * d + 0.5) + 1)
    weights = [exp(-k * k / (2 * d * d)) for k in ks]
    return np.array(
        [np.average([at(s, j + k) for k in ks], weights=weights) for j in range(len(s))]
    )


def slope(s):
    return np.array([(at(s, j + 1) - at(s, j - 1)) / 2 for j in range(len(s))])


def before(w):
    return np.array([sum(w[:j]) + w[j] / 2 for j in range(len(w))]) / sum(w)


def scaled(rows):
    return [row / sum(rows) for row in rows]


def bins(v, low, high, c):
    u = (np.clip(v, low, high) - low) * (c - 1) / (high - low)
    return scaled([exp(-1.5 * (u - k) ** 2) for k in range(c)])


def ways(v, c):
    cosines = [(v * exp(-2j * pi * k / c)).real / (abs(v) + 0.001) for k in range(c)]
    return scaled([exp(2.7 * (c / 2 / pi) ** 2 * cosine) for cosine in cosines])


def trace(strokes):
    z = np.concatenate([s[:, 0] + 1j * s[:, 1] for s in strokes])
    z = (z - z[0]) / (abs(z - z[0]).max() or 1)
    times, lifts = list(strokes[0][:, 2]), []
    for earlier, stroke in pairwise(strokes):
        lift = max(20, 400 * tanh((stroke[0, 2] - earlier[-1, 2]) / 400))
        lifts.append((times[-1], times[-1] + lift))
        times += list(stroke[:, 2] - stroke[0, 2] + times[-1] + lift)
    n = min(max(int(times[-1] / 10 + 0.5), 32), 3000)
    step = times[-1] / n
    z = blur(np.interp(np.arange(2 * n + 1) * step / 2, times, z), 2.4)[::2]
    air = [
        sum(max(0, min(b, (j + 1) * step) - max(a, j * step)) for a, b in lifts) for j in range(n)
    ]
    return (z[:-1] + z[1:]) / 2, z[1:] - z[:-1], np.array(air) / step, step


def description(strokes):
    position, movement, air, step = trace(strokes)
    n, down = len(air), 1 - air + EPS
    m = abs(movement) @ down / sum(down) + EPS
    velocity = movement / m
    speed = abs(velocity) + 0.000001
    pace = sqrt(speed)
    inked, flown = pace * down / (pace @ down), pace * air / (pace @ down)
    both = (inked + 0.4 * flown) / (1 + 0.4 * sum(flown))
    progress = before(both)
    p = position - inked @ position
    width, height = sqrt(inked @ p.real**2), sqrt(inked @ p.imag**2)
    size = sqrt(width**2 + height**2) + EPS
    x, y = p.real / (width + 0.1 * size), p.imag / (height + 0.1 * size)
    accel = slope(blur(velocity, 1)) * 10 / step
    push, turn = (f(accel * velocity.conj() / (speed**2 + 0.1)) for f in (np.real, np.imag))
    sweep = blur(velocity, 5)
    swept = sqrt(abs(sweep)) + EPS

    way, pull, pushing = ways(velocity, 8), ways(accel, 8), bins(arcsinh(8 * push), -1.6, 1.6, 5)
    when, when6, when5 = (bins(progress, 0, 1, c) for c in (10, 6, 5))
    across, across5 = bins(x, -1.5, 1.5, 8), bins(x, -1.3, 1.3, 5)
    level, level3 = bins(y, -1.6, 1.6, 5), bins(y, -1.2, 1.2, 3)
    fast, fast3 = bins(pace, 0.3, 1.6, 5), bins(pace, 0.55, 1.35, 3)
    turning, turning3 = bins(arcsinh(8 * turn), -2.2, 2.2, 7), bins(arcsinh(8 * turn), -1.3, 1.3, 3)
    lifted = [-1, *np.flatnonzero(air > 0.500001), n]
    u = np.array([min(j - k for k in lifted if k <= j) for j in range(n)])
    w = np.array([min(k - j for k in lifted if k >= j) for j in range(n)])
    hooks = [exp(-step * count / ms) for count in (u, w) for ms in (40, 120)]
    crossed = [(across5, level3), (turning3, when6), (level3, when6), (fast3, when6)]
    cells = [
        a * b for first, second in [*crossed, (turning3, level3)] for a in first for b in second
    ]
    table = [
        (inked, ways(velocity, 12), when + across + level + fast + turning),
        (inked, way, pull + pushing + cells),
        (inked, turning, fast + when + level + across + pushing),
        (inked, fast, when + level + across),
        (inked, pull, when),
        (inked, across, level),
        (swept / sum(swept), ways(sweep, 8), when),
        (flown / 2, way, when5),
        (flown / 2, across5, level3),
        (down / sum(down), hooks, way + fast + turning),
    ]
    for lag in 4, 10:
        weight = [sqrt(both[j] * both[j + lag]) if j + lag < n else 0 for j in range(n)]
        table.append((np.array(weight), way, [np.roll(row, -lag) for row in way]))
    for s in 0.025, 0.06, 0.13:
        later = np.array([sum(progress < progress[j] + s) for j in range(n)])
        table.append((both * (later < n), way, [row[later % n] for row in way]))
    found = [
        sqrt(sum(v * a * b) + 0.0001) for v, first, second in table for b in second for a in first
    ]

    delay = before(down + air / 2) - progress
    for s, count in (pace, 10), (tanh(5 * turn) / 2, 10), (air, 10), (3 * delay, 6):
        found += [sum(cos(pi * k * progress) * both * s) for k in range(1, count + 1)]
    totals = [n * step, step * sum(down), sqrt(len(strokes))]
    totals += [(width + 0.05 * size) / (height + 0.05 * size), m * sum(down) / size]
    totals += [inked @ abs(turn) + 0.01, inked @ abs(accel) + 0.01]
    totals += [inked @ abs(slope(accel)) + 0.002, down @ abs(turn) + 1, down @ abs(push) + 1]
    totals += [down @ speed**2 / sum(down) + 0.1]
    return np.array([*found, *(0.3 * log(totals)), 0.6 * sum(air) / n])


def features(projection, strokes):
    def layer(name, values):
        part = projection[name]
        weights = np.reshape(part["weights"], (len(part["biases"]), -1))
        return part["scales"] * (weights @ values) + part["biases"]

    a = layer("linear", description(strokes))
    h = layer("hidden", a)
    correction = layer("output", h / (1 + exp(-h)))
    raw = a[: len(correction)] + correction
    return np.rint(64 * projection["gain"] * raw * (np.mean(raw**2) + EPS) ** -0.425)
