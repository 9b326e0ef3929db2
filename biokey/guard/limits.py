"""How many tries a guard allows, and how fast."""

from dataclasses import dataclass

from biokey.errors import InvalidArgument

MAX_TRIES = 1000
MAX_WAIT = 365 * 24 * 3600.0  # Doubling stops at a year.


@dataclass(frozen=True)
class Limits:
    """After `wait_after` misses in a row the guard waits, doubling. After `lock_after` it locks."""

    wait_after: int = 5
    wait_seconds: float = 30.0
    lock_after: int = 10

    def __post_init__(self) -> None:
        counts = self.wait_after, self.lock_after
        if not all(isinstance(n, int) and 1 <= n <= MAX_TRIES for n in counts):
            raise InvalidArgument(f"a guard waits and locks after 1 to {MAX_TRIES} misses")
        if not (isinstance(self.wait_seconds, int | float) and 0 <= self.wait_seconds <= MAX_WAIT):
            raise InvalidArgument("a guard's wait is a number of seconds, from 0 to a year")

    def wait(self, misses: int) -> float:
        if misses < self.wait_after:
            return 0.0
        return min(self.wait_seconds * 2.0 ** (misses - self.wait_after), MAX_WAIT)
