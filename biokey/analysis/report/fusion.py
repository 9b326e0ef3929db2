"""The tables and charts of `biokey fuse`."""

from __future__ import annotations

from statistics import fmean

from biokey.analysis.distances import DISTANCES
from biokey.analysis.fusion.results import FusionResults, KindResults, PairResults
from biokey.analysis.fusion.weights import WEIGHTINGS
from biokey.analysis.report.page import Table, caveats, heading, page, paragraph, printable


def fusion_text(results: FusionResults) -> str:
    tables = [*map(_kind_table, results.kinds)]
    if results.pairs:
        tables += [_pair_table(results.pairs), _pair_summary(results.pairs)]
    if len(results.kinds) > 1:
        tables.append(_overview(results.kinds))
    notes = "\n".join(map(printable, _notes(results)))
    return "\n\n".join([notes, *(table.text() for table in tables)])


def fusion_page(results: FusionResults) -> str:
    from biokey.analysis.report import charts

    blocks = [*map(paragraph, _notes(results))]
    if len(results.kinds) > 1:
        blocks.append(_overview(results.kinds).html())
    for kind in results.kinds:
        curves = {name: score.curve.rates() for name, score in kind.scores.items()}
        caption = "DET curves: distances alone (solid) and fused (dashed)"
        blocks += [heading(kind.kind), _kind_table(kind).html(), charts.det(caption, curves)]
    if results.pairs:
        blocks += [heading("Pairs of writings"), _pair_summary(results.pairs).html()]
        ranked = sorted(results.pairs, key=lambda pair: pair.scores["canberra"][2].eer)
        for label, pair in {"best": ranked[0], "worst": ranked[-1]}.items():
            curves = {
                f"{name}, {distance}": score.curve.rates()
                for distance, scores in pair.scores.items()
                for name, score in zip([*pair.kinds, "both"], scores, strict=True)
            }
            blocks.append(charts.det(f"DET curves of the {label} pair", curves))
            if len(ranked) == 1:
                break
        blocks.append(_pair_table(results.pairs).html())
    return page(f"Score fusion on {results.corpus}", blocks)


def _notes(results: FusionResults) -> list[str]:
    notes = [
        f"{results.corpus}: using the {results.feature_count} features of {results.profile}, "
        f"since {results.reason}.",
        "Samples 1-4 make four references, 5-6 set weights and normalization, and 7-10 are tested.",
        "Impostors are the other writers. An equal error rate (EER) of 0.01 is 1%.",
    ]
    if len(results.kinds) == 1:
        notes.append("There is one kind of writing, so there are no pairs to fuse.")
    return notes + caveats(results.trained_on_corpus, results.left_out)


def _kind_table(kind: KindResults) -> Table:
    fused = [kind.scores[name] for name in WEIGHTINGS]
    rows: list[list[object]] = [
        [name, kind.scores[name].eer, *(f"{score.weights[n]:.3f}" for score in fused)]
        for n, name in enumerate(DISTANCES)
    ]
    trials = fused[0].trials
    return Table(
        f"EER and weights for {kind.kind}: {kind.writers} writers, "
        f"{trials['genuine']:,} genuine and {trials['impostor']:,} impostor trials",
        ["distance", "EER", *WEIGHTINGS],
        [*rows, ["EER of the fusion", None, *(score.eer for score in fused)]],
    )


def _overview(kinds: list[KindResults]) -> Table:
    names = list(kinds[0].scores)
    rows = [[kind.kind, *(score.eer for score in kind.scores.values())] for kind in kinds]
    means = [fmean(kind.scores[name].eer for kind in kinds) for name in names]
    return Table("EER by kind of writing", ["writing", *names], [*rows, ["mean", *means]])


def _pair_table(pairs: list[PairResults]) -> Table:
    rows = []
    for pair in pairs:
        for n, kind in enumerate(pair.kinds):
            row: list[object] = [f"+ {kind}" if n else kind]
            for scores in pair.scores.values():
                row += [scores[n].eer, f"{scores[2].weights[n]:.3f}", None if n else scores[2].eer]
            rows.append([*row, None if n else pair.writers])
    header = [column for name in pairs[0].scores for column in (f"{name} EER", "weight", "fused")]
    return Table("Pairs of writings, with quadratic weights", ["writing", *header, "writers"], rows)


def _pair_summary(pairs: list[PairResults]) -> Table:
    rows = []
    for name in pairs[0].scores:
        alone = [min(score.eer for score in pair.scores[name][:2]) for pair in pairs]
        fused = [pair.scores[name][2].eer for pair in pairs]
        gains = sum(both < one for both, one in zip(fused, alone, strict=True))
        rows.append([name, fmean(alone), fmean(fused), f"{gains} of {len(pairs)}"])
    header = ["distance", "better writing alone", "fused", "pairs that gain"]
    return Table("Mean EER over the pairs", header, rows)
