"""Lines of text that hold rows of numbers."""

from itertools import islice

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink.limits import MAX_LINE, MAX_POINTS, check_count

MAX_TITLE_LINES = 100


class Lines:
    """The lines of a file that are not empty. Errors name them by their number in the file."""

    def __init__(self, text: str) -> None:
        self._all = text.splitlines()
        filled = filter(_is_filled, filter(None, self._all))
        self.filled = list(islice(filled, MAX_POINTS + MAX_TITLE_LINES + 1))
        check_count(len(self.filled) - MAX_TITLE_LINES)
        longest = max(self.filled, key=len, default="")
        if len(longest) > MAX_LINE:
            problem = f"more than {MAX_LINE:,} characters, which no ink format has on one line"
            raise self.error(self.filled.index(longest), problem)

    def error(self, index: int, problem: str) -> InvalidInk:
        numbers = (number for number, line in enumerate(self._all, 1) if _is_filled(line))
        return InvalidInk(f"line {next(islice(numbers, index, None))}: {problem}")


def _is_filled(line: str) -> bool:
    """A spreadsheet saves an empty row as its separators. A lone quote closes a long cell."""
    return bool(line.strip().strip(' \t,;|"') or line.count('"') % 2)


def plain_table(rows: list[str], width: int, separator: str = " ") -> Floats | None:
    """The rows as a table, in one fast call, if each is just `width` numbers."""
    try:
        table = np.loadtxt(rows, delimiter=separator.strip(" ") or None, comments=None, ndmin=2)
    except ValueError:
        return None
    return table if table.shape == (len(rows), width) else None


def excerpt(text: str) -> str:
    """A piece of a file, made short and safe for a message."""
    return repr(text if len(text) <= 24 else text[:24] + "...")
