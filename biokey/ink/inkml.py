"""W3C InkML (Recommendation of 20 September 2011)."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, islice
from xml.etree.ElementTree import Element

import numpy as np

from biokey.arrays import Floats
from biokey.errors import InvalidInk
from biokey.ink import xml_tree
from biokey.ink.contacts import in_order
from biokey.ink.inkml_context import Context, Definitions, Format, deeper, number
from biokey.ink.inkml_trace import decode, decode_plain
from biokey.ink.limits import check_count
from biokey.ink.lines import excerpt
from biokey.ink.recording import Recording, mark

_CHANNELS = {"X": "x", "Y": "y", "T": "t", "F": "pressure", "OA": "azimuth", "OE": "altitude"}
_BLANK = ", \t\r\n"
_BATCH = 256  # Traces in one call of numpy, which costs as much as a hundred points.

Trace = tuple[Element, Context]


def parse(text: str) -> Recording:
    root = xml_tree.parse(text)
    if root.tag != "ink":
        raise InvalidInk(f"the XML is not InkML: its root is {excerpt(root.tag)}, not 'ink'")
    traces = _Walk(root).traces()
    if not traces:
        raise InvalidInk("the ink is empty: the InkML has no trace")
    check_count(sum((e.text or "").rstrip(_BLANK).count(",") + 1 for e, _ in traces))
    formats = list({id(context.format): context.format for _, context in traces}.values())
    if len({"T" in format_.names for format_ in formats}) > 1:
        raise InvalidInk("some traces have no time channel")
    timed = "T" in formats[0].names
    if not timed and all("timeOffset" in element.attrib for element, _ in traces[1:]):
        traces.sort(key=_start)  # Office files traces by word, not by time.
    names = [name for name in _CHANNELS if all(name in format_.names for format_ in formats)]
    batches = list(_batches(traces))
    tables, counts = zip(*(_table(*batch, names) for batch in batches), strict=True)
    lengths, sizes = [length for some in counts for length in some], list(map(len, tables))
    *values, touching = np.concatenate(tables).T
    columns = {_CHANNELS[name]: column for name, column in zip(names, values, strict=True)}
    # Only the ratio of the axes matters, so x stays as it is written in the first trace.
    unit = abs(formats[0].scales.get("X", 1.0))
    for name in names:
        scales = np.array([format_.scales.get(name, 1.0) for _, format_, _ in batches])
        columns[_CHANNELS[name]] *= np.repeat(scales / (unit if name in "XY" else 1), sizes)
    joined = [element.get("continuation") in ("middle", "end") for element, _ in traces]
    firsts = mark(lengths)
    recording = Recording(columns, firsts & ~np.repeat(joined, lengths), touching > 0)
    starts = np.array([_start(trace) for trace in traces])
    if timed:
        origins = np.repeat(
            np.array([f.origin for _, f, _ in batches], float), list(map(len, counts))
        )
        own = columns["t"][firsts]
        # By the standard, T counts from each trace's start. Many programs let it run on instead.
        if in_order(columns["t"], np.flatnonzero(firsts)) and (own[1:] > own[:-1]).all():
            starts[:] = 0
        origins = np.where(np.isnan(origins), starts, origins)
        columns["t"] += np.repeat(origins - origins[0], lengths)
    else:
        rates = {context.rate for _, context in traces}
        recording.rate = rates.pop() if len(rates) == 1 else None
        recording.not_before = np.repeat(starts - starts[0], lengths)
    return recording


def _start(trace: Trace) -> float:
    return trace[1].time + number(trace[0], "timeOffset")


def _batches(traces: list[Trace]) -> Iterator[tuple[int, Format, list[Element]]]:
    """Runs of traces with one format, each after the number of its first trace."""
    first = 1
    for _, run in groupby(traces, lambda trace: id(trace[1].format)):
        while batch := list(islice(run, _BATCH)):
            yield first, batch[0][1].format, [element for element, _ in batch]
            first += len(batch)


def _table(
    first: int, format_: Format, elements: list[Element], names: list[str]
) -> tuple[Floats, list[int]]:
    """The named channels, then a column that is positive where the pen touches. And the lengths."""
    texts = [element.text or "" for element in elements]
    table, lengths = decode_plain(texts, len(format_.names)) or _one_by_one(first, format_, texts)
    kinds = [element.get("type") for element in elements]
    result = table[:, [format_.names.index(name) for name in (*names, "X")]]
    result[:, -1] = np.repeat([kind != "penUp" for kind in kinds], lengths)
    sensors = [name for name in ("S", "F") if name in format_.names]
    if "indeterminate" in kinds and sensors:
        sensed = np.repeat([kind == "indeterminate" for kind in kinds], lengths)
        result[sensed, -1] = table[sensed, format_.names.index(sensors[0])]
    return result, lengths


def _one_by_one(first: int, format_: Format, texts: list[str]) -> tuple[Floats, list[int]]:
    tables = []
    for index, text in enumerate(texts, first):
        try:
            tables.append(decode(text, format_.regular, format_.defaults))
        except InvalidInk as error:
            raise InvalidInk(f"trace {index}: {error}") from None
    return np.concatenate(tables), [len(table) for table in tables]


class _Walk:
    """The traces that a document shows, each once with its context. Empty ones are left out."""

    def __init__(self, root: Element) -> None:
        self._root, self._definitions = root, Definitions(root)
        self._seen: set[Element] = set()
        self._found: list[Trace] = []
        for source in root.iter("inkSource"):  # So that its format is read with its resolutions.
            self._definitions.apply("inkSource", source, Context())

    @cached_property
    def _drawn(self) -> set[Element]:
        """A view of these only labels ink that is drawn anyway."""
        return {e for top in self._root if top.tag != "definitions" for e in top.iter()}

    def traces(self) -> list[Trace]:
        context = Context()
        for element in self._root:
            if element.tag == "context":
                context = self._definitions.context(element, context)
            elif element.tag in ("traceFormat", "inkSource", "timestamp"):
                context = self._definitions.apply(element.tag, element, context)
            else:
                self._within(element, context, 0)
        return self._found

    def _within(self, element: Element, context: Context, depth: int) -> None:
        if element.tag not in ("trace", "traceGroup", "traceView") or element in self._seen:
            return
        self._seen.add(element)
        if element.get("contextRef") is not None:
            context = self._definitions.referred(element, context)
        if element.tag == "trace":
            if (element.text or "").strip(_BLANK):
                self._found.append((element, context))
        # Labelled corpora have views whose references dangle. They matter only for hidden ink.
        elif element.tag == "traceView" and self._definitions.has(element, "traceDataRef"):
            viewed = self._definitions.target(element, "traceDataRef")
            if viewed is not None and viewed not in self._drawn:
                if "from" in element.attrib or "to" in element.attrib:
                    raise InvalidInk("the InkML shows part of a trace, which biokey cannot follow")
                self._within(viewed, context, deeper(depth))
        for child in element:
            self._within(child, context, deeper(depth))
