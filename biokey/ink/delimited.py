"""CSV and TSV files with a header."""

import re
from dataclasses import replace

import numpy as np

from biokey.arrays import Floats, Ints
from biokey.errors import InvalidInk
from biokey.ink import cells
from biokey.ink.contacts import Flags
from biokey.ink.header import Header, describe, find_header, split
from biokey.ink.limits import check_count
from biokey.ink.lines import MAX_TITLE_LINES, Lines, excerpt, plain_table
from biokey.ink.recording import DEGREES, MILLIMETRES, MILLISECONDS, Recording
from biokey.ink.timing import JITTER

_CHANNELS = ("x", "y", "t", "pressure", "azimuth", "altitude")
_THREE_DIGITS = re.compile(r"\.\d{3}(?!\d)")


def parse(lines: Lines) -> Recording | None:
    """The recording, or None if no line near the top names an x and a y column."""
    found = _locate(lines.filled)
    if found is None:
        return None
    header, first = found
    rows = lines.filled[first:]
    check_count(len(rows))
    separator = None if header.separator == " " else header.separator
    # Where commas are free to mark decimals, 1.234 may be a whole number: `cells` decides.
    doubtful = separator not in (",", None) and _THREE_DIGITS.search("\n".join(rows))
    table = None if doubtful else plain_table(rows, len(header.cells), separator)
    units = dict(header.units)
    if table is None:
        columns = _columns(lines, first, header, units)
    else:
        columns = {role: table[:, at] for role, at in header.positions.items() if role != "tool"}
    if not len(columns["x"]):
        raise InvalidInk("the ink is empty: the file has a header and no rows")
    time_unit = units.get("t") or "ms"
    if time_unit not in MILLISECONDS:
        raise InvalidInk(f"the time unit {excerpt(time_unit)} is unknown: use s, ms, us or ns")
    if units["x"] in MILLIMETRES and units["y"] in MILLIMETRES:
        columns["y"] = columns["y"] * (MILLIMETRES[units["y"]] / MILLIMETRES[units["x"]])
    for angle in {"azimuth", "altitude"} & set(columns):
        columns[angle] = columns[angle] * DEGREES.get(units[angle], 1)
    recording = _strokes(columns, JITTER / MILLISECONDS[time_unit])
    recording.time_unit, recording.y_axis = time_unit, "up" if units["y"] == "up" else "down"
    return recording


def _locate(lines: list[str]) -> tuple[Header, int] | None:
    """The header and the index of the first row. A title may name x and y too: the last wins."""
    found = None
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        if header := find_header(line):
            found = header, index + 1
        elif found and _has_numbers(line, found[0]):
            break
    if found and found[1] < len(lines):
        header, first = found
        below = split(lines[first], header.separator)
        if len(below) == len(header.cells) and not any(map(str.isdigit, lines[first])):
            named = (f"{a} ({b.strip(' -()[]')})" for a, b in zip(header.cells, below, strict=True))
            with_units = describe(tuple(named), header.separator)
            if with_units.positions == header.positions:
                units = {role: header.units[role] or u for role, u in with_units.units.items()}
                return replace(header, units=units), first + 1
    return found


def _has_numbers(line: str, header: Header) -> bool:
    row = split(line, header.separator)[header.positions["x"] :]
    return bool(row) and row[0].strip().lstrip("+-.,")[:1].isdigit()


def _columns(lines: Lines, first: int, header: Header, units: dict[str, str]) -> dict[str, Floats]:
    """Read cell by cell: words, quotes, gaps and the number formats of any locale."""
    rows, indices, width = [], [], len(header.cells)
    needed = max(header.positions.values()) + 1
    for index, line in enumerate(lines.filled[first:], first):
        row = split(line, header.separator)
        # A spreadsheet's error, such as #N/A, is no comment.
        comment = line.startswith("# ") or (line.startswith("#") and len(row) < needed)
        if comment or line == lines.filled[first - 1]:
            continue
        if len(row) < needed or "".join(row[width:]).strip():
            raise lines.error(index, f"the header has {width} columns and this row {len(row)}")
        rows.append(row)
        indices.append(index)
    if not rows:
        return {"x": np.empty(0)}

    def fail(row: int, problem: str) -> InvalidInk:
        return lines.error(indices[row], problem)

    texts = {role: [row[at].strip() for row in rows] for role, at in header.positions.items()}
    texts = {role: text for role, text in texts.items() if role in ("x", "y") or any(text)}
    mark = cells.decimal_mark(
        {r: texts[r] for r in _CHANNELS if r in texts}, header.separator, fail
    )
    columns = {}
    for role, text in texts.items():
        if role in ("stroke", "pointer"):
            columns[role] = cells.labels(text, role, fail)
        elif role == "tool":
            columns[role] = np.array([cell.lower() in ("pen", "stylus") for cell in text], float)
        elif role not in _CHANNELS:
            columns[role] = cells.states(text, "pen state", fail)
        elif role == "t" and (dates := cells.dates(text, fail)) is not None:
            columns[role], units["t"] = dates, "ms"
        elif role in ("x", "y", "t"):
            columns[role] = cells.numbers(text, mark, role, fail)
        else:
            columns[role] = cells.numbers([cell or "0" for cell in text], mark, role, fail)
    return columns


def _strokes(columns: dict[str, Floats], jitter: float) -> Recording:
    """Mark strokes by their number, the pen's state and its pressure, whichever the file has."""
    if "tool" in columns and columns["tool"].any():  # Beside a pen, a touch is the hand.
        columns = {role: column[columns["tool"] > 0] for role, column in columns.items()}
    begins = None
    labels = columns.get("stroke", columns.get("pointer"))
    if labels is not None:
        if not np.isfinite(labels).all():
            raise InvalidInk("a stroke number is not finite")
        order, begins = _group(labels, columns.get("t"), jitter)
        columns = {role: column[order] for role, column in columns.items()}
        if "stroke" not in columns and not begins[1:].any():
            begins = None
    touching = np.ones(len(columns["x"]), bool)
    if "stroke" in columns and columns["stroke"].max() >= 0:
        touching = columns["stroke"] >= 0
    flag = columns.get("down", columns.get("event"))
    if flag is not None:
        touching &= flag != 0
    elif "up" in columns:
        touching &= columns["up"] == 0
    elif "stroke" not in columns and "pressure" in columns and (columns["pressure"] > 0).any():
        touching &= ~(columns["pressure"] <= 0)
    return Recording({r: columns[r] for r in _CHANNELS if r in columns}, begins, touching)


def _group(labels: Floats, t: Floats | None, jitter: float) -> tuple[Ints, Flags]:
    """An order of rows that parts two contacts whose rows alternate, and where strokes begin."""
    if t is None or (labels[1:] >= labels[:-1]).all():
        return np.arange(len(labels)), np.append(True, labels[1:] != labels[:-1])
    order = np.argsort(labels, kind="stable")
    resumed = (np.diff(order) > 1) & (abs(np.diff(t[order])) > jitter)
    begins = np.append(True, (np.diff(labels[order]) != 0) | resumed)
    by_first_row = np.argsort(order[begins][np.cumsum(begins) - 1], kind="stable")
    return order[by_first_row], begins[by_first_row]
