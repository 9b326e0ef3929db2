"""The second implementation agrees on every vector from the integer features on."""

import ast
import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from biokey import load_profile
from biokey.hashing.intervals import IntervalMatrix
from tests.vectors import second, second_cases
from tests.vectors.cases import CASES, CHECKOUT, FILES

HEX = """ikm salt info password secret associatedData private message key file sealSalt deviceSecret
helper keystore"""


@cache
def profiles(name):
    default = (CHECKOUT / "biokey/hashing/biokey1/biokey1.profile").read_bytes()
    table = {"biokey1": default} | {n: bytes.fromhex(d) for n, d in FILES[name]["profiles"].items()}
    return {name: second.read_profile(data) for name, data in table.items()}


def spelled(value):
    if isinstance(value, list):
        return [spelled(item) for item in value]
    return value.hex() if isinstance(value, bytes) else value


def needs_ink(group, case):
    by_ink = "inks" in case["input"] and case.get("stage") != "writings"
    return by_ink or group["type"] in ("Description", "Features")


@pytest.mark.parametrize("name", FILES)
def test_it_agrees(name):
    own = [(g, case) for file, g, case in CASES if file == name and not needs_ink(g, case)]
    assert own
    for group, case in own:
        given = {
            field: bytes.fromhex(value) if field in HEX.split() and value is not None else value
            for field, value in (group["input"] | case["input"]).items()
        }
        made, stage, expected = {}, None, case["expected"]
        try:
            getattr(second_cases, group["type"].lower())(given, profiles(name), made)
        except second.Refused as refusal:
            (stage,) = refusal.args
        assert stage == case.get("stage"), case["comment"]
        if expected.get("guesses"):
            del made["guesses"][len(expected["guesses"]) :]
        assert {field: spelled(made[field]) for field in expected} == expected, case["comment"]


def test_it_imports_nothing_from_biokey():
    for module in (second, second_cases):
        nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text())))
        names = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        names |= {a.name for node in nodes if isinstance(node, ast.Import) for a in node.names}
        assert not {name.split(".")[0] for name in names} & {"biokey", "reedsolo", "vectors"}


def test_on_noisy_samples_biokeys_list_is_at_least_as_cheap_as_the_minimum_search():
    profile, rng = load_profile(), random.Random(0)
    size, length = len(profile.features.names), 100_001  # So long that costs do not tie.
    writing = {"lengths": [length] * size, "offsets": [0] * size}
    matrix = IntervalMatrix(np.full(size, length), np.zeros(size, np.int64))
    for _ in range(12):
        features = np.array([round(rng.gauss(0.5, 0.42) * length) for _ in range(size)])
        stored = bytes(profile.code.symbols)
        seen = np.array(second.shrunk(vars(profile.code), features.tolist()))
        inside, slack = seen % length, size * length / 2**14  # Costs may be rounded.
        costs = np.minimum(2 * inside + 1, 2 * length - 2 * inside - 1)
        ours = list(profile.code.decode(matrix, features, stored))[:4]
        theirs = second.listed({"symbols": len(stored)}, writing, seen.tolist(), stored)
        paid = [[costs @ abs(v - seen // length) for v in found] for found in (ours, theirs)]
        assert (np.diff(paid[0]) >= -slack).all()
        assert all(a <= b + slack for a, b in zip(*paid, strict=True))
