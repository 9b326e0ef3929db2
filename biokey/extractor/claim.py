"""How many bits an enrollment may claim for its handwriting."""

from collections.abc import Sequence

from biokey.arrays import Ints
from biokey.extractor.strength import MAX_BITS
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.profile import Profile


def handwriting_bits(
    profile: Profile, matrix: IntervalMatrix, vector: Ints, loss: float = 0.0
) -> float:
    """The lesser of two bounds on one writing, less the parity, the margin and any `loss`."""
    population = profile.population
    if population is None:
        return 0.0
    parity_bits = 8 * profile.code.parity_size(len(vector))
    bound = min(float(population.min_entropy(matrix).sum()), population.rank(matrix, vector))
    return max(0.0, population.discount(bound - parity_bits) - loss)


def subset_bits(each: Sequence[float], shared_parity: bytes) -> float:
    """The claim for writings that are needed together.

    No writing can be tested alone, so their guesses multiply. Shared parity filters the product.
    """
    return min(MAX_BITS, max(0.0, sum(each) - 8 * len(shared_parity)))
