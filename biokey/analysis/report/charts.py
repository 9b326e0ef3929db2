"""Charts as inline SVG, each with a `reading`: a few words on its axes and which way is good.

This is the only module that uses matplotlib, which is an extra and is loaded at the first chart.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from io import StringIO
from itertools import cycle
from statistics import NormalDist
from textwrap import fill
from types import ModuleType
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from biokey.analysis.report.page import figure
from biokey.arrays import Floats
from biokey.errors import import_extra
from biokey.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]

_MOST_LABELS = 70  # More labels than this leave no room to name each.
_MOST_BARS = 80  # More bars than this would be hairlines.
_LEVEL_CHARACTERS = 110  # Labels that together are longer than this are set upright.
_LEGEND_CHARACTERS = 52  # A longer entry is wrapped, or it would squeeze the chart.
_MARKERS = "os^DvP<X"
_SOLID_CURVES = 4  # Later ones are dashed.
_DET_TICKS = (0.00001, 0.0001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
_DET_EDGE = 0.5  # How far outside the other rates 0% and 100% are drawn, in standard deviations.
_DET_READING = (
    "A detection error trade-off (DET) curve shows both errors as the threshold for accepting a "
    "sample moves. Across is the share of impostors accepted, and up the share of the owners' own "
    "samples rejected. Nearer the lower left corner is better. The marker on the diagonal is the "
    "equal error rate (EER), where the two are equal. The axes are stretched to show small rates "
    "(a normal deviate scale), and exactly 0% and 100% are drawn at their edges."
)


def load_matplotlib() -> ModuleType:
    """Call this before long work that ends in a chart. Raises `MissingExtra`."""
    import_extra("matplotlib.figure", "a report", "plot")
    return import_module("matplotlib")


def bars(
    caption: str,
    labels: Sequence[str],
    series: Mapping[str, ArrayLike],
    y_label: str,
    *,
    x_label: str = "",
    reading: str = "",
) -> str:
    """A bar for each label and series. Where that is too many, an outline or dots stand in."""
    axes = _axes(x_label, y_label, width=10, height=3.2)
    places, width = np.arange(len(labels)), 0.8 / len(series)
    for n, (values, marker) in enumerate(zip(series.values(), cycle(_MARKERS))):
        heights = np.asarray(values, float)
        if len(labels) * len(series) <= _MOST_BARS:
            # One outline for a series, since an artist for each bar is ten times slower.
            left = places - 0.4 + n * width
            with_gaps = np.column_stack([heights, np.zeros(len(labels))]).ravel()[:-1]
            axes.stairs(with_gaps, np.column_stack([left, left + width]).ravel(), fill=True)
        elif len(series) == 1:
            axes.stairs(heights, np.arange(len(labels) + 1) - 0.5, fill=True)
        else:
            axes.plot(places, heights, marker, markersize=3.5, clip_on=False)
    axes.set_xlim(-1, len(labels))
    axes.set_ylim(bottom=0)
    if len(labels) <= _MOST_LABELS:
        upright = max(map(len, labels), default=0) * len(labels) > _LEVEL_CHARACTERS
        axes.set_xticks(places, map(_literal, labels), rotation=90 * upright, fontsize=8)
    axes.grid(visible=False, axis="x")
    return _block(caption, reading, axes, list(series) if len(series) > 1 else [])


def det(caption: str, curves: Curves, *, reading: str = "") -> str:
    """False non-match against false match rate, from accepting nothing to accepting all."""
    axes = _axes("impostors accepted (%)", "owners rejected (%)", width=8.6, height=5)
    # Every curve ends by accepting everyone, whether or not its last threshold is that wide.
    points = [np.column_stack([np.array(curve, float), [1, 0]]) for curve in curves.values()]
    # The rate at which the errors are equal, on the straight line between two thresholds.
    equal = [float(np.interp(0, matches - misses, matches)) for matches, misses in points]
    rates = np.concatenate([[0.01, 0.95], equal, *(each.ravel() for each in points)])
    between = rates[(rates > 0) & (rates < 1)]
    low, high = between.min(), between.max()
    normal = NormalDist()
    edges = {0.0: normal.inv_cdf(low) - _DET_EDGE, 1.0: normal.inv_cdf(high) + _DET_EDGE}

    def place(rates: ArrayLike) -> list[float]:
        return [normal.inv_cdf(r) if 0 < r < 1 else edges[r] for r in np.ravel(rates).tolist()]

    for n, (each, eer, marker) in enumerate(zip(points, equal, cycle(_MARKERS))):
        # No threshold accepts nothing, and a line towards that point would show rates never seen.
        xs, ys = map(place, each[:, each[1] < 1])
        # Each marker is smaller than the last, so that curves which coincide all show.
        size = 6 + 1.5 * (len(points) - 1 - n)
        xs, ys = [*xs, np.nan, *place(eer)], [*ys, np.nan, *place(eer)]
        style = marker + ("-" if n < _SOLID_CURVES else "--")
        axes.plot(xs, ys, style, markevery=[len(xs) - 1], markersize=size, fillstyle="none")
    ticks = [0.0, *(tick for tick in _DET_TICKS if low <= tick <= high), 1.0]
    labels = [f"{100 * tick:g}" for tick in ticks]
    axes.set_xticks(place(ticks), labels)
    axes.set_yticks(place(ticks), labels)
    axes.axline((0, 0), slope=1, color="gray", linewidth=0.6)
    limits = (edges[0] - _DET_EDGE / 2, edges[1] + _DET_EDGE / 2)
    axes.set(xlim=limits, ylim=limits)
    legend = [f"{name}: EER {eer:.2%}" for name, eer in zip(curves, equal, strict=True)]
    if separated := [name for name, eer in zip(curves, equal, strict=True) if eer == 0]:
        reading += (
            f" Owners and impostors separate fully for {', '.join(separated)}: some threshold made "
            "no error in these trials, so the curve runs along the edges, through the corner."
        )
    return _block(caption, f"{_DET_READING} {reading.strip()}".strip(), axes, legend)


def distribution(
    caption: str, series: Mapping[str, ArrayLike], x_label: str, *, reading: str = ""
) -> str:
    """The share of each series that is at or below a value."""
    axes = _axes(x_label, "share at or below (%)")
    for values in series.values():
        ordered = np.sort(np.asarray(values, float))
        steps = np.concatenate([ordered[:1], ordered])
        axes.step(steps, np.linspace(0, 100, len(steps)), where="post")
    return _block(caption, reading, axes, list(series))


def lines(caption: str, curves: Curves, x_label: str, y_label: str, *, reading: str = "") -> str:
    axes = _axes(x_label, y_label)
    for xs, ys in curves.values():
        axes.plot(xs, ys, marker="." if np.size(xs) <= _MOST_LABELS else "")
    return _block(caption, reading, axes, list(curves))


def scatter(caption: str, points: Curves, x_label: str, y_label: str, *, reading: str = "") -> str:
    """Points, and the diagonal on which both values are equal."""
    axes = _axes(x_label, y_label)
    for xs, ys in points.values():
        axes.plot(xs, ys, "o", markersize=4, alpha=0.7)
    # One range for both axes keeps the diagonal a diagonal, even if all values are equal.
    ends = [*axes.get_xlim(), *axes.get_ylim(), 0, 1]
    axes.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
    axes.axline((0, 0), slope=1, color="gray", linewidth=0.6)
    return _block(caption, reading, axes, list(points))


def heat_map(caption: str, matrix: Floats, label: str, *, reading: str = "") -> str:
    """A square matrix of values from -1 to 1, with rows and columns counted from 1."""
    axes = _axes(label, label, width=6.2, height=5)
    end = len(matrix) + 0.5
    image = axes.imshow(
        matrix, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="none", extent=(0.5, end, end, 0.5)
    )
    axes.figure.colorbar(image)
    axes.grid(visible=False)
    return _block(caption, reading, axes, [])


def _literal(text: str) -> str:
    return printable(text).replace("$", r"\$")  # Dollar signs would start a formula.


def _axes(x_label: str, y_label: str, width: float = 9, height: float = 4) -> Axes:
    chart = load_matplotlib().figure.Figure(figsize=(width, height), layout="constrained")
    axes: Axes = chart.add_subplot()
    axes.set(xlabel=_literal(x_label), ylabel=_literal(y_label), axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e3e6ec")
    return axes


def _block(caption: str, reading: str, axes: Axes, legend: list[str]) -> str:
    chart = cast("Figure", axes.figure)
    if legend:  # Beside the chart, where it hides nothing.
        drawn = [*axes.lines, *axes.patches][: len(legend)]
        labels = [fill(_literal(name), _LEGEND_CHARACTERS) for name in legend]
        chart.legend(drawn, labels, loc="outside right upper", fontsize=9, labelspacing=0.9)
    out = StringIO()
    # Text stays text, so the browser's fonts draw it, and the salt makes reports repeatable.
    settings = {"svg.fonttype": "none", "svg.hashsalt": caption}
    with load_matplotlib().rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        chart.savefig(
            out, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = out.getvalue()
    # HTML needs neither the XML prolog nor namespaces, and group names would repeat across charts.
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"|(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :])
    return figure(caption, svg, reading)
