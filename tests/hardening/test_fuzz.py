"""A seeded few thousand of `make fuzz`'s mutations."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from biokey import Keys, Strength
from tests.hardening import fuzz
from tests.vectors.cases import CHECKOUT


@pytest.mark.parametrize(
    ("target", "deepest"),
    [
        ("helpers", "NoMatch"),
        ("old_helpers", "NoMatch"),
        ("keystores", "right key"),
        ("old_keystores", "right key"),
        ("parcels", "right key"),
        ("inks", "NoMatch"),
        ("profiles", "right key"),
    ],
)
def test_only_biokey_errors_and_the_right_key(target, deepest):
    rounds = "25000" if target == "profiles" else "5000"  # Each target takes its share of them.
    command = [sys.executable, "-m", "tests.hardening.fuzz", rounds, "--only", target]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert deepest in done.stdout


@pytest.mark.parametrize(
    "broken", [lambda *_, **__: SimpleNamespace(keys=Keys(bytes(32), Strength(0))), lambda: None]
)
def test_a_wrong_key_or_another_exception_is_a_fault(monkeypatch, broken):
    monkeypatch.setattr(fuzz, "learn", broken)
    monkeypatch.setattr(signal, "setitimer", lambda *_: None)
    assert fuzz.run(fuzz.helpers, 3, "0") == {"FAULT": 3}
