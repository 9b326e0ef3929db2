"""Ink in JSON: biokey's own, and lists of strokes as signature_pad's `toData()` returns them."""

import json
from itertools import islice
from typing import Any

import numpy as np

from biokey.errors import InvalidInk
from biokey.ink import columns
from biokey.ink.header import role_of
from biokey.ink.limits import MAX_CHANNELS, check_count
from biokey.ink.model import REQUIRED, Ink
from biokey.ink.recording import Recording, mark
from biokey.untrusted import load_json

FORMAT = "biokey-ink"
VERSION = 1


def dumps(ink: Ink) -> str:
    """The ink as JSON, a stroke to a line. Reading it back gives equal ink."""
    head = json.dumps({"format": FORMAT, "version": VERSION, "channels": ink.channels})
    strokes = (json.dumps(stroke.tolist(), separators=(",", ":")) for stroke in ink.strokes)
    body = ",\n".join(strokes).replace(".0,", ",").replace(".0]", "]")
    return f'{head[:-1]}, "strokes": [\n{body}\n]}}\n'


def parse(text: str) -> Recording:
    document = _load(text)
    if isinstance(document, list):
        return _signature_pad(document)
    if document.get("format") != FORMAT:
        raise InvalidInk(
            "the JSON is neither signature_pad's toData() list "
            f'nor an object with "format": "{FORMAT}"'
        )
    version = document.get("version")
    if type(version) is not int or version != VERSION:
        raise InvalidInk(f"this release reads version {VERSION} of biokey's ink format, no other")
    strokes, channels = document.get("strokes"), document.get("channels", list(REQUIRED))
    if not isinstance(strokes, list) or not isinstance(channels, list):
        raise InvalidInk('"strokes" and "channels" must be lists')
    ink = Ink.from_strokes(strokes, channels)
    lengths = np.diff(ink.starts, append=len(ink.points)).tolist()
    return Recording(dict(zip(ink.channels, ink.points.T, strict=True)), mark(lengths))


def _load(text: str) -> Any:
    # Counted before parsing, which takes seconds for millions of small lists. Ink needs at most
    # three brackets a point, when each point is a stroke.
    check_count((text.count("[") + text.count("{") - MAX_CHANNELS) // 3, "points or nested lists")
    try:
        return load_json(text)
    except json.JSONDecodeError as error:
        raise InvalidInk(f"line {error.lineno}: the JSON is malformed ({error.msg})") from None
    except RecursionError:
        raise InvalidInk("the JSON is nested too deeply") from None
    except ValueError:
        raise InvalidInk("the JSON holds a number that is out of range") from None


def _signature_pad(groups: list[Any]) -> Recording:
    """Version 2 has a list of points for each stroke, and later versions an object around it."""
    check_count(len(groups), "strokes")
    points: list[dict[str, Any]] = []
    for number, group in enumerate(groups, 1):
        about = group if isinstance(group, dict) else {"points": group}
        stroke = about.pop("points", None)
        if not isinstance(stroke, list) or not all(isinstance(point, dict) for point in stroke):
            raise InvalidInk(f"stroke {number} has no list of points, as signature_pad's would")
        check_count(len(points) + len(stroke))
        # What is said of a stroke is said of each of its points, but for a time or place.
        keys = (key for key in islice(about, MAX_CHANNELS) if role_of(key) not in columns.CHANNELS)
        marks = {key: _cell(about[key]) for key in keys}
        points += ({**marks, **point, "stroke": number} for point in stroke)
    if not points:
        raise InvalidInk("the ink is empty")
    names = dict.fromkeys(key for point in points for key in point)
    if len(names) > MAX_CHANNELS or {"x", "y"} - set(map(role_of, names)):
        raise InvalidInk(f"the points need x and y, and at most {MAX_CHANNELS} keys")
    table = {name: [_cell(point.get(name)) for point in points] for name in names}
    table = {n: cells for n, cells in table.items() if role_of(n) != "pressure" or all(cells)}
    return columns.read(
        list(table),
        list(table.values()),
        ",",
        lambda row, problem: InvalidInk(f"point {row + 1}: {problem}"),
    )


def _cell(value: object) -> str:
    return "" if value is None else str(value)
