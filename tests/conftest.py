import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.browser import launch
from tests.capture.driver import PadTab

SHARED = Path(__file__).resolve().parents[2] / "shared"
RELEASE1 = "d5d2d28"


@pytest.fixture(scope="session")
def shared():
    """The folder of real handwriting beside the checkout, which cannot be redistributed."""
    if not (SHARED / "corpora").is_dir():
        pytest.skip("needs the handwriting corpora in ../shared, which cannot be redistributed")
    return SHARED


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    with launch(request.param, tmp_path_factory.mktemp(request.param)) as browser:
        yield browser


@pytest.fixture
def tab(browser):
    """A new tab in each browser. An uncaught error in its page fails the test."""
    tab = PadTab(browser)
    yield tab
    tab.close()
    assert tab.errors == []


@pytest.fixture(scope="session")
def release1(tmp_path_factory):
    """Run Python on release 1's own source, and return what it prints."""
    folder = tmp_path_factory.mktemp("release1")
    archive = subprocess.run(
        ["git", "-C", Path(__file__).parent.parent, "archive", RELEASE1, "biokey"],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"needs the commit of release 1, {RELEASE1}, in this checkout's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)

    def run(*arguments, **options):
        environment = {**os.environ, **options.pop("env", {}), "PYTHONPATH": str(folder)}
        command = [sys.executable, "-P", *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
