"""The trained profiles: loading them, and their features and claims for small and large ink."""

from collections.abc import Iterator
from functools import partial

from benchmarks import inputs
from benchmarks.cases import Case, Sizes
from biokey import load_profile
from biokey.analysis.variations import with_usual_pressure
from biokey.hashing.profile_file import dumps, loads


def profiles(sizes: Sizes) -> Iterator[Case]:
    old, new = load_profile("biokey1"), load_profile("biokey2")
    for profile in old, new:
        data = dumps(profile)
        yield Case(f"Load {profile.name}", f"{len(data):,} bytes", None, partial(loads, data))
    variants = {"biokey1": old, "biokey2": new, "biokey2 with pressure": new.using(["pressure"])}
    for points in sizes.points:
        (inks,) = inputs.read_all(inputs.samples(points, 1)).values()
        ink = with_usual_pressure(inks[0])
        for name, profile in variants.items():
            extract = partial(profile.features.extract, ink)
            yield Case(f"Features of {name}", f"{points:,} points", None, extract)


def claims(sizes: Sizes) -> Iterator[Case]:
    profile = load_profile()
    for points in sizes.points:
        writings = inputs.read_all(inputs.samples(points, 1))
        (inks,) = writings.values()
        grid = profile.intervals.fit(profile.features_of(inks))
        size = f"{points:,} points"
        screen = partial(profile.screen_so_far, writings, require=2)
        yield Case("Screen six samples", size, None, screen)
        yield Case("Claim from one sample", size, None, partial(profile.claim, *grid, inks[:1]))
