"""What the built-in profile claims across a population, for when a keystore is locked."""

from typing import NamedTuple


class Figures(NamedTuple):
    median_bits: float
    low_bits: float  # The 10th percentile.
    forgery_rate: float
    source: str


def population_figures(profile_name: str) -> Figures | None:
    """The published figures for a profile, or None if it has not been measured."""
    return None
