"""What a file says, before it is brought to biokey's axes and units. Every parser returns one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk, UnclearInk
from biokey.ink.cleaning import Flags, median
from biokey.ink.limits import check_count
from biokey.ink.model import Ink, assemble

MILLISECONDS = {"s": 1000.0, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
TIME_UNIT = re.compile(
    "(?P<s>s|secs?|seconds?)|(?P<ms>ms|msecs?|millis|milliseconds?)"
    "|(?P<us>[u\u03bc]s|usecs?|micros|microseconds?)|(?P<ns>ns|nanos|nanoseconds?)"
)
# What a title or a comment may say of the y axis and of the time stamps, in lower case.
_Y_REMARK = re.compile(
    r"\by[\W_]*((axis|points|pointing|is|grows|increases|goes|direction|positive)[\W_]+){0,3}"
    r"((?P<up>up|upwards?)|(?P<down>down|downwards?)|inverted|flipped|reversed)\b"
    r"|\borigin\b[\w :=]{0,12}((?P<bottom>bottom|lower)|(?P<top>top|upper))"
)
_TIME_REMARK = re.compile(r"\b(t|time|time ?stamps?|times)([\W_]+(is|are|in|units?))+\W+(\w+)")
# Milliseconds between strokes where a file tells nothing of them. SVC2004's median is about this,
# and no pause at all is further from any real writer's.
_USUAL_PAUSE = 100.0
DEGREES = {"deg": 1.0, "rad": 180 / np.pi}
MILLIMETRES = {"m": 1000.0, "cm": 10.0, "mm": 1.0, "in": 25.4, "pt": 25.4 / 72, "pc": 25.4 / 6}


@dataclass(repr=False)
class Recording:
    """Columns by channel name, with a value for every point, in the air or not."""

    columns: dict[str, Floats]
    begins: Flags | None = None  # The points that begin a stroke.
    touching: Flags | None = None  # With neither of these, strokes are found from pauses.
    y_axis: str | None = None  # Down, unless the format or the file says otherwise.
    time_unit: str | None = None  # Likewise milliseconds.
    # For a file without time stamps: its points a second, and what it says of pauses, in ms.
    rate: float | None = None
    waited: Floats | float = 0.0  # The sum of the pauses before each point.
    not_before: Floats | float = 0.0  # When each point's stroke began.

    def follow(self, remarks: Iterable[str]) -> None:
        """Take from a file's titles and comments what its columns' names have left open."""
        text = "\n".join(remarks).casefold()
        if not self.y_axis and (said := _Y_REMARK.search(text)):
            down = "down" if said["down"] or said["top"] else "unclear"
            self.y_axis = "up" if said["up"] or said["bottom"] else down
        units = (TIME_UNIT.fullmatch(said[4]) for said in _TIME_REMARK.finditer(text))
        self.time_unit = self.time_unit or next((unit.lastgroup for unit in units if unit), None)

    def ink(self, rate: float | None, time_unit: str | None, y_axis: str | None) -> Ink:
        """The ink. Whatever the caller states overrules what the format implies."""
        columns = dict(self.columns)
        count = len(columns["x"])
        check_count(count)
        touching = np.ones(count, bool) if self.touching is None else self.touching
        if not touching.any():
            raise InvalidInk("the ink is empty" + (": the pen never touches" if count else ""))
        columns["t"] = self._times(rate or self.rate, time_unit or self.time_unit or "ms")
        if (y_axis or self.y_axis) == "unclear":
            problem = "a remark in the file says that y is turned over: state where it points"
            raise UnclearInk(problem, "y_axis")
        if (y_axis or self.y_axis) == "up":
            columns["y"] = 0 - columns["y"]
        begins = np.append(True, ~touching[:-1])
        if self.begins is not None:
            begins |= self.begins
        elif touching.all():
            begins[1:] = _lifts(columns["x"], columns["y"], columns["t"])
        points = np.array(list(columns.values())).T[touching]
        return assemble(points, np.flatnonzero(begins[touching]), list(columns))

    def _times(self, rate: float | None, unit: str) -> Floats:
        stamps = self.columns.get("t")
        if stamps is not None and not (rate and (stamps == stamps[0]).all()):
            return stamps * MILLISECONDS[unit]
        if not rate:
            raise UnclearInk(
                "the ink has no time channel: if the device sampled at a steady rate, state it",
                "rate",
            )
        t = np.arange(len(self.columns["x"])) * (1000 / rate) + self.waited
        hovers = self.touching is not None and not self.touching.all()
        if self.begins is not None and not (
            hovers or np.any(self.waited) or np.any(self.not_before)
        ):
            t += _USUAL_PAUSE * np.cumsum(self.begins)
        delayed: Floats = t + np.maximum.accumulate(self.not_before - t).clip(0)
        return delayed


def mark(lengths: list[int]) -> Flags:
    """Flags on the first point of each of consecutive strokes with these lengths."""
    begins = np.zeros(sum(lengths) + 1, bool)
    begins[np.cumsum([0, *lengths])] = True
    return begins[:-1]


def _lifts(x: Floats, y: Floats, t: Floats) -> Flags:
    """The steps over which the points stop for a while, and then go on somewhere else."""
    pauses, distances = np.diff(t), np.hypot(np.diff(x), np.diff(y))
    paused = pauses > 2.5 * median(pauses[pauses > 0])
    lifts: Flags = paused & (distances > median(distances[distances > 0]))
    return lifts
