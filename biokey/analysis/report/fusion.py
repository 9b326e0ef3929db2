"""The tables and charts of `biokey fuse`."""

from __future__ import annotations

from statistics import fmean

from biokey.analysis.distances import DISTANCES
from biokey.analysis.fusion.results import FusionResults, KindResults, PairResults
from biokey.analysis.fusion.weights import WEIGHTINGS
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

_TERMS = {
    **SHARED_TERMS,
    "distance": "How far a sample's hash values are from a writer's stored ones, its reference. A "
    "sample is accepted if that is within a threshold.",
    "city-block": "The sum of the differences between the hash values.",
    "canberra": "The same, with each difference divided by the two values' sizes added together.",
    "euclidean": "The square root of the sum of the squared differences.",
    "hamming": "How many hash values differ.",
    "trial": "One sample against one reference: genuine if both are one writer's, and an "
    "impostor's if not. The impostors are the other writers, who do not forge.",
    "EER": "The equal error rate: the share of genuine trials rejected, at the threshold that "
    "accepts as large a share of impostors. Lower is better, and 50% is chance.",
    "fusion": "A weighted sum of several distances, or of several writings' distances. It helps if "
    "its EER is below that of its best part.",
    "weight": "A part's share in that sum, set from the parts' EERs on samples that are not "
    "tested. The weights add up to 1, and are neither good nor bad.",
    "equal": "Every part has the same weight.",
    "linear1": "The best part's weight is the worst part's share of the summed EERs, and so on.",
    "linear2": "A part's weight is in proportion to the other parts' EERs, summed.",
    "quadratic": "The linear1 weights squared and rescaled, which favours the best part more.",
}
_LOWER = "Every figure is an error rate. Lower is better."


def fusion_text(results: FusionResults) -> str:
    tables = [table for kind in results.kinds for table in _kind_tables(kind)]
    if results.pairs:
        tables += [*_pair_tables(results.pairs), _pair_summary(results.pairs)]
    if len(results.kinds) > 1:
        tables.append(_overview(results.kinds))
    return text_page(_notes(results), tables, _TERMS)


def fusion_page(results: FusionResults) -> str:
    blocks = [*map(paragraph, _notes(results)), terms(_TERMS)]
    if len(results.kinds) > 1:
        blocks += [heading("Overview"), _overview(results.kinds).html()]
    for kind in results.kinds:
        curves = {name: score.curve.rates() for name, score in kind.scores.items()}
        blocks += [heading(kind.kind), *(table.html() for table in _kind_tables(kind))]
        blocks.append(charts.det("DET curves: distances alone (solid) and fused (dashed)", curves))
    if results.pairs:
        blocks += [heading("Pairs of writings"), _pair_summary(results.pairs).html()]
        ranked = sorted(results.pairs, key=lambda pair: pair.scores["canberra"][2].eer)
        shown = {"best pair": ranked[0], "worst pair": ranked[-1]}
        for label, pair in shown.items() if len(ranked) > 1 else [("pair", ranked[0])]:
            curves = {
                f"{name} ({distance})": score.curve.rates()
                for distance, scores in pair.scores.items()
                for name, score in zip([*pair.kinds, "both"], scores, strict=True)
            }
            blocks.append(charts.det(f"DET curves of the {label}", curves))
        blocks += [table.html() for table in _pair_tables(results.pairs)]
    return page(f"Score fusion on {results.corpus}", blocks)


def _notes(results: FusionResults) -> list[str]:
    notes = [
        f"{results.corpus}: using the {results.feature_count} features of {results.profile}, "
        f"since {results.reason}.",
        "This asks whether combining distances or writings tells writers apart better than one.",
        "Of each writer's samples, 1-4 make four references, 5-6 set the weights and bring the "
        "distances to one scale, and 7-10 are tested.",
    ]
    if len(results.kinds) == 1:
        notes.append("There is one kind of writing, so there are no pairs to fuse.")
    return notes + caveats(results.trained_on_corpus, results.left_out)


def _percent(rate: float) -> str:
    return f"{rate:.2%}"


def _weight(weight: float) -> str:
    return f"{weight:.3f}"


def _kind_tables(kind: KindResults) -> list[Table]:
    trials = kind.scores["hamming"].trials
    errors = Table(
        f"Error rates for {kind.kind}: {kind.writers} writers, "
        f"{trials['genuine']:,} genuine and {trials['impostor']:,} impostor trials",
        ["method", "EER"],
        [
            [f"{name} alone" if name in DISTANCES else f"fusion, {name}", _percent(score.eer)]
            for name, score in kind.scores.items()
        ],
        _LOWER,
    )
    weights = Table(
        f"Weights for {kind.kind}",
        ["fusion", *DISTANCES],
        [[name, *map(_weight, kind.scores[name].weights)] for name in WEIGHTINGS],
        "Each row says how much each distance counts in one fusion.",
    )
    return [errors, weights]


def _overview(kinds: list[KindResults]) -> Table:
    names = list(kinds[0].scores)
    rows = [[kind.kind, *(_percent(kind.scores[name].eer) for name in names)] for kind in kinds]
    means = [_percent(fmean(kind.scores[name].eer for kind in kinds)) for name in names]
    return Table("EER by kind of writing", ["writing", *names], [*rows, ["mean", *means]], _LOWER)


def _pair_tables(pairs: list[PairResults]) -> list[Table]:
    errors, weights = [], []
    for pair in pairs:
        for distance, scores in pair.scores.items():
            start = [" + ".join(pair.kinds), distance]
            errors.append([*start, pair.writers, *(_percent(score.eer) for score in scores)])
            weights.append([*start, *map(_weight, scores[2].weights)])
    header = ["writings", "distance"]
    return [
        Table(
            "Error rates for pairs of writings",
            [*header, "writers", "EER, first alone", "EER, second alone", "EER, fused"],
            errors,
            "Lower is better. A pair gains if its fused rate is below both of the others.",
        ),
        Table(
            "Weights for pairs of writings",
            [*header, "first", "second"],
            weights,
            "How much each writing counts in the fusion, by the quadratic rule.",
        ),
    ]


def _pair_summary(pairs: list[PairResults]) -> Table:
    rows = []
    for name in pairs[0].scores:
        alone = [min(score.eer for score in pair.scores[name][:2]) for pair in pairs]
        fused = [pair.scores[name][2].eer for pair in pairs]
        gains = sum(both < one for both, one in zip(fused, alone, strict=True))
        rows.append(
            [name, _percent(fmean(alone)), _percent(fmean(fused)), f"{gains} of {len(pairs)}"]
        )
    header = ["distance", "better writing alone", "fused", "pairs that gain"]
    return Table("Mean EER over the pairs", header, rows, "Lower rates are better.")
