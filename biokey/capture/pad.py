"""One visit to the pad: start the server, open the browser, ask questions, stop."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

from biokey.capture.conversation import Cancelled, Conversation
from biokey.capture.server import Server
from biokey.errors import BiokeyError, InvalidArgument, InvalidInk
from biokey.ink.limits import MAX_POINTS
from biokey.ink.model import Ink
from biokey.ink.read import read_ink

TIMEOUT = 300.0  # Seconds, for each step.


class Prompt(NamedTuple):
    """One screen. `progress` is (this one, of how many), and `actions` maps names to buttons."""

    title: str
    hint: str = ""
    note: str = ""
    progress: tuple[int, int] | None = None
    counting: str = "Sample"
    facts: tuple[tuple[str, str], ...] = ()
    submit: str = "Done"
    actions: Mapping[str, str] = {}


class Pad:
    """A pad in the browser, open for the length of a `with` block.

    `reason` tells the user what the handwriting is for. `browser` opens the address in place of
    the default browser, and `announce` shows it in place of standard error.
    """

    def __init__(
        self,
        reason: str,
        *,
        timeout: float | None = None,
        browser: Callable[[str], object] | None = None,
        announce: Callable[[str], None] | None = None,
    ) -> None:
        self._reason = reason
        self._timeout = _seconds(timeout)
        self._browser = browser or open_browser
        self._announce = announce or _to_stderr
        self._conversation = Conversation()
        self._server: Server | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._server is None:
            return
        if error is None:
            last = {"title": "Done", "outcome": "done"}
            last["hint"] = "Close this tab, and carry on where you started."
        else:
            cause = str(error) if isinstance(error, BiokeyError) else "biokey was interrupted"
            last = {"title": "Stopped", "outcome": "stopped"}
            last["hint"] = f"{sentence(cause)} Nothing was saved. You can close this tab."
        try:
            self._conversation.finish({"reason": _visible(self._reason), **last})
        finally:
            self._server.shutdown()
            self._server.server_close()

    def write(self, prompt: Prompt) -> Ink | str:
        """Return the ink written, or the name of the other action chosen."""
        while True:
            action, body = self._ask(prompt, ink=True)
            if action != "submit":
                return action
            try:
                return read_ink(body)
            except InvalidInk as error:
                prompt = prompt._replace(note=f"{sentence(str(error))} Please write it again.")

    def choose(self, prompt: Prompt) -> str:
        """Return "submit", or the name of the other action chosen."""
        return self._ask(prompt, ink=False)[0]

    def _ask(self, prompt: Prompt, *, ink: bool) -> tuple[str, bytes]:
        if self._server is None:
            self._start()
        step = prompt._asdict() | {
            "reason": _visible(self._reason),
            "title": _visible(prompt.title),
            "ink": ink,
            "maxPoints": MAX_POINTS,
            "actions": {**prompt.actions, "submit": prompt.submit, "cancel": "Cancel"},
        }
        action, body = self._conversation.ask(step, self._timeout)
        if action == "cancel":
            raise Cancelled("cancelled on the pad")
        return action, body

    def _start(self) -> None:
        """Start at the first question, so that no tab opens for a call with bad arguments."""
        server = Server(self._conversation)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._server = server
        address = f"http://{server.host}/{self._conversation.token}/"
        self._announce(f"Write on the pad in your browser. If it does not open, go to {address}")
        self._browser(address)


def open_browser(address: str) -> None:
    """Open `address` through `webbrowser`, in a process of its own.

    In this one, the browser would inherit standard output, where a key is about to be printed,
    hold the caller's pipes open, die with Ctrl-C, and block us if BROWSER names a plain command.
    """
    launcher = subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", address],
        # With TERM set, webbrowser falls back on text browsers, which cannot show the pad.
        env={name: value for name, value in os.environ.items() if name != "TERM"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=launcher.wait, daemon=True).start()


def sentence(message: str) -> str:
    """An error's message as a sentence for the page."""
    start = message[:1] if message.startswith("biokey") else message[:1].upper()
    return f"{start}{message[1:].rstrip('.')}."


def _visible(text: str) -> str:
    """Spell out control characters, with which a file's name could pass for another."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _seconds(timeout: float | None) -> float:
    given = os.environ.get("BIOKEY_PAD_TIMEOUT") or TIMEOUT if timeout is None else timeout
    try:
        if (seconds := float(given)) > 0:
            return seconds
    except ValueError:
        pass
    raise InvalidArgument(f"the pad's time-out must be a positive number of seconds, not {given!r}")


def _to_stderr(line: str) -> None:
    if sys.stderr is not None:  # Given None, print() would write to standard output.
        print(line, file=sys.stderr, flush=True)
