"""The values in a spreadsheet's cells, however the locale spells them."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink.contacts import Flags
from biokey.ink.lines import excerpt

Fail = Callable[[int, str], InvalidInk]  # From a row's index and its problem.

_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_SPELLING = str.maketrans({"\u2212": "-", "\xa0": "", "\u202f": "", "\u2019": "", "'": ""})
_SPACED = re.compile(r"(?<=\d) (?=\d{3}(?!\d))")
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]")
_SHORTEST_ID = 16  # A label this long is a random identifier, though it may start with a digit.
_YES = "true yes y t on down pendown contact touch start begin began pressed"
_NO = "false no n f off up penup air hover end ended cancel released"
_STATES = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
_STATES |= dict.fromkeys(["move", "moved", "drag", "stationary"], np.nan)


def decimal_mark(columns: Mapping[str, Sequence[str]], separator: str, fail: Fail) -> str:
    """The file's decimal mark. The other mark can then only group thousands."""
    doubts: dict[str, list[int]] = {name: [] for name in columns}
    for name, column in columns.items():
        for row, cell in enumerate(() if _DATE.match(column[0]) else column):
            if "," in cell or "." in cell:
                mark = max(",.", key=cell.rfind)
                if not _GROUPED[mark].fullmatch(cell):
                    return mark
                if cell.count(mark) > 1:
                    return _other(mark)
                doubts[name].append(row)
    doubted = next((name for name, rows in doubts.items() if rows), None)
    if doubted is None:
        return "."
    name = doubted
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


def numbers(cells: Sequence[str], mark: str, name: str, fail: Fail) -> Floats:
    other, values = _other(mark), []
    for row, cell in enumerate(cells):
        try:
            plain = other not in cell and cell.isascii() and " " not in cell and "'" not in cell
            values.append(float((cell if plain else _ungrouped(cell, mark)).replace(",", ".")))
        except ValueError:
            problem = f"{excerpt(cell)} is not a number" if cell else "is missing"
            raise fail(row, f"the {name} value {problem}") from None
    return np.array(values)


def dates(cells: Sequence[str], fail: Fail) -> Floats | None:
    """Milliseconds, if the column holds ISO 8601 times."""
    if not _DATE.match(cells[0]):
        return None
    values = []
    for row, cell in enumerate(cells):
        try:
            values.append(epoch_milliseconds(cell))
        except ValueError:
            raise fail(row, f"the time {excerpt(cell)} is not an ISO 8601 date") from None
    return np.array(values)


def epoch_milliseconds(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000


def states(cells: Sequence[str], name: str, fail: Fail) -> Floats:
    """Nonzero where a flag is set. A word such as 'move' keeps the state of the row above."""
    meanings = {}
    for cell in dict.fromkeys(cells):
        word = re.sub(r"^(pointer|mouse|touch|action)(?=.)|[\s_-]", "", cell.lower())
        try:
            meanings[cell] = _STATES[word] if word in _STATES else float(cell.replace(",", "."))
        except ValueError:
            problem = f"the {name} value {excerpt(cell)} is neither 1 or 0, nor down or up"
            raise fail(cells.index(cell), problem) from None
    values = np.array([0.0, *(meanings[cell] for cell in cells)])
    return _fill_down(values, ~np.isnan(values))[1:]


def labels(cells: Sequence[str], name: str, fail: Fail) -> Floats:
    """A number for each label, which is a number or a word throughout, and -1 for none."""
    distinct = [cell for cell in dict.fromkeys(cells) if cell]
    if any(cell.lstrip("-")[:1].isdigit() for cell in distinct) and all(
        len(cell) < _SHORTEST_ID for cell in distinct
    ):
        values = numbers([cell.replace(",", ".") or "-1" for cell in cells], ".", name, fail)
    else:
        codes = {cell: float(code) for code, cell in enumerate(distinct)}
        values = np.array([codes.get(cell, -1.0) for cell in cells])
    filled = np.array([bool(cell) for cell in cells])
    # A sheet may give each label just once, on the first row of its stroke.
    return _fill_down(values, filled) if filled.sum() == len(distinct) else values


def _fill_down(values: Floats, known: Flags) -> Floats:
    return values[np.maximum.accumulate(np.arange(len(values)) * known)]


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _ungrouped(cell: str, mark: str) -> str:
    whole, point, fraction = _SPACED.sub("", cell.translate(_SPELLING)).partition(mark)
    other = _other(mark)
    if other in fraction or (other in whole and not _GROUPED[other].fullmatch(whole)):
        raise ValueError
    return whole.replace(other, "") + point + fraction
