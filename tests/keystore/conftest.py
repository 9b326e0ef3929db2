import io
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from biokey import Stretch
from biokey.cli.main import main
from biokey.ink.native import dumps
from tests.keystore.helpers import Result, samples


@pytest.fixture(autouse=True)
def _private_world(tmp_path, monkeypatch):
    """No home folder, keychain or browser of the user's. The two files are named."""
    for name in [n for n in os.environ if n.startswith(("BIOKEY_", "XDG_", "DBUS_", "GNOME_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("BIOKEY_KEYSTORE", str(tmp_path / "data" / "keystore"))
    monkeypatch.setenv("BIOKEY_DEVICE_SECRET", str(tmp_path / "stick" / "device"))
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setenv("BIOKEY_PAD_TIMEOUT", "0.2")


@pytest.fixture
def machine(monkeypatch):
    """Device secrets go to the machine's own store, which here has no keychain."""
    if sys.platform != "linux":
        pytest.skip("would reach the real keychain")
    monkeypatch.delenv("BIOKEY_DEVICE_SECRET")


@pytest.fixture(params=["named file", "machine store"])
def _either_place(request):
    if request.param == "machine store":
        request.getfixturevalue("machine")


@pytest.fixture
def keystore(tmp_path):
    return tmp_path / "data" / "keystore"


@pytest.fixture
def device(tmp_path):
    return tmp_path / "stick" / "device"


@pytest.fixture(scope="session")
def _ink_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ink")
    for writer, letter in enumerate("abc", 1):
        for number, sample in enumerate(samples(writer), 1):
            (folder / f"{letter}{number}").write_text(dumps(sample))
    return folder


@pytest.fixture
def cli(_ink_folder, tmp_path, monkeypatch, capfdbinary):
    """Run a command line in this process, beside the samples a1 to a6, b1 to b6 and c1 to c6."""
    shutil.copytree(_ink_folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(Stretch, "DEFAULT", Stretch.TESTING)

    def call(line, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main(shlex.split(line))
        out, err = capfdbinary.readouterr()
        return Result(status, out, err.decode())

    return call
