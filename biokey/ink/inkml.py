"""W3C InkML (Recommendation of 20 September 2011)."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink import xml_tree
from biokey.ink.contacts import in_order
from biokey.ink.inkml_context import Context, Definitions, deeper, number
from biokey.ink.inkml_trace import decode
from biokey.ink.limits import check_count
from biokey.ink.lines import excerpt
from biokey.ink.recording import Recording, mark

_CHANNELS = {"X": "x", "Y": "y", "T": "t", "F": "pressure", "OA": "azimuth", "OE": "altitude"}

Trace = tuple[Element, Context]


def parse(text: str) -> Recording:
    root = xml_tree.parse(text)
    if root.tag != "ink":
        raise InvalidInk(f"the XML is not InkML: its root is {excerpt(root.tag)}, not 'ink'")
    traces = [trace for trace in _Walk(root).traces() if (trace[0].text or "").strip(", \t\r\n")]
    if not traces:
        raise InvalidInk("the ink is empty: the InkML has no trace")
    check_count(sum((e.text or "").rstrip(", \t\r\n").count(",") + 1 for e, _ in traces))
    formats = [context.format for _, context in traces]
    if len({"T" in format_.names for format_ in formats}) > 1:
        raise InvalidInk("some traces have no time channel")
    timed = "T" in formats[0].names
    if not timed and all("timeOffset" in element.attrib for element, _ in traces[1:]):
        traces.sort(key=_start)  # Office files traces by word, not by time.
    names = [name for name in _CHANNELS if all(name in format_.names for format_ in formats)]
    tables = [_table(trace, index, names) for index, trace in enumerate(traces, 1)]
    lengths = [len(table) for table in tables]
    *values, touching = np.concatenate(tables).T
    columns = {_CHANNELS[name]: column for name, column in zip(names, values, strict=True)}
    # Only the ratio of the axes matters, so x stays as it is written in the first trace.
    unit = abs(formats[0].scales.get("X", 1.0))
    for name in names:
        scales = np.array([context.format.scales.get(name, 1.0) for _, context in traces])
        columns[_CHANNELS[name]] *= np.repeat(scales / (unit if name in "XY" else 1), lengths)
    joined = [element.get("continuation") in ("middle", "end") for element, _ in traces]
    firsts = mark(lengths)
    recording = Recording(columns, firsts & ~np.repeat(joined, lengths), touching > 0)
    starts = np.array([_start(trace) for trace in traces])
    if timed:
        origins = [context.format.origin for _, context in traces]
        own = columns["t"][firsts]
        # By the standard, T counts from each trace's start. Many programs let it run on instead.
        if in_order(columns["t"], np.flatnonzero(firsts)) and (own[1:] > own[:-1]).all():
            starts[:] = 0
        origins = [start if o is None else o for start, o in zip(starts, origins, strict=True)]
        columns["t"] += np.repeat(np.array(origins) - origins[0], lengths)
    else:
        rates = {context.rate for _, context in traces}
        recording.rate = rates.pop() if len(rates) == 1 else None
        recording.not_before = np.repeat(starts - starts[0], lengths)
    return recording


def _start(trace: Trace) -> float:
    return trace[1].time + number(trace[0], "timeOffset")


def _table(trace: Trace, index: int, names: list[str]) -> Floats:
    """The named channels of a trace, then a column that is positive where the pen touches."""
    element, format_ = trace[0], trace[1].format
    try:
        table = decode(element.text or "", format_.regular, format_.defaults)
    except InvalidInk as error:
        raise InvalidInk(f"trace {index}: {error}") from None
    kind = element.get("type", "penDown")
    result = table[:, [format_.names.index(name) for name in (*names, "X")]]
    result[:, -1] = kind != "penUp"
    sensors = [name for name in ("S", "F") if name in format_.names]
    if kind == "indeterminate" and sensors:
        result[:, -1] = table[:, format_.names.index(sensors[0])]
    return result


class _Walk:
    """The traces that a document shows, each once, with the context in force for it."""

    def __init__(self, root: Element) -> None:
        self._root, self._definitions = root, Definitions(root)
        self._seen: set[Element] = set()
        # A view of these only labels ink that is drawn anyway.
        self._drawn = {e for top in root if top.tag != "definitions" for e in top.iter()}
        for source in root.iter("inkSource"):  # So that its format is read with its resolutions.
            self._definitions.apply("inkSource", source, Context())

    def traces(self) -> Iterator[Trace]:
        context = Context()
        for element in self._root:
            if element.tag == "context":
                context = self._definitions.context(element, context)
            elif element.tag in ("traceFormat", "inkSource", "timestamp"):
                context = self._definitions.apply(element.tag, element, context)
            else:
                yield from self._within(element, context, 0)

    def _within(self, element: Element, context: Context, depth: int) -> Iterator[Trace]:
        if element.tag not in ("trace", "traceGroup", "traceView") or element in self._seen:
            return
        self._seen.add(element)
        context = self._definitions.referred(element, context)
        if element.tag == "trace":
            yield element, context
        # Labelled corpora have views whose references dangle. They matter only for hidden ink.
        elif element.tag == "traceView" and self._definitions.has(element, "traceDataRef"):
            viewed = self._definitions.target(element, "traceDataRef")
            if viewed is not None and viewed not in self._drawn:
                if "from" in element.attrib or "to" in element.attrib:
                    raise InvalidInk("the InkML shows part of a trace, which biokey cannot follow")
                yield from self._within(viewed, context, deeper(depth))
        for child in element:
            yield from self._within(child, context, deeper(depth))
