"""InkML's contexts: which channels a trace holds, in what units, and on which clock."""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from xml.etree.ElementTree import Element

from biokey.errors import InvalidInk
from biokey.ink.cells import epoch_milliseconds
from biokey.ink.limits import MAX_CHANNELS, MAX_DEPTH
from biokey.ink.lines import excerpt
from biokey.ink.recording import DEGREES, MILLIMETRES, MILLISECONDS

_LENGTHS = {**MILLIMETRES, "himetric": 0.01}
_UNITS = {"X": _LENGTHS, "Y": _LENGTHS, "T": MILLISECONDS, "OA": DEGREES, "OE": DEGREES}
_DEFAULTS = ("DefaultContext", "DefaultTraceFormat", "DefaultCanvas")


@dataclass(frozen=True)
class Format:
    names: tuple[str, ...] = ("X", "Y")
    regular: int = 2  # How many of the channels every point has.
    defaults: tuple[float, ...] = (0.0, 0.0)
    scales: dict[str, float] = field(default_factory=dict)  # To mm, ms and degrees. Signed.
    units: dict[str, str] = field(default_factory=dict)  # As stated, or else "dev".
    origin: float | None = None  # The time from which T counts, if not from each trace's start.


@dataclass(frozen=True)
class Context:
    format: Format = field(default_factory=Format)
    rate: float | None = None
    time: float = 0.0


class Definitions:
    """Resolves references. Each element is worked out once, however often it is referred to."""

    def __init__(self, root: Element) -> None:
        self.by_id = {e.get("xml:id") or e.get("id"): e for e in root.iter()}
        self._sources = {source.find("traceFormat"): source for source in root.iter("inkSource")}
        self._format = cache(self._read_format)
        self._find = cache(Element.find)
        self._refuse_mappings = cache(_refuse_mappings)
        self._contexts: dict[Element, Context] = {}
        self._times: dict[Element, float] = {}

    def target(self, element: Element, attribute: str) -> Element | None:
        reference = element.get(attribute)
        if reference is None:
            return None
        name = reference.removeprefix("#")
        if name not in self.by_id and name not in _DEFAULTS:
            raise InvalidInk(
                f"{attribute} refers to {excerpt(reference)}, which is not in the file"
            )
        return self.by_id.get(name, Element("default"))

    def referred(self, element: Element, otherwise: Context, depth: int = 0) -> Context:
        """The context that an element's contextRef names."""
        context = self.target(element, "contextRef")
        if context is None:
            return otherwise
        return self._contexts.get(context) or self.context(context, Context(), deeper(depth))

    def context(self, element: Element, base: Context, depth: int = 0) -> Context:
        """A <context>, which takes whatever it leaves out from `base`."""
        context = self.referred(element, base, depth)
        for tag in ("inkSource", "traceFormat", "timestamp", "canvasTransform"):
            part = element.find(tag)
            part = self.target(element, f"{tag}Ref") if part is None else part
            if part is not None:
                context = self.apply(tag, part, context)
        self._contexts[element] = context
        return context

    def apply(self, tag: str, part: Element, context: Context) -> Context:
        if tag == "inkSource":
            format_, rate = self._find(part, "traceFormat"), self._find(part, "sampleRate")
            context = context if format_ is None else self.apply("traceFormat", format_, context)
            if rate is None or rate.get("uniform", "true") not in ("true", "1"):
                return replace(context, rate=None)
            return replace(context, rate=max(number(rate, "value"), 0))
        if tag == "traceFormat":
            return replace(context, format=self._format(part))
        if tag == "timestamp":
            return replace(context, time=self._time(part))
        self._refuse_mappings(part)
        return context

    def _read_format(self, element: Element) -> Format:
        if element.tag == "default":
            return Format()
        regular = element.findall("channel") + element.findall("regularChannels/channel")
        channels = regular + element.findall("intermittentChannels/channel")
        names = tuple(_channel_name(channel.get("name", "")) for channel in channels)
        if len(names) > MAX_CHANNELS or len(set(names)) < len(names) or {"X", "Y"} - set(names):
            raise InvalidInk(
                f"a trace format needs X, Y and at most {MAX_CHANNELS} unlike channels"
            )
        by_name = dict(zip(names, channels, strict=True))
        source = self._sources.get(element, Element("inkSource"))
        resolutions = {
            _channel_name(p.get("channel", "")): p
            for p in source.findall("channelProperties/channelProperty")
            if p.get("name") == "resolution"
        }
        scales, units = {}, {}
        for name in (name for name in _UNITS if name in by_name):
            scales[name], units[name] = _scale(name, by_name[name], resolutions.get(name))
            self._refuse_mappings(by_name[name])
        if (units["X"] in _LENGTHS) != (units["Y"] in _LENGTHS):
            raise InvalidInk(
                f"the channels X, in {units['X']}, and Y, in {units['Y']}, differ in unit"
            )
        origin = self.target(by_name["T"], "respectTo") if "T" in by_name else None
        return Format(
            names,
            len(regular),
            tuple(map(_default, channels)),
            scales,
            units,
            None if origin is None else self._time(origin),
        )

    def _time(self, stamp: Element, depth: int = 0) -> float:
        if stamp not in self._times:
            time = number(stamp, "time")
            if "time" not in stamp.attrib and "timeString" in stamp.attrib:
                try:
                    time = epoch_milliseconds(stamp.attrib["timeString"])
                except ValueError:
                    raise InvalidInk("a timestamp's timeString is not an ISO 8601 date") from None
            elif not time and (earlier := self.target(stamp, "timestampRef")) is not None:
                time = self._time(earlier, deeper(depth))
            self._times[stamp] = time + number(stamp, "timeOffset")
        return self._times[stamp]


def _refuse_mappings(element: Element) -> None:
    for mapping in element.findall("mapping"):
        if mapping.get("type") not in ("identity", "unknown") and mapping.attrib:
            raise InvalidInk("the InkML maps its coordinates, which biokey cannot follow")


def number(element: Element, attribute: str) -> float:
    """An attribute's value, or 0 if it is absent."""
    if (text := element.get(attribute)) is None:
        return 0.0
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InvalidInk(f"the {attribute} of {excerpt(element.tag)} is not a number")
    return value


def _channel_name(name: str) -> str:
    return "T" if name.upper() in ("TIME", "TIMESTAMP") else name.upper()


def _default(channel: Element) -> float:
    word = channel.get("default")
    return float(word == "T") if word in ("T", "F") else number(channel, "default")


def _scale(name: str, channel: Element, resolution: Element | None) -> tuple[float, str]:
    units, unit, steps = _UNITS[name], channel.get("units", "dev"), 1.0
    # Office writes units="cm" on counts of a device's steps, and their size as a resolution.
    counts = channel.get("type") == "integer" or unit not in units
    if counts and resolution is not None and number(resolution, "value") > 0:
        steps = number(resolution, "value")
        unit = resolution.get("units", unit).removeprefix("1/")
    if unit not in units and unit not in (("dev",) if name == "T" else ("dev", "px", "em", "ex")):
        raise InvalidInk(f"the unit {excerpt(unit)} of the {name} channel is unknown")
    return units.get(unit, 1.0) / steps * (-1 if channel.get("orientation") == "-ve" else 1), unit


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise InvalidInk(f"the InkML's references form a loop, or nest more than {MAX_DEPTH} deep")
    return depth + 1
