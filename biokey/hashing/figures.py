"""What was measured for each profile and setting, and what a number of bits means in time."""

from collections.abc import Sequence
from typing import NamedTuple

from biokey.text import counted

# The attacker's hardware, to be quoted beside each time. The rate is an assumption: a card that
# moves 1 TB a second through its memory can do no more, since a guess at Argon2id's default cost
# reads and writes about 0.5 GB.
HARDWARE = "1,000 graphics cards, each making 2,000 guesses a second at the default Argon2id cost"
GUESSES_PER_SECOND = 1000 * 2000
DEFAULT_MEMORY_KIB, DEFAULT_PASSES = 64 * 1024, 3

_YEAR = 365.25 * 86400
_UNITS = (("year", _YEAR), ("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


class Rate(NamedTuple):
    hits: int
    tries: int

    @property
    def share(self) -> float:
        return self.hits / self.tries

    def __str__(self) -> str:
        return f"{self.share:.1%} ({self.hits:,} of {self.tries:,})"


class Figures(NamedTuple):
    """For one signature, by writers whom the profile was not trained on."""

    owner: Rate  # The owner's single tries that opened the key.
    forgers: Rate  # Skilled forgeries that did.
    median_bits: float  # The cheapest attack by someone who has not seen the writing.
    low_bits: float  # Its 10th percentile.
    source: str


_BOTH = "the worse of SVC2004 and SigComp2009"
_STRICT = f"{_BOTH}; the bits were measured without strict"
_PEN = ("pressure",)

# By profile, strictness and channels, with learning. docs/method.md has the protocols. The rates
# are from SVC2004 Task 2, and the bits from SigComp2009. Strict intervals were not attacked: they
# are narrower and so no cheaper, and carry the bits of the usual ones.
_MEASURED: dict[tuple[str, bool, tuple[str, ...]], Figures] = {
    ("biokey2", False, _PEN): Figures(Rate(258, 280), Rate(59, 400), 35.0, 5.0, _BOTH),
    ("biokey2", True, _PEN): Figures(Rate(253, 280), Rate(22, 400), 35.0, 5.0, _STRICT),
    ("biokey2", False, ()): Figures(Rate(277, 280), Rate(73, 400), 48.0, 5.0, _BOTH),
    ("biokey2", True, ()): Figures(Rate(255, 280), Rate(37, 400), 48.0, 5.0, _STRICT),
    ("biokey1", False, ()): Figures(Rate(277, 280), Rate(111, 400), 19.0, 0.0, _BOTH),
    ("biokey1", True, ()): Figures(Rate(261, 280), Rate(45, 400), 19.0, 0.0, _STRICT),
}


def measured(
    profile_name: str, strict: bool = False, channels: Sequence[str] = ()
) -> Figures | None:
    """The figures for a built-in profile with these settings, or None if there are none."""
    return _MEASURED.get((profile_name, strict, tuple(channels)))


def time_to_break(
    bits: float, *, memory_kib: int = DEFAULT_MEMORY_KIB, passes: int = DEFAULT_PASSES
) -> str:
    """How long `HARDWARE` takes over 2 ** `bits` guesses, rounded down: "3 days", for example."""
    cost = memory_kib * passes / (DEFAULT_MEMORY_KIB * DEFAULT_PASSES)
    seconds = 2 ** min(bits, 256) * cost / GUESSES_PER_SECOND
    if seconds >= 1e6 * _YEAR:
        return "over a million years"
    for unit, length in _UNITS:
        if seconds >= length:
            count = int(seconds / length)
            count -= count % 10 ** max(0, len(str(count)) - 2)  # Two digits are plenty.
            return counted(count, unit)
    return "under a second"
