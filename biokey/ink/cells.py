"""The values in a spreadsheet's cells, however the locale spells them."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink.lines import excerpt
from biokey.ink.model import REQUIRED

Cells = Sequence[str] | Floats  # A table that holds only plain numbers comes as arrays.
Fail = Callable[[int, str], InvalidInk]  # From a row's index and its problem.

_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_OTHER_MARK = {".": ",", ",": "."}
_SPELLING = str.maketrans({"\u2212": "-", "\xa0": "", "\u202f": "", "\u2019": "", "'": ""})
_SPACED = re.compile(r"(?<=\d) (?=\d{3}(?!\d))")
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]")
_CLOCK = re.compile(
    r"(?:(?P<date>[^:]*[^:\s,])[\s,]+)?(?:(?P<hour>\d\d?):|(?=\d+:\d+[.,]))(?P<minute>\d\d?):"
    r"(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?\s*(?P<half>[ap]m)?",
    re.I,
)
_DAY = 86_400  # Seconds.

_FLAGS = {
    **dict.fromkeys(["false", "no", "n", "f", "off"], 0.0),
    **dict.fromkeys(["true", "yes", "y", "t", "on"], 1.0),
}


class Column:
    """A column that is no channel: numbers, flags as 1 and 0, or else words.

    `values` has each cell's number or its place among `words`, and NaN for an empty cell.
    """

    def __init__(self, name: str, cells: Cells) -> None:
        self.name, self.cells = name, cells
        self.values, self.words = (cells, []) if isinstance(cells, np.ndarray) else _coded(cells)
        self.filled = ~np.isnan(self.values)
        self.distinct = np.unique(self.values[self.filled])
        self.changes = np.count_nonzero(np.diff(self.values[self.filled]))


def _coded(cells: Sequence[str]) -> tuple[Floats, list[str]]:
    spelled = {cell: cell.strip().lower() for cell in dict.fromkeys(cells)}
    words = list(dict.fromkeys(filter(None, spelled.values())))
    try:
        codes = {w: _FLAGS[w] if w in _FLAGS else float(w.replace(",", ".")) for w in words}
        words = []
    except ValueError:
        codes = {word: at for at, word in enumerate(words)}
    return np.array([codes.get(spelled[cell], np.nan) for cell in cells], float), words


def numbers(columns: Mapping[str, Cells], separator: str, fail: Fail) -> dict[str, Floats]:
    texts = {name: cells for name, cells in columns.items() if not isinstance(cells, np.ndarray)}
    mark = _decimal_mark(texts, separator, fail)
    parsed = {name: _numbers(cells, mark, name, fail) for name, cells in texts.items()}
    return {name: np.asarray(cells) for name, cells in {**columns, **parsed}.items()}


def _decimal_mark(columns: Mapping[str, Sequence[str]], separator: str, fail: Fail) -> str:
    """The file's decimal mark. The other mark can then only group thousands."""
    doubts: dict[str, list[int]] = {name: [] for name in columns}
    for name, column in columns.items():
        for row, cell in enumerate(column):
            if "," in cell or "." in cell:
                mark = max(",.", key=cell.rfind)
                if not _GROUPED[mark].fullmatch(cell.strip()):
                    return mark
                if cell.count(mark) > 1:
                    return _OTHER_MARK[mark]
                doubts[name].append(row)
    name = next((name for name, rows in doubts.items() if rows), "")
    if not name:
        return "."
    cell = columns[name][doubts[name][0]]
    mark = max(",.", key=cell.rfind)
    # If whole columns have three decimals, x and y alike, a misreading changes only the size.
    whole = all(len(rows) in (0, len(columns["x"])) for rows in doubts.values())
    harmless = whole and len(doubts["x"]) == len(doubts["y"])
    if (mark, separator) == (".", ",") or (harmless and (mark == "." or separator == ";")):
        return mark
    raise fail(
        doubts[name][0],
        f"in {excerpt(cell)}, '{mark}' may mark decimals or thousands: "
        "save the file with commas between columns, and no thousands separators",
    )


def _numbers(cells: Sequence[str], mark: str, name: str, fail: Fail) -> Floats:
    if name not in REQUIRED:
        cells = [cell or "0" for cell in cells]
    if _OTHER_MARK[mark] not in "".join(cells):
        with suppress(ValueError):
            return np.array([float(cell.replace(",", ".")) for cell in cells])
    values = []
    for row, cell in enumerate(cells):
        try:
            values.append(float(_ungrouped(cell.strip(), mark).replace(",", ".")))
        except ValueError:
            problem = f"{excerpt(cell)} is not a number" if cell else "is missing"
            raise fail(row, f"the {name} value {problem}") from None
    return np.array(values)


def clock_times(cells: Cells, fail: Fail) -> Floats | None:
    """Milliseconds, if the column holds times of day, with or without dates."""
    if isinstance(cells, np.ndarray) or not ((iso := _DATE.match(cells[0])) or ":" in cells[0]):
        return None
    values, date, day = [], None, 0
    for row, cell in enumerate(map(str.strip, cells)):
        clock = _CLOCK.fullmatch(cell[:80])
        try:
            values.append(epoch_milliseconds(cell if iso else ""))
        except ValueError:
            if not clock:
                raise fail(row, f"the time {excerpt(cell)} is not a time of day") from None
            # A sample lasts minutes, so a new date is the next day, whether day or month is first.
            hour = int(clock["hour"] or 0)
            hour = hour % 12 + 12 * (clock["half"].lower() == "pm") if clock["half"] else hour
            seconds = hour * 3600 + int(clock["minute"]) * 60 + int(clock["second"])
            past_midnight = row and values[-1] / 1000 - (day * _DAY + seconds) > _DAY / 2
            day += bool(not row or clock["date"] != date or past_midnight)
            date, fraction = clock["date"], float(f"0.{clock['fraction'] or 0}")
            values.append((day * _DAY + seconds + fraction) * 1000)
    return np.array(values)


def epoch_milliseconds(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000


def _ungrouped(cell: str, mark: str) -> str:
    whole, point, fraction = _SPACED.sub("", cell.translate(_SPELLING)).partition(mark)
    other = _OTHER_MARK[mark]
    if other in whole and not _GROUPED[other].fullmatch(whole):
        raise ValueError
    return whole.replace(other, "") + point + fraction
