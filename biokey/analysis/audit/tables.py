"""An audit's results, for the terminal and as a page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from biokey.analysis.audit.attacks import BLIND, SEEN
from biokey.analysis.audit.run import SHARE
from biokey.analysis.evaluate.tables import preamble
from biokey.analysis.rates import percent, rate_cell
from biokey.analysis.report import charts
from biokey.analysis.report.page import Table, page, paragraph, terms, text_page

_PERCENTILES = {"min": "least", "p10": "10th", "median": "median", "p90": "90th", "max": "most"}
_PAIRS = {
    "same_width": "Fresh grid, same width",
    "own_widths": "Fresh grid, each its own width",
    "widths_20_percent_apart": "Fresh grid, widths 20% apart",
    "widths_alone": "By the widths alone",
}
_TERMS = {
    "Enrollment": "A key made from one writer's first samples. Each is attacked by itself.",
    "Guess": "One candidate for the key, tested through the slow password hash Argon2id.",
    "Bits": "The base 2 logarithm of the guesses: 20 bits are a million. More is safer.",
    "Claim": "The bits that biokey promises for an enrollment, called handwriting_bits.",
    "Holds": "A claim holds if no attack by someone who never saw the writing is cheaper.",
    "Computed": "The guesses were counted from a model of handwriting, as too many to make.",
    "Hill-climbing": "Bending ink at random, and keeping each change that fits the key better.",
    "Grid": "The stored intervals that turn measurements of ink into whole numbers.",
    "Past copy": "The stored data as it was before an unlock moved the grid toward the hand.",
    "Linking": "Telling that two enrollments are of one writing, without opening either.",
    "10th, median, 90th": "The value that a tenth, half or nine tenths of enrollments fall below.",
}


def _cells(bits: Mapping[str, float] | None) -> list[str]:
    return [f"{bits[name]:.1f}" if bits else "-" for name in _PERCENTILES]


def _sentences(results: Mapping[str, Any]) -> list[str]:
    holds, margin, check = results["claim_holds"], results["margin_bits"], results["search_check"]
    lines = [
        *preamble(results),
        "The attacker holds the helper data and the device secret. Bits are log2 of the guesses.",
        f"handwriting_bits is no more than the cheapest attack's cost for {rate_cell(holds)} of "
        f"the enrollments. Refused, and so not attacked: {results['refused']}.",
    ]
    if margin is not None:
        change = f"must fall by {margin}" if margin > 0 else f"could rise by {abs(margin)}"
        lines.append(f"To hold for {SHARE:.0%}, the claims {change} bits.")
    if (broken := results["attacks"]["population_mean"]["first_guess"])["count"]:
        lines.append(f"First-guess break: the population's mean opens {rate_cell(broken)}.")
    lines.append(
        f"The real search found the vector in {check['found']} of {check['searches']} runs, and in "
        f"{check['of_those_found']} of the {check['computed_within_limit']} computed as in reach."
    )
    if results["skilled_forgers"]["of"]:
        lines.append(
            f"Skilled forgeries that open as they are: {rate_cell(results['skilled_forgers'])}."
        )
    if not results["linking"]:
        lines.append("Linking and combining are not measured: no samples for a second enrollment.")
    return lines


def _tables(results: Mapping[str, Any]) -> list[Table]:
    percentiles, several = list(_PERCENTILES.values()), results["protocol"]["writings"] > 1
    spreads = {
        "Claimed handwriting_bits": results["handwriting_bits"],
        "Cheapest attack": results["cheapest_attack_bits"],
        **({"Cheapest attack, one writing": results["each_writing_bits"]} if several else {}),
        "Lost to every past copy that learned": results["learning_loss_bits"],
        "Real search less computed count": results["search_check"]["real_less_computed_bits"],
    }
    rows = [[label, *_cells(bits)] for label, bits in spreads.items()]
    reading = "Attacks should cost more than is claimed, and the losses and differences be near 0."
    tables = [Table("Bits", ["", *percentiles], rows, reading)]
    header = ["", "first guess", f"within 2^{results['search_bits']}", *percentiles[1:4]]
    for caption, labels in (("never seen", BLIND), ("seen", SEEN)):
        rows = [
            [label, rate_cell(a["first_guess"]), rate_cell(a["opened"]), *_cells(a["bits"])[1:4]]
            for name, label in labels.items()
            if (a := results["attacks"].get(name))
        ]
        caption = f"Attacks on a writing that the attacker has {caption} (bits where they succeed)"
        reading = "The share of enrollments opened, where lower is safer, then the bits it took."
        tables.append(Table(caption, header, rows, reading))
    linking = [
        [_PAIRS[name], percent(link["equal_error_rate"]), rate_cell(link["picked_out"])]
        for name, link in results["linking"].items()
    ]
    losses = [[_PAIRS[name], *_cells(v)] for name, v in results["combining_loss_bits"].items()]
    kinds = [
        [
            name,
            *(str(k[bits]["median"]) for bits in ("handwriting_bits", "cheapest_attack_bits")),
            rate_cell(k["claim_holds"]),
        ]
        for name, k in results["kinds"].items()
        if len(results["kinds"]) > 1
    ]
    tables += [
        Table(
            "Linking two enrollments",
            ["", "equal error", "picked out of all writers"],
            linking,
            "An equal error of 50% is chance, and 0% means that they can always be linked.",
        ),
        Table(
            "Bits lost by combining two enrollments", ["", *percentiles], losses, "Lower is safer."
        ),
        Table("By kind of writing", ["", "median claim", "median attack", "claim holds"], kinds),
    ]
    return [table for table in tables if table.rows]


def as_text(results: Mapping[str, Any]) -> str:
    return text_page(_sentences(results), _tables(results))


def as_page(results: Mapping[str, Any]) -> str:
    enrollments = results["enrollments"]
    claims = [each["handwriting_bits"] for each in enrollments]
    costs = [each["cheapest_attack_bits"] for each in enrollments]
    writings = [writing for each in enrollments for writing in each["writings"]]
    computed = {
        label: [writing[name] for writing in writings if name in writing]
        for name, label in (BLIND | SEEN).items()
        if name in results["attacks"] and label.endswith("(computed)")
    }
    blocks = [
        *map(paragraph, _sentences(results)),
        charts.distribution(
            "Guesses beside the claims",
            {"claim": claims, "attack": costs},
            "bits",
            reading="The share of enrollments at or below each figure. Further right is safer.",
        ),
        charts.scatter(
            "Each enrollment: the claim holds on and above the diagonal",
            {"enrollment": (claims, costs)},
            "handwriting_bits",
            "cheapest attack (bits)",
            reading="A point below the diagonal is an enrollment that claims too much.",
        ),
        *(table.html() for table in _tables(results)),
        charts.distribution(
            "Guesses for one writing, by model",
            computed,
            "bits",
            reading="The curve that lies furthest left is the best attack.",
        ),
    ]
    if both := results["search_check"]["computed_and_real_bits"]:
        points = {"search": ([pair[0] for pair in both], [pair[1] for pair in both])}
        reading = "Points near the diagonal mean that the computed counts are right."
        axes = "computed bits", "real bits"
        blocks.append(charts.scatter("The count, checked", points, *axes, reading=reading))
    return page(f"Audit on {results['corpus']}", [*blocks, terms(_TERMS)])
