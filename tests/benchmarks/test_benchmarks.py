"""That the benchmarks run and measure the right thing. No figure is held to a target here."""

import re
import subprocess
import sys

import pytest

from benchmarks.__main__ import PARTS
from benchmarks.measure import HERE, Cost, Failed, interleaved, open_shell


@pytest.mark.parametrize("part", PARTS)
def test_a_quick_run_gives_a_figure_or_a_reason_in_every_row(part):
    command = [sys.executable, "-m", "benchmarks", "--quick", part]
    done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    rows = [line for line in done.stdout.splitlines() if line.startswith("| ")][1:]
    assert len(rows) >= 2
    assert all(re.search(r" [\d.,]+ (m?s|M?B) \||\| needs ", row) for row in rows)


def test_a_command_has_its_own_peak_and_must_succeed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_shell() as shell:
        large = shell.run("python -c 'b\"x\" * 100_000_000'")
        small = shell.run("python -c pass")
        with pytest.raises(Failed, match="status 1: why"):
            shell.run("python -c 'raise SystemExit(\"why\")'")
    assert 80e6 < large.peak - small.peak < 120e6


def test_sides_take_turns_after_a_round_that_does_not_count():
    order, costs = [], iter([99, 99, 1, 2, 4, 3])

    def side(name):
        return lambda: order.append(name) or Cost(next(costs))

    assert interleaved([side("a"), side("b")], 2) == [Cost(3), Cost(2)]
    assert "".join(order) == "abbaab"
