from math import atan2, hypot

import numpy as np
import pytest

from biokey import Ink, InvalidInk
from biokey.hashing.intervals import FEATURE_LIMIT
from biokey.hashing.papers.profiles import TABLE_7, scheidat2008, vielhauer2004
from biokey.ink.synthetic import SyntheticWriter

# The worked example of docs/spec.md: x, y, t, pressure, azimuth, altitude.
STROKES = [
    [(0, 0, 0, 0.2, 100, 50), (160, 0, 200, 0.6, 110, 50), (80, 0, 600, 0.4, 120, 50)],
    [(0, 40, 800, 0.4, 100, 60), (0, 120, 1000, 0.4, 70, 40)],
]
CHANNELS = ["x", "y", "t", "pressure", "azimuth", "altitude"]
EXAMPLE = Ink.from_strokes(STROKES, CHANNELS)


def test_each_of_the_69_features_on_a_worked_example():
    expected = [
        *(2, 1000, 5, 1, 1333, 250),
        *(400, 133),  # 500 for 0.2 s and 750 for 0.4 s; 667 for 0.2 s.
        *(1875, 833),  # 1,500 and 667 in 0.8 s.
        *(20833, 0),  # From 5,000 to -1,250 a second, in 0.3 s.
        *(160, 120),
        *(100, 150, 150, 0, 0),
        *(0, 0, 0, 0, 133),
        *(320, 160, 120, 320),
        *(40, 40, 40, 40, 40, 0, 0, 0, 40, 0, 0, 0),
        *(200_000, 66_667, 0, 0),
        round(1000 * atan2(160, 240)),
        round(1000 * 2 * atan2(1, 0) / 5),
        *(round(hypot(240, 160)), 80, 48, 32),
        *(400, 126, 400, 750),
        *(100_000, 16_733, 50_000, 62_500),
        *(50_000, 6325, 20_000, 25_000),
        *(80, 100, 100, 0, 80),
        *(1, 200),
    ]
    assert scheidat2008().features.extract(EXAMPLE).tolist() == expected
    assert vielhauer2004().features.extract(EXAMPLE).tolist() == expected[:50]


def test_a_leftward_stroke_sets_the_error_sign():
    ink = Ink.from_strokes([[(90, 0, 0), (50, 10, 400), (0, 30, 900)]])
    assert vielhauer2004().features.extract(ink)[42:44].tolist() == [1, 0]


def test_azimuth_wraps_around():
    rows = [(0, 0, 0, 1, 2, 50), (9, 9, 500, 1, 358, 50), (20, 5, 1000, 1, 354, 50)]
    values = scheidat2008().features.extract(Ink.from_strokes([rows], CHANNELS))
    assert values[54:58].tolist() == [358_000, 3266, 8000, 8000]


def test_a_diagonal_is_drawn_without_gaps():
    ink = Ink.from_strokes([[(0, 0, 0), (160, 120, 1000)]])
    counts = vielhauer2004().features.extract(ink)[28:40]
    assert counts.tolist() == [40, 13, 0, 0, 0, 27, 27, 0, 0, 0, 13, 40]


def test_features_ignore_where_the_writing_is():
    features = vielhauer2004().features
    for seed in range(5):
        strokes = [stroke[:, :3].round() for stroke in SyntheticWriter(seed).sample(0).strokes]
        moved = [stroke + np.array([-5000, 700, 10**6]) for stroke in strokes]
        first, second = (features.extract(Ink.from_strokes(s)) for s in (strokes, moved))
        assert first.tolist() == second.tolist()


def test_odd_ink_gives_features_in_range(rng):
    features = scheidat2008().features
    for _ in range(200):
        count = rng.integers(2, 12)
        rows = rng.integers(0, 3, (count, 6)) * rng.choice([0, 1e-9, 1, -1e8])
        rows[:, 2] = np.arange(count) * 700
        strokes = np.array_split(rows, rng.integers(1, count + 1))
        values = features.extract(Ink.from_strokes(strokes, CHANNELS))
        assert values.shape == (69,)
        assert 0 <= values.min() <= values.max() < FEATURE_LIMIT


def test_missing_channels_are_named():
    ink = Ink.from_strokes([np.array(stroke)[:, :4] for stroke in STROKES], CHANNELS[:4])
    with pytest.raises(InvalidInk, match=r"lacks: azimuth, altitude$"):
        scheidat2008().features.extract(ink)
    assert len(scheidat2008(mask=[1] * 50 + [0] * 19).features.extract(ink)) == 50


def test_table_7_leaves_out_14_features():
    kept = np.array(TABLE_7)
    assert (np.flatnonzero(~kept) + 1).tolist() == [4, 11, 12, 26, 27, 28, *range(41, 49)]
    whole, subset = vielhauer2004(), vielhauer2004(mask=TABLE_7)
    assert (
        subset.features.extract(EXAMPLE).tolist() == whole.features.extract(EXAMPLE)[kept].tolist()
    )
    assert subset.intervals.tolerances.tolist() == whole.intervals.tolerances[kept].tolist()
