"""What the caller's thread and the server's threads share: one question, one answer, one secret."""

import secrets
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from biokey.errors import BiokeyError

# A reload looks like a closed tab until the page is back. This is how long it may take, in seconds.
RELOAD_GRACE = 2.0
TICK = 0.1

Step = Mapping[str, object]


class Cancelled(BiokeyError):
    """The user cancelled, closed the tab, or let the pad time out."""


class Conversation:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self._changed = threading.Condition()
        self._number = 0
        self._step: Step | None = None
        self._answer: tuple[str, bytes] | None = None
        self._delivered = 0
        self._pages = 0
        self._left_at: float | None = None

    # The server's side.

    def admits(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(), self.token.encode())

    def redeem(self, token: str) -> str | None:
        """Trade the token for a new one, since other users can read the browser's command line."""
        with self._changed:
            if not self.admits(token):
                return None
            self.token = secrets.token_urlsafe(24)
            self._left_at = time.monotonic()
            return self.token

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
            yield step
            with self._changed:
                self._delivered = seen
                self._changed.notify_all()
            if step and step.get("last"):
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

    def ask(self, step: Step, timeout: float) -> tuple[str, bytes]:
        """Show `step`, and return the action chosen and the ink file sent with it."""
        deadline = time.monotonic() + timeout
        with self._changed:
            self._show(step)
            while self._answer is None:
                now = time.monotonic()
                if not self._pages and self._left_at and now > self._left_at + RELOAD_GRACE:
                    raise Cancelled("the pad was closed")
                if now > deadline:
                    raise Cancelled(f"the pad timed out after {timeout:g} seconds")
                self._changed.wait(TICK)
            answer, self._answer = self._answer, None
            return answer

    def finish(self, step: Step) -> None:
        """Show a last step, and give an open page a moment to receive it."""
        with self._changed:
            self._show({**step, "last": True})
            self._changed.wait_for(lambda: not self._pages or self._delivered == self._number, 1)

    def _show(self, step: Step) -> None:
        self._number += 1
        self._step = {**step, "number": self._number}
        self._changed.notify_all()
