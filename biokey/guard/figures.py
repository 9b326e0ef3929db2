"""What a thief's tries were measured to open, by `biokey audit --guard`."""

from collections.abc import Sequence
from typing import NamedTuple

from biokey.hashing.figures import Rate


class WithinTries(NamedTuple):
    """Enrollments of one signature that opened, for a thief who knows the passphrase."""

    tries: int
    blind: Rate  # The thief has never seen the writing.
    forged: Rate  # The thief has practised forgeries of it.
    source: str


_TASK1 = "SVC2004 Task 1 signatures"
_TASK2 = "SVC2004 Task 2 signatures"
_SIGCOMP = "SigComp2009 signatures"

# By profile, strictness and channels, from the worse corpus. docs/guard.md has the method.
_MEASURED: dict[tuple[str, bool, tuple[str, ...]], WithinTries] = {
    ("biokey2", False, ()): WithinTries(10, Rate(0, 40), Rate(37, 40), _TASK1),
    ("biokey2", True, ()): WithinTries(10, Rate(0, 40), Rate(29, 40), _TASK1),
    ("biokey2", False, ("pressure",)): WithinTries(10, Rate(0, 20), Rate(17, 20), _TASK2),
    ("biokey2", True, ("pressure",)): WithinTries(10, Rate(0, 20), Rate(13, 20), _TASK2),
    ("biokey1", False, ()): WithinTries(10, Rate(1, 40), Rate(6, 8), _SIGCOMP),
    ("biokey1", True, ()): WithinTries(10, Rate(0, 40), Rate(3, 8), _SIGCOMP),
}


def within_tries(
    profile_name: str, strict: bool = False, channels: Sequence[str] = ()
) -> WithinTries | None:
    """The rates for a built-in profile with these settings, or None if there are none."""
    return _MEASURED.get((profile_name, strict, tuple(channels)))
