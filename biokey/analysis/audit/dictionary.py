"""A dictionary attacker's ink: common symbols, characters and words, each in many made-up hands."""

from __future__ import annotations

from functools import partial

import numpy as np

from biokey.analysis.evaluate.protocol import extract
from biokey.analysis.parallel import Runner
from biokey.arrays import Ints
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.profile import Profile
from biokey.ink.glyphs import CHARACTERS, SYMBOLS, WORDS
from biokey.ink.lettering import written
from biokey.ink.model import Ink

ENTRIES = tuple(dict.fromkeys([*SYMBOLS, *CHARACTERS, *WORDS]))
HANDS = 24  # For each entry.


def features(profile: Profile, runner: Runner) -> Ints:
    """A row of features for each entry in each hand."""
    return np.vstack(list(runner.map("dictionary", partial(_rows, profile, HANDS), ENTRIES)))


def likeliest(matrix: IntervalMatrix, rows: Ints, count: int) -> list[Ink]:
    """The inks, among those behind `features`, that fall nearest to the intervals' centers."""
    hands = len(rows) // len(ENTRIES)
    best = np.argsort(-matrix.centrality(rows))[:count].tolist()
    return [written(ENTRIES[row // hands], row % hands) for row in best]


def _rows(profile: Profile, hands: int, entry: str) -> Ints:
    return extract(profile, [written(entry, hand) for hand in range(hands)])
