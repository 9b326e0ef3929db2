"""What the names of a table's columns mean, with their units and remarks."""

import re
from collections.abc import Sequence
from functools import lru_cache

from biokey.errors import InvalidInk
from biokey.ink.lines import excerpt
from biokey.ink.recording import DEGREES, MILLIMETRES, MILLISECONDS
from biokey.ink.remarks import TIME_UNIT, words_of

_PLACE = "(pos|position|coord|coords|coordinate|axis|client|page|offset|screen|pen|point|raw)?"
_NUMBER = "(id|no|nr|num|number|index|idx)"
# Each role, and the names that mean it once they are in lower case and without punctuation.
_NAMES = {
    "x": f"{_PLACE}x{_PLACE}|splinex",
    "y": f"{_PLACE}y{_PLACE}|spliney",
    "t": "t|ts|(event|elapsed|epoch|unix|sensor)?time(stamps?)?|elapsed|epoch|datetime",
    "pressure": "p|f|(pen|tip|normal|sensor)?(pressure|force)(raw|level|value)?|press",
    "azimuth": "az|(sensor)?azimuth(angle)?",
    "altitude": "alt|(sensor)?(altitude|elevation)(angle)?",
    "stroke": f"(stroke|trace)s?{_NUMBER}?",
    "down": "(is)?(pen|mouse|pointer|tip|in)?(is)?(down|contact|touch|touching|pressed)(flag)?|pen"
    "|(is)?(pen)?(drawing|drawn|writing|inking|onsurface|onpaper)|tip(switch)?"
    "|(pen)?(status|state)",
    "up": "(is)?(pen)?(up|hover|hovering|inair|lift|lifted)(flag)?",
    "event": "(touch|pointer|mouse|pen)?(event|action|phase)(type|code|masked)?",
    "buttons": "buttons",
    "button": "buttons?(status|state|pressed)?",
    "pointer": "(pointer|touch|finger|contact)id|pointer",
    "tool": "(pointer|tool)type|tool",
    "not_writing": "(is)?(eraser|erasing|erased?|deleted|undone|predicted|palm)",
    "sample": "(sample|signature|sig|writer|user|subject|participant|person|session|trial|attempt"
    f"|repetition|rep|recording|instance|file)({_NUMBER}|name)?",
}
# Several columns may have these roles, and each of them is checked. "" is an unknown column.
CHECKED = ("not_writing", "sample", "")
_UNITS = {
    "mm": "mm|millimet(er|re)s?",
    "cm": "cm|centimet(er|re)s?",
    "m": "m|met(er|re)s?",
    "in": "inch|inches",
    "pt": "pt|points",
    "pc": "pc",
    "px": "px|pixels?|dp|dips?",
    "deg": "deg|degrees?",
    "rad": "rad|radians?",
    "up": "up|upwards?|bottom",
    "down": "down|downwards?|top",
}
_ROLE, _UNIT = (
    re.compile("|".join(f"(?P<{key}>{pattern})" for key, pattern in patterns.items()))
    for patterns in (_NAMES, _UNITS)
)
# Words of a remark that change nothing.
_HARMLESS = re.compile(
    "in|at|from|the|is|positive|axis|origin|left|right|css|raw|dev|device|tablet|screen|canvas"
    "|units?|counts?|dots|lines|steps|himetric|horizontal|vertical|absolute"
    "|int|integer|float|bool|boolean|utc|epoch|unix|since|start|boot"
)
# An x that starts at the right, or goes left.
_MIRRORED = re.compile(r"(from|origin)( \w+)? right|^(?!.*(from|origin)).*\bleft")
_PLAIN_FLAG = re.compile(r"(0 1|1 0|true false|yes no|(1 down ?|0 up ?)+)?")
# Browsers and Wacom's library give angles in radians, under these names.
_IN_RADIANS = re.compile(r"(azimuth|altitude)Angle|SENSOR_\w+")


def role_of(name: str) -> str:
    return _meaning(name)[0]


def roles_of(names: Sequence[str]) -> list[str]:
    wacom = "SPLINE_X" in map(str.upper, names)  # In other files, idx counts the rows.
    return ["stroke" if wacom and name.lower() == "idx" else role_of(name) for name in names]


