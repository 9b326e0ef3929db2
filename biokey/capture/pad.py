"""One visit to the pad: start the server, open the browser, ask questions, show the outcome."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

from biokey.capture.conversation import Cancelled, Conversation
from biokey.capture.server import Server
from biokey.errors import BiokeyError, InvalidArgument, InvalidInk
from biokey.ink.limits import MAX_POINTS
from biokey.ink.model import Ink
from biokey.ink.read import parse_ink

TIMEOUT = 300.0  # Seconds, for each step.

# What is being signed is shown whole within these limits, past which a browser would stall.
MAX_FACTS = 2_000
MAX_FACT_CHARACTERS = 20_000
MAX_TOTAL_CHARACTERS = 400_000
MAX_REASON_CHARACTERS = 1_000

Fact = tuple[str, str]  # A label and its text.


class Prompt(NamedTuple):
    """One screen."""

    title: str
    hint: str = ""
    note: str = ""  # What went wrong with the last answer.
    limit: str = ""  # How many tries are left.
    ready_at: float = 0.0  # Until this time.monotonic(), the page holds back any try.
    progress: tuple[int, int] | None = None  # This one, and of how many.
    counting: str = "Sample"  # What `progress` counts.
    facts: tuple[Fact, ...] = ()
    footnote: str = ""
    submit: str = "Done"
    actions: Mapping[str, str] = {}  # Further buttons: their names, and their labels.
    held: int = 0  # How many samples the user would lose by giving up here.


class Pad:
    """A pad in the browser, from the first question to the end of a `with` block.

    `reason` tells the user what the handwriting is for, and `facts` what exactly is being signed,
    as (label, text) pairs. Both are shown as plain text, and may be set anew between questions.
    `browser` opens the address in place of the default browser, and `announce` shows it in place
    of standard error.

    When the block ends, the page shows the error that ended it, or else `outcome`. So do the work
    that the handwriting was for inside the block. `notice` is shown then in either case.
    """

    def __init__(
        self,
        reason: str,
        *,
        facts: Iterable[Fact] = (),
        timeout: float | None = None,
        browser: Callable[[str], object] | None = None,
        announce: Callable[[str], None] | None = None,
    ) -> None:
        self.reason = reason
        self.facts = list(facts)
        self.outcome = ""
        self.notice = ""
        self._timeout = _seconds(timeout)
        self._browser = browser or open_browser
        self._announce = announce or _to_stderr
        self._conversation = Conversation(self._announce)
        self._server: Server | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._server is None:
            return
        if error is None:
            outcome, title, text = "done", "Done", self.outcome
        else:
            outcome, title, text = "stopped", "Stopped", _explain(error)
        hint = f"{text} You can close this tab.".strip()
        try:
            self._conversation.finish(self._step(Prompt(title, hint, self.notice), outcome=outcome))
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
                return parse_ink(body)
            except InvalidInk as error:
                prompt = prompt._replace(note=write_again(error))

    def choose(self, prompt: Prompt) -> str:
        """Return "submit", or the name of the other action chosen."""
        return self._ask(prompt, ink=False)[0]

    def tell(self, title: str, text: str = "") -> None:
        """Show a screen that needs no answer. It opens no tab if none is open."""
        self._conversation.show(self._step(Prompt(title, text)))

    def _ask(self, prompt: Prompt, *, ink: bool) -> tuple[str, bytes]:
        step = self._step(
            prompt,
            ink=ink,
            maxPoints=MAX_POINTS,
            facts=[*_fit(self.facts), *prompt.facts],
            actions={**prompt.actions, "submit": prompt.submit, "cancel": "Cancel"},
        )
        if self._server is None:
            self._start()
        action, body = self._conversation.ask(step, self._timeout)
        if action == "cancel":
            raise Cancelled("cancelled on the pad")
        return action, body

    def _step(self, prompt: Prompt, **more: object) -> dict[str, object]:
        if not isinstance(self.reason, str):
            raise InvalidArgument(f"the reason must be text, not {type(self.reason).__name__}")
        return {**prompt._asdict(), "reason": _cut(self.reason, MAX_REASON_CHARACTERS), **more}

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


def write_again(error: InvalidInk) -> str:
    return f"{sentence(str(error))} Please write it again."


def _explain(error: BaseException) -> str:
    if isinstance(error, Cancelled):
        return f"{sentence(str(error))} Nothing was saved."
    if isinstance(error, BiokeyError | OSError):
        return sentence(str(error))
    if isinstance(error, Exception):
        # A message that biokey did not word could hold a key, which the page must never get.
        return f"It failed with {type(error).__name__}. Look where you started for the details."
    return "biokey was interrupted."


def _fit(facts: Iterable[Fact]) -> list[Fact]:
    """The facts within the limits, under a warning if anything had to be left out."""
    given = [tuple(fact) if isinstance(fact, tuple | list) else () for fact in facts]
    if not all(len(fact) == 2 and all(isinstance(part, str) for part in fact) for fact in given):
        raise InvalidArgument("the pad's facts must be pairs of text: (label, text)")
    shown: list[Fact] = []
    room = MAX_TOTAL_CHARACTERS
    for label, text in given[:MAX_FACTS]:
        if room <= 0:
            break
        shown.append((_cut(label, MAX_REASON_CHARACTERS), _cut(text, MAX_FACT_CHARACTERS)))
        room -= sum(map(len, shown[-1]))
    if shown == given:
        return shown
    if left_out := len(given) - len(shown):
        shown.append(("Cut", f"{left_out:,} more not shown"))
    warning = "This is too long to show whole. You would be agreeing to more than you see here."
    return [("Cut", warning), *shown]


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… (cut: {len(text) - limit:,} more characters are not shown)"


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
