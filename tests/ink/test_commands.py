import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from biokey import read_ink
from biokey.cli.main import main
from tests.ink import files


@pytest.fixture
def sample(tmp_path):
    path = tmp_path / "sample.svc"
    path.write_text(files.wacom(files.scribble()))
    return path


def test_convert_writes_a_private_file_and_replaces_it_only_when_told(sample, capsys):
    output = sample.with_suffix(".json")
    command = ["convert", str(sample), "-o", str(output)]
    assert main(command) == 0
    assert read_ink(output) == read_ink(sample)
    assert output.stat().st_mode & 0o777 == 0o600
    assert main(command) == 2
    assert "already exists" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0


def test_a_picture_never_replaces_its_ink(sample):
    before = sample.read_bytes()
    assert main(["show", str(sample), "-o", str(sample), "--force"]) == 2
    assert sample.read_bytes() == before


def test_convert_in_a_pipe():
    command = [sys.executable, "-m", "biokey", "convert", "-", "--rate", "50", "--y-axis", "up"]
    done = subprocess.run(command, input=b"x,y\n1,2\n3.5,4\n", capture_output=True, check=True)
    assert json.loads(done.stdout) == {
        "format": "biokey-ink",
        "version": 1,
        "channels": ["x", "y", "t"],
        "strokes": [[[1, -2, 0], [3.5, -4, 20]]],
    }


def test_show_needs_no_time_and_draws_dots(tmp_path, capsys):
    path = tmp_path / "i.inkml"
    path.write_text("<ink><trace>0 4, 0 10</trace><trace>0 0</trace></ink>")
    assert main(["show", str(path)]) == 0
    paths = ElementTree.fromstring(capsys.readouterr().out).iterfind(".//{*}path")
    assert [p.get("d") for p in paths] == [
        "M20.00,180.00 L20.00,420.00",
        "M20.00,20.00 L20.00,20.00",
    ]
    assert main(["convert", str(path)]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert "no time channel" in err


def test_y_before_x(sample, capsys):
    assert main(["convert", str(sample), "--svc-order", "yx"]) == 0
    x, y, *_ = json.loads(capsys.readouterr().out)["strokes"][0][0]
    assert [-y, -x] == files.scribble()[0][0, :2].tolist()


@pytest.mark.parametrize("command", ["evaluate", "audit", "analyze", "fuse", "train"])
def test_the_order_reaches_a_corpus(command, tmp_path, monkeypatch, capsys):
    # Its one file has a value out of range in the first column, and the error names that column.
    (tmp_path / "corpus" / "ann").mkdir(parents=True)
    (tmp_path / "corpus" / "ann" / "1.svc").write_text("2\n1e99 2 0 1\n3 4 10 1\n")
    monkeypatch.chdir(tmp_path)
    assert main([command, "corpus", "--jobs", "1", "--svc-order", "yx"]) == 2
    assert "the y of point 1" in capsys.readouterr().err