def choose(names: Sequence[str], roles: Sequence[str]) -> dict[str, int]:
    """The position of each role's column. Of several, that with the role's own name counts."""
    positions = {}
    for role in dict.fromkeys(role for role in roles if role not in CHECKED):
        rivals = [at for at, found in enumerate(roles) if found == role]
        rivals = [at for at in rivals if names[at].lower() == role] or rivals
        if len(rivals) > 1:
            both = " and ".join(excerpt(names[at]) for at in rivals[:2])
            raise InvalidInk(f"the columns {both} mean the same: remove or rename one")
        positions[role] = rivals[0]
    return positions


def units(named: dict[str, str]) -> tuple[dict[str, float], str | None, str | None]:
    """What brings y to x's unit and the angles to degrees, where y points, and the time's unit."""
    remarks = {role: _checked_remark(role, name) for role, name in named.items()}
    scales = {"y": _y_scale(named["x"], named["y"])}
    for angle in {"azimuth", "altitude"} & set(named):
        implied = "rad" if _IN_RADIANS.fullmatch(named[angle]) else "deg"
        scales[angle] = DEGREES[next((w for w in remarks[angle] if w in DEGREES), implied)]
    y_axis = next((word for word in remarks["y"] if word in ("up", "down")), None)
    return scales, y_axis, next(iter(remarks.get("t", ())), None)


def _checked_remark(role: str, name: str) -> tuple[str, ...]:
    words = _meaning(name)[1]
    remark = " ".join(words)
    if role in ("x", "y"):
        known = {*MILLIMETRES, "px", *(("up", "down") if role == "y" else ())}
        # Fractions or percentages of the canvas hide its proportions.
        understood = all(word in known or word.isdigit() for word in words)
        understood &= remark not in ("0 1", "0 100") and not {"up", "down"} <= set(words)
        understood &= not name.startswith(("-", "\u2212"))
        understood &= role == "y" or not _MIRRORED.search(" ".join(words_of(name)))
    elif role == "t":
        understood = not words or remark in MILLISECONDS
    elif role in ("azimuth", "altitude"):
        understood = remark in ("", *DEGREES, "0 360", "0 359", "0 90")
    elif role in ("down", "buttons", "button", "event"):
        understood = bool(_PLAIN_FLAG.fullmatch(remark))
    else:
        understood = not re.search("inver|revers|delta|diff", remark)
    if not understood:
        raise InvalidInk(
            f"the unit or remark in the column {excerpt(name)} is not understood, "
            "and may change what its values mean: convert them, or remove it"
        )
    return words


def _y_scale(x_name: str, y_name: str) -> float:
    x = " ".join(_meaning(x_name)[1])
    y = " ".join(word for word in _meaning(y_name)[1] if word not in ("up", "down"))
    if x in MILLIMETRES and y in MILLIMETRES:
        return MILLIMETRES[y] / MILLIMETRES[x]
    ranges = re.fullmatch(r"0 \d+,0 \d+", f"{x},{y}")
    if x and y and x != y and not ranges:
        raise InvalidInk(f"the columns {excerpt(x_name)} and {excerpt(y_name)} differ in unit")
    return 1.0


@lru_cache(maxsize=256)
def _meaning(name: str) -> tuple[str, tuple[str, ...]]:
    """A column's role, or "", and the words of its remark. 'Time (s)' and 'timeS' are alike."""
    words = words_of(name)
    if role := _lookup(_ROLE, "".join(words)):
        return role, ()
    if len(words) == 1 and len(words[0]) > 1 and (unit := _lookup(TIME_UNIT, words[0])):
        return "t", (unit,)
    bare, *bracketed = re.split(r"[(\[]", name, maxsplit=1)
    if bracketed:
        role, remark = _meaning(bare)
        return role, remark + _remark(words_of(bracketed[0]))
    for cut in range(min(len(words) - 1, 3), 0, -1):
        role, remark = _lookup(_ROLE, "".join(words[:cut])), _remark(words[cut:])
        units = remark and all(word in _UNITS or word in MILLISECONDS for word in remark)
        if units and role in ("x", "y", "t", "azimuth", "altitude"):
            return role, remark
    return "", ()


def _remark(words: list[str]) -> tuple[str, ...]:
    """The words that matter, with one spelling for each unit and direction."""
    if words == ["in"]:  # Alone it is inches, and not the start of 'in mm'.
        return ("in",)
    kept = (word for word in words if not _HARMLESS.fullmatch(word))
    spelled = (_lookup(TIME_UNIT, word) or _lookup(_UNIT, word) or word for word in kept)
    return tuple(dict.fromkeys(spelled))


def _lookup(choices: re.Pattern[str], word: str) -> str:
    match = choices.fullmatch(word)
    return (match and match.lastgroup) or ""
