import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import biokey
from biokey.cli.main import main
from biokey.ink.native import dumps
from biokey.ink.synthetic import SyntheticWriter
from tests.keystore.helpers import Result, need

PASSPHRASE = "correct h\u00f6rse"


def tool(*command, stdin=b""):
    """Run a real client, or one of biokey's installed commands, with no terminal."""
    need(command[0])
    done = subprocess.run(
        command, input=stdin, capture_output=True, timeout=120, start_new_session=True
    )
    return Result(done.returncode, done.stdout, done.stderr.decode())


@pytest.fixture(autouse=True)
def _private_world(tmp_path, monkeypatch):
    """An empty folder to work in, and no home, agent, keychain or browser of the user's."""
    theirs = ("BIOKEY_", "SSH_", "GIT_", "XDG_", "DBUS_", "KEYRING_", "PYTHON_KEYRING")
    for name in [name for name in os.environ if name.startswith(theirs)]:
        monkeypatch.delenv(name)
    for folder in ("home", "work"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("BIOKEY_KEYSTORE", str(tmp_path / "keys" / "keystore"))
    monkeypatch.setenv("BIOKEY_DEVICE_SECRET", str(tmp_path / "keys" / "device"))
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setenv("BIOKEY_PAD_TIMEOUT", "0.2")


def enroll(folder, passphrase=""):
    samples = SyntheticWriter(1).samples(6)
    with biokey.Keystore.create(
        samples,
        folder / "keystore",
        device_secret=folder / "device",
        passphrase=passphrase,
        stretch=biokey.Stretch.TESTING,
    ) as unlocked:
        # An enrolled sample, so that no test hangs on a borderline match.
        (folder / "owner.json").write_text(dumps(samples[0]))
        (folder / "other.json").write_text(dumps(SyntheticWriter(2).sample(0)))
        return unlocked.keys


@pytest.fixture(scope="session")
def enrolled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("enrolled")
    return folder, enroll(folder)


@pytest.fixture
def keys(enrolled, tmp_path):
    """Put a fresh copy of one keystore in place, and return what it opens to."""
    shutil.copytree(enrolled[0], tmp_path / "keys")
    return enrolled[1]


@pytest.fixture
def ink(keys, tmp_path):
    return "--ink", str(tmp_path / "keys" / "owner.json")


@pytest.fixture
def wrong_ink(keys, tmp_path):
    return "--ink", str(tmp_path / "keys" / "other.json")


@pytest.fixture
def cli(capfdbinary):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capfdbinary.readouterr()
        return Result(status, out, err.decode())

    return run


@pytest.fixture
def agent(monkeypatch):
    """An ssh-agent of this test's own. Its folder is short, as a socket's path must be."""
    if not shutil.which("ssh-agent"):
        pytest.skip("needs ssh-agent, which .ci/run installs")
    # The agent asks this program whether to allow a key that was added with -c.
    refusing = {**os.environ, "SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"}
    with tempfile.TemporaryDirectory() as folder:
        command = ["ssh-agent", "-D", "-a", f"{folder}/agent"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=refusing) as process:
            process.stdout.readline()  # It listens by the time it prints.
            monkeypatch.setenv("SSH_AUTH_SOCK", command[-1])
            yield
            process.terminate()
