"""Synthetic writers, and enrollment at the cheapest cost."""

from functools import cache

import numpy as np

import biokey
from biokey.ink.synthetic import SyntheticWriter

SECRET = bytes(range(32))


@cache
def ink(writer, number=6):
    return SyntheticWriter(writer).sample(number)


def samples(writer, count=6):
    return [ink(writer, number) for number in range(count)]


def as_csv(sample):
    rows = (f"{n},{t:g},{x},{y}\n" for n, stroke in enumerate(sample.strokes) for x, y, t in stroke)
    return "stroke,t,x,y\n" + "".join(rows)


def enroll(given=None, **options):
    defaults = {"device_secret": SECRET, "stretch": biokey.Stretch.TESTING}
    return biokey.enroll(samples(1) if given is None else given, **defaults | options)


def reproduce(enrollment, given=None, **options):
    given = ink(1) if given is None else given
    return biokey.reproduce(enrollment.helper, given, **{"device_secret": SECRET} | options)


def opens(enrollment, given=None, **options):
    """Whether it unlocks. If it does, the key must be the enrolled one."""
    try:
        keys = reproduce(enrollment, given, **options)
    except biokey.NoMatch:
        return False
    assert keys.symmetric("test") == enrollment.keys.symmetric("test")
    assert keys.strength == enrollment.strength
    return True


def with_pen(sample):
    """The sample as a tablet gives it, with a pressure and pen angles that follow its height."""
    strokes = []
    for stroke in sample.strokes:
        wave = np.sin(3 * (stroke[:, 1] - sample.points[:, 1].mean()) / np.ptp(sample.points[:, 1]))
        strokes.append(np.column_stack([stroke[:, :3], 0.5 + 0.3 * wave, 120 + wave, 50 + wave]))
    return biokey.Ink.from_strokes(strokes, ["pressure", "azimuth", "altitude"])
