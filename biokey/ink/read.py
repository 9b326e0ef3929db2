"""Reading ink files. The format is told from the content, never from the name."""

import math
import os
import re
from numbers import Real
from typing import IO, Literal

import numpy as np

from biokey.errors import InvalidArgument, InvalidInk
from biokey.ink import delimited, json_ink, tablet, unipen
from biokey.ink.limits import MAX_BYTES
from biokey.ink.lines import Lines
from biokey.ink.model import Ink
from biokey.ink.recording import MILLISECONDS, Recording

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

_JSON = re.compile(r"\s*+(\{|\[\s*+([\[\]{]|-?[\d.]++\s*+,|$))")


def read_ink(
    source: Source,
    *,
    rate: float | None = None,
    time_unit: Literal["s", "ms", "us", "ns"] | None = None,
    y_axis: Literal["up", "down"] | None = None,
) -> Ink:
    """Read one sample from a path, the bytes of a file, or a file opened in binary mode.

    The file is InkML, signature_pad's or biokey's JSON, SVC2004, .svc, .hwr, UNIPEN, CSV or TSV.
    `rate` is the points a second of a file without time stamps. `time_unit` and `y_axis`
    overrule what the format says. Raises `InvalidInk`, also for a path that cannot be read.
    """
    if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
        raise InvalidArgument("the rate must be a positive number of points a second")
    if time_unit not in (None, *MILLISECONDS):
        raise InvalidArgument("the time unit must be s, ms, us or ns")
    if y_axis not in (None, "up", "down"):
        raise InvalidArgument("the y axis must point up or down")
    try:
        # Values that overflow or are not numbers are refused by name when the ink is assembled.
        with np.errstate(all="ignore"):
            return _parse(_content(source)).ink(rate, time_unit, y_axis)
    except InvalidInk as error:
        if not isinstance(source, str | os.PathLike):
            raise
        name = os.fspath(source)
        shown = name if name.isprintable() and len(name) < 1000 else "the path given"
        raise InvalidInk(f"{shown}: {error}") from None


def _content(source: Source) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source[: MAX_BYTES + 1])
    if isinstance(source, str | os.PathLike):
        try:
            with open(source, "rb") as file:
                return _content(file)
        except (OSError, ValueError) as error:
            raise InvalidInk(getattr(error, "strerror", None) or "not a file's name") from None
    if not hasattr(source, "read") or not isinstance(source.read(0), bytes):
        raise InvalidArgument("ink is read from a path, bytes, or a file opened in binary mode")
    data = bytearray()
    while len(data) <= MAX_BYTES and (chunk := source.read(1 << 16)):
        data += chunk
    return bytes(data)


def _parse(data: bytes) -> Recording:
    if len(data) > MAX_BYTES:
        raise InvalidInk("the file is larger than 10 MB, the limit for one sample")
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InvalidInk(
            "the file is not UTF-8 text: an image or a workbook cannot be read, "
            "and UTF-16 must be saved again as UTF-8"
        )
    if _JSON.match(text):
        return json_ink.parse(text)
    if text.lstrip().startswith("<"):
        from biokey.ink import inkml  # Only its users pay for importing the XML parser.

        return inkml.parse(text)
    if unipen.recognizes(text):
        return unipen.parse(text)
    lines = Lines(text)
    if not lines.filled:
        raise InvalidInk("the file is empty")
    recording = tablet.parse(lines) or delimited.parse(lines)
    if recording is None:
        raise InvalidInk(
            "the format is not recognized: expected InkML, signature_pad or biokey JSON, "
            "SVC2004, .svc, .hwr, UNIPEN, or CSV with a header that names x, y and time"
        )
    return recording
