"""The demo, and the package as it is installed."""

import re
import zipfile
from contextlib import chdir
from pathlib import Path

from hatchling.build import build_wheel

from tests.integrations.conftest import tool

CHECKOUT = Path(__file__).parents[2]


def test_the_demo_shows_each_step_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    shown = tool("biokey", "demo").text
    assert "synthetic" in shown
    assert re.search("Enroll .*Unlock .*Sign .*Verify .*Impostor .*rejected", shown, re.S)
    enrolled, unlocked = re.findall("[0-9a-f]{64}", shown)
    assert enrolled == unlocked
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["home", "work"]


def test_the_wheel_holds_the_whole_package_and_runs_away_from_the_checkout(monkeypatch):
    work = Path.cwd()
    with chdir(CHECKOUT):
        name = build_wheel(str(work))
    with zipfile.ZipFile(name) as wheel:
        wheel.extractall("site")
    sources = (path for path in (CHECKOUT / "biokey").rglob("*") if path.is_file())
    wanted = [path.relative_to(CHECKOUT) for path in sources if "__pycache__" not in path.parts]
    assert [path for path in wanted if not ("site" / path).exists()] == []
    monkeypatch.setenv("PYTHONPATH", str(work / "site"))
    assert tool("python", "-c", "import biokey; print(biokey.__file__)").text.startswith(str(work))
    assert "Impostor" in tool("python", "-m", "biokey", "demo").text
