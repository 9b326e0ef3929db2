"""The real commands, without a terminal, with Chromium at the address that BROWSER is given."""

import asyncio
import os
import re
import signal
import stat
import sys
from asyncio.subprocess import DEVNULL, PIPE

import pytest

from biokey.ink.native import dumps
from biokey.ink.read import read_ink
from biokey.ink.synthetic import SyntheticWriter

OWNER, STRANGER = SyntheticWriter(1), SyntheticWriter(2)


class Shell:
    def __init__(self, folder, tab):
        self.tab, self.home, self.mailbox = tab, folder / "home", folder / "address"
        self.home.mkdir()
        browser = folder / "browser"
        browser.write_text(f'#!/bin/sh\necho noise\necho noise >&2\necho "$1" > "{self.mailbox}"\n')
        browser.chmod(0o700)
        self.env = os.environ | {
            "BROWSER": str(browser),
            "BIOKEY_KEYSTORE": str(self.home / "keystore"),
            "BIOKEY_DEVICE_SECRET": str(self.home / "device-secret"),
        }

    async def start(self, *arguments):
        command = [sys.executable, "-m", "biokey", *map(str, arguments)]
        self.process = await asyncio.create_subprocess_exec(
            *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=self.env, cwd=self.home
        )

    async def open(self, *arguments):
        self.mailbox.write_text("")
        await self.start(*arguments)
        while not (address := self.mailbox.read_text().strip()):
            assert self.process.returncode is None, await self.finish()
            await asyncio.sleep(0.05)
        await self.tab.open(address)

    async def finish(self):
        out, err = await self.process.communicate()
        assert b"Traceback" not in err
        assert b"noise" not in out + err
        return self.process.returncode, out.decode(), err.decode()

    async def run(self, *arguments):
        await self.start(*arguments)
        return await self.finish()


@pytest.fixture
def shell(tmp_path, tab):
    return Shell(tmp_path, tab)


@pytest.fixture(params=["synthetic", "svc2004"])
def files(request, tmp_path):
    """Nine samples of one writer."""
    if request.param == "svc2004":
        folder = request.getfixturevalue("shared") / "corpora" / "svc2004-sample"
        return [folder / f"USER3_{n}.txt" for n in range(1, 10)]
    for n in range(9):
        (tmp_path / f"{n}.json").write_text(dumps(OWNER.sample(n)))
    return sorted(tmp_path.glob("*.json"))


async def test_enroll_on_the_pad_then_unlock_there_and_from_a_file(shell, tab, files):
    samples = [read_ink(path) for path in files]

    async def unlock():
        for ink in samples[6:]:  # Three tries, on samples that were not enrolled.
            await tab.submit(ink)
            if await tab.text("title") == "Done":
                return
        pytest.fail("three tries missed")

    await shell.open("enroll")
    await tab.submit(*samples[:6])
    await tab.press("submit")
    assert list(shell.home.iterdir()) == []
    await unlock()
    assert (await shell.finish())[0] == 0

    received = []
    await tab.devtools.send("Network.enable")
    tab.devtools.on("Network.eventSourceMessageReceived", lambda e: received.append(e["data"]))
    await shell.open("derive", "backups")
    assert "backups" in await tab.text("reason")
    await tab.submit(STRANGER.sample(0))
    assert "did not match" in await tab.text("note")
    await unlock()
    status, key, _ = await shell.finish()
    assert status == 0
    assert re.fullmatch(r"[0-9a-f]{64}\n", key)
    assert received
    assert not re.search(r"[\w+/-]{32}", "".join(received))
    assert (await shell.run("derive", "backups", "--ink", files[0]))[:2] == (0, key)

    await shell.open("derive", "backups")
    await tab.submit(STRANGER.sample(0))
    await tab.press("cancel")
    assert (await shell.finish())[:2] == (1, "")


async def test_capture_saves_private_files_and_replaces_none(shell, tab):
    await shell.open("capture", "-n", "2", "s.json")
    await tab.submit(OWNER.sample(0), STRANGER.sample(0))
    assert (await shell.finish())[:2] == (0, "")
    for name, writer in [("s1.json", OWNER), ("s2.json", STRANGER)]:
        assert len(read_ink(shell.home / name).points) == len(writer.sample(0).points)
        assert stat.S_IMODE((shell.home / name).stat().st_mode) == 0o600
    for bad in (["s1.json"], ["a.json", "a.json"], ["missing/a.json"], ["-n", "0", "a.json"]):
        status, _, err = await shell.run("capture", *bad)
        assert status == 2
        assert "http://" not in err


@pytest.mark.parametrize("ending", ["closed", "interrupted"])
async def test_closing_the_tab_or_ctrl_c_leaves_nothing(shell, tab, ending):
    await shell.open("enroll")
    await tab.submit(OWNER.sample(0))
    if ending == "closed":
        await tab.page.close()
    else:
        shell.process.send_signal(signal.SIGINT)
        await tab.page.wait_for_selector("main[data-outcome=stopped]")
    status, out, err = await shell.finish()
    assert status != 0
    assert out == ""
    assert ending in err
    assert list(shell.home.iterdir()) == []


async def test_without_a_browser_it_prints_the_address_and_times_out(shell):
    shell.env |= {"BROWSER": "", "DISPLAY": "", "WAYLAND_DISPLAY": "", "PATH": ""}
    shell.env["BIOKEY_PAD_TIMEOUT"] = "0.3"
    status, out, err = await shell.run("capture", "s.json")
    assert (status, out) == (2, "")
    assert re.search(r"http://127\.0\.0\.1:\d+/\S+\n.*timed out", err)
    assert list(shell.home.iterdir()) == []
