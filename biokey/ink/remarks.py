"""What a file's titles and comments say of the y axis and of the time's unit.

A plain statement is followed. Other talk of these things is a doubt, which the user must settle.
"""

import re
from collections.abc import Iterable

from biokey.errors import UnclearInk
from biokey.ink.lines import excerpt

TIME_UNIT = re.compile(
    "(?P<s>s|secs?|seconds?)|(?P<ms>ms|msecs?|millis|milliseconds?)"
    "|(?P<us>[u\u03bc]s|usecs?|micros|microseconds?)|(?P<ns>ns|nanos|nanoseconds?)"
)
# The patterns see a remark as words in lower case, with one space between them.
_FILLER = "( (is|are|in|at|the|axis|values|points|pointing|positive|direction|orientation|units?"
_FILLER += "|measured|grows?|increases?|goes))*"
_PLAIN = {
    "y_axis": re.compile(
        rf"\b(y{_FILLER} (?=up|down|from)(from (the )?)?|origin{_FILLER} (?!up\b|down))"
        r"((?P<up>up|upwards?|bottom|lower left)|(?P<down>down|downwards?|top|upper left))"
        r"\b(?! (false|no|0)\b)"
    ),
    "time_unit": re.compile(rf"\b(t|times?|time ?stamps?){_FILLER} ({TIME_UNIT.pattern})\b(?! \d)"),
}
_DOUBTFUL = {
    "y_axis": re.compile(
        r"\b(y|vertical)( (?!pen)[a-z]{2,}){0,4} (up|upwards?|bottom|invert|flip|revers)(ed|ped)?\b"
        r"|\b(invert|flip|revers)\w* y\b|\bcartesian|\b(bottom|lower) left (origin|corner)"
    ),
    # A number beside the unit is a duration, unless it follows 'in'.
    "time_unit": re.compile(
        r"\b(t|times?|time ?stamps?|units?)(?!.* (ms|millis\w*)\b)( [^\W\d]+){0,4}"
        r"( in( \d+){1,2})? (s|secs?|[u\u03bcn]s|\w*seconds|ticks|frames)\b(?! \d)"
    ),
}
# Phrases that only look like a unit or direction. No pattern reads across the digit put for one.
_BESIDE_THE_POINT = re.compile(r"zone|the us\b|follow.up|m/s|['\u2019]s\b", re.I)
_NEW_CLAUSE = re.compile(r"[,;(]\s*(?=\d)")  # The number in 'seconds, 100 Hz' counts no seconds.
_COURSE = re.compile(r"(left|right|top|bottom)\W+to\W+(left|right|top|bottom)", re.I)
_LONGEST = 500  # Characters of one remark that are looked at.


def said(remarks: Iterable[str], option: str) -> str | None:
    """The value that the remarks give to "y_axis" or "time_unit", if any."""
    doubt = None
    for remark in dict.fromkeys(remarks):
        text = _NEW_CLAUSE.sub(" and ", _BESIDE_THE_POINT.sub(" 0 ", remark[:_LONGEST]))
        text = " ".join(words_of(text))
        if plain := _PLAIN[option].search(text):
            return next(name for name, found in plain.groupdict().items() if found)
        if _DOUBTFUL[option].search(text):
            doubt = remark
    if doubt:
        what = "where y points" if option == "y_axis" else "the time's unit"
        raise UnclearInk(f"the remark {excerpt(doubt)} leaves {what} in doubt: state it", option)
    return None


def words_of(text: str) -> list[str]:
    """In lower case, parted at punctuation and capitals. An arrow or a course is a direction."""
    text = text.replace("\u2191", " up ").replace("\u2193", " down ")
    text = _COURSE.sub(r"from \1", text)
    return re.findall(r"[^\W_]+|%", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
