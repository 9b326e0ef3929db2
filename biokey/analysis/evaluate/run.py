"""Run the trials on a corpus, and pool their outcomes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from biokey.analysis.conditions import CONDITIONS, PRESSURE_CONDITIONS
from biokey.analysis.corpus import Corpus, Writing
from biokey.analysis.evaluate.protocol import (
    CrossValidation,
    Experiment,
    Fold,
    Measured,
    Protocol,
    measure,
)
from biokey.analysis.evaluate.trial import Impostor, Outcome, Trial, run_trial
from biokey.analysis.parallel import SERIAL, Runner
from biokey.analysis.rates import Rate, rate, spread
from biokey.errors import InvalidArgument
from biokey.hashing.learned import CenteredIntervals
from biokey.hashing.profile import Profile
from biokey.hashing.registry import ProfileLike

WIDTHS = (0.7, 0.8, 0.9, 1.0, 1.1, 1.2)  # The curve's factors on the interval width.
MAIN_RATES = ("refused", "one_try", "three_tries", "other_writers", "skilled_forgers")
_DETAILS = ("refused_for_one_sample", "first_sitting", "later_sitting")
_DEVICE = re.compile(r"(finger|mouse|stylus|pen)[-_ ]?\d+", re.IGNORECASE)


def evaluate(
    corpus: Corpus,
    profile: ProfileLike | CrossValidation = None,
    protocol: Protocol | None = None,
    *,
    widths: Sequence[float] = (),
    impostors: int | None = None,
    runner: Runner = SERIAL,
) -> dict[str, Any]:
    """Recovery, false accepts and refusals, as `biokey evaluate --json` prints them.

    widths: repeat the trials with the intervals this many times as wide, for the whole curve.
    impostors: how many other writers try each enrollment. By default, all.
    """
    experiment = Experiment(corpus, profile, protocol or Protocol())
    outcomes: dict[float, list[Outcome]] = {width: [] for width in (1.0, *widths)}
    for fold in experiment.folds(runner):
        profiles = {width: _widened(fold.profile, width) for width in outcomes}
        features = runner.map("features", partial(measure, fold.profile), experiment.writings)
        trials = list(
            _trials(
                experiment,
                fold,
                dict(zip(experiment.writings, list(features), strict=True)),
                impostors,
            )
        )
        for width, widened in profiles.items():
            stage = "enrollments" if width == 1 else f"enrollments at width {width:g}"
            work = partial(run_trial, widened, experiment.protocol, width == 1)
            outcomes[width] += runner.map(stage, work, trials)

    main = outcomes[1.0]
    details = [*_DETAILS, *["other_writers_not_trained_on"] * isinstance(profile, CrossValidation)]
    devices = sorted({_device(outcome.writer) for outcome in main} - {""})
    pressed = {outcome.writer for outcome in main if outcome.channels}
    conditions = [*CONDITIONS, *(PRESSURE_CONDITIONS if pressed else ())]
    return {
        **experiment.describe(),
        "writers_with_pressure": len(pressed),
        **_summary(main),
        **{name: _rate(main, name) for name in details},
        "wrong_keys": sum(outcome.wrong_keys for each in outcomes.values() for outcome in each),
        "conditions": {name: _rate(main, name) for name in conditions},
        "kinds": {k: _summary([o for o in main if o.kinds == k]) for k in experiment.keys},
        "devices": {d: _summary([o for o in main if _device(o.writer) == d]) for d in devices},
        "curve": [{"width": width, **_summary(outcomes[width])} for width in sorted(widths)],
        "det": _det(main),
    }


def _widened(profile: Profile, factor: float) -> Profile:
    if factor == 1:
        return profile
    if not isinstance(profile.intervals, CenteredIntervals):
        raise InvalidArgument(f"the profile {profile.name} has no single width to vary")
    intervals = replace(profile.intervals, scale=profile.intervals.scale * factor)
    # The other variant is left out, unless the ink is to select it.
    widened = replace(profile, intervals=intervals, with_pressure=None)
    if profile.channels:
        return replace(profile.whole, with_pressure=widened).using(profile.channels)
    return widened


def _trials(
    experiment: Experiment, fold: Fold, measured: dict[Writing, Measured], limit: int | None
) -> Iterator[Trial]:
    for kinds, by_writer in experiment.keys.items():
        everyone = [
            Impostor(
                [measured[w].genuine[experiment.protocol.split(w)[1]] for w in writings],
                writer in fold.trained,
            )
            for writer, writings in by_writer.items()
        ]
        for n, (writer, writings) in enumerate(by_writer.items()):
            if writer in fold.tested:
                others = (everyone[n + 1 :] + everyone[:n])[:limit]
                yield Trial(writer, kinds, writings, [measured[w] for w in writings], others)


def _device(writer: str) -> str:
    match = _DEVICE.fullmatch(writer)
    return match[1].lower().replace("pen", "stylus") if match else ""


def _rate(outcomes: Sequence[Outcome], name: str) -> Rate:
    return rate((outcome.writer, *outcome.tallies.get(name, (0, 0))) for outcome in outcomes)


def _summary(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    claims = [outcome.bits for outcome in outcomes if outcome.bits is not None]
    return {name: _rate(outcomes, name) for name in MAIN_RATES} | {
        "handwriting_bits": spread(claims)
    }


def _det(outcomes: Sequence[Outcome]) -> dict[str, dict[str, list[float]]]:
    """The errors of a threshold on the distance from the enrolled centers, at each owner's step."""

    def accepted(name: str) -> Any:
        return np.sum([o.distances[name] for o in outcomes if name in o.distances], axis=0).cumsum()

    if not any(outcome.distances for outcome in outcomes):
        return {}
    owner, curves = accepted("one_try"), {}
    steps = np.flatnonzero(np.diff(owner, prepend=0))
    for name in ("other_writers", "skilled_forgers"):
        if any(outcome.tallies.get(name, (0, 0))[1] for outcome in outcomes):
            others = accepted(name)
            curves[name] = {
                "false_match": (others[steps] / others[-1]).round(6).tolist(),
                "false_non_match": (1 - owner[steps] / owner[-1]).round(6).tolist(),
            }
    return curves
