"""The results of the 2008 paper's experiments."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from biokey.analysis.det import ErrorCurve
from biokey.analysis.distances import DISTANCES
from biokey.analysis.fusion.matcher import Fusion
from biokey.analysis.fusion.weights import WEIGHTINGS


class Score(NamedTuple):
    """A fusion, which may have just one component, and its errors on the test samples."""

    fusion: Fusion
    curve: ErrorCurve

    @property
    def eer(self) -> float:
        return self.curve.eer

    @property
    def weights(self) -> list[float]:
        return [expert.weight for expert in self.fusion.experts]

    @property
    def trials(self) -> dict[str, int]:
        return {"genuine": self.curve.genuine_count, "impostor": self.curve.impostor_count}


@dataclass(frozen=True)
class KindResults:
    """One of Tables 1 to 4. `scores` has an entry for each distance and each weighting."""

    kind: str
    writers: int
    scores: dict[str, Score]
    tuning_eers: dict[str, float]

    def as_json(self) -> dict[str, Any]:
        scores = self.scores
        return {
            "kind": self.kind,
            "writers": self.writers,
            "trials": scores["hamming"].trials,
            "distances": {
                name: {
                    "eer": scores[name].eer,
                    "tuning_eer": self.tuning_eers[name],
                    "normalization": asdict(scores[name].fusion.experts[0].normalization),
                }
                for name in DISTANCES
            },
            "weightings": {
                name: {
                    "eer": scores[name].eer,
                    "weights": dict(zip(DISTANCES, scores[name].weights, strict=True)),
                }
                for name in WEIGHTINGS
            },
        }


@dataclass(frozen=True)
class PairResults:
    """A pair of Table 6. For each distance: the first kind, the second, and both fused."""

    kinds: tuple[str, ...]
    writers: int
    scores: dict[str, tuple[Score, Score, Score]]

    def as_json(self) -> dict[str, Any]:
        return {
            "kinds": list(self.kinds),
            "writers": self.writers,
            "trials": self.scores["hamming"][2].trials,
            "distances": {
                name: {"single_eers": [a.eer, b.eer], "weights": both.weights, "eer": both.eer}
                for name, (a, b, both) in self.scores.items()
            },
        }


@dataclass(frozen=True)
class FusionResults:
    """`reason` says why this profile was used."""

    corpus: str
    profile: str
    trained_on_corpus: bool
    feature_count: int
    reason: str
    kinds: list[KindResults]
    pairs: list[PairResults]
    left_out: list[str]

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {
            "kinds": [kind.as_json() for kind in self.kinds],
            "pairs": [pair.as_json() for pair in self.pairs],
        }
