"""Reading ink files. The format is told from the content, never from the name."""

import math
import os
import re
from numbers import Real
from typing import IO, Literal, TypedDict, Unpack

import numpy as np

from biokey.errors import InvalidArgument, InvalidInk
from biokey.ink import delimited, inkml, native, tablet, unipen
from biokey.ink.limits import MAX_BYTES
from biokey.ink.lines import Lines
from biokey.ink.model import Ink
from biokey.ink.recording import MILLISECONDS, Recording

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

_JSON = re.compile(r"\s*+(\{|\[\s*+([\[\]{]|-?[\d.]++\s*+,|$))")
# What the content of an ink file has and a file's name has not, so that no error repeats ink.
_CONTENT = re.compile(
    r"[\n\r]|^\W*[\[{<]|(\d[,;\s]+-?[\d.]*){2}(?!.*\.[A-Za-z]+$)|[\w+=%]{100}|^.{1000}"
)


class ReadOptions(TypedDict, total=False):
    """What the caller knows of a file. Each overrules what the format implies."""

    rate: float | None  # Points a second, for a file without time stamps.
    time_unit: Literal["s", "ms", "us", "ns"] | None
    y_axis: Literal["up", "down"] | None
    svc_order: Literal["xy", "yx"] | None  # PaHaW's .svc files have y before x.


def read_ink(source: Source, **options: Unpack[ReadOptions]) -> Ink:
    """Read one sample from a path, the bytes of a file, or a file opened in binary mode.

    A str is a path, so give what comes from a request to `parse_ink`. The options are `rate`,
    `time_unit`, `y_axis` and `svc_order`. Raises `InvalidInk`, also for a path that cannot be read.
    """
    if not isinstance(source, str | os.PathLike):
        return parse_ink(_content(source), **options)
    name = os.fsdecode(source)
    if _CONTENT.search(name[:1001]) and not os.path.exists(name):
        raise InvalidArgument(
            "a path was wanted, and this looks like a file's content: give such text to parse_ink"
        )
    try:
        return parse_ink(_content(source), **options)
    except InvalidInk as error:
        error.args = (f"{name if name.isprintable() else 'the path given'}: {error}",)
        raise


def parse_ink(data: str | bytes, **options: Unpack[ReadOptions]) -> Ink:
    """Read one sample from the content of a file or a request. This never opens a path.

    The content is InkML, signature_pad's or biokey's JSON, SVC2004, .svc, .hwr, UNIPEN, CSV or TSV.
    """
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise InvalidArgument(f"ink is parsed from str or bytes, not {type(data).__name__}")
    if unknown := set(options) - set(ReadOptions.__annotations__):
        raise TypeError(f"the options are {', '.join(ReadOptions.__annotations__)}, not {unknown}")
    rate, time_unit, y_axis = options.get("rate"), options.get("time_unit"), options.get("y_axis")
    if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
        raise InvalidArgument("the rate must be a positive number of points a second")
    if time_unit not in (None, *MILLISECONDS):
        raise InvalidArgument("the time unit must be s, ms, us or ns")
    if y_axis not in (None, "up", "down"):
        raise InvalidArgument("the y axis must point up or down")
    if options.get("svc_order") not in (None, "xy", "yx"):
        raise InvalidArgument("the order of an .svc file's columns must be xy or yx")
    data = data[: MAX_BYTES + 1]
    content = data.encode(errors="replace") if isinstance(data, str) else bytes(data)
    # Values that overflow or are not numbers are refused by name when the ink is assembled.
    with np.errstate(all="ignore"):
        return _parse(content, options.get("svc_order") or "xy").ink(rate, time_unit, y_axis)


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
        raise InvalidArgument(
            "ink is read from a path, bytes, or a file opened in binary mode, "
            f"not {type(source).__name__}"
        )
    data = bytearray()
    while len(data) <= MAX_BYTES and (chunk := source.read(1 << 16)) != b"":
        if chunk is None:
            raise InvalidInk("the stream is non-blocking and has more to come: read it whole first")
        data += chunk
    return bytes(data)


def _parse(data: bytes, svc_order: str) -> Recording:
    if len(data) > MAX_BYTES:
        raise InvalidInk("the file is larger than 10 MB, the limit for one sample")
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InvalidInk(
            "the file is not UTF-8 text: an image or a workbook cannot be read, "
            "and UTF-16 must be saved again as UTF-8"
        )
    if _JSON.match(text):
        return native.parse(text)
    if text.lstrip().startswith("<"):
        return inkml.parse(text)
    if unipen.recognizes(text):
        return unipen.parse(text)
    lines = Lines(text)
    if not lines.filled:
        raise InvalidInk("the file is empty")
    recording = tablet.parse(lines, svc_order) or delimited.parse(lines)
    if recording is None:
        raise InvalidInk(
            "the format is not recognized: expected InkML, signature_pad or biokey JSON, "
            "SVC2004, .svc, .hwr, UNIPEN, or CSV with a header that names x, y and time"
        )
    return recording
