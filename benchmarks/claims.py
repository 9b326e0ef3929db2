"""Screening a writing and working out its claim, for small and large ink."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.cases import Case, Sizes
from biokey import load_profile


def claims(sizes: Sizes) -> Iterator[Case]:
    profile = load_profile()
    for points in sizes.points:
        writings = inputs.read_all(inputs.samples(points, 1))
        (inks,) = writings.values()
        grid = profile.intervals.fit(np.array([profile.features.extract(ink) for ink in inks]))
        size = f"{points:,} points"
        screen = partial(profile.screen_so_far, writings, require=2)
        yield Case("Screen six samples", size, None, screen)
        yield Case("Claim from one sample", size, None, partial(profile.claim, *grid, inks[:1]))
