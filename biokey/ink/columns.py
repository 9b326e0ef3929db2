"""From named columns, of a CSV file or of JSON points, to what each of them says of the pen."""

import re
from collections.abc import Sequence

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink import cells, contacts, header
from biokey.ink.cells import Column, Fail
from biokey.ink.cleaning import Flags, long_runs
from biokey.ink.lines import excerpt
from biokey.ink.recording import Recording

CHANNELS = ("x", "y", "t", "pressure", "azimuth", "altitude")
_PEN_STATES = ("down", "event", "up")  # Of several, the first of these is followed.
_BUTTONS = ("buttons", "button")  # Either may be the tip, or on the barrel.
_TIME_LIKE = re.compile(r"time|clock|tick|delta|duration|millis|(\b|_)(d?t|ms|secs?)(\b|_)", re.I)
# These may go on and off, and say nothing of whether the pen touches.
_OTHER_SENSORS = re.compile(
    "tilt|twist|rotation|width|height|size|radius|barrel|colou?r|speed|veloc|accel|key", re.I
)
_AIR_WORDS = {"air", "hover", "penup"}
_ERASERS = {"eraser", "destination-out"}  # A canvas erases in the second of these modes.
_ERASER_BIT = 32  # Of a browser's `buttons`.
_LEAST_HELD = 1 / 3  # A button that is held on a smaller share of the rows may not be the tip.


def read(
    names: Sequence[str], table: Sequence[cells.Cells], separator: str, fail: Fail
) -> Recording:
    """The writing in a table. A column that may change its meaning is followed or refused."""
    roles = header.roles_of(names)
    columns = {at: Column(names[at], table[at]) for at, r in enumerate(roles) if r not in CHANNELS}
    for at, role in enumerate(roles):
        if at in columns:
            _refuse_other_ink(columns[at], role)
        empty = role not in ("x", "y") and all(cell == "" for cell in table[at])
        if empty or (role in _PEN_STATES + _BUTTONS and _is_idle(columns[at], role)):
            roles[at] = ""
    places = header.choose(names, roles)
    scales, y_axis, time_unit = header.units({role: names[at] for role, at in places.items()})
    channels = {role: table[places[role]] for role in CHANNELS if role in places}
    if "t" in channels and (clock := cells.clock_times(channels["t"], fail)) is not None:
        channels["t"], time_unit = clock, "ms"
    values = {r: v * scales.get(r, 1) for r, v in cells.numbers(channels, separator, fail).items()}
    named = {role: columns[at] for role, at in places.items() if at in columns}
    for role in {"stroke", "pointer"} & set(named):
        values[role] = contacts.labels(named[role], role, fail)
    unknown = [column for at, column in columns.items() if not roles[at]]
    if state := _pen_state(named, unknown, values):
        values["state"] = contacts.states(*state, fail)
    if "tool" in named and (pen := _pens(named["tool"])).any():
        values = {role: column[pen] for role, column in values.items()}  # The rest is the hand.
    values, begins, touching = contacts.find(values, time_unit or "ms")
    # A column of words, such as time_unit, may be a remark.
    firsts = {name: str(column[0]) for name, column in zip(names, table, strict=True)}
    titles = [f"{name}: {first}" for name, first in firsts.items() if first[:1].isalpha()]
    values = {role: values[role] for role in channels}
    return Recording(values, begins, touching, y_axis, time_unit, titles=titles)


def _is_idle(column: Column, role: str) -> bool:
    """Whether a state is no state, as a 'status' that is always 'ok', or a button is never held."""
    if column.words:
        return not column.changes and contacts.state_of(column.words[0]) is None
    return role in _BUTTONS and not column.changes and not (column.distinct > 0).any()


