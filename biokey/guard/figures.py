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


_SIGCOMP = "SigComp2009 signatures"

# By profile, strictness and channels. docs/guard.md has the method.
_MEASURED: dict[tuple[str, bool, tuple[str, ...]], WithinTries] = {
    ("biokey2", False, ("pressure",)): WithinTries(10, Rate(1, 40), Rate(4, 8), _SIGCOMP),
}


def within_tries(
    profile_name: str, strict: bool = False, channels: Sequence[str] = ()
) -> WithinTries | None:
    """The rates for a built-in profile with these settings, or None if there are none."""
    return _MEASURED.get((profile_name, strict, tuple(channels)))
