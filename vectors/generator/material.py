"""The profiles, synthetic ink and enrollments that the cases are made of."""

from dataclasses import replace
from math import sin

import numpy as np

from biokey import Ink, Strength, Stretch, load_profile
from biokey.extractor.enrollment import draft
from biokey.extractor.lock import lock_with_salt, passphrase_bytes
from biokey.extractor.seal import HELPER_MAGIC, seal_with_salt
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.papers.profiles import vielhauer2004
from biokey.hashing.registry import BUILT_IN
from biokey.hashing.soft_code import SoftCode
from vectors.generator.kit import DEVICE_SECRET, KEY, integers, noise

DEFAULT = load_profile()
PAPERS = [load_profile(name) for name in BUILT_IN if name != DEFAULT.name]


def _small(name, components, errors=1):
    return vielhauer2004(errors, mask=np.arange(50) < components, name=name)


# Few components keep the files short.
TINY, EXACT, FOUR = _small("tiny", 4), _small("exact", 4, 0), _small("four", 12, 4)
SOFT = replace(_small("soft", 32), code=SoftCode(2, 1, 56))

LENGTH = 1001  # So long that every basis component on an edge, together, costs under 0.15.
MIDDLE = LENGTH // 2


def scribble(writer, sample=0, pen=False):
    """Two strokes of sine waves, in whole numbers. Samples after 0 differ from it a little."""
    a, b, c, d = (n / 1000 for n in integers(f"writer {writer}", 4, 150, 450))
    sway = [0, 1, -1, 2, -2][sample] / 200
    strokes = []
    for ticks in (range(60), range(70, 100 + sample % 2)):
        rows = []
        for n in ticks:
            x = 14 * n + 90 * sin(a * n + sway) + 40 * sin(b * n + 1)
            y = 300 + 170 * sin(c * n) + 90 * sin(d * n + 2 + sway)
            row = [x, y, 20 * n, 500 + 200 * sin(a * n), 120 + 20 * sin(b * n), 55 + 9 * sin(c * n)]
            rows.append([round(value) for value in row[: 6 if pen else 3]])
        strokes.append(rows)
    channels = ["x", "y", "t", "pressure", "azimuth", "altitude"]
    return {"channels": channels[: 6 if pen else 3], "strokes": strokes}


def as_ink(ink):
    return Ink.from_strokes(ink["strokes"], ink["channels"])


def features_of(profile, writer, samples):
    return np.array([profile.features.extract(as_ink(scribble(writer, n, True))) for n in samples])


class Grid:
    """An enrolled writing, and samples that lie exactly where a case needs them."""

    def __init__(self, profile, seed):
        self.size = size = len(profile.features.names)
        self.shrink = getattr(profile.code, "shrink", 64)
        offsets = np.array(integers(f"{seed} offsets", size, 0, LENGTH - 1))
        self.matrix = IntervalMatrix(np.full(size, LENGTH), offsets)
        self.vector = np.array(integers(f"{seed} vector", size, -3, 3))

    def sample(self, moves=None):
        """The centers, with each component in `moves` that far from its own, once shrunk."""
        features = self.matrix.offsets + self.vector * LENGTH + MIDDLE
        for component, move in (moves or {}).items():
            features[component] += move
        return -((32 - 64 * features) // self.shrink)


def locked(profile, writings, require=None, passphrase="", stretch=Stretch.TESTING):
    """Helper data for `KEY`, as an object. `writings` maps names to a matrix and a vector."""
    helper = draft(profile, stretch, require or len(writings), writings)
    helper = replace(helper, salt=noise(f"salt {profile.name} {require} {passphrase!a}"))
    vectors = [vector for _, vector in writings.values()]
    return lock_with_salt(helper, KEY, vectors, passphrase_bytes(passphrase), Strength(31.5))


def on_grids(profile, grids, *args, **options):
    writings = {name: (grid.matrix, grid.vector) for name, grid in grids.items()}
    return locked(profile, writings, *args, **options)


def stored(helper, device_secret=DEVICE_SECRET):
    """The bytes of a `Helper`, or of a body."""
    body = helper if isinstance(helper, bytes) else helper.tagged() + helper.tag
    return seal_with_salt(HELPER_MAGIC, body, device_secret, noise(body.hex()))
