"""What the attacker collects: other people's ink, and new ink made from it, as features."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from biokey.analysis.corpus import Corpus, Writing
from biokey.analysis.evaluate.protocol import Protocol, extract, measure
from biokey.analysis.parallel import Runner
from biokey.analysis.variations import flipped, from_picture, spliced, varied
from biokey.arrays import Ints
from biokey.hashing.intervals import radius_of
from biokey.hashing.profile import IntervalRule, Profile

MADE = 1200  # Inks of each of the three made sorts, over the whole corpus.
PICTURES = 8  # Of each writing.
PARTNERS = 6  # Writings that each is spliced with.


class Dossier(NamedTuple):
    """One writing. Each array has a row of features per ink."""

    writer: str
    kind: str
    genuine: Ints
    forgeries: Ints
    pictures: Ints  # Of the last genuine samples.
    varied: Ints
    flipped: Ints
    spliced: Ints
    trail: Ints  # The grid's center at enrollment, and after each move.
    partners: list[str]  # Who wrote the second part of each row of `spliced`.

    def spliced_without(self, writer: str) -> Ints:
        return self.spliced[[partner != writer for partner in self.partners]]


def collect(
    corpus: Corpus, profile: Profile, runner: Runner, protocol: Protocol | None = None
) -> list[Dossier]:
    """A dossier for each of the corpus's writings, in order."""
    writings, rng = corpus.writings, np.random.default_rng(0)
    tasks = []
    for seed, writing in enumerate(writings):
        partners = [writings[n] for n in rng.integers(len(writings), size=PARTNERS)]
        tasks.append((seed, writing, [Writing(p.writer, p.kind, p.genuine[:2]) for p in partners]))
    each = max(2, min(MADE // len(writings), 50))
    make = partial(_dossier, profile, protocol or Protocol(), each)
    return list(runner.map("attacker's ink", make, tasks))


def _dossier(
    profile: Profile, protocol: Protocol, count: int, task: tuple[int, Writing, list[Writing]]
) -> Dossier:
    seed, writing, partners = task
    rng = np.random.default_rng(seed)
    genuine, forgeries = measure(profile, writing)
    own = [writing.genuine[n] for n in rng.integers(len(writing.genuine), size=count)]
    others = [partners[n % len(partners)] for n in range(count)]
    flips = (map(bool, np.unravel_index(1 + (seed + n) % 7, (2, 2, 2))) for n in range(count))
    made = (
        [from_picture(ink) for ink in writing.genuine[-PICTURES:]],
        [varied(ink, rng) for ink in own],
        [flipped(varied(ink, rng), *flip) for ink, flip in zip(own, flips, strict=True)],
        [spliced(ink, other.genuine[-1], rng) for ink, other in zip(own, others, strict=True)],
    )
    pictures, variations, flippings, splicings = (extract(profile, inks) for inks in made)
    return Dossier(
        writing.writer,
        writing.kind,
        genuine,
        forgeries,
        pictures,
        variations,
        flippings,
        splicings,
        _trail(profile, protocol, writing, genuine),
        [other.writer for other in others],
    )


def _trail(profile: Profile, protocol: Protocol, writing: Writing, genuine: Ints) -> Ints:
    """Every later sample is taken to match, which only gives the attacker more."""
    if not protocol.usable(writing):
        return genuine[:0]
    enrolled, tried = protocol.split(writing)
    return trail_of(profile.intervals, genuine[enrolled], genuine[tried], strict=protocol.strict)


def trail_of(rule: IntervalRule, enrolled: Ints, later: Ints, *, strict: bool = False) -> Ints:
    """The middle of the enrolled intervals, then again after each move that learning makes."""
    matrix, vector = rule.fit(enrolled, strict=strict)
    center = matrix.middles(vector)
    trail, radius = [center], radius_of(center)
    for count, row in enumerate(later, len(enrolled)):
        center = rule.follow(center, count, row, radius)
        if (shift := rule.shift(matrix, vector, center, count)).any():
            matrix = replace(matrix, offsets=matrix.offsets + shift)
            trail.append(matrix.middles(vector))
    return np.array(trail)
