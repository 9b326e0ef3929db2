"""Against a real Secret Service: gnome-keyring, on a bus and in a home folder of its own."""

import shlex

from tests.keystore.helpers import BIOKEY, need, run, tree

STORED = "secret-tool search --all service biokey-device-secret 2>/dev/null | grep '^secret ='"


def in_session(script, tmp_path, start="--unlock"):
    (tmp_path / "run").mkdir(mode=0o700, exist_ok=True)
    prelude = f"""set -e
        biokey() {{ {shlex.join(BIOKEY)} "$@"; }}
        printf login | gnome-keyring-daemon {start} --foreground --components=secrets >&2 &
        trap "kill $!" EXIT
        for _ in $(seq 100); do
            dbus-send --session --print-reply --dest=org.freedesktop.DBus / \
                org.freedesktop.DBus.NameHasOwner string:org.freedesktop.secrets |
                grep -q true && break
            sleep 0.1
        done
    """
    command = "dbus-run-session", "--", "sh", "-c", prelude + script
    return run(*command, XDG_RUNTIME_DIR=str(tmp_path / "run"), DISPLAY="", WAYLAND_DISPLAY="")


def test_the_secret_lives_in_the_keychain(cli, machine, tmp_path):
    need("dbus-run-session", "gnome-keyring-daemon", "secret-tool")
    first = in_session(
        f"biokey enroll a? --phrase-file phrase; biokey derive k --ink a1; {STORED}", tmp_path
    )
    derived, old = first.text.splitlines()
    assert "Device secret: the system's keychain" in first.err
    assert not any(old.split(":")[2].encode() in data for data in tree(tmp_path).values())
    cli("inspect").refused(2, "keychain is not available")

    script = f"biokey rotate device-secret; biokey derive k --ink a1; {STORED}"
    again, new = in_session(script, tmp_path).text.splitlines()
    assert (again, new != old) == (derived, True)

    script = f"biokey rotate device-secret --to stick/secret; {STORED} || echo none"
    assert in_session(script, tmp_path).text == "none"
    assert cli("derive k --ink a1 --device-secret stick/secret").text == derived


def test_a_named_file_keeps_the_keychain_out_of_it(cli, tmp_path, device):
    need("dbus-run-session", "gnome-keyring-daemon", "secret-tool")
    assert (
        in_session(f"biokey enroll a? --phrase-file phrase; {STORED} || echo none", tmp_path).text
        == "none"
    )
    assert device.exists()


def test_a_keychain_that_would_forget_is_passed_over(cli, machine, tmp_path):
    need("dbus-run-session", "gnome-keyring-daemon")
    assert (
        in_session("biokey enroll a? --phrase-file phrase", tmp_path, start="").status == 0
    )  # No login keyring.
    assert "biokey-device/secret-" in cli("inspect").text
