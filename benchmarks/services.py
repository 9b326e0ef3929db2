"""An ssh-agent and a keychain of the benchmark's own, so that the user's are never touched."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.measure import Failed, Missing, Shell, program


@contextmanager
def _daemon(env: dict[str, str], *command: str, given: str = "") -> Iterator[subprocess.Popen[str]]:
    argv, pipe = [program(command[0]), *command[1:]], subprocess.PIPE
    with subprocess.Popen(
        argv, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            assert process.stdin
            process.stdin.write(given)
            process.stdin.close()
            yield process
        finally:
            process.terminate()


def _first_line(process: subprocess.Popen[str]) -> str:
    assert process.stdout
    return process.stdout.readline().strip()


@contextmanager
def agent(shell: Shell) -> Iterator[dict[str, str]]:
    """The variables that lead to the agent."""
    with _daemon(shell.environment, "ssh-agent", "-D", "-a", "agent") as process:
        _first_line(process)  # It is printed once the socket listens.
        yield {"SSH_AUTH_SOCK": "agent"}


@contextmanager
def keychain(shell: Shell) -> Iterator[dict[str, str]]:
    """The variables that lead to gnome-keyring, on a bus of its own."""
    if sys.platform != "linux":
        raise Missing("needs Linux, where a keychain can be made apart from the user's")
    home = shell.environment["HOME"]
    os.makedirs(home, 0o700, exist_ok=True)
    own = {"XDG_RUNTIME_DIR": home, "BIOKEY_DEVICE_SECRET": ""}
    bus_command = "dbus-daemon", "--session", "--nofork", "--print-address"
    with _daemon(shell.environment | own, *bus_command) as bus:
        own["DBUS_SESSION_BUS_ADDRESS"] = _first_line(bus)
        command = "gnome-keyring-daemon", "--unlock", "--foreground", "--components=secrets"
        with _daemon(shell.environment | own, *command, given="login"):
            ready = (
                "dbus-send --session --print-reply --dest=org.freedesktop.DBus / "
                "org.freedesktop.DBus.GetNameOwner string:org.freedesktop.secrets"
            )
            for _ in range(100):
                try:
                    shell.run(ready, 0, os.devnull, **own)
                    break
                except Failed:
                    time.sleep(0.1)
            yield own
