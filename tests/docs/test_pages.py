"""Every page's examples run, in order, as a new user would run them, and its links lead somewhere.

A page starts in an empty folder that holds s1.csv to s9.csv of one synthetic writing, and word1.csv
to word9.csv of another. Its `sh` blocks share one shell, and its `python` blocks one program. What
cannot run unattended is fenced as `console` or `text`.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.extractor.common import as_csv, samples

CHECKOUT = Path(__file__).parents[2]
PAGES = [
    str(p.relative_to(CHECKOUT)) for p in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]
]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)
TOOLS = ("age", "git", "openssl", "ssh-agent", "ssh-keygen")

# One Python runs beside the shell, and takes each block's file name from a pipe.
SERVER = """
import os, sys
scope = {"__name__": "__main__"}
for line in sys.stdin:
    exec(compile(open(line.strip()).read(), line.strip(), "exec"), scope)
    os.write(3, b"done\\n")
"""
START = """set -eu
mkfifo "$1/ask" "$1/done"
python -c "$2" <"$1/ask" 3>"$1/done" &
exec 8>"$1/ask" 9<"$1/done"
"""


def examples(text):
    for found in FENCE.finditer(text):
        if found[2] in ("sh", "python"):
            line = text.count("\n", 0, found.start()) + 1
            yield found[2], line, re.sub(f"(?m)^{found[1]}", "", found[3])


def run(text, folder):
    """The exit status and output of a page's examples."""
    work, script = folder / "work", START
    work.mkdir()
    for name, writer in [("s", 1), ("word", 2)]:
        for number, ink in enumerate(samples(writer, 9), 1):
            (work / f"{name}{number}.csv").write_text(as_csv(ink))
    for language, line, code in examples(text):
        if language == "python":
            (folder / f"{line}.py").write_text("\n" * line + code)
            code = f'echo "{folder}/{line}.py" >&8; read -r answer <&9\n'
        script += f'echo "--- the example at line {line}"\n{code}'
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "BROWSER": "true",
        "BIOKEY_PAD_TIMEOUT": "0.2",
        "OPENBLAS_NUM_THREADS": "1",
    }
    if sys.platform != "linux":  # Elsewhere a new home folder does not hide the real keychain.
        environment["BIOKEY_DEVICE_SECRET"] = str(folder / "device")
    with open(folder / "log", "w") as log:
        shell = subprocess.Popen(
            ["sh", "-c", script, "sh", folder, SERVER],
            cwd=work,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        return shell.wait(600), (folder / "log").read_text(errors="replace")
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    "page", [p for p in sorted(PAGES) if any(examples((CHECKOUT / p).read_text()))]
)
def test_the_examples_run(page, tmp_path):
    text = (CHECKOUT / page).read_text()
    for tool in TOOLS:
        if any(f"{tool} " in code for *_, code in examples(text)) and not shutil.which(tool):
            pytest.skip(f"needs {tool}, which .ci/run installs")
    status, output = run(text, tmp_path)
    assert status == 0, output[-3000:]


@pytest.mark.parametrize(
    ("last", "works"),
    [
        ("sh\ntest $a = 1", True),
        ("python\nb + 1", True),
        ("sh\nfalse", False),
        ("python\nc", False),
    ],
)
def test_blocks_share_their_state_and_a_failure_counts(last, works, tmp_path):
    text = f"```sh\na=1\n```\n```python\nb = 1\n```\n```{last}\n```\n```sh\ntrue\n```\n"
    assert (run(text, tmp_path)[0] == 0) == works


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", path.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_links_lead_somewhere(page):
    path, broken = CHECKOUT / page, []
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", FENCE.sub("", path.read_text())):
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert not broken
