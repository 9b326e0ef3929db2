"""What attacks on the default profile cost across a population, for a keystore that is locked."""

from typing import NamedTuple


class Figures(NamedTuple):
    median_bits: float
    low_bits: float  # The 10th percentile.
    forgery_rate: float
    source: str


# From docs/method.md: for each figure, the worse of the two corpora.
_PUBLISHED = {
    "biokey1": Figures(27.0, 0.0, 158 / 800, "the cheapest attack on 41 SigComp2009 signatures"),
}


def population_figures(profile_name: str) -> Figures | None:
    """The published figures for a profile, or None if it has not been measured."""
    return _PUBLISHED.get(profile_name)
