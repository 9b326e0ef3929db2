"""Measure a group of cases. Run as a module, it measures one case's library call."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.cases import (
    FULL,
    QUICK,
    Case,
    files,
    ink,
    keystore,
    research,
    small_jobs,
    unlocking,
)
from benchmarks.machines import machines
from benchmarks.measure import HERE, Cost, Failed, Missing, Shell, program, repeated, timed
from benchmarks.profiles import claims, profiles
from benchmarks.report import megabytes, seconds
from benchmarks.signing import signing
from benchmarks.wallets import wallets

GROUPS = {
    group.__name__.replace("_", "-"): group
    for group in (
        ink,
        unlocking,
        claims,
        profiles,
        keystore,
        machines,
        small_jobs,
        files,
        signing,
        wallets,
        research,
    )
}
HEADER = "Feature", "Input", "Library", "Peak", "Command", "Peak"
CALL_BUDGET, COMMAND_BUDGET = 0.2, 0.4  # Seconds for the repeats of one case.


def cases(group: str, quick: bool) -> list[Case]:
    return list(GROUPS[group](QUICK if quick else FULL))


def measure(shell: Shell, group: str, quick: bool) -> Iterator[tuple[str, ...]]:
    """A row of HEADER's columns for each case. A feature's sizes stand together."""
    numbered = list(enumerate(cases(group, quick)))
    order = [case.feature for _, case in numbered]
    for number, case in sorted(numbered, key=lambda each: order.index(each[1].feature)):
        cells = ["", "", "", ""]
        try:
            if case.needs:
                program(case.needs)
            if case.call:
                cells[:2] = _cells(_library(shell, group, number, quick))
            if case.command:
                run = partial(shell.run, case.command, case.status)
                cells[2:] = _cells(_afresh(case, run, 0 if quick else COMMAND_BUDGET))
        except (Missing, Failed) as error:
            cells[2] = shell.excuse(error)
        yield case.feature, case.input, *cells


def _cells(cost: Cost) -> tuple[str, str]:
    return seconds(cost.seconds), megabytes(cost.peak)


def _afresh(case: Case, run: Callable[[], Cost], budget: float) -> Cost:
    def once() -> Cost:
        inputs.restore(case.store)
        return run()

    return repeated(once, budget)


def _library(shell: Shell, group: str, number: int, quick: bool) -> Cost:
    """In a new process, since peak memory cannot be read for a part of one."""
    line = f"python -m {__name__} {group} {number} {int(quick)}"
    process = shell.run(line, 0, "seconds", PYTHONPATH=os.fspath(HERE.parent))
    return Cost(float(Path("seconds").read_text()), process.peak)


def _time_call(group: str, number: int, quick: bool) -> float:
    case = cases(group, quick)[number]
    assert case.call
    return _afresh(case, partial(timed, case.call), 0 if quick else CALL_BUDGET).seconds


if __name__ == "__main__":
    print(_time_call(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "1"))
