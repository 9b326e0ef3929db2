"""W3C InkML (Recommendation of 20 September 2011)."""

from dataclasses import replace
from itertools import groupby
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink.cleaning import in_order, median
from biokey.ink.inkml_context import Context, Definitions, deeper, number
from biokey.ink.inkml_trace import decode, first_width
from biokey.ink.limits import MAX_DEPTH, check_count
from biokey.ink.lines import excerpt
from biokey.ink.recording import Recording, mark

_CHANNELS = {"X": "x", "Y": "y", "T": "t", "F": "pressure", "OA": "azimuth", "OE": "altitude"}
_LABELS = ("truth", "transcription", "label")  # These annotations hold what was written.
_BLANK = ", \t\r\n"
_SHORTEST_STROKE = 20.0  # Milliseconds from one trace to the next. No hand is quicker.

Trace = tuple[Element, Context]


def parse(text: str) -> Recording:
    root = _tree(text)
    inks = [root] if root.tag == "ink" else list(root.iter("ink"))  # Wacom wraps it in <paper>.
    if not inks:
        raise InvalidInk(f"the XML is not InkML: its root {excerpt(root.tag)} holds no 'ink'")
    if len(inks) > 1:
        raise InvalidInk(f"the file holds {len(inks)} samples, each an 'ink': keep one in a file")
    walk = _Walk(inks[0])
    traces = walk.traces()
    if not traces:
        raise InvalidInk("the ink is empty: the InkML has no trace")
    traces = _without_absent_channels(traces)
    check_count(sum((e.text or "").rstrip(_BLANK).count(",") + 1 for e, _ in traces))
    formats = list({id(context.format): context.format for _, context in traces}.values())
    if len({"T" in format_.names for format_ in formats}) > 1:
        raise InvalidInk("some traces have no time channel")
    timed = "T" in formats[0].names
    if not timed and all("timeOffset" in element.attrib for element, _ in traces[1:]):
        traces.sort(key=_start)  # Office files traces by word, not by time.
    traces, joined = _chained(traces, walk.definitions)
    names = [name for name in _CHANNELS if all(name in format_.names for format_ in formats)]
    # Only the ratio of the axes matters, so x stays as it is written in the first trace.
    unit = abs(formats[0].scales.get("X", 1.0))
    tables = []
    lengths: list[int] = []
    for _, run in groupby(traces, lambda trace: id(trace[1].format)):
        table, counts = _table(list(run), names, unit, len(lengths) + 1)
        tables.append(table)
        lengths += counts
    *values, touching = np.concatenate(tables).T
    columns = {_CHANNELS[name]: column for name, column in zip(names, values, strict=True)}
    firsts = mark(lengths)
    recording = Recording(columns, firsts & ~np.repeat(joined, lengths), touching > 0)
    # What the channels state has been applied already, and overrules any remark.
    recording.y_axis = "down" if formats[0].scales.get("Y", 1) < 0 else None
    recording.time_unit = None if formats[0].units.get("T") == "dev" else "ms"
    recording.titles = [
        f"{note.get('type', '')}: {note.text}"
        for note in root.iter("annotation")
        if note.get("type") not in _LABELS
    ]
    starts = np.array([_start(trace) for trace in traces])
    if timed:
        origins = np.array([context.format.origin for _, context in traces], float)
        own = columns["t"][firsts]
        # By the standard, T counts from each trace's start. Many programs let it run on instead.
        if in_order(columns["t"], np.flatnonzero(firsts)) and (own[1:] > own[:-1]).all():
            starts[:] = 0
        origins = np.where(np.isnan(origins), starts, origins)
        columns["t"] += np.repeat(origins - origins[0], lengths)
    else:
        rates = {context.rate for _, context in traces}
        recording.rate = rates.pop() if len(rates) == 1 else None
        # Microsoft Journal's timeOffset counts the traces, and tells nothing of the pauses.
        if median(np.diff(np.unique(starts))) >= _SHORTEST_STROKE:
            recording.not_before = np.repeat(starts - starts[0], lengths)
    return recording


def _start(trace: Trace) -> float:
    return trace[1].time + number(trace[0], "timeOffset")


def _without_absent_channels(traces: list[Trace]) -> list[Trace]:
    """Some CROHME files declare a last channel, such as F, that none of their points has."""
    if any(context.format is not traces[0][1].format for _, context in traces):
        return traces
    declared, width = traces[0][1].format, first_width(traces[0][0].text or "")
    names = declared.names[:width]
    if width >= declared.regular or set(names) not in ({"X", "Y"}, {"X", "Y", "T"}):
        return traces
    used = replace(declared, names=names, regular=width, defaults=declared.defaults[:width])
    return [(element, replace(context, format=used)) for element, context in traces]


