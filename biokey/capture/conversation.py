"""What the caller's thread and the server's threads share: one question, one answer, one secret."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from biokey.errors import BiokeyError

# A reload looks like a closed tab until the page is back. These say how many seconds it may take:
# long where samples would be lost, and short where the command could simply be run again.
GRACE_WITH_SAMPLES = 60.0
GRACE = 10.0
# After this many seconds without a page, the user is told what the command is waiting for.
QUIET_ABSENCE = 2.0
# Seconds between looks at the clock, and between the writes that find out whether a tab is closed.
TICK = 0.1
TOKEN_BYTES = 24

Step = Mapping[str, object]


class Cancelled(BiokeyError):
    """The user cancelled, closed the tab, or let the pad time out."""


def _wait(step: Step) -> float:
    """The seconds from now until `step` can be answered, so that a reload adds none."""
    ready_at = step.get("ready_at")
    return max(0.0, ready_at - time.monotonic()) if isinstance(ready_at, float) else 0.0


class Conversation:
    def __init__(self, announce: Callable[[str], None]) -> None:
        self.token = secrets.token_urlsafe(TOKEN_BYTES)
        self._announce = announce
        self._successor: str | None = None
        self._changed = threading.Condition()
        self._number = 0
        self._step: Step | None = None
        self._answer: tuple[str, bytes] | None = None
        self._delivered = 0
        self._pages = 0
        self._left_at: float | None = None

    # The server's side.

    def admits(self, token: str) -> bool:
        """Whether `token` is good. The first use of a successor retires the printed token."""
        with self._changed:
            if self._successor and secrets.compare_digest(token.encode(), self._successor.encode()):
                self.token = token
            return secrets.compare_digest(token.encode(), self.token.encode())

    def redeem(self, token: str) -> str | None:
        """The token that a page is to go on with.

        Other users can read the printed one on the browser's command line, so it is traded for a
        successor. It stays good until the successor is used, and the successor is never traded,
        so that a reload at any moment finds its address alive.
        """
        with self._changed:
            if not self.admits(token):
                return None
            if self._successor != self.token:
                self._successor = secrets.token_urlsafe(TOKEN_BYTES)
            return self._successor

    @contextmanager
    def page_open(self) -> Iterator[None]:
        with self._changed:
            self._pages += 1
        try:
            yield
        finally:
            with self._changed:
                self._pages -= 1
                self._left_at = time.monotonic()
                self._changed.notify_all()

    def steps(self, token: str) -> Iterator[Step | None]:
        """Each new step, and None at each tick between, until the last or until `token` lapses."""
        seen = 0
        while self.admits(token):
            with self._changed:
                if self._number == seen or self._step is None:
                    self._changed.wait(TICK)
                step = self._step if self._number != seen else None
                seen = self._number
            yield step and {**step, "wait": _wait(step)}
            with self._changed:
                self._delivered = seen
                self._changed.notify_all()
            if step and step.get("outcome"):
                return

    def answer(self, number: int, action: str, body: bytes) -> bool:
        """Take the first answer to the current step, if it is one that the step offers."""
        with self._changed:
            offered = self._step.get("actions") if self._step else None
            if number != self._number or not isinstance(offered, dict) or action not in offered:
                return False
            self._step, self._answer = None, (action, body)
            self._changed.notify_all()
            return True

    # The caller's side.

    def show(self, step: Step) -> None:
        with self._changed:
            self._number += 1
            self._step = {**step, "number": self._number}
            self._changed.notify_all()

    def ask(self, step: Step, timeout: float) -> tuple[str, bytes]:
        """Show `step`, and return the action chosen and the ink file sent with it."""
        deadline = time.monotonic() + _wait(step) + timeout
        grace = GRACE_WITH_SAMPLES if step.get("held") else GRACE
        told = False
        with self._changed:
            self.show(step)
            while self._answer is None:
                now = time.monotonic()
                absence = now - self._left_at if self._left_at and not self._pages else 0
                if absence > grace or (absence and now > deadline):
                    raise Cancelled("the pad was closed")
                if now > deadline:
                    raise Cancelled(f"the pad timed out after {timeout:g} seconds")
                if absence > QUIET_ABSENCE and not told:
                    told = True
                    self._announce(
                        f"The pad's tab is gone. Reopen it within {grace:g} seconds to carry on."
                    )
                self._changed.wait(TICK)
            answer, self._answer = self._answer, None
            return answer

    def finish(self, step: Step) -> None:
        """Show the step that holds the outcome, and give an open page a moment to receive it."""
        with self._changed:
            self.show(step)
            self._changed.wait_for(lambda: not self._pages or self._delivered == self._number, 1)
