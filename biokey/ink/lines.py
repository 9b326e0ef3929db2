"""Lines of text that hold rows of numbers."""

from itertools import islice

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink.limits import MAX_LINE, MAX_POINTS, check_count

_FILLER = ' \t,;|"'  # A spreadsheet saves an empty row as its separators.
MAX_TITLE_LINES = 100


class Lines:
    """The lines of a file that are not empty. Errors name them by their number in the file."""

    def __init__(self, text: str) -> None:
        self.all = text.splitlines()
        filled = (line for line in filter(None, self.all) if line.strip(_FILLER))
        self.filled = list(islice(filled, MAX_POINTS + MAX_TITLE_LINES + 1))
        check_count(len(self.filled) - MAX_TITLE_LINES)
        longest = max(self.filled, key=len, default="")
        if len(longest) > MAX_LINE:
            problem = f"more than {MAX_LINE:,} characters, which no ink format has on one line"
            raise self.error(self.filled.index(longest), problem)

    def error(self, index: int, problem: str) -> InvalidInk:
        return InvalidInk(f"line {self.number(index)}: {problem}")

    def number(self, index: int) -> int:
        numbers = (number for number, line in enumerate(self.all, 1) if line.strip(_FILLER))
        return next(islice(numbers, index, None))


def plain_table(rows: list[str], width: int, separator: str = " ") -> Floats | None:
    """The rows as a table, in one fast call, if each is just `width` numbers."""
    if not rows:
        return np.empty((0, width))
    try:
        table = np.loadtxt(rows, delimiter=separator.strip(" ") or None, comments=None, ndmin=2)
    except ValueError:
        return None
    return table if table.shape == (len(rows), width) else None


def first_flawed(rows: list[str], width: int) -> int:
    """The index of the first row that made `plain_table` fail, found by halving."""
    low, high = 0, len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (low, middle) if plain_table(rows[low:middle], width) is None else (middle, high)
        )
    return low


def excerpt(text: str) -> str:
    """A piece of a file, made short and safe for a message."""
    return repr(text if len(text) <= 24 else text[:24] + "...")
