"""The text of an InkML trace: points between commas, with values or their differences."""

import re
from collections.abc import Sequence

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink.limits import MAX_LINE
from biokey.ink.lines import plain_table

_NUMBER = r"[-+]?\s*+(?:#[0-9A-Fa-f]++|(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)"
_VALUE = re.compile(rf"""\s*+(?:([!'"]?)\s*+({_NUMBER}|[TF*?])|\S)""")
_SPACES = re.compile(r"[\r\n]\s*+")


def decode(
    texts: Sequence[str], regular: int, defaults: Sequence[float], first: int = 1
) -> tuple[Floats, list[int]]:
    """A row for each point of the traces, which are numbered from `first`, and their lengths.

    The channels past `regular` are intermittent, and may be left out.
    """
    traces = [_SPACES.sub(" ", text.strip().removesuffix(",")).split(",") for text in texts]
    points = [point for trace in traces for point in trace]
    if max(map(len, points)) > MAX_LINE:
        raise InvalidInk(f"a point has more than {MAX_LINE:,} characters: are the commas missing?")
    table = plain_table(points, len(defaults)) if points[0].strip() else None
    if table is None:
        rows = []
        for number, trace in enumerate(traces, first):
            try:
                rows += _rows(trace, regular, defaults)
            except InvalidInk as error:
                raise InvalidInk(f"trace {number}: {error}") from None
        table = np.array(rows)
    return table, list(map(len, traces))


def _rows(points: list[str], regular: int, defaults: Sequence[float]) -> list[list[float]]:
    values, rows = list(defaults), []
    orders, last, speeds = ["!"] * len(values), list(defaults), [0.0] * len(values)
    for number, point in enumerate(points, 1):
        tokens = _VALUE.findall(point.strip())
        if not regular <= len(tokens) <= len(values):
            raise InvalidInk(f"point {number} does not have the {regular} values of its format")
        for channel, (prefix, token) in enumerate(tokens):
            if token == "?" and channel >= regular:
                continue
            order = orders[channel] = prefix or orders[channel]
            # '*' repeats the channel's last number, whichever order of difference that was.
            if token != "*":
                last[channel] = _number(token, number)
            if number == 1 and (order != "!" or (token == "*" and channel < regular)):
                raise InvalidInk("it begins with a difference in place of a value")
            if order == "!":
                speeds[channel] = last[channel] - values[channel] if number > 1 else 0.0
                values[channel] = last[channel]
            else:
                speeds[channel] = last[channel] + (speeds[channel] if order == '"' else 0.0)
                values[channel] += speeds[channel]
        rows.append(values.copy())
    return rows


def first_width(text: str) -> int:
    """How many values the trace's first point has."""
    return len(_VALUE.findall(text.partition(",")[0].strip()[:MAX_LINE]))


def _number(token: str, point: int) -> float:
    try:
        return float(token)
    except ValueError:
        if token in ("", "?"):
            raise InvalidInk(f"point {point} holds something that is not a number") from None
    if token in "TF":
        return float(token == "T")
    token = "".join(token.split())
    return float.fromhex(token.replace("#", "")[:200]) if "#" in token else float(token)