def _chained(traces: list[Trace], definitions: Definitions) -> tuple[list[Trace], list[bool]]:
    """The traces with each continuation right after its prior trace, and which ones continue."""
    strokes: list[list[Trace]] = []
    ending_with: dict[Element | None, list[Trace]] = {}
    previous = None
    for element, context in traces:
        stroke: list[Trace] = []
        if element.get("continuation") in ("middle", "end"):
            prior = definitions.target(element, "priorRef")
            stroke = ending_with.pop(previous if prior is None else prior, [])
            if not stroke and prior is not None and (prior.text or "").strip(_BLANK):
                raise InvalidInk("a priorRef names a trace that comes later, or is continued twice")
        if not stroke:
            strokes.append(stroke)
        stroke.append((element, context))
        ending_with[element], previous = stroke, element
    joined = [index > 0 for stroke in strokes for index in range(len(stroke))]
    return [trace for stroke in strokes for trace in stroke], joined


def _table(run: list[Trace], names: list[str], unit: float, first: int) -> tuple[Floats, list[int]]:
    """For traces of one format: the named channels and where the pen touches, and the lengths."""
    format_, texts = run[0][1].format, [element.text or "" for element, _ in run]
    table, lengths = decode(texts, format_.regular, format_.defaults, first)
    kinds = [element.get("type") for element, _ in run]
    result = table[:, [format_.names.index(name) for name in (*names, "X")]]
    result[:, :-1] *= [format_.scales.get(n, 1.0) / (unit if n in "XY" else 1) for n in names]
    result[:, -1] = np.repeat([kind != "penUp" for kind in kinds], lengths)
    sensors = [name for name in ("S", "F") if name in format_.names]
    # A trace that states no type follows the tip switch, if that is ever closed.
    switched = "S" in sensors and table[:, format_.names.index("S")].any()
    unsure = ("indeterminate", None) if switched else ("indeterminate",)
    if sensors:
        sensed = np.repeat([kind in unsure for kind in kinds], lengths)
        result[sensed, -1] = table[sensed, format_.names.index(sensors[0])]
    return result, lengths


class _Walk:
    """The traces that a document shows, each once with its context. Empty ones are left out."""

    def __init__(self, root: Element) -> None:
        self._root, self.definitions = root, Definitions(root)
        self._seen: set[Element] = set()
        self._found: list[Trace] = []
        self._erasers = {
            brush.get("xml:id") or brush.get("id")
            for brush in root.iter("brush")
            if any("eraser" in str(part.attrib).lower() for part in (brush, *brush))
        }
        # A view of these only labels ink that is drawn anyway.
        self._drawn = {e for top in self._root if top.tag != "definitions" for e in top.iter()}

    def traces(self) -> list[Trace]:
        context = Context()
        for element in self._root:
            if element.tag == "context":
                context = self.definitions.context(element, context)
            elif element.tag in ("traceFormat", "inkSource", "timestamp"):
                context = self.definitions.apply(element.tag, element, context)
            else:
                self._within(element, context, 0)
        return self._found

    def _within(self, element: Element, context: Context, depth: int) -> None:
        if element.tag not in ("trace", "traceGroup", "traceView") or element in self._seen:
            return
        self._seen.add(element)
        if element.get("contextRef") is not None:
            context = self.definitions.referred(element, context)
        if self._erasers and element.get("brushRef", "").removeprefix("#") in self._erasers:
            raise InvalidInk("a trace was drawn with the eraser: write the sample again")
        if element.tag == "trace":
            if (element.text or "").strip(_BLANK):
                self._found.append((element, context))
        # Labelled corpora have views whose references dangle. They matter only for hidden ink.
        elif element.tag == "traceView":
            viewed = self.definitions.by_id.get(element.get("traceDataRef", "").removeprefix("#"))
            if viewed is not None and viewed not in self._drawn:
                if "from" in element.attrib or "to" in element.attrib:
                    raise InvalidInk("the InkML shows part of a trace, which biokey cannot follow")
                self._within(viewed, context, deeper(depth))
        for child in element:
            self._within(child, context, deeper(depth))


def _tree(text: str) -> Element:
    """XML as a tree of local names, read so that a small file cannot become a large job."""
    builder, depth, count = TreeBuilder(), 0, 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth, count
        depth, count = depth + 1, count + 1
        if depth > MAX_DEPTH:
            raise InvalidInk(f"the XML is nested more than {MAX_DEPTH} levels deep")
        check_count(count, "XML elements")
        builder.start(name.rpartition(":")[2], attributes)

    def end(name: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(name.rpartition(":")[2])

    def doctype(name: str, system: str | None, public: str | None, declares: int) -> None:
        if declares:
            entity()

    def entity(*_: object) -> NoReturn:
        raise InvalidInk("the XML has a DTD or entities of its own: entity expansion is refused")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler, parser.SkippedEntityHandler = doctype, entity
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        problem = expat.ErrorString(error.code)
        raise InvalidInk(f"line {error.lineno}: the XML is malformed ({problem})") from None
    return builder.close()
