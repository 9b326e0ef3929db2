"""An evaluation's results, for the terminal and as a page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from biokey.analysis.evaluate.run import MAIN_RATES
from biokey.analysis.rates import RATE_HEADER, rate_cell, rate_cells
from biokey.analysis.report import charts
from biokey.analysis.report.page import Table, page, paragraph, terms, text_page

_LABELS = {
    "one_try": "Owner, one try",
    "first_sitting": "Owner, one try, first sitting",
    "later_sitting": "Owner, one try, later sitting",
    "three_tries": "Owner, three tries",
    "other_writers": "Other writers",
    "other_writers_not_trained_on": "Other writers, not trained on either",
    "skilled_forgers": "Skilled forgers",
    "refused": "Refused enrollments",
    "refused_for_one_sample": "Refused for one odd or repeated sample",
}
_SHORT = ("refused", "one try", "three tries", "other writers", "skilled forgers")
_GOOD = "Higher is better for the owner. Lower is better for everyone else, and for refusals."
_TERMS = {
    "Enrollment": "Making a key from a writer's first samples. Weak writing is refused.",
    "Owner": "The enrolled writer, who tries each remaining sample in the order written.",
    "Three tries": "Groups of three of the owner's tries in a row, of which at least one opened.",
    "Sitting": "Samples written on one occasion. A hand drifts from one to the next.",
    "Other writers": "People who try their own writing, and have not seen the owner's.",
    "Skilled forgers": "People who saw the owner's writing and practised it.",
    "Learning": "Each of the owner's tries that opens moves the stored intervals toward it.",
    "Interval width": "How far a measurement of the ink may stray and still give the same key.",
    "95% interval": "The range in which the rate for new writers is likely to lie.",
    "Bits": "The claimed strength. Each bit doubles the guesses that an attacker needs.",
}


def preamble(results: Mapping[str, Any]) -> list[str]:
    """What was measured, and the notes. The audit's results start the same way."""
    protocol = results["protocol"]
    parts = [f"{results['writers']} writers", f"{protocol['samples']} samples enrolled"]
    if protocol["later"]:
        parts.append("half from the later sitting")
    if (writings := protocol["writings"]) > 1:
        parts.append(f"{protocol['require'] or writings} of {writings} writings required")
    if protocol["strict"]:
        parts.append("strict")
    if not protocol["pressure"]:
        parts.append("pressure ignored")
    if protocol["min_bits"] is not None:
        parts.append(f"min_bits={protocol['min_bits']:g}")
    first = f"{results['corpus']}, profile {results['profile']}: {', '.join(parts)}."
    return [first, *results["notes"]]


def _sentences(results: Mapping[str, Any]) -> list[str]:
    learning = "on" if results["protocol"]["learn"] else "off"
    lines = [
        *preamble(results),
        f"Learning is {learning}. Writers with pressure: {results['writers_with_pressure']}.",
        f"Wrong keys returned: {results['wrong_keys']}.",
    ]
    if claims := results["handwriting_bits"]:
        lines.append(
            f"Claimed handwriting_bits: median {claims['median']}, 10th percentile {claims['p10']}."
        )
    return lines


def _tables(results: Mapping[str, Any]) -> list[Table]:
    main = [
        [label, *rate_cells(results[name])]
        for name, label in _LABELS.items()
        if name in MAIN_RATES or results.get(name, {}).get("of")
    ]
    changed = {"as recorded": results["one_try"], **results["conditions"]}
    tables = [
        Table("Who gets the key", ["", *RATE_HEADER], main, _GOOD),
        Table(
            "Owner, one try, with the ink changed",
            ["", *RATE_HEADER],
            [[name, *rate_cells(observed)] for name, observed in changed.items()],
            "The same tries, as another device would record them. Each should be near the first.",
        ),
    ]
    groups = {
        "By kind of writing": results["kinds"],
        "By device": results["devices"],
        "By interval width": {f"x {point['width']:g}": point for point in results["curve"]},
    }
    tables += [_breakdown(caption, group) for caption, group in groups.items() if len(group) > 1]
    return tables


def _breakdown(caption: str, groups: Mapping[str, Any]) -> Table:
    columns = {
        name: title
        for name, title in zip(MAIN_RATES, _SHORT, strict=True)
        if any(group[name]["of"] for group in groups.values())
    }
    rows = [
        [
            label,
            *(rate_cell(g[name]) for name in columns),
            str(g["handwriting_bits"]["median"]) if g["handwriting_bits"] else "-",
        ]
        for label, g in groups.items()
    ]
    return Table(caption, ["", *columns.values(), "median bits"], rows, _GOOD)


def as_text(results: Mapping[str, Any]) -> str:
    return text_page(_sentences(results), _tables(results))


def as_page(results: Mapping[str, Any]) -> str:
    def percentages(groups: Any, name: str) -> list[float]:
        return [100 * (group[name]["rate"] or 0) for group in groups]

    blocks = [*map(paragraph, _sentences(results)), *(table.html() for table in _tables(results))]
    if det := results["det"]:
        curves = {_LABELS[n]: (c["false_match"], c["false_non_match"]) for n, c in det.items()}
        blocks.append(charts.det("DET curves of the distance from the enrolled intervals", curves))
    names = [name for name in MAIN_RATES if results[name]["of"]]
    if len(kinds := results["kinds"]) > 1:
        series = {_LABELS[name]: percentages(kinds.values(), name) for name in names}
        blocks.append(
            charts.bars("By kind of writing", list(kinds), series, "rate (%)", reading=_GOOD)
        )
    if curve := results["curve"]:
        widths = [point["width"] for point in curve]
        lines = {_LABELS[name]: (widths, percentages(curve, name)) for name in names}
        axes = "interval width, as a multiple of the profile's", "rate (%)"
        blocks.append(charts.lines("Through the decoder", lines, *axes, reading=_GOOD))
    return page(f"Evaluation on {results['corpus']}", [*blocks, terms(_TERMS)])
