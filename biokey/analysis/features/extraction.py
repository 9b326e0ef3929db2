"""The features of a corpus's genuine samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from biokey.analysis.corpus import Corpus, Writing
from biokey.analysis.parallel import Runner
from biokey.arrays import Ints
from biokey.errors import InvalidCorpus, InvalidInk
from biokey.hashing.profile import Profile

_BATCH = 8  # Writings per task, since each task carries a copy of the profile.


def usable(
    corpus: Corpus, samples: int, kinds: Sequence[str] | None
) -> tuple[list[Writing], list[str]]:
    """The writings that can be compared, and a line about each one that cannot."""
    if unknown := [kind for kind in kinds or () if kind not in corpus.kinds]:
        raise InvalidCorpus(f"{corpus.name} has no {unknown[0]!r}, only {', '.join(corpus.kinds)}")
    kept, left_out = [], []
    for kind in dict.fromkeys(kinds or corpus.kinds):
        writings = [writing for writing in corpus.writings if writing.kind == kind]
        enough = [writing for writing in writings if len(writing.genuine) >= samples]
        for writing in writings:
            if len(writing.genuine) < samples:
                reason = f"{len(writing.genuine)} samples, and {samples} are needed"
            elif len(enough) < 2:
                reason = "no other writer to compare with"
            else:
                kept.append(writing)
                continue
            left_out.append(f"{kind} of writer {writing.writer}: {reason}")
    if not kept:
        most = max((len(writing.genuine) for writing in corpus.writings), default=0)
        raise InvalidCorpus(
            f"{corpus.name} is too small: this needs two writers with {samples} samples each of "
            f"one kind of writing (writers: {len(corpus.writers)}, most samples: {most})"
        )
    return kept, left_out


def extract_all(
    writings: Sequence[Writing], profile: Profile, runner: Runner, first: int | None = None
) -> list[Ints]:
    """For each writing, a row of features for each of its `first` genuine samples, or for all."""
    light = [
        replace(writing, genuine=writing.genuine[:first], forgeries=[]) for writing in writings
    ]
    batches = [light[start : start + _BATCH] for start in range(0, len(light), _BATCH)]
    results = runner.map("features", partial(_extract, profile), batches)
    return [rows for batch in results for rows in batch]


def _extract(profile: Profile, writings: list[Writing]) -> list[Ints]:
    def row(writing: Writing, index: int) -> Ints:
        try:
            return profile.features.extract(writing.genuine[index])
        except InvalidInk as error:
            place = f"writer {writing.writer}, {writing.kind}, sample {index + 1}"
            raise InvalidCorpus(f"{place}: {error}") from None

    return [np.array([row(each, n) for n in range(len(each.genuine))]) for each in writings]
