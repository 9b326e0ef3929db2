"""The tables and charts of `biokey analyze`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from biokey.analysis.features.results import SIGNIFICANCE, Analysis, Summary
from biokey.analysis.report import charts
from biokey.analysis.report.page import (
    SHARED_TERMS,
    Table,
    caveats,
    heading,
    page,
    paragraph,
    terms,
    text_page,
)
from biokey.arrays import Floats

_POOLED = "all kinds"
_CURVES_PER_CHART = 8
_GUESSED_BITS = 0.1  # With less min-entropy than this, one guess is right 93 times in 100.


def analysis_text(analysis: Analysis, *, per_writer: bool = False) -> str:
    tables = [*_feature_tables(analysis), _overview(analysis)]
    if per_writer:
        tables.append(_writer_table(analysis))
    return text_page(_notes(analysis), tables, _terms(analysis))


def analysis_page(analysis: Analysis, *, per_writer: bool = False) -> str:
    blocks = [*map(paragraph, _notes(analysis)), terms(_terms(analysis))]
    blocks += [heading("Overview"), _overview(analysis).html(), *_charts(analysis)]
    blocks += [heading("Each feature"), *(table.html() for table in _feature_tables(analysis))]
    if per_writer:
        blocks.append(_writer_table(analysis).html())
    return page(f"Features of {analysis.profile} on {analysis.corpus}", blocks)


def _notes(analysis: Analysis) -> list[str]:
    plan = analysis.splits
    splits = f"up to {plan.count} splits a writing (seed {plan.seed})"
    return [
        f"{analysis.corpus}: the {len(analysis.names)} features of {analysis.profile}, with "
        f"{plan.enrolled} samples enrolled in {splits if plan.count else 'every split'}.",
        "A good feature stays the same for one writer, and differs between writers. The measures "
        "and the numbers of the figures are those of Vielhauer and Steinmetz (2004).",
        "Features correlate, so their bits do not add up to a key's strength.",
        *caveats(analysis.trained_on_corpus, analysis.left_out),
    ]


def _terms(analysis: Analysis) -> dict[str, str]:
    model = ' "Model" is from the profile\'s model of how people write, which bounds claims.'
    return {
        **SHARED_TERMS,
        "split": "One choice of a writer's samples to enroll. The rest are tested.",
        "deviation": "How far the farthest test sample lies from the middle of the enrolled "
        "samples' range. 100% is at the range's edge. Lower is better.",
        "entropy": "How much the feature's hash value varies over all writers and tests, in bits. "
        "At 0 it is the same for everyone. Higher is better.",
        "stability": "1 minus the deviation as a share of the worst feature's. Higher is better.",
        "correlation": "The paper's name for a score from 0 to 1: stability times entropy as a "
        "share of the highest. Higher is better.",
        "significance": "That score as a class: none at 0, low below 0.25, medium below 0.5, and "
        "high from there.",
        "min-entropy": "How hard the hash value is to guess for a thief who knows the writer's "
        "intervals, in bits: at 1, the best guess is right half the time. Higher is better. "
        f'"Corpus" is from guesses tried on these writers.{model if analysis.modelled else ""}',
        "tolerance": "How far the enrolled range must be widened on each side, as a share of its "
        f"length, to hold {100 * analysis.coverage:g}% of the test samples. Lower is better.",
        "closest, r": "The feature that varies most like this one between writers, and their "
        "Pearson correlation. Near 1 or -1, they say the same thing. Nearer 0 is better.",
        "Hamming EER": "The equal error rate of accepting a sample by how many hash values differ "
        "from the enrolled ones: the share of owners rejected, at the threshold that accepts as "
        "large a share of other writers. Lower is better.",
    }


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
            int((summary.corpus_min_entropy < _GUESSED_BITS).sum()),
            f"{analysis.curves[kind].eer:.2%}" if summary is analysis.kinds.get(kind) else None,
        ]
        for kind, summary in _sections(analysis)
    ]
    classes = [f"significance: {name}" for name in reversed(SIGNIFICANCE)]
    return Table(
        "How many features are of each sort",
        ["writing", "writers", *classes, "no entropy", "easily guessed", "Hamming EER"],
        rows,
        f"More features of high significance are better. Easily guessed means under {_GUESSED_BITS}"
        " bits of min-entropy on this corpus.",
    )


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
        caption = f"{kind}: {summary.writers} writers, {summary.splits:,} splits"
        yield Table(caption, header, rows, "The columns are explained under Terms, at the top.")


def _writer_table(analysis: Analysis) -> Table:
    rows = [[each.writer, each.kind, *each.tolerances.tolist()] for each in analysis.writers]
    numbers = [f"n{n + 1}" for n in range(len(analysis.names))]
    reading = "A column for each feature, by its number. Lower means a steadier hand."
    return Table("Tolerances by writer, in percent", ["writer", "writing", *numbers], rows, reading)


def _charts(analysis: Analysis) -> Iterator[str]:
    initial, whole = analysis.initial, analysis.overall
    score = "Stability times relative entropy. Higher is better: steady, yet personal."
    for name, writers, measures, numbers in [
        ("Initial", "the first", initial, ("2", "4")),
        ("Extended", "all", whole, ("6a", "6b")),
    ]:
        yield heading(
            f"{name} test: {writers} {measures.writers} writers, {measures.splits:,} splits"
        )
        yield _ranked(
            f"Figure {numbers[0]}: average deviation",
            "deviation (%)",
            "Lower is better. Under 100%, test samples stay within the enrolled range.",
            {name: 100 * measures.deviation},
        )
        yield _ranked(
            f"Figure {numbers[1]}: entropy",
            "relative entropy",
            f"Higher is better. 1 stands for the highest, {measures.entropy.max():.2f} bits.",
            {name: measures.relative_entropy},
        )
        if measures is initial:
            caption = "Figure 5: correlation of stability and entropy"
            yield _ranked(caption, "correlation", score, {name: initial.correlation})
    yield _ranked(
        "Figure 7: correlation of stability and entropy, in both tests",
        "correlation",
        f"{score} Where the two tests agree, the first writers were enough to judge the feature.",
        {"initial test": initial.correlation, "extended test": whole.correlation},
    )

    yield heading("Guessing, and telling writers apart")
    bits = {"entropy": whole.entropy, "min-entropy, corpus": whole.corpus_min_entropy}
    if analysis.modelled:
        bits["min-entropy, model"] = whole.min_entropy
    ranks = np.arange(1, len(analysis.names) + 1)
    yield charts.lines(
        "Entropy, and what is left of it for a thief",
        {name: (ranks, np.sort(values)[::-1]) for name, values in bits.items()},
        "features, from the most bits to the fewest",
        "bits in one feature",
        reading="Each line ranks the features by its own measure. Higher is better. Entropy "
        "can overstate how hard a feature is to guess: min-entropy is what a thief faces.",
    )
    yield charts.heat_map(
        "Correlation between features across writers",
        whole.feature_correlation,
        "feature number",
        reading="Each cell is a pair of features. Red pairs rise together, and in blue pairs one "
        "falls as the other rises. Paler is better, since such features say different things.",
    )
    curves = [(kind, curve.rates()) for kind, curve in analysis.curves.items()]
    for start in range(0, len(curves), _CURVES_PER_CHART):
        yield charts.det(
            "DET curves of the number of hash values that differ",
            dict(curves[start : start + _CURVES_PER_CHART]),
            reading="The impostors are the other writers, with their own writing.",
        )


def _ranked(caption: str, y_label: str, reading: str, series: dict[str, Floats]) -> str:
    """A value for each feature, in the order of the last series."""
    order = np.argsort([*series.values()][-1], kind="stable")
    return charts.bars(
        caption,
        [f"n{n + 1}" for n in order],
        {name: values[order] for name, values in series.items()},
        y_label,
        x_label="features, from the lowest value to the highest",
        reading=reading,
    )
