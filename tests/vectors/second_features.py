"""The second implementation: from cleaned ink to features, step by step."""

from itertools import pairwise

import numpy as np
from numpy import arcsinh, cos, exp, log, pi, sqrt, tanh

from tests.vectors.second import need

EPS = 1e-9
PEN = ("pressure", "azimuth", "altitude")


def strokes_of(ink):
    """Each channel's strokes. The ink must need no cleaning, so only its limits are checked."""
    names, strokes = ink["channels"], [np.array(stroke, float) for stroke in ink["strokes"]]
    need({"x", "y", "t"} <= set(names) and sum(map(len, strokes)) >= 2, "ink")
    found = {name: [stroke[:, i] for stroke in strokes] for i, name in enumerate(names)}
    t = np.concatenate(found["t"])
    need(t[-1] <= 600_000, "ink")
    assert t[0] == 0
    assert (np.diff(t) > 0).all()
    return found


def has_pressure(ink, levels=8, swing=0.04):
    pressed = [p for stroke in ink.get("pressure", []) for p in stroke if p > 0]
    return len(set(pressed)) >= levels and np.std(pressed) / max(pressed) >= swing


def at(s, k):
    """The sequence of s[j + k]."""
    return s[np.clip(np.arange(len(s)) + k, 0, len(s) - 1)]


def blur(s, d):
    ks = range(-int(3 * d + 0.5), int(3 * d + 0.5) + 1)
    weights = [exp(-k * k / (2 * d * d)) for k in ks]
    return np.average([at(s, k) for k in ks], axis=0, weights=weights)


def slope(s):
    return (at(s, 1) - at(s, -1)) / 2


def before(w):
    return (np.cumsum(w) - w / 2) / sum(w)


def scaled(rows):
    return [row / sum(rows) for row in rows]


def bins(v, low, high, c):
    u = (np.clip(v, low, high) - low) * (c - 1) / (high - low)
    return scaled([exp(-1.5 * (u - k) ** 2) for k in range(c)])


def ways(v, c):
    cosines = [(v * exp(-2j * pi * k / c)).real / (abs(v) + 0.001) for k in range(c)]
    return scaled([exp(2.7 * (c / 2 / pi) ** 2 * cosine) for cosine in cosines])


def crossed(pairs):
    return [a * b for first, second in pairs for a in first for b in second]


def trace(ink):
    z = np.concatenate(ink["x"]) + 1j * np.concatenate(ink["y"])
    z = (z - z[0]) / (abs(z - z[0]).max() or 1)
    times, lifts = list(ink["t"][0]), []
    for earlier, stroke in pairwise(ink["t"]):
        lift = max(20, 400 * tanh((stroke[0] - earlier[-1]) / 400))
        lifts.append((times[-1], times[-1] + lift))
        times += list(stroke - stroke[0] + times[-1] + lift)
    n = min(max(int(times[-1] / 10 + 0.5), 32), 3000)
    step = times[-1] / n

    def resampled(values):
        return blur(np.interp(np.arange(2 * n + 1) * step / 2, times, values), 2.4)

    z = resampled(z)[::2]
    air = [
        sum(max(0, min(b, (j + 1) * step) - max(a, j * step)) for a, b in lifts) for j in range(n)
    ]
    return (z[:-1] + z[1:]) / 2, z[1:] - z[:-1], np.array(air) / step, step, resampled


