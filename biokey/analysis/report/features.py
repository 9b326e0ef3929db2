"""The tables and charts of `biokey analyze`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from biokey.analysis.features.results import SIGNIFICANCE, Analysis, Summary
from biokey.analysis.report.page import Table, caveats, heading, page, paragraph, printable
from biokey.arrays import Floats

_POOLED = "all kinds"
_CURVES_PER_CHART = 8


def analysis_text(analysis: Analysis, *, per_writer: bool = False) -> str:
    tables = [*_feature_tables(analysis), _overview(analysis)]
    if per_writer:
        tables.append(_writer_table(analysis))
    notes = "\n".join(map(printable, _notes(analysis)))
    return "\n\n".join([notes, *(table.text() for table in tables)])


def analysis_page(analysis: Analysis, *, per_writer: bool = False) -> str:
    blocks = [*map(paragraph, _notes(analysis)), _overview(analysis).html(), *_charts(analysis)]
    blocks += [heading("Each feature"), *(table.html() for table in _feature_tables(analysis))]
    if per_writer:
        blocks.append(_writer_table(analysis).html())
    return page(f"Features of {analysis.profile} on {analysis.corpus}", blocks)


def _notes(analysis: Analysis) -> list[str]:
    plan = analysis.splits
    splits = f"up to {plan.count} splits a writing (seed {plan.seed})"
    source = "the profile's population model, which bounds claimed strength, and from "
    return [
        f"{analysis.corpus}: the {len(analysis.names)} features of {analysis.profile}, with "
        f"{plan.enrolled} samples enrolled in {splits if plan.count else 'every split'}.",
        "Deviation, entropy, stability and correlation are equations 9 to 12 of Vielhauer and "
        "Steinmetz (2004).",
        "Min-entropy is in bits, given the interval matrix. It is estimated from "
        f"{source if analysis.modelled else ''}guesses on this corpus.",
        "Features correlate, so their bits do not add up to a key's strength.",
        f"Each tolerance is the least that holds {100 * analysis.coverage:g}% of the test samples.",
        *caveats(analysis.trained_on_corpus, analysis.left_out),
    ]


def _sections(analysis: Analysis) -> list[tuple[str, Summary]]:
    pooled = [(_POOLED, analysis.overall)] if len(analysis.kinds) > 1 else []
    return [*analysis.kinds.items(), *pooled]


def _overview(analysis: Analysis) -> Table:
    rows = [
        [
            kind,
            summary.writers,
            *map(summary.significance.count, reversed(SIGNIFICANCE)),
            int((summary.entropy == 0).sum()),
            int((summary.corpus_min_entropy < 0.1).sum()),
            analysis.curves[kind].eer if summary is analysis.kinds.get(kind) else None,
        ]
        for kind, summary in _sections(analysis)
    ]
    header = ["writing", "writers", *reversed(SIGNIFICANCE), "no entropy", "guessed", "Hamming EER"]
    caption = "Features by significance (guessed: under 0.1 bits of min-entropy on this corpus)"
    return Table(caption, header, rows)


def _feature_tables(analysis: Analysis) -> Iterator[Table]:
    sources = {"model": "min_entropy"} if analysis.modelled else {}
    sources["corpus"] = "corpus_min_entropy"
    header = ["n", "feature", "deviation", "entropy", "stability", "correlation", "significance"]
    header += [*(f"min-entropy, {name}" for name in sources), "tolerance", "closest", "r"]
    for kind, summary in _sections(analysis):
        rows = []
        for entry in summary.features(analysis.names):
            closest = entry["most_correlated"]
            rows.append(
                [
                    entry["index"],
                    entry["name"],
                    f"{entry['deviation']:.0%}",
                    *(f"{entry[key]:.3f}" for key in ("entropy", "stability", "correlation")),
                    entry["significance"],
                    *(f"{entry[key]:.3f}" for key in sources.values()),
                    f"{entry['tolerance']}%",
                    closest and closest["index"],
                    closest and f"{closest['r']:.2f}",
                ]
            )
        yield Table(f"{kind}: {summary.writers} writers, {summary.splits:,} splits", header, rows)


def _writer_table(analysis: Analysis) -> Table:
    rows = [[each.writer, each.kind, *each.tolerances.tolist()] for each in analysis.writers]
    numbers = [f"n{n + 1}" for n in range(len(analysis.names))]
    return Table("Tolerances by writer, in percent", ["writer", "writing", *numbers], rows)


def _charts(analysis: Analysis) -> Iterator[str]:
    from biokey.analysis.report import charts

    def ranked(caption: str, y_label: str, **series: Floats) -> str:
        """Bars in the order of the last series."""
        order = np.argsort([*series.values()][-1], kind="stable")
        values = {name: each[order] for name, each in series.items()}
        return charts.bars(caption, [f"n{n + 1}" for n in order], values, y_label)

    initial, whole = analysis.initial, analysis.overall
    yield heading(f"Initial test: the first {initial.writers} writers, {initial.splits:,} splits")
    yield ranked("Figure 2: average deviation", "deviation (%)", initial=100 * initial.deviation)
    for_scale = f"relative to the highest, {initial.entropy.max():.2f} bits"
    yield ranked(f"Figure 4: entropy {for_scale}", "entropy", initial=initial.relative_entropy)
    caption = "Figure 5: correlation of stability and entropy"
    yield ranked(caption, "correlation", initial=initial.correlation)

    yield heading(f"Extended test: all {whole.writers} writers, {whole.splits:,} splits")
    yield ranked("Figure 6a: average deviation", "deviation (%)", extended=100 * whole.deviation)
    for_scale = f"relative to the highest, {whole.entropy.max():.2f} bits"
    yield ranked(f"Figure 6b: entropy {for_scale}", "entropy", extended=whole.relative_entropy)
    caption = "Figure 7: correlation of stability and entropy, in both tests"
    yield ranked(caption, "correlation", initial=initial.correlation, extended=whole.correlation)

    yield heading("Beyond the paper")
    bits = {"entropy": whole.entropy, "min-entropy, corpus": whole.corpus_min_entropy}
    if analysis.modelled:
        bits["min-entropy, model"] = whole.min_entropy
    yield ranked("Entropy, and min-entropy given the interval matrix", "bits", **bits)
    caption = "Correlation between features across writers, from -1 to 1"
    yield charts.heat_map(caption, whole.feature_correlation, "feature")
    curves = [(kind, curve.rates()) for kind, curve in analysis.curves.items()]
    for start in range(0, len(curves), _CURVES_PER_CHART):
        caption = "DET curves of the Hamming distance between hash vectors, against other writers"
        yield charts.det(caption, dict(curves[start : start + _CURVES_PER_CHART]))
