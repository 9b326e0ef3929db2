import os
import re
from pathlib import Path

import pexpect
import pyrage
import pytest

from biokey.integrations import age_keys
from tests.integrations.conftest import PASSPHRASE, enroll, tool

MESSAGE = b"for your hand only"


@pytest.fixture
def sent(cli, ink, monkeypatch):
    """A file whose last stanza of three is ours, and our identity file."""
    recipients = "-r", str(pyrage.x25519.Identity.generate().to_public())
    recipients += "-r", cli("pubkey").text, "-r", cli("pubkey", "--format", "age").text
    tool("age", *recipients, "-o", "sent", stdin=MESSAGE)
    Path("identity").write_bytes(cli("pubkey", "--format", "age-identity").out)
    monkeypatch.setenv("BIOKEY_INK", ink[1])


def failure(*arguments):
    result = tool("age", *arguments)
    assert (result.status, result.out) == (1, b"")
    return result.err


def test_age_decrypts_through_the_plugin(sent):
    assert tool("age", "-d", "-i", "identity", "sent").out == MESSAGE
    assert tool("age", "-d", "-j", "biokey", "sent").out == MESSAGE


def test_rage_does_too(sent):
    line = Path("identity").read_text().splitlines()[1]
    identity = pyrage.plugin.Identity.from_str(line)
    plugin = pyrage.plugin.IdentityPluginV1("biokey", [identity], object())
    assert pyrage.decrypt(Path("sent").read_bytes(), [plugin]) == MESSAGE


def test_age_encrypts_to_a_labelled_identity_without_handwriting(cli, ink, monkeypatch):
    label = "--label", "a rather long label, for the family's caf\u00e9"
    Path("identity").write_bytes(cli("pubkey", "--format", "age-identity", *label, *ink).out)
    assert tool("age", "-e", "-i", "identity", "-o", "sent", stdin=MESSAGE).status == 0
    assert cli("decrypt", "sent", *label, *ink).out == MESSAGE
    monkeypatch.setenv("BIOKEY_INK", ink[1])
    assert tool("age", "-d", "-i", "identity", "sent").out == MESSAGE
    assert tool("age", "-d", "-j", "biokey", "sent").out == MESSAGE


def test_a_label_that_the_keystore_has_not_recorded(keys, sent):
    public = keys.x25519("old").public_key().public_bytes_raw()
    Path("identity").write_text(age_keys.plugin_identity(public, "old"))
    sealed = tool("age", "-r", age_keys.recipient(public), stdin=MESSAGE).out
    assert tool("age", "-d", "-i", "identity", stdin=sealed).out == MESSAGE


def test_age_shows_each_cause(sent, wrong_ink, monkeypatch):
    monkeypatch.setenv("BIOKEY_INK", wrong_ink[1])
    assert "biokey plugin: " in (error := failure("-d", "-i", "identity", "sent"))
    assert "match" in error
    Path("foreign").write_text(age_keys.plugin_identity(bytes(32), "default"))
    assert "not from the keystore" in failure("-d", "-i", "foreign", "sent")
    monkeypatch.delenv("BIOKEY_INK")
    assert "http://" in failure("-d", "-i", "identity", "sent")  # The pad's address.
    monkeypatch.setenv("BIOKEY_KEYSTORE", str(Path("absent").resolve()))
    assert "enroll" in failure("-d", "-i", "identity", "sent")


def test_age_asks_for_the_passphrase(cli, tmp_path, monkeypatch):
    enroll(tmp_path / "keys", PASSPHRASE)
    monkeypatch.setenv("BIOKEY_INK", str(tmp_path / "keys" / "owner.json"))
    tool("age", "-r", cli("pubkey", "--format", "age").text, "-o", "sent", stdin=MESSAGE)
    assert "BIOKEY_PASSPHRASE_FILE" in failure("-d", "-j", "biokey", "sent")
    with pexpect.spawn("age -d -j biokey -o plain sent", encoding="utf-8", timeout=120) as terminal:
        terminal.expect("biokey passphrase:")
        terminal.sendline(PASSPHRASE)
        terminal.expect(pexpect.EOF)
    assert Path("plain").read_bytes() == MESSAGE


def test_the_plugin_run_by_hand_or_by_a_broken_client():
    assert "age -d -j biokey" in tool("age-plugin-biokey", "--help").text
    assert tool("age-plugin-biokey", "--age-plugin=identity-v2").status == 2
    for request in (b"", b"hello\n", b"-> add-identity\n!\n"):
        tool("age-plugin-biokey", "--age-plugin=identity-v1", stdin=request).refused(2, "client")


@pytest.mark.parametrize("trouble", ["no keystore", "another keystore", "a miss", "no answer"])
def test_ages_other_identities_still_get_their_turn(sent, wrong_ink, monkeypatch, trouble):
    tool("age-keygen", "-o", "other")
    sealed = tool("age", "-e", "-i", "other", stdin=MESSAGE).out
    if trouble == "no keystore":
        os.unlink(os.environ["BIOKEY_KEYSTORE"])
    elif trouble == "another keystore":
        Path("identity").write_text(age_keys.plugin_identity(bytes(32), "default"))
    monkeypatch.setenv("BIOKEY_INK", wrong_ink[1] if trouble == "a miss" else "")
    result = tool("age", "-d", "-i", "identity", "-i", "other", stdin=sealed)
    assert result.out == MESSAGE
    assert "biokey plugin: " in result.err
    assert ("http://" in result.err) == (trouble == "no answer")


def commands(machine, *stanzas):
    """The first lines of what the plugin sends, to a client that says `ok` to everything."""
    request = "".join(f"-> {stanza}\n" for stanza in [*stanzas, "done\n", *["ok\n"] * 9])
    reply = tool("age-plugin-biokey", f"--age-plugin={machine}", stdin=request.encode()).text
    return re.findall("(?m)^-> (.*)", reply)


def test_each_error_names_its_identity_recipient_or_stanza(sent):
    ours = f"add-identity {Path('identity').read_text().split()[-1]}\n"
    foreign = f"add-identity {age_keys.plugin_identity(bytes(32), 'default')}\n"
    damaged = ours[:-4] + "\n"
    *_, (share, body) = re.findall(r"X25519 (.*)\n(.*)", Path("sent").read_text("latin-1"))

    def stanza(file, share=share, body=body):
        return f"recipient-stanza {file} X25519 {share}\n{body}"

    assert commands("identity-v1", ours, damaged, stanza(0)) == ["error identity 1", "done"]
    unknown, low_order = "recipient-stanza 0 other\n", "A" * 43
    for bad in (
        stanza(0, "AAAA"),
        stanza(0, low_order),
        stanza(0, f"{share} x"),
        stanza(0, body=""),
    ):
        replies = commands("identity-v1", ours, unknown, stanza(0), bad, stanza(1))
        assert replies == ["error stanza 0 2", "file-key 1", "done"]
    assert commands("identity-v1", ours, unknown) == ["done"]
    assert commands("identity-v1", ours, stanza(0, body="A" * 43)) == ["done"]
    wrap = "wrap-file-key\n" + "A" * 22
    assert commands("recipient-v1", ours, foreign, wrap) == ["error identity 1", "done"]
    assert commands("recipient-v1", "add-recipient x\n", ours, wrap) == [
        "error recipient 0",
        "done",
    ]
