import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from biokey import InvalidArgument
from biokey.integrations.agent_server import listen
from biokey.integrations.ssh_agent import parse_lifetime
from tests.integrations.conftest import tool


def test_the_agent_gets_the_key_and_the_disk_does_not(cli, ink, agent, tmp_path):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = snapshot()
    assert cli("ssh-add", *ink).text == ""
    assert snapshot() == before
    public = cli("pubkey")
    assert tool("ssh-add", "-L").text == public.text
    assert tool("ssh-add", "-d", "-", stdin=public.out).status == 0
    assert tool("ssh-add", "-L").status == 1


def test_the_agent_forgets_the_key_in_time(cli, ink, agent):
    cli("ssh-add", "-t", "1h", "--label", "long", *ink)
    assert cli("ssh-add", "-t", "1", "--label", "short", *ink).status == 0
    time.sleep(2.1)
    assert [key.split()[-1] for key in tool("ssh-add", "-L").text.splitlines()] == ["'long'"]


@pytest.mark.parametrize(("options", "usable"), [((), True), (("-c",), False)])
def test_the_agent_asks_before_it_uses_a_confirmed_key(cli, ink, agent, options, usable):
    assert cli("ssh-add", *options, *ink).status == 0
    Path("id.pub").write_bytes(cli("pubkey").out)
    assert (tool("ssh-add", "-T", "id.pub").status == 0) == usable


def test_git_signs_and_verifies_a_commit(cli, ink, agent):
    public = cli("pubkey").text
    Path("allowed").write_text(f"me@example.org {public}\n")
    tool("git", "init")
    for setting in {
        "user.name": "Me",
        "user.email": "me@example.org",
        "gpg.format": "ssh",
        "user.signingkey": f"key::{public}",
        "gpg.ssh.allowedSignersFile": "allowed",
    }.items():
        tool("git", "config", *setting)
    commit = ("git", "commit", "--allow-empty", "-S", "-m", "Signed by hand")
    assert tool(*commit).status != 0
    cli("ssh-add", "-t", "1h", *ink)
    assert tool(*commit).status == 0
    verdict = tool("git", "verify-commit", "HEAD")
    assert verdict.status == 0
    assert 'Good "git" signature for me@example.org' in verdict.err


def test_another_hand_loads_nothing(cli, wrong_ink, agent):
    cli("ssh-add", *wrong_ink).refused(1, "match")
    assert tool("ssh-add", "-L").status == 1


def test_a_locked_agent_is_reported(cli, ink, agent, monkeypatch):
    Path("askpass").write_text("#!/bin/sh\necho password\n")
    Path("askpass").chmod(0o700)
    monkeypatch.setenv("SSH_ASKPASS", "./askpass")
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    assert tool("ssh-add", "-x").status == 0
    cli("ssh-add", *ink).refused(2, "refused")


def test_a_missing_agent_costs_no_handwriting(cli, keys, monkeypatch):
    cli("ssh-add").refused(2, "SSH_AUTH_SOCK")
    monkeypatch.setenv("SSH_AUTH_SOCK", "absent")
    cli("ssh-add").refused(2, "no ssh-agent answers")


def test_lifetimes():
    times = {"600": 600, "10m": 600, "1H30m": 5400, "1w2d3": 777603}
    assert {text: parse_lifetime(text) for text in times} == times
    for text in ("", "0", "0h", "-1", "h", "1.5h", "1y", "1h\n", "9999999w", "9" * 5000):
        with pytest.raises(InvalidArgument, match="lifetime"):
            parse_lifetime(text)


@pytest.mark.parametrize(
    ("options", "constraint"), [((), b"\1" + (3600).to_bytes(4)), (("-t", "forever"), b"")]
)
def test_a_key_is_lent_for_an_hour_by_default(
    cli, ink, socket_path, monkeypatch, options, constraint
):
    def take_the_key(listener):
        listener.accept()[0].close()  # The check that an agent is there.
        with listener.accept()[0] as client:
            request = client.recv(1024)
            client.sendall(b"\0\0\0\1\6")
        return request

    monkeypatch.setenv("SSH_AUTH_SOCK", socket_path)
    with listen(socket_path) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(60)
        request = pool.submit(take_the_key, listener)
        assert cli("ssh-add", *options, *ink).status == 0
    assert request.result().endswith(b"biokey" + constraint)
