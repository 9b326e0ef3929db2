"""Ink in JSON: biokey's own, and what signature_pad's `toData()` returns."""

import json
from typing import Any

import numpy as np

from biokey.errors import InvalidInk
from biokey.ink import native
from biokey.ink.limits import MAX_CHANNELS, MAX_POINTS, check_count
from biokey.ink.recording import Recording, mark


def parse(text: str) -> Recording:
    document = _load(text)
    if isinstance(document, list):
        return _signature_pad(document)
    if document.get("format") != native.FORMAT:
        raise InvalidInk(
            "the JSON is neither signature_pad's toData() list "
            f'nor an object with "format": "{native.FORMAT}"'
        )
    ink = native.from_json(document)
    lengths = np.diff(ink.starts, append=len(ink.points)).tolist()
    return Recording(dict(zip(ink.channels, ink.points.T, strict=True)), mark(lengths))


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
    lengths = []
    for number, group in enumerate(groups, 1):
        stroke = group.get("points") if isinstance(group, dict) else group
        if not isinstance(stroke, list):
            raise InvalidInk(f"stroke {number} has no list of points, as signature_pad's would")
        if isinstance(group, dict) and group.get("compositeOperation") == "destination-out":
            raise InvalidInk(f"stroke {number} was drawn with the eraser: write the sample again")
        points += stroke[: MAX_POINTS + 1]
        lengths.append(len(stroke))
        check_count(len(points))
    if not all(isinstance(point, dict) for point in points):
        raise InvalidInk("a point is not an object with x, y and time, as signature_pad's would be")
    columns = {}
    for key, name in (("x", "x"), ("y", "y"), ("time", "t"), ("pressure", "pressure")):
        values = [point.get(key) for point in points]
        absent = values.count(None)
        if (key == "pressure" and absent) or (key == "time" and absent == len(values)):
            continue
        for number, value in enumerate(values, 1):
            if type(value) not in (int, float) or not abs(value) < 1e300:
                raise InvalidInk(f"the {key} of point {number} is missing or not a finite number")
        columns[name] = np.array(values, dtype=np.float64)
    return Recording(columns, mark(lengths))
