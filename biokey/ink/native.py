"""Ink in JSON: biokey's own, and lists of strokes as signature_pad's `toData()` returns them."""

import json
from typing import Any

import numpy as np

from biokey.errors import InvalidInk
from biokey.ink import columns
from biokey.ink.header import describe, role_of
from biokey.ink.limits import MAX_CHANNELS, MAX_POINTS, check_count
from biokey.ink.model import REQUIRED, Ink
from biokey.ink.recording import Recording, mark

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
    ink = _own(document)
    lengths = np.diff(ink.starts, append=len(ink.points)).tolist()
    return Recording(dict(zip(ink.channels, ink.points.T, strict=True)), mark(lengths))


def _own(document: dict[str, Any]) -> Ink:
    version = document.get("version")
    if type(version) is not int or version != VERSION:
        raise InvalidInk(f"this release reads version {VERSION} of biokey's ink format, no other")
    strokes, channels = document.get("strokes"), document.get("channels", list(REQUIRED))
    if not isinstance(strokes, list) or not isinstance(channels, list):
        raise InvalidInk('"strokes" and "channels" must be lists')
    return Ink.from_strokes(strokes, channels)


def _load(text: str) -> Any:
    # Counted before parsing, which takes seconds for millions of small lists. Ink needs at most
    # three brackets a point, when each point is a stroke.
    check_count((text.count("[") + text.count("{") - MAX_CHANNELS) // 3, "points or nested lists")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidInk(f"line {error.lineno}: the JSON is malformed ({error.msg})") from None
    except RecursionError:
        raise InvalidInk("the JSON is nested too deeply") from None
    except ValueError:
        raise InvalidInk("the JSON holds a number that is out of range") from None


def _signature_pad(groups: list[Any]) -> Recording:
    """Version 2 has a list of points for each stroke, and later versions an object around it."""
    check_count(len(groups), "strokes")
    points: list[Any] = []
    numbers: list[str] = []
    for number, group in enumerate(groups, 1):
        stroke = group.get("points") if isinstance(group, dict) else group
        if not isinstance(stroke, list):
            raise InvalidInk(f"stroke {number} has no list of points, as signature_pad's would")
        if isinstance(group, dict) and any(_erases(*item) for item in group.items()):
            raise InvalidInk(f"stroke {number} was drawn with the eraser: write the sample again")
        points += stroke[: MAX_POINTS + 1]
        numbers += [str(number)] * len(stroke)
        check_count(len(points))
    if not points:
        raise InvalidInk("the ink is empty")
    if not all(isinstance(point, dict) for point in points):
        raise InvalidInk("a point is not an object with x, y and time, as signature_pad's would be")
    # The points' keys are read as a table's columns are, and the lists number the strokes.
    keys = list(dict.fromkeys(key for point in points for key in point))
    if len(keys) > MAX_CHANNELS or {"x", "y"} - set(map(role_of, keys)):
        raise InvalidInk(f"the points need x and y, and at most {MAX_CHANNELS} keys")
    table = {"stroke": numbers}
    for key in keys:
        column = ["" if (value := point.get(key)) is None else str(value) for point in points]
        if role_of(key) != "stroke" and (role_of(key) != "pressure" or all(column)):
            table[key] = column
    recording = columns.from_cells(
        describe(list(table)),
        list(table.values()),
        ",",
        lambda row, problem: InvalidInk(f"point {row + 1}: {problem}"),
    )
    about = groups[0] if isinstance(groups[0], dict) else {}
    recording.titles += [f"{key}: {value}" for key, value in about.items() if key != "points"]
    return recording


def _erases(key: str, value: object) -> bool:
    return value in ("destination-out", "eraser") or (value is True and "eras" in key.lower())
