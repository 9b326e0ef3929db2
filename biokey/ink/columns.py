"""From named columns, of a CSV file or of JSON points, to the strokes that they describe."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from biokey.arrays import Floats, Ints
from biokey.errors import InvalidInk
from biokey.ink import cells
from biokey.ink.cleaning import JITTER, Flags
from biokey.ink.header import Header
from biokey.ink.lines import excerpt
from biokey.ink.recording import MILLISECONDS, Recording

CHANNELS = ("x", "y", "t", "pressure", "azimuth", "altitude")
_PEN_STATES = ("down", "event", "up", "button")  # Of several, the first of these is followed.
_TIME_LIKE = re.compile(r"time|clock|tick|delta|duration|millis|(\b|_)(d?t|ms|secs?)(\b|_)", re.I)
# These may hold only 0 and 1 in a short sample, and say nothing of whether the pen touches.
_OTHER_SENSORS = re.compile("tilt|twist|rotation|width|height|size|radius|barrel|colou?r", re.I)


def from_cells(
    header: Header, table: Sequence[Sequence[str]], separator: str, fail: cells.Fail
) -> Recording:
    """Read each column cell by cell: words, gaps and the number formats of any locale."""
    table = [[cell.strip() for cell in column] for column in table]
    at = {r: at for r, at in header.positions.items() if r in ("x", "y") or any(table[at])}
    _check_others(header, table, at)
    clock = cells.clock_times(table[at["t"]], fail) if "t" in at else None
    values = {} if clock is None else {"t": clock}
    numeric = {role: table[at[role]] for role in CHANNELS if role in at and role not in values}
    mark = cells.decimal_mark(numeric, separator, fail)
    for role, column in numeric.items():
        filled = column if role in ("x", "y", "t") else [cell or "0" for cell in column]
        values[role] = cells.numbers(filled, mark, role, fail)
    for role in {"stroke", "pointer"} & set(at):
        values[role] = cells.labels(table[at[role]], role, fail)
    if "tool" in at:
        values["pen"] = cells.pens(table[at["tool"]], header.names[at["tool"]])
    # Where something else tells when the pen touches, a button is the one on its barrel.
    marked = "stroke" in at or ("pressure" in at and np.ptp(values["pressure"]) > 0)
    if marked and "button" in at and not _is_tip(table[at["button"]], values):
        del at["button"]
    if role := next((role for role in _PEN_STATES if role in at), ""):
        values["state"] = cells.states(table[at[role]], header.names[at[role]], role, fail)
    recording = from_values(header, values, dated=clock is not None)
    # An unknown column, such as time_unit, may be a remark.
    unknown = (at for role, at in header.others if not role and not table[at][0][:1].isdigit())
    recording.titles = [f"{header.names[at]}: {table[at][0]}" for at in unknown]
    return recording


def from_values(header: Header, values: dict[str, Floats], dated: bool = False) -> Recording:
    """Mark strokes by their number, the pen's state and its pressure, whichever there are."""
    time_unit = "ms" if dated else header.time_unit
    values = {role: column * header.scales.get(role, 1) for role, column in values.items()}
    if "pen" in values and values["pen"].any():  # Beside a pen, a touch is the hand.
        values = {role: column[values["pen"] > 0] for role, column in values.items()}
    begins = np.zeros(len(values["x"]), bool)
    labels, two_contacts = values.get("stroke", values.get("pointer")), False
    if labels is not None:
        if not np.isfinite(labels).all():
            raise InvalidInk("a stroke number is not finite")
        order, begins = _group(labels, values.get("t"), JITTER / MILLISECONDS[time_unit or "ms"])
        values = {role: column[order] for role, column in values.items()}
        two_contacts = bool((np.diff(order) < 0).any())
    touching = np.ones(len(begins), bool)
    if "stroke" in values and values["stroke"].max() >= 0:
        touching = values["stroke"] >= 0
    if "state" in values:
        pressed, landings = _contact(values)
        touching, begins = touching & pressed, begins | landings
    elif "stroke" not in values and "pressure" in values and (values["pressure"] > 0).any():
        touching &= ~(values["pressure"] <= 0)
    if "stroke" in values and not two_contacts:
        _check_numbering(values, touching)
    return Recording(
        {role: values[role] for role in CHANNELS if role in values},
        begins if "stroke" in values or begins[1:].any() else None,
        touching,
        header.y_axis,
        time_unit,
    )