def _refuse_other_ink(column: Column, role: str) -> None:
    """Refuse a column that marks a second sample, an eraser, or other points that are no ink."""
    name = excerpt(column.name)
    # A number that changes on most rows counts the points.
    if role == "sample" and 0 < column.changes < len(column.cells) / 2:
        raise InvalidInk(
            f"the file holds {len(column.distinct)} samples, by its column {name}: "
            "save each in a file of its own"
        )
    if (
        (role == "not_writing" and (column.words or column.distinct.any()))
        or (role == "tool" and "eras" in "".join(column.words))
        or (role == "buttons" and (column.distinct // _ERASER_BIT % 2).any())
        or _ERASERS.intersection(column.words)
    ):
        raise InvalidInk(f"the column {name} marks an eraser, or other points that are no writing")


def _pens(tools: Column) -> Flags:
    """The rows that a pen wrote."""
    if tools.changes and not tools.words:
        raise InvalidInk(
            f"the column {excerpt(tools.name)} numbers several tools: name them pen or touch"
        )
    pens = [word.endswith(("pen", "stylus", "pencil")) for word in tools.words]
    return np.isin(tools.values, np.flatnonzero(pens))


def _pen_state(
    named: dict[str, Column], unknown: list[Column], values: dict[str, Floats]
) -> tuple[Column, str] | None:
    """The column that tells when the pen touches, and its role. One that only may is refused."""
    timers = [column for column in unknown if _TIME_LIKE.search(column.name)]
    if "t" not in values and (timer := next((c for c in timers if c.changes), None)):
        raise InvalidInk(
            f"the column {excerpt(timer.name)} seems to hold times: "
            "name it 'time' if it is a clock, or else remove it"
        )
    if role := next((role for role in _PEN_STATES if role in named), ""):
        return named[role], role
    unknown = [c for c in unknown if c not in timers and not _OTHER_SENSORS.search(c.name)]
    for column in unknown:
        meanings = set(map(contacts.state_of, column.words))
        if column.changes and contacts.DOWN in meanings and None not in meanings:
            return column, "event"
    strokes, pressure = values.get("stroke"), values.get("pressure")
    pressed = pressure > 0 if pressure is not None and np.ptp(pressure) > 0 else None
    for role in _BUTTONS:
        if role in named and _is_tip(named[role], role, strokes, pressed):
            return named[role], role
    for column in unknown:
        if pressed is None and _may_mark_the_air(column, strokes):
            raise _unclear(column)
    return None


def _is_tip(button: Column, role: str, strokes: Floats | None, pressed: Flags | None) -> bool:
    """Whether a button is the pen's tip, and not the one on its barrel."""
    held = button.values % 2 == 1 if role == "buttons" else button.values > 0
    if button.words:
        down = [contacts.state_of(word) in (contacts.DOWN, contacts.MOVE) for word in button.words]
        held = np.isin(button.values, np.flatnonzero(down))
    if pressed is not None:
        return contacts.are_lone(pressed & ~held)
    if strokes is not None:
        return _switches_with(strokes, held)
    if role == "button" and held.mean() < _LEAST_HELD:
        raise _unclear(button)
    return True


def _may_mark_the_air(column: Column, strokes: Floats | None) -> bool:
    """Whether a column names the air, goes on and off, or stays at 0 as pressure does."""
    if _AIR_WORDS.intersection(column.words):
        return bool(column.changes or not column.filled.all())
    if not column.changes:
        return False
    lowest = column.distinct[0]
    off = column.values == lowest
    is_switch = len(column.distinct) == 2 and lowest <= 1 and column.changes < len(off) / 2
    like_pressure = not column.words and lowest == 0 and long_runs(off).mean() > 1 / 10
    return (is_switch or like_pressure) and (strokes is None or _switches_with(strokes, off))


def _switches_with(strokes: Floats, on: Flags) -> bool:
    """Whether a flag switches at each new stroke number, and back once, as it would for the air.

    A flag on single rows only marks the strokes' ends, and negative numbers mark the air already.
    """
    switches, new = on[1:] != on[:-1], strokes[1:] != strokes[:-1]
    if strokes.min() < 0 or contacts.are_lone(on) or contacts.are_lone(~on):
        return False
    return bool(switches[new].all() and 2 <= switches.sum() <= 2 * (new.sum() + 1))


def _unclear(column: Column) -> InvalidInk:
    return InvalidInk(
        f"the column {excerpt(column.name)} may tell when the pen touches: "
        "name it 'pen_down', 'pen_up' or 'pressure' if so, or else remove it"
    )
