"""Finding the header of a CSV or TSV file, and what its names mean."""

import csv
import re
from dataclasses import dataclass
from functools import lru_cache

from biokey.errors import InvalidInk
from biokey.ink.lines import excerpt
from biokey.ink.recording import MILLIMETRES

_PLACE = "(pos|position|coord|coords|coordinate|axis|client|page|offset|screen|pen|point|raw)?"
_NAMES = {
    "x": f"{_PLACE}x{_PLACE}",
    "y": f"{_PLACE}y{_PLACE}",
    "t": "t|ts|(event|elapsed|epoch|unix)?time(stamps?)?|elapsed|epoch|datetime",
    "pressure": "p|f|(pen|tip|normal)?(pressure|force)|press",
    "azimuth": "az|azimuth(angle)?",
    "altitude": "alt|(altitude|elevation)(angle)?",
    "stroke": "(stroke|trace)s?(id|no|nr|num|number|index|idx)?",
    "down": "(is)?(pen)?(down|contact|touch|touching)(flag)?|pen|tip|onsurface|buttons?"
    "|(pen|button)?(status|state)",
    "up": "(is)?(pen)?(up|hover|hovering|inair|lift)(flag)?",
    "event": "event(type)?|action|phase",
    "pointer": "(pointer|touch|finger|contact)id|pointer",
    "tool": "(pointer|tool)type|tool",
}
_TIME_UNITS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[uμ]s|usecs?|micros|microseconds?",
    "ns": "ns|nanos|nanoseconds?",
}
_ROLE, _TIME_UNIT = (
    re.compile("|".join(f"(?P<{key}>{pattern})" for key, pattern in patterns.items()))
    for patterns in (_NAMES, _TIME_UNITS)
)
_OTHER_UNITS = {*MILLIMETRES, "px", "pixel", "pixels", "deg", "degrees", "rad", "up", "down"}


@dataclass(frozen=True)
class Header:
    separator: str
    cells: tuple[str, ...]
    positions: dict[str, int]  # By role: a key of _NAMES.
    units: dict[str, str]


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    try:
        return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def find_header(line: str) -> Header | None:
    """The header, if this line names an x and a y column."""
    if "y" not in line.lower():
        return None
    for separator in ",;\t| ":
        cells = tuple(split(line.lstrip("#"), separator))
        roles = [_role(cell)[0] for cell in cells]
        # Words of a title such as "pen x and y" are no header.
        if (
            "x" in roles
            and "y" in roles
            and (separator != " " or roles.count("") <= len(roles) / 2)
        ):
            return describe(cells, separator)
    return None


def describe(cells: tuple[str, ...], separator: str) -> Header:
    found: dict[str, list[int]] = {}
    for position, cell in enumerate(cells):
        found.setdefault(_role(cell)[0], []).append(position)
    positions = {}
    for role in _NAMES:
        rivals = found.get(role, [])
        exact = [p for p in rivals if cells[p].strip().lower() == role]
        if len(rivals) > 1 and len(exact) != 1:
            both = " and ".join(excerpt(cells[p]) for p in rivals[:2])
            raise InvalidInk(f"the columns {both} mean the same: remove or rename one")
        if rivals:
            positions[role] = (exact or rivals)[0]
    return Header(
        separator, cells, positions, {r: _role(cells[p])[1] for r, p in positions.items()}
    )


@lru_cache(maxsize=256)
def _role(cell: str) -> tuple[str, str]:
    """What a column holds and its unit, each "" if unknown. 'Time (s)' and 'timeS' are alike."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).casefold())
    last = words[-1] if words else ""
    time_unit = _lookup(_TIME_UNIT, last)
    if time_unit and len(words) == 1:
        return ("t", time_unit) if len(last) > 1 else ("", "")
    if time_unit or last in _OTHER_UNITS:
        role = _lookup(_ROLE, "".join(word for word in words[:-1] if word != "in"))
        if role in ("x", "y", "t", "azimuth", "altitude"):
            return role, time_unit or last
    if role := _lookup(_ROLE, "".join(words)):
        return role, ""
    # A remark in brackets, as in 'Pressure (0-1)'. On time it is a unit that we do not know.
    name, *remark = re.split(r"[(\[]", cell, maxsplit=1)
    return (_role(name)[0], remark[0].strip(")] ")) if remark else ("", "")


def _lookup(choices: re.Pattern[str], word: str) -> str:
    match = choices.fullmatch(word)
    return (match and match.lastgroup) or ""