def description(kind, ink):
    need(kind != "pressure-projection" or has_pressure(ink, 4, 0.02), "features")
    position, movement, air, step, resampled = trace(ink)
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
    pairs = [(across5, level3), (turning3, when6), (level3, when6), (fast3, when6)]
    more = crossed([*pairs, (turning3, level3)]) if kind == "projection" else []
    table = [
        (inked, ways(velocity, 12), when + across + level + fast + turning),
        (inked, way, pull + pushing + more),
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
        later = np.array([np.sum(progress < progress[j] + s) for j in range(n)])
        table.append((both * (later < n), way, [row[later % n] for row in way]))
    found = [
        sqrt((v * a) @ b + 0.0001) for v, first, second in table for b in second for a in first
    ]

    delay = before(down + air / 2) - progress
    for s, count in (pace, 10), (tanh(5 * turn) / 2, 10), (air, 10), (3 * delay, 6):
        found += [sum(cos(pi * k * progress) * both * s) for k in range(1, count + 1)]
    totals = [n * step, step * sum(down), sqrt(len(ink["t"]))]
    totals += [(width + 0.05 * size) / (height + 0.05 * size), m * sum(down) / size]
    totals += [inked @ abs(turn) + 0.01, inked @ abs(accel) + 0.01]
    totals += [inked @ abs(slope(accel)) + 0.002, down @ abs(turn) + 1, down @ abs(push) + 1]
    totals += [down @ speed**2 / sum(down) + 0.1]
    found += [*(0.3 * log(totals)), 0.6 * sum(air) / n]
    if kind == "projection":
        return np.array(found)

    def local(s, d):
        return s - blur(s * down, d) / (blur(down, d) + 0.001)

    def standard(s):
        c = s - down @ s / sum(down)
        return c / sqrt(down @ c**2 / sum(down) + 0.0001)

    f = log(abs(accel) + 0.02)
    rough = 1.5 * (log(abs(slope(accel)) + 0.01) - f + 1)
    signals = [standard(local(pace, 15)), rough, standard(arcsinh(8 * push)), standard(f)]
    if kind == "pressure-projection":
        pressure = np.concatenate(ink["pressure"])
        q = standard(resampled((pressure - pressure.min()) / np.ptp(pressure))[1::2])
        rise = standard(arcsinh(2 * standard(slope(local(q, 8)))))
        signals += [standard(local(q, 15)), rise, 0.7 * q]
    cells = crossed((first, way) for first in (when6, across5, level3, turning3, fast3))
    cells += ways(velocity, 12) + when + across + level + fast + turning + pull + pushing + hooks
    for s in signals:
        found += [inked * c @ (1.5 * tanh(s / 1.5)) / (2 * sqrt(inked @ c + 0.003)) for c in cells]
    return np.array(found)


def features(profile, ink):
    part = profile["features"]
    values = paper_features(part["mask"], ink) if "mask" in part else projected(part, ink)
    return [int(value) for value in values]


def projected(projection, ink):
    def layer(name, values):
        part = projection[name]
        weights = np.reshape(part["weights"], (len(part["biases"]), -1))
        return part["scales"] * (weights @ values) + part["biases"]

    a = layer("linear", description(projection["kind"], ink))
    h = layer("hidden", a)
    correction = layer("output", h / (1 + exp(-h.clip(-700))))  # Beyond that, exp overflows.
    raw = a[: len(correction)] + correction
    e = 0.425 if projection["kind"] == "projection" else 0.35
    scaled_up = 64 * projection["gain"] * raw * (np.mean(raw**2) + EPS) ** -e
    return np.rint(scaled_up.clip(-(2**20), 2**20))


def over(a, b):
    return a / b if b else 0


def paper_features(mask, ink):
    flat = {name: np.concatenate(strokes) for name, strokes in ink.items()}
    t, x, y = flat["t"], flat["x"] - flat["x"].min(), flat["y"] - flat["y"].min()
    ends = np.cumsum([len(stroke) for stroke in ink["t"]]) - 1
    steps = np.setdiff1d(np.arange(len(t)), ends)  # Each step's first point.
    follows = np.flatnonzero(np.diff(steps) == 1)  # The steps that have a next one.

    def change(s):
        return s[steps + 1] - s[steps]

    dt, total, width, height = change(t), t[-1], x.max(), y.max()

    def velocity(s):
        return over(1000 * sum(abs(change(s))), sum(dt))

    def acceleration(s):
        v = change(s) / dt
        each = abs(v[follows + 1] - v[follows]) / ((dt[follows] + dt[follows + 1]) / 2)
        return 1e6 * over(sum(each), len(each))

    def maxima(s):
        signs = [[d for d in np.sign(np.diff(part)) if d] for part in np.split(s, ends + 1)]
        return sum(a > b for stroke in signs for a, b in pairwise(stroke))

    def areas(s):
        fifths = pairwise(np.linspace(0, total, 6))
        spans = (t[steps + 1].clip(a, b) - t[steps].clip(a, b) for a, b in fifths)
        return [(s[steps] + s[steps + 1]) / 2 @ span / 1000 for span in spans]

    normal = [over(1000, width) * x, over(1000, height) * y]
    length, errors = sum(np.hypot(change(x), change(y))), [-change(s) * dt / 2 for s in normal]
    found = [len(ends), total, len(t), maxima(x) + maxima(y), over(1000 * width, height)]
    found += [over(1000 * (total - sum(dt)), sum(dt)), *(sum(areas(s)) for s in normal)]
    found += [*map(velocity, normal), *map(acceleration, normal)]
    found += [1000 * width / total, 1000 * height / total, *areas(normal[0]), *areas(normal[1])]
    found += [length, width, height, 1000 * length / total, *pixel_counts(x, y, steps)]
    found += [sum(abs(error)) for error in errors] + [sum(error) >= 0.5 for error in errors]
    found += [1000 * np.arctan2(sum(y), sum(x)), 1000 * np.arctan2(y, x).mean()]
    found += [np.hypot(sum(x), sum(y)), np.hypot(x, y).mean(), x.mean(), y.mean()]
    if any(mask[50:]):
        need(set(PEN) <= set(ink), "features")
        azimuth = np.unwrap(flat["azimuth"], period=360)
        pressure = 1000 * flat["pressure"]
        for s in pressure, 1000 * (azimuth - azimuth.mean() // 360 * 360), 1000 * flat["altitude"]:
            found += [s.mean(), s.std(), np.ptp(s), velocity(s)]
        found += [*areas(pressure), maxima(pressure), 1000 * t[pressure.argmax()] / total]
    return np.floor(np.clip(found, 0, 2**31 - 2)[np.flatnonzero(mask)] + 0.5)


def pixel_counts(x, y, steps):
    axes = [[min(int(over(n * v, s.max())), n - 1) for v in s] for s, n in [(x, 160), (y, 120)]]
    points = np.array(axes).T
    pixels = set(map(tuple, points))
    for start, move in zip(points[steps], points[steps + 1] - points[steps], strict=True):
        m = abs(move).max()
        pixels |= {tuple(start + (2 * i * move + m) // (2 * m)) for i in range(m)}
    return np.bincount([row // 40 * 4 + column // 40 for column, row in pixels], minlength=12)
