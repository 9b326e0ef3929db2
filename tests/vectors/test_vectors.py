"""The vectors' files, their generator, and `biokey vectors verify`."""

import copy
import json
import os
import subprocess
import sys
import zipfile
from contextlib import chdir

import jsonschema
import pytest
from hatchling.build import build_wheel

from biokey.cli.main import main
from biokey.hashing.registry import BUILT_IN
from biokey.vectors.stages import RUNNERS
from tests.vectors.cases import CASES, CHECKOUT, FILES, FOLDER

SCHEMA = jsonschema.Draft202012Validator(json.loads((FOLDER / "schema.json").read_bytes()))


@pytest.fixture
def verify(tmp_path, capsys):
    def call(file):
        path = tmp_path / "theirs.json"
        path.write_bytes(file if isinstance(file, bytes) else json.dumps(file).encode())
        return main(["vectors", "verify", str(path)]), *capsys.readouterr()

    return call


def alone(name, comment):
    """A file with one case, and that case, to be changed."""
    group, case = next((g, c) for n, g, c in CASES if (n, c["comment"]) == (name, comment))
    case = copy.deepcopy(case)
    return FILES[name] | {"numberOfTests": 1, "testGroups": [group | {"tests": [case]}]}, case


def test_the_packaged_vectors_pass(capsys):
    assert main(["vectors", "verify"]) == 0
    assert capsys.readouterr().out == f"{len(CASES)} of {len(CASES)} cases passed\n"


def test_what_they_cover():
    failures = [case["stage"] for _, _, case in CASES if case["result"] == "invalid"]
    assert 2 * len(failures) >= len(CASES) >= 150
    assert set(failures) == set(SCHEMA.schema["$defs"]["case"]["properties"]["stage"]["enum"])
    assert {group["type"] for _, group, _ in CASES} == RUNNERS.keys()
    assert {g["input"]["profile"] for _, g, _ in CASES if g["type"] == "Enroll"} >= set(BUILT_IN)
    page = (CHECKOUT / "docs/vectors.md").read_text()
    assert f"{len(CASES)} cases, of which {len(failures)} are failures" in page


@pytest.mark.parametrize("name", FILES)
def test_each_file_fits_the_schema(name):
    SCHEMA.validate(FILES[name])
    assert all(
        flag in FILES[name]["notes"] for n, _, c in CASES if n == name for flag in c["flags"]
    )


def test_the_schema_wants_a_stage_for_a_failure():
    file, case = alone("tampering.json", "version 2")
    del case["stage"]
    assert not SCHEMA.is_valid(file)


def test_the_generator_reproduces_the_files(tmp_path):
    command = [sys.executable, "-m", "vectors.generator", "--output", tmp_path]
    subprocess.run(command, cwd=CHECKOUT, check=True)
    assert {path.name for path in tmp_path.iterdir()} == FILES.keys() - {"frozen.json"}
    stale = [p.name for p in tmp_path.iterdir() if p.read_bytes() != (FOLDER / p.name).read_bytes()]
    assert not stale, "run: make vectors"


def test_the_wheel_holds_them(tmp_path):
    with chdir(CHECKOUT):
        name = build_wheel(str(tmp_path))
    with zipfile.ZipFile(tmp_path / name) as wheel:
        wheel.extractall(tmp_path / "site")
    packaged = tmp_path / "site/biokey/vectors/data"
    assert {path.name for path in packaged.iterdir()} == {*FILES, "schema.json"}
    command = [sys.executable, "-m", "biokey", "vectors", "verify"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    (packaged / "frozen.json").unlink()  # To see that it is this copy that runs.
    shown = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert shown.startswith(f"{len(CASES) - FILES['frozen.json']['numberOfTests']} of ")


@pytest.mark.parametrize(
    ("comment", "change", "message"),
    [
        ("unchanged", {"expected": {"key": "00"}}, "stage confirm: key is not the expected"),
        ("unchanged", {"expected": {"guesses": []}}, "stage decode: guesses is not"),
        ("unchanged", {"expected": {"guesses": 5}}, "stage decode: guesses is not"),
        ("unchanged", {"expected": {"kye": "00"}}, "made no value named kye"),
        ("unchanged", {"expected": {}}, "stage input: a valid case needs expected values"),
        ("unchanged", {"result": "acceptable"}, "stage input: a case needs a result"),
        ("unchanged", {"result": "invalid", "stage": "seal"}, "stage seal: accepted an invalid"),
        ("unchanged", {"input": {"passphrase": "x"}}, "stage confirm: refused a valid case"),
        ("unchanged", {"input": {"helper": "xyz"}}, "stage input: cannot run"),
        ("unchanged", {"input": {"features": {"a": [0.5] * 4}}}, "must hold 32-bit integers"),
        ("unchanged", {"input": 7, "comment": "\x1b[2J"}, r"(\x1b[2J), stage input: cannot run"),
        ("version 2", {"stage": "body"}, "stage body: refused at envelope instead"),
        ("version 2", {"stage": "input", "input": {"helper": 5}}, "stage input: cannot run"),
    ],
)
def test_a_failing_case_is_named_with_its_stage(verify, comment, change, message):
    file, case = alone("tampering.json", comment)
    assert verify(file)[0] == 0
    case |= change
    status, out, _ = verify(file)
    assert status == 1
    assert out.startswith(f"FAIL theirs.json case {case['tcId']} (")
    assert message in out
    assert out.endswith("\n0 of 1 cases passed\n")


def test_only_floating_point_stages_have_a_tolerance(verify):
    file, case = alone("features.json", "x, y and time")
    for status in (0, 1):
        case["expected"]["features"][0] += 1
        assert verify(file)[0] == status
    file, case = alone("hashing.json", "length 1")
    case["expected"]["vector"][0] += 1
    assert verify(file)[0] == 1
    file["testGroups"][0]["tolerance"] = 1
    assert verify(file)[0] == 1


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (b"", "not a file of vectors"),
        (b"\xff\xfe\xfd", "not a file of vectors"),
        (b"[" * 100_000, "not a file of vectors"),
        ([], "not a file of vectors"),
        ({"algorithm": "biokey", "version": 1}, "'testGroups' is missing"),
        (FILES["frozen.json"] | {"version": 2}, "version 1"),
        (FILES["frozen.json"] | {"testGroups": []}, "has 0 cases"),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_vectors(verify, file, message):
    status, out, err = verify(file)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_it_fails_when_no_case_ran(verify, tmp_path, capsys):
    assert main(["vectors", "verify", str(tmp_path)]) == 1
    assert "no case ran" in capsys.readouterr().err
    assert verify(FILES["frozen.json"] | {"testGroups": [], "numberOfTests": 0})[0] == 1
    assert main(["vectors", "verify", str(tmp_path / "missing")]) == 2
