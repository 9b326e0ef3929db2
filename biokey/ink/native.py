"""biokey's own JSON, which docs/ink.md specifies."""

import json
from typing import Any

from biokey.errors import InvalidInk
from biokey.ink.model import REQUIRED, Ink

FORMAT = "biokey-ink"
VERSION = 1


def dumps(ink: Ink) -> str:
    """The ink as JSON, a stroke to a line. Reading it back gives equal ink."""
    head = json.dumps({"format": FORMAT, "version": VERSION, "channels": ink.channels})
    strokes = (json.dumps(stroke.tolist(), separators=(",", ":")) for stroke in ink.strokes)
    body = ",\n".join(strokes).replace(".0,", ",").replace(".0]", "]")
    return f'{head[:-1]}, "strokes": [\n{body}\n]}}\n'


def from_json(document: dict[str, Any]) -> Ink:
    version = document.get("version")
    if type(version) is not int or version != VERSION:
        raise InvalidInk(f"this release reads version {VERSION} of biokey's ink format, no other")
    strokes, channels = document.get("strokes"), document.get("channels", list(REQUIRED))
    if not isinstance(strokes, list) or not isinstance(channels, list):
        raise InvalidInk('"strokes" and "channels" must be lists')
    return Ink.from_strokes(strokes, channels)