def _check_others(header: Header, table: Sequence[Sequence[str]], at: dict[str, int]) -> None:
    """Refuse a column that cannot be left out. Add to `at` one that holds the pen's events."""
    pressures = set(table[at["pressure"]]) if "pressure" in at else ()
    for role, position in header.others:
        known = len(pressures) > 1 or set(at) & set(_PEN_STATES)  # When the pen touches.
        column, name = table[position], excerpt(header.names[position])
        distinct = {cell.lower() for cell in column if cell}
        # A number that changes on most rows counts the points.
        changes = sum(a != b for a, b in pairwise(filter(None, column))) if role == "sample" else 0
        if len(distinct) > 1 and 0 < changes < len(column) / 2:
            raise InvalidInk(
                f"the file holds {len(distinct)} samples, by its column {name}: "
                "save each in a file of its own"
            )
        if (role == "not_writing" and distinct - cells.UNSET) or (
            not role and "eraser" in distinct
        ):
            raise InvalidInk(f"the column {name} marks points that are not writing: remove them")
        if role or len(distinct) < 2 or _OTHER_SENSORS.search(name):
            continue
        if "t" not in at and _TIME_LIKE.search(name):
            raise InvalidInk(
                f"the column {name} seems to hold times: name it 'time' if it is a clock, "
                "or else remove it"
            )
        if not set(at) & set(_PEN_STATES[:3]) and cells.are_events(distinct):
            at["event"] = position
        elif not known and _may_mark_the_air(column, distinct, numbered="stroke" in at):
            raise InvalidInk(
                f"the column {name} may tell when the pen touches: "
                "name it 'pen_down', 'pen_up' or 'pressure' if so, or else remove it"
            )


def _may_mark_the_air(column: Sequence[str], distinct: set[str], *, numbered: bool) -> bool:
    """Whether an unknown column names the air or, unless strokes are numbered, goes on and off."""
    zeros = sum(cell in ("0", "0.0") for cell in column)
    like_pressure = zeros > len(column) / 10 and not any(cell[0] == "-" for cell in distinct)
    return bool(distinct & {"air", "hover"}) or (
        not numbered and (len(distinct) == 2 or like_pressure)
    )


def _check_numbering(values: dict[str, Floats], touching: Flags) -> None:
    """A stroke's number that comes back marks another sample, or the air, and not that stroke."""
    touching = touching & (values["pressure"] > 0) if "pressure" in values else touching
    runs = np.cumsum(np.append(True, np.diff(values["stroke"]) != 0))
    numbers = values["stroke"][touching][np.unique(runs[touching], return_index=True)[1]]
    if len(set(numbers.tolist())) < len(numbers):
        raise InvalidInk(
            "a stroke's number comes back after other strokes: save each sample in a file of its "
            "own, and number the points in the air -1"
        )


def _is_tip(buttons: Sequence[str], values: dict[str, Floats]) -> bool:
    """Whether the button is held wherever there is pressure, but for single rows."""
    held = np.array([cell.lower() not in cells.UNSET for cell in buttons])
    pressure = values.get("pressure")
    if pressure is None or not np.ptp(pressure):
        return False
    released = ~held & (pressure > 0)
    return bool(held.any() and not (released[1:] & released[:-1]).any())


def _contact(values: dict[str, Floats]) -> tuple[Flags, Flags]:
    """The rows on which the pen touches, and those of them that are known to begin a stroke."""
    state, x, y = values["state"], values["x"], values["y"]
    moves = state == cells.MOVE
    down = cells.fill_down(np.append(cells.AIR, state), np.append(True, ~moves))[1:] == cells.DOWN
    was_down = np.append(False, down[:-1])
    if moves.any():  # Events, of which 'up' is the stroke's last point if the pen has moved on.
        moved = np.append(False, (np.diff(x) != 0) | (np.diff(y) != 0))
        landings = (state == cells.DOWN) & np.append(True, state[:-1] != cells.DOWN)
        return down | ((state == cells.UP) & was_down & moved), landings
    if "t" in values and not down[0] and down[-1] and (down | was_down)[1:].all():
        # As in SVC2004, a lone 0 after each pause is a stroke's first point and not the air.
        steps, lone = np.diff(values["t"]), np.flatnonzero(~down)[1:]
        if len(lone) and (steps[lone - 1] > 2 * steps[lone]).all():
            return np.ones(len(down), bool), ~down
    return down, np.zeros(len(down), bool)


def _group(labels: Floats, t: Floats | None, jitter: float) -> tuple[Ints, Flags]:
    """An order of rows that parts two contacts whose rows alternate, and where strokes begin."""
    if t is None or (labels[1:] >= labels[:-1]).all():
        return np.arange(len(labels)), np.append(True, labels[1:] != labels[:-1])
    order = np.argsort(labels, kind="stable")
    steps = np.diff(t[order])
    resumed = (np.diff(order) > 1) & ((steps < 0) | (steps > jitter))
    begins = np.append(True, (np.diff(labels[order]) != 0) | resumed)
    by_first_row = np.argsort(order[begins][np.cumsum(begins) - 1], kind="stable")
    return order[by_first_row], begins[by_first_row]
