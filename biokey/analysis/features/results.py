"""The results of a feature analysis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from biokey.analysis.det import ErrorCurve
from biokey.analysis.features.trials import Splits
from biokey.arrays import Floats, Ints
from biokey.errors import InvalidArgument

SIGNIFICANCE = ("none", "low", "medium", "high")


@dataclass(frozen=True, eq=False, repr=False)
class Measures:
    """The paper's measures, each with one value per feature. A deviation of 1 is its 100%."""

    writers: int
    splits: int
    deviation: Floats
    entropy: Floats

    @property
    def relative_entropy(self) -> Floats:
        return self.entropy / (self.entropy.max() or 1)

    @property
    def stability(self) -> Floats:
        """Equation 11."""
        return 1 - self.deviation / (self.deviation.max() or 1)

    @property
    def correlation(self) -> Floats:
        """Equation 12."""
        return self.stability * self.relative_entropy

    @property
    def significance(self) -> list[str]:
        return [SIGNIFICANCE[(c > 0) + (c >= 0.25) + (c >= 0.5)] for c in self.correlation.tolist()]

    def mask(self, least: str = "low") -> Ints:
        """The masking vector that keeps the features of this significance or a higher one."""
        if least not in SIGNIFICANCE:
            raise InvalidArgument(f"the significance is one of {', '.join(SIGNIFICANCE)}")
        kept = SIGNIFICANCE[SIGNIFICANCE.index(least) :]
        return np.isin(self.significance, kept).astype(np.int64)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Measures):
    """The paper's measures, and those that it lacks.

    `min_entropy` comes from the profile's population model if it has one, and is otherwise
    `corpus_min_entropy`. `feature_correlation` is Pearson's, between writers' mean features.
    """

    min_entropy: Floats
    corpus_min_entropy: Floats
    tolerances: Ints
    feature_correlation: Floats

    def features(self, names: tuple[str, ...]) -> list[dict[str, Any]]:
        """One entry for each feature."""
        strength = np.abs(self.feature_correlation) - 2 * np.eye(len(names))
        partners = [int(row.argmax()) if row.max() > 0 else None for row in strength]
        columns = {
            "index": range(1, len(names) + 1),
            "name": names,
            "deviation": self.deviation.tolist(),
            "entropy": self.entropy.tolist(),
            "relative_entropy": self.relative_entropy.tolist(),
            "stability": self.stability.tolist(),
            "correlation": self.correlation.tolist(),
            "significance": self.significance,
            "min_entropy": self.min_entropy.tolist(),
            "corpus_min_entropy": self.corpus_min_entropy.tolist(),
            "tolerance": self.tolerances.tolist(),
            "most_correlated": [
                None if p is None else {"index": p + 1, "r": float(self.feature_correlation[n, p])}
                for n, p in enumerate(partners)
            ],
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass(frozen=True, eq=False, repr=False)
class WriterEstimates:
    """`min_entropy` is the population model's, for an enrollment of the writer's first samples."""

    writer: str
    kind: str
    tolerances: Ints
    min_entropy: Floats | None


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """`overall` pools the kinds of writing. `initial` is the paper's first, smaller test."""

    corpus: str
    profile: str
    trained_on_corpus: bool
    names: tuple[str, ...]
    splits: Splits
    coverage: float
    overall: Summary
    initial: Measures
    kinds: dict[str, Summary]
    curves: dict[str, ErrorCurve]
    writers: list[WriterEstimates]
    left_out: list[str]

    @property
    def modelled(self) -> bool:
        return self.writers[0].min_entropy is not None

    def tolerances(self, writer: str | None = None) -> Ints:
        """The global estimates, or a writer's own: the widest over their kinds of writing."""
        if writer is None:
            return self.overall.tolerances
        own = [each.tolerances for each in self.writers if each.writer == writer]
        if not own:
            example = self.writers[0].writer
            raise InvalidArgument(f"no writer {writer!r} was analyzed: names are like {example!r}")
        return np.asarray(np.max(own, axis=0), np.int64)

    def as_json(self, *, per_writer: bool = False) -> dict[str, Any]:
        def describe(summary: Summary) -> dict[str, Any]:
            return {
                "writers": summary.writers,
                "splits": summary.splits,
                "features": summary.features(self.names),
                "masks": {least: summary.mask(least).tolist() for least in SIGNIFICANCE[1:]},
            }

        results = {
            "corpus": self.corpus,
            "profile": self.profile,
            "trained_on_corpus": self.trained_on_corpus,
            "samples": self.splits.enrolled,
            "seed": self.splits.seed,
            "coverage": self.coverage,
            "min_entropy_source": "population model" if self.modelled else "corpus",
            "left_out": self.left_out,
            **describe(self.overall),
            "feature_correlation": self.overall.feature_correlation.round(4).tolist(),
            "kinds": [
                {"kind": kind, "hamming_eer": self.curves[kind].eer, **describe(summary)}
                for kind, summary in self.kinds.items()
            ],
        }
        if per_writer:
            results["per_writer"] = [
                {
                    "writer": each.writer,
                    "kind": each.kind,
                    "tolerances": each.tolerances.tolist(),
                    "min_entropy": None if each.min_entropy is None else each.min_entropy.tolist(),
                }
                for each in self.writers
            ]
        return results
