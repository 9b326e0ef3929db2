"""The values in a spreadsheet's cells, however the locale spells them."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink.cleaning import Flags
from biokey.ink.lines import excerpt

Fail = Callable[[int, str], InvalidInk]  # From a row's index and its problem.

_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_SPELLING = str.maketrans({"\u2212": "-", "\xa0": "", "\u202f": "", "\u2019": "", "'": ""})
_SPACED = re.compile(r"(?<=\d) (?=\d{3}(?!\d))")
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]")
_SHORTEST_ID = 16  # A label this long is a random identifier, though it may start with a digit.
_CLOCK = re.compile(
    r"(?:(?P<date>[^:]*[^:\s,])[\s,]+)?(?:(?P<hour>\d\d?):|(?=\d+:\d+[.,]))(?P<minute>\d\d?):"
    r"(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?\s*(?P<half>[ap]m)?",
    re.I,
)
_DAY = 86_400  # Seconds.

AIR, DOWN, MOVE, UP = 0.0, 1.0, 2.0, 3.0  # What a row says of the pen.
UNSET = {"", "0", "0.0", "false", "no", "n", "f", "off"}
_SET = {"1", "1.0", "true", "yes", "y", "t", "on"}
_STATES = {
    **dict.fromkeys(["down", "contact", "touch", "start", "begin", "began", "pressed"], DOWN),
    **dict.fromkeys(["move", "moved", "drag", "stationary"], MOVE),
    **dict.fromkeys(["up", "end", "ended", "released"], UP),
    **dict.fromkeys(["air", "hover", "hovermove", "hoverenter", "hoverexit", "cancel"], AIR),
}
# Android's MotionEvent: 0 is down, 2 move and 1 up, and 7, 9 and 10 are hover.
_ANDROID = {0: DOWN, 1: UP, 2: MOVE, 7: AIR, 9: AIR, 10: AIR}
_ANDROID_ORDER = re.compile("(?:02*+(?:1|$)|[79a])++")  # The codes as hexadecimal digits.


def decimal_mark(columns: Mapping[str, Sequence[str]], separator: str, fail: Fail) -> str:
    """The file's decimal mark. The other mark can then only group thousands."""
    doubts: dict[str, list[int]] = {name: [] for name in columns}
    for name, column in columns.items():
        for row, cell in enumerate(column):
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


def clock_times(cells: Sequence[str], fail: Fail) -> Floats | None:
    """Milliseconds, if the column holds times of day, with or without dates."""
    iso = _DATE.match(cells[0])
    if not iso and ":" not in cells[0]:
        return None
    values, date, day = [], None, 0
    for row, cell in enumerate(cells):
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


def states(cells: Sequence[str], name: str, role: str, fail: Fail) -> Floats:
    """AIR, DOWN, MOVE or UP for each row, from words, flags or Android's codes."""
    meanings, codes = {}, {}
    for cell in dict.fromkeys(cells):
        if _word(cell) in _STATES:
            meanings[cell] = _STATES[_word(cell)]
        elif cell and cell.lower() in UNSET | _SET:
            codes[cell] = float(cell.lower() in _SET)
        else:
            try:
                codes[cell] = float(cell.replace(",", "."))
            except ValueError:
                problem = f"the pen state {excerpt(cell)} is neither 1 or 0, nor down or up"
                raise fail(cells.index(cell), problem) from None
    used = set(codes.values())
    if name.lower() == "buttons":  # A browser's set of bits, of which the lowest is the tip.
        meanings |= {cell: DOWN if code % 2 == 1 else AIR for cell, code in codes.items()}
    elif used <= {0, 1} or (role != "event" and _is_flag(used)):
        down = {cell: bool(code) != (role == "up") for cell, code in codes.items()}
        meanings |= {cell: DOWN if down[cell] else AIR for cell in codes}
    elif used <= set(_ANDROID) and _ANDROID_ORDER.fullmatch(
        "".join(f"{int(codes.get(cell, 15)):x}" for cell in cells)
    ):
        meanings |= {cell: _ANDROID[int(code)] for cell, code in codes.items()}
    else:
        raise InvalidInk(
            f"the codes in the column {excerpt(name)} are neither 1 and 0 nor Android's: "
            "replace them with down, move and up"
        )
    return np.array([meanings[cell] for cell in cells])


def _is_flag(codes: set[float]) -> bool:
    """Whether 0 is the air and the rest is contact: one other value, or odd sets of bits."""
    positive = min(codes) >= 0
    return positive and (len(codes - {0}) == 1 or all(c % 2 for c in codes - {0}))


def are_events(words: Collection[str]) -> bool:
    meanings = {_STATES.get(_word(word)) for word in words}
    return DOWN in meanings and None not in meanings and len(meanings) > 1


def _word(cell: str) -> str:
    word = re.sub(r"[\s_-]", "", cell.lower())
    return re.sub(r"^(pointer|mouse|touch|action|pen)(?=.)", "", word)


def pens(cells: Sequence[str], name: str) -> Floats:
    """1 on the rows that a pen wrote."""
    tools = {cell.lower() for cell in cells if cell}
    if any("eras" in tool for tool in tools):
        raise InvalidInk("a stroke was drawn with the eraser: write the sample again")
    if len(tools) > 1 and any(tool.isdigit() for tool in tools):
        raise InvalidInk(
            f"the column {excerpt(name)} numbers several tools: name them pen or touch"
        )
    return np.array([cell.lower().endswith(("pen", "stylus", "pencil")) for cell in cells], float)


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
    return fill_down(values, filled) if filled.sum() == len(distinct) else values


def fill_down(values: Floats, known: Flags) -> Floats:
    return values[np.maximum.accumulate(np.arange(len(values)) * known)]


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _ungrouped(cell: str, mark: str) -> str:
    whole, point, fraction = _SPACED.sub("", cell.translate(_SPELLING)).partition(mark)
    other = _other(mark)
    if other in fraction or (other in whole and not _GROUPED[other].fullmatch(whole)):
        raise ValueError
    return whole.replace(other, "") + point + fraction
