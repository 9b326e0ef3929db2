"""UNIPEN 1.0: keywords that start with a dot in the first column, each followed by its values."""

import re

import numpy as np

from biokey.errors import InvalidInk
from biokey.ink.limits import MAX_CHANNELS, MAX_POINTS, check_count
from biokey.ink.recording import MILLIMETRES, Recording, mark

_SIGN = re.compile(r"\.(?<![^\r\n]\.)(COORD|PEN_DOWN)\s")
_KEYWORD = re.compile(r"\.(?<![^\r\n]\.)([A-Z][A-Z_]*+)")
_CHANNELS = {"X": "x", "Y": "y", "T": "t", "P": "pressure", "THETA": "azimuth", "PHI": "altitude"}
_RESOLUTION = re.compile("[XY]_POINTS_PER_(MM|INCH)")
_MAX_KEYWORDS = 2 * MAX_POINTS + 1000


def recognizes(text: str) -> bool:
    return bool(_SIGN.search(text))


def parse(text: str) -> Recording:
    parts = _KEYWORD.split(text, _MAX_KEYWORDS)
    check_count(len(parts) // 4 - 499, "strokes")
    names: list[str] = []
    words: list[str] = []
    lengths: list[int] = []
    titles: list[str] = []
    down, waits, waited = [], [], 0.0
    ended, signatures, rate, per_mm = "", 0, None, {"X": 0.0, "Y": 0.0}
    for keyword, body in zip(parts[1::2], parts[2::2], strict=True):
        if keyword == "COORD":
            declared = body.upper().split(None, MAX_CHANNELS)
            if {"X", "Y"} - set(declared) or len(declared) > MAX_CHANNELS:
                raise InvalidInk(f".COORD must name X, Y and at most {MAX_CHANNELS} channels")
            if words and declared != names:
                raise InvalidInk(".COORD changes in mid-file: keep one sample in a file")
            names = declared
        elif keyword in ("PEN_DOWN", "PEN_UP") and body.strip():
            if not names:
                raise InvalidInk("no .COORD line names the columns (.INCLUDE is not followed)")
            if ended:
                raise InvalidInk(f"a second sample follows .{ended}: keep one sample in a file")
            values = body.split(None, (MAX_POINTS + 1) * len(names))
            check_count((len(words) + len(values)) // len(names))
            if len(values) % len(names):
                raise InvalidInk(f"component {len(lengths) + 1} does not fit the columns of .COORD")
            words += values
            lengths.append(len(values) // len(names))
            down.append(keyword == "PEN_DOWN")
            waits.append(waited)
        elif keyword in ("START_SET", "WRITER_ID") and words:
            ended = ended or keyword
        elif keyword == "SEGMENT" and body.upper().split(None, 1)[:1] == ["SIGNATURE"]:
            signatures += 1
        elif keyword in ("COMMENT", "DATA_INFO", "SETUP", "PAD"):
            titles += body.strip().splitlines()
        elif keyword == "DT":
            waited += _number(keyword, body)
        elif keyword == "POINTS_PER_SECOND":
            rate = _number(keyword, body)
        elif _RESOLUTION.fullmatch(keyword):
            length = MILLIMETRES["in" if keyword.endswith("INCH") else "mm"]
            per_mm[keyword[0]] = max(per_mm[keyword[0]], _number(keyword, body) / length)
    if signatures > 1:
        raise InvalidInk(f"the file holds {signatures} samples, by .SEGMENT: keep one in a file")
    if not words:
        raise InvalidInk("the ink is empty: no .PEN_DOWN has points")
    try:
        table = np.array(words, dtype=np.float64).reshape(-1, len(names))
    except ValueError:
        raise InvalidInk("a .PEN_DOWN or .PEN_UP holds something that is not a number") from None
    columns = {_CHANNELS[name]: table[:, names.index(name)] for name in _CHANNELS if name in names}
    if all(per_mm.values()):
        columns["y"] = columns["y"] * (per_mm["X"] / per_mm["Y"])
    return Recording(
        columns,
        begins=mark(lengths),
        touching=np.repeat(down, lengths),
        usual_y="up",
        rate=rate,
        waited=np.repeat(waits, lengths),
        titles=titles,
    )


def _number(keyword: str, body: str) -> float:
    try:
        value = float(body.split(None, 1)[0])
    except (ValueError, IndexError):
        value = -1
    if not 0 <= value < np.inf:
        raise InvalidInk(f".{keyword} must be followed by a number that is not negative")
    return value
