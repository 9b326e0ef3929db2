"""Tablets' columns of numbers under a point count: SVC2004, Wacom .svc and SigComp .hwr."""

import re

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink.cleaning import long_runs, looks_like_seconds, median
from biokey.ink.lines import MAX_TITLE_LINES, Lines, plain_table
from biokey.ink.recording import Recording

_COUNT = re.compile(r"\s*(\S+\s+)?([0-9]{1,12})\s*")
_ROW = re.compile(r"[-+0-9.,eE\s]+")
_HWR = ("x", "y", "pressure", "azimuth", "altitude")
_SVC = ("x", "y", "t", "status", "azimuth", "altitude", "pressure")
_HWR_RATE = 200.0  # Points a second, as SigComp2009 recorded them.
_Y_FIRST = re.compile(r"\W*y\W+x\b", re.I)  # A title that names the columns.


def parse(lines: Lines, svc_order: str) -> Recording | None:
    """The recording, or None if the file is not of this kind."""
    filled = lines.filled
    numeric = (i for i, line in enumerate(filled[:MAX_TITLE_LINES]) if _is_row(line))
    first = next(numeric, 1)
    header = _COUNT.fullmatch(filled[first - 1]) if first else None
    if not header or not (_is_row(filled[first]) if first < len(filled) else not header[1]):
        return None
    rows = [row.replace(",", ".") for row in filled[first:]]
    if not rows:
        raise InvalidInk("the ink is empty")
    width = len(rows[0].split(None, 8))
    if width not in ((5,) if header[1] else (4, 7)):
        raise lines.error(
            first,
            "expected 4 or 7 columns under a point count (SVC2004, .svc), "
            "or 5 under a name and a count (.hwr)",
        )
    table = plain_table(rows, width)
    if table is None:
        flawed = next(at for at, row in enumerate(rows) if plain_table([row], width) is None)
        raise lines.error(first + flawed, f"expected {width} numbers")
    # Some recorders write the number of the last row, counted from 0.
    if len(rows) - int(header[2]) not in (0, 1):
        raise InvalidInk(
            f"the file announces {int(header[2])} points but holds {len(rows)}: "
            "it is cut short or damaged"
        )
    columns = dict(zip(_HWR if header[1] else _SVC, table.T, strict=False))
    for angle in {"azimuth", "altitude"} & set(columns):
        columns[angle] = columns[angle] / 10  # Tablets count tenths of a degree.
    titles = filled[: first - 1]
    if (svc_order == "yx" and not header[1]) or any(map(_Y_FIRST.match, titles)):
        columns["x"], columns["y"] = columns["y"], columns["x"]
    if header[1]:
        recording = Recording(columns, touching=~(columns["pressure"] <= 0), rate=_HWR_RATE)
    else:
        recording = _svc(columns)
    recording.titles, recording.usual_y = titles, "up"
    return recording


def _is_row(line: str) -> bool:
    return bool(_ROW.fullmatch(line)) and len(line.split(None, 4)) >= 4


def _svc(columns: dict[str, Floats]) -> Recording:
    """Status 0 is a stroke's first point in SVC2004, and a point in the air in Wacom's files."""
    status, t = columns.pop("status"), columns["t"]
    if not ((status >= 0) & (status < 256) & (status == np.rint(status))).all():
        raise InvalidInk("the fourth column is not a pen status: expected x, y, time, status")
    zero = status == 0
    pressure = columns.get("pressure")
    if pressure is not None and pressure.min() < pressure.max():
        hovering = zero & (pressure <= 0)
    else:
        # Dots give SVC2004 runs of zeros too, but with a pause before each.
        steps = np.diff(t, prepend=t[0])
        hovering = zero & long_runs(zero & (steps < 2 * median(steps[steps > 0]))).any()
    # Bit 0 is the tip. The higher bits are buttons, which make a tablet report from the air.
    hovering |= ~zero & (status % 2 == 0)
    return Recording(
        columns,
        begins=zero if zero.any() else None,
        touching=~hovering,
        time_unit="s" if looks_like_seconds(t) else None,
    )
