"""Charts as inline SVG. This is the only module that imports matplotlib."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from io import StringIO
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from biokey.analysis.report.page import figure, printable
from biokey.arrays import Floats
from biokey.errors import MissingExtra

try:
    from matplotlib import rc_context
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError:
    raise MissingExtra("a report", "plot") from None

Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]

_MOST_LABELS = 70  # More bars than this leave no room to name each.
_DET_TICKS = (0.0001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)


def bars(caption: str, labels: Sequence[str], series: Mapping[str, ArrayLike], y_label: str) -> str:
    """A group of bars for each label, one from each series."""
    axes = _axes("", y_label, width=10, height=2.8)
    width = 0.8 / len(series)
    places = np.arange(len(labels))
    for n, values in enumerate(series.values()):
        # One outline for a series, since an artist for each bar is ten times slower.
        left = places - 0.4 + n * width
        heights = np.column_stack([np.asarray(values, float), np.zeros(len(labels))]).ravel()
        axes.stairs(heights[:-1], np.column_stack([left, left + width]).ravel(), fill=True)
    axes.set_xlim(-1, len(labels))
    if len(labels) <= _MOST_LABELS:
        upright = max(map(len, labels), default=0) * len(labels) > 110
        axes.set_xticks(places, map(_literal, labels), rotation=90 * upright, fontsize=8)
    else:
        axes.set_xlabel("rank, from the lowest")
    axes.grid(visible=False, axis="x")
    return _block(caption, axes, list(series) if len(series) > 1 else [])


def det(caption: str, curves: Curves) -> str:
    """False non-match against false match rate, on normal deviate scales."""
    axes = _axes("false match rate (%)", "false non-match rate (%)", width=5.6, height=5)
    for n, (matches, misses) in enumerate(curves.values()):
        # Accepting nothing lies at infinity, and a line towards it would show rates never seen.
        points = np.array([matches, misses], float)
        xs, ys = map(_deviate, points[:, points[1] < 1])
        axes.plot(xs, ys, linestyle="-" if n < 4 else "--", marker="." if len(xs) < 60 else "")
    ticks, labels = _deviate(_DET_TICKS), [f"{100 * tick:g}" for tick in _DET_TICKS]
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.axline((0, 0), slope=1, color="gray", linewidth=0.6)
    axes.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]])
    return _block(caption, axes, list(curves))


def distribution(caption: str, series: Mapping[str, ArrayLike], x_label: str) -> str:
    """The share of each series that is at or below a value."""
    axes = _axes(x_label, "share at or below (%)")
    for values in series.values():
        ordered = np.sort(np.asarray(values, float))
        steps = np.concatenate([ordered[:1], ordered])
        axes.step(steps, np.linspace(0, 100, len(steps)), where="post")
    return _block(caption, axes, list(series))


def lines(caption: str, curves: Curves, x_label: str, y_label: str) -> str:
    axes = _axes(x_label, y_label)
    for xs, ys in curves.values():
        axes.plot(xs, ys, marker=".")
    return _block(caption, axes, list(curves))


def scatter(caption: str, points: Curves, x_label: str, y_label: str) -> str:
    """Points, and the diagonal on which both values are equal."""
    axes = _axes(x_label, y_label)
    for xs, ys in points.values():
        axes.plot(xs, ys, "o", markersize=4, alpha=0.7)
    axes.axline((0, 0), slope=1, color="gray", linewidth=0.6)
    return _block(caption, axes, list(points))


def heat_map(caption: str, matrix: Floats, label: str) -> str:
    """A square matrix of values from -1 to 1, with rows and columns counted from 1."""
    axes = _axes(label, label, width=6.2, height=5)
    end = len(matrix) + 0.5
    image = axes.imshow(
        matrix, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="none", extent=(0.5, end, end, 0.5)
    )
    axes.figure.colorbar(image)
    axes.grid(visible=False)
    return _block(caption, axes, [])


def _deviate(rates: ArrayLike) -> Floats:
    clipped = np.clip(np.asarray(rates, float), 1e-7, 1 - 1e-7)
    return np.array([NormalDist().inv_cdf(rate) for rate in clipped])


def _literal(text: str) -> str:
    return printable(text).replace("$", r"\$")  # Dollar signs would start a formula.


def _axes(x_label: str, y_label: str, width: float = 7, height: float = 4) -> Axes:
    axes = Figure(figsize=(width, height), layout="constrained").add_subplot()
    axes.set(xlabel=_literal(x_label), ylabel=_literal(y_label), axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e3e6ec")
    return axes


def _block(caption: str, axes: Axes, legend: list[str]) -> str:
    if legend:
        drawn = [*axes.lines, *axes.patches][: len(legend)]
        axes.legend(drawn, map(_literal, legend), fontsize=9)
    assert isinstance(axes.figure, Figure)
    out = StringIO()
    # Text stays text, so the browser's fonts draw it, and the salt makes reports repeatable.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": caption}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        axes.figure.savefig(
            out, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = out.getvalue()
    # HTML needs neither the XML prolog nor namespaces, and group names would repeat across charts.
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"|(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :])
    return figure(caption, svg)
