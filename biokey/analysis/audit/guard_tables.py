"""The guard's audit, for the terminal and as a page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from biokey.analysis.audit.guard import BLIND, BOUND, FORGED
from biokey.analysis.evaluate.tables import preamble
from biokey.analysis.rates import percent, rate_cell
from biokey.analysis.report.page import Table, page, paragraph, text_page


def _sentences(results: Mapping[str, Any]) -> list[str]:
    tries, tested = results["tries"], results["passphrase"]
    lines = [
        *preamble(results),
        f"A guard holds each enrollment, and allows a thief {tries} tries. The thief has the "
        "helper data and the device secret, and is given the passphrase. "
        f"Refused, and so not attacked: {results['refused']}.",
        f"Opened by any of the blind attacks: {rate_cell(results['blind'])}.",
    ]
    if results["forged"]["of"]:
        lines.append(f"Opened by any attack with forgeries: {rate_cell(results['forged'])}.")
    lines.append(
        "With the true hash vector, the client's files confirm the passphrase for "
        f"{rate_cell(tested['guarded'])}. Without a guard: {rate_cell(tested['unguarded'])}."
    )
    return lines


def _tables(results: Mapping[str, Any]) -> list[Table]:
    opened = [
        [label, rate_cell(rates["new"]), rate_cell(rates["learned"])]
        for name, label in (BLIND | BOUND | FORGED).items()
        if (rates := results["opened"][name])["new"]["of"]
    ]
    told = [
        [
            f"{label}, {side}",
            percent(each["equal_error_rate"]),
            rate_cell(each["picked_out"]),
            f"{each['picked_by_chance']:.1f}",
        ]
        for name, label in (
            ("scoring", "Scoring ink on the client's files"),
            ("linking", "Linking two stored enrollments"),
        )
        for side, each in results[name].items()
    ]
    recorded = [
        [
            row["unlocks"],
            f"{row['median_correlation']:.2f}",
            rate_cell(row["opens"]),
            rate_cell(row["recognized"]),
        ]
        for row in results["recorded"]
    ]
    tables = [
        Table(
            f"Enrollments that {results['tries']} tries open",
            ["", "newly enrolled", "after learning"],
            opened,
            "Fewer is better. The last column is after the owner's other samples have unlocked it.",
        ),
        Table(
            "What stolen files tell",
            ["", "equal error", "picked out", "by chance"],
            told,
            "An equal error near 50% means that the attack tells nothing, and near 0% that it "
            "always succeeds. The unguarded rows show that it works where there is something to "
            "find. 'Picked out' counts the times that the true ink or enrollment scored best.",
        ),
        Table(
            "What a guard learns by recording",
            ["unlocks", "correlation", "its estimate opens", "recognizes known ink"],
            recorded,
            "The guard estimates the writing's features. Their median correlation with the true "
            "ones is 0 if it learns nothing. The last column is how often a guard that also has "
            "every writer's ink picks the right one. Lower is better throughout.",
        ),
    ]
    return [table for table in tables if table.rows]


def as_text(results: Mapping[str, Any]) -> str:
    return text_page(_sentences(results), _tables(results))


def as_page(results: Mapping[str, Any]) -> str:
    blocks = [*map(paragraph, _sentences(results)), *(table.html() for table in _tables(results))]
    return page(f"Audit of the guard on {results['corpus']}", blocks)
