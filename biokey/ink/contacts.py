"""Where a table's strokes begin and end, by their numbers, the pen's state or its pressure."""

import re

import numpy as np

from biokey.arrays import Floats, Ints
from biokey.errors import InvalidInk
from biokey.ink.cells import Column, Fail
from biokey.ink.cleaning import JITTER, Flags
from biokey.ink.lines import excerpt
from biokey.ink.recording import MILLISECONDS

_SHORTEST_ID = 16  # A label this long is a random identifier, though it may start with a digit.
AIR, DOWN, MOVE, UP = 0.0, 1.0, 2.0, 3.0  # What a row says of the pen.
_STATES = {
    **dict.fromkeys(["down", "contact", "touch", "start", "begin", "began", "pressed"], DOWN),
    **dict.fromkeys(["move", "moved", "drag", "stationary"], MOVE),
    **dict.fromkeys(["up", "end", "ended", "released"], UP),
    **dict.fromkeys(["air", "hover", "hovermove", "hoverenter", "hoverexit", "cancel"], AIR),
}
# Android's MotionEvent: 0 is down, 2 move and 1 up, and 7, 9 and 10 are hover.
_ANDROID = {0: DOWN, 1: UP, 2: MOVE, 7: AIR, 9: AIR, 10: AIR}
_ANDROID_ORDER = re.compile("(?:02*+(?:1|$)|[79a])++")  # The codes as hexadecimal digits.


def state_of(word: str) -> float | None:
    word = re.sub(r"[\s_-]", "", word)
    return _STATES.get(re.sub(r"^(pointer|mouse|touch|action|pen)(?=.)", "", word))


def states(column: Column, role: str, fail: Fail) -> Floats:
    """AIR, DOWN, MOVE or UP for each row, from words, flags or Android's codes."""
    used = set(column.distinct.tolist())
    codes = np.nan_to_num(column.values) if used == {1} else column.values  # Set, or left empty.
    meanings = np.array(list(map(state_of, column.words)), float)
    unknown = np.isnan(codes) | np.isin(codes, np.flatnonzero(np.isnan(meanings)))
    if unknown.any():
        row = int(unknown.argmax())
        cell = excerpt(str(column.cells[row]))
        raise fail(row, f"the pen state {cell} is neither 1 or 0, nor down or up")
    if column.words:
        return meanings.take(codes.astype(int))
    if role == "buttons":  # A browser's set of bits, of which the lowest is the tip.
        return np.where(codes % 2 == 1, DOWN, AIR)
    # 0 is the air and the rest is contact: one other value, or odd sets of bits.
    is_flag = min(used) >= 0 and (len(used - {0}) == 1 or all(code % 2 for code in used - {0}))
    if used <= {0, 1} or (is_flag and role != "event"):
        return np.where((codes != 0) != (role == "up"), DOWN, AIR)
    if used <= set(_ANDROID) and _ANDROID_ORDER.fullmatch("".join(f"{int(c):x}" for c in codes)):
        return np.array([_ANDROID[code] for code in codes.tolist()])
    raise InvalidInk(
        f"the codes in the column {excerpt(column.name)} are neither 1 and 0 nor Android's: "
        "replace them with down, move and up"
    )


def labels(column: Column, role: str, fail: Fail) -> Floats:
    """A number for each label, which is a number or a word throughout, and -1 for none."""
    numbered = [word.lstrip("-")[:1].isdigit() for word in column.words]
    if any(numbered) and not all(numbered) and max(map(len, column.words)) < _SHORTEST_ID:
        row = int(np.argmax(column.values == numbered.index(False)))
        raise fail(row, f"the {role} value {excerpt(column.cells[row])} is not a number")
    values = np.where(column.filled, column.values, -1)
    # A sheet may give each label just once, on the first row of its stroke.
    once = column.filled.sum() == len(column.distinct)
    return _fill_down(values, column.filled) if once else values


def find(values: dict[str, Floats], unit: str) -> tuple[dict[str, Floats], Flags | None, Flags]:
    """The rows in the order of their strokes, those that begin one, and those that touch."""
    begins = np.zeros(len(values["x"]), bool)
    labels, two_contacts = values.get("stroke", values.get("pointer")), False
    if labels is not None:
        order, begins = _group(labels, values.get("t"), JITTER / MILLISECONDS[unit])
        values = {role: column[order] for role, column in values.items()}
        two_contacts = bool((np.diff(order) < 0).any())
    touching = np.ones(len(begins), bool)
    if "stroke" in values and values["stroke"].max() >= 0:
        touching = values["stroke"] >= 0
    if "state" in values:
        pressed, landings = _by_state(values)
        touching, begins = touching & pressed, begins | landings
    elif "stroke" not in values and "pressure" in values and (values["pressure"] > 0).any():
        touching &= ~(values["pressure"] <= 0)
    if "stroke" in values and not two_contacts:
        _check_numbering(values, touching)
    return values, begins if "stroke" in values or begins[1:].any() else None, touching


def are_lone(flags: Flags) -> bool:
    return not (flags[1:] & flags[:-1]).any()


def _by_state(values: dict[str, Floats]) -> tuple[Flags, Flags]:
    """The rows on which the pen touches, and those of them that are known to begin a stroke."""
    state, moves = values["state"], values["state"] == MOVE
    down = _fill_down(np.append(AIR, state), np.append(True, ~moves))[1:] == DOWN
    was_down, everywhere = np.append(False, down[:-1]), np.ones(len(down), bool)
    moved = np.append(0, np.hypot(np.diff(values["x"]), np.diff(values["y"])))
    if moves.any():  # Events, of which 'up' is the stroke's last point if the pen has moved on.
        landings = (state == DOWN) & np.append(True, state[:-1] != DOWN)
        return down | ((state == UP) & was_down & (moved > 0)), landings
    # A flag that stands only on single rows marks the strokes' ends, and not the air.
    if are_lone(down) and down[0]:
        return everywhere, down
    if are_lone(~down) and down[0] != down[-1]:
        steps = np.diff(values["t"]) if "t" in values else moved[1:]
        before, after = steps[:-1][~down[1:-1]].sum(), steps[1:][~down[1:-1]].sum()
        if down[-1] and before > 2 * after:  # First points, as in SVC2004.
            return everywhere, ~down
        if down[0] and after >= 2 * before:  # Last points, unless they lie far off.
            reach = 2 * moved[down & was_down].max()
            return down | ((moved > 0) & (moved <= reach)), down & ~was_down
    return down, ~everywhere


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


def _fill_down(values: Floats, known: Flags) -> Floats:
    return values[np.maximum.accumulate(np.arange(len(values)) * known)]
