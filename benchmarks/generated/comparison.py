"""Score a reference posterior against the truth."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .marginals import LEVELS, TrueMarginal
from .truth import Truth

STATED_ERROR_COUNT = 5  # An honest normal error exceeds this with probability 6e-7 for each statistic.
ALLOWANCE = 0.005  # In sds: five times the truth's largest error.


@dataclass
class Score:
    quantity: str
    statistic: str
    ratio: float  # The deviation divided by the limit; above 1 is wrong.
    detail: str = ""


@dataclass
class TruthComparison:
    scores: list[Score] = field(default_factory=list)
    gap_count: int = 0  # Continuous quantiles that are right only by the CDF rule.
    unstated_moments: list[str] = field(default_factory=list)
    omitted_deterministics: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[Score]:
        return sorted((score for score in self.scores if score.ratio > 1), key=lambda score: -score.ratio)

    def add_score(self, quantity: str, statistic: str, ratio: float, detail: str = "") -> None:
        self.scores.append(Score(quantity, statistic, np.inf if np.isnan(ratio) else float(ratio), detail))

    def add_marginal(self, name: str, actual: Any, expected: TrueMarginal, limit: float) -> None:
        for statistic in ("mean", "sd"):
            stated, true = getattr(actual, statistic), getattr(expected, statistic)
            if stated is None:
                self.unstated_moments += [f"{name}.{statistic}"] * (true is not None)
            elif true is None:
                self.add_score(name, statistic, np.inf, f"stated {stated:.5g}, true infinite")
            else:
                ratio = abs(stated - true) / (expected.scale * limit)
                self.add_score(name, statistic, ratio, f"stated {stated:.5g}, true {true:.5g}")
        for level, true in zip(LEVELS, expected.quantiles):
            stated = float(actual.quantile(level))
            ratio = abs(stated - true) / (expected.scale * limit)
            cdf_ratio = expected.compute_cdf_distance(stated, level) / limit if np.isfinite(stated) else np.inf
            if expected.is_discrete:
                ratio = cdf_ratio
            elif ratio > 1 and expected.has_gap(level):
                self.gap_count += cdf_ratio <= 1
                ratio = min(ratio, cdf_ratio)
            self.add_score(
                name, f"{level:.1%}", ratio, f"stated {stated:.5g}, true {true:.5g}, CDF ratio {cdf_ratio:.2f}"
            )


def compare_posterior(posterior: Any, truth: Truth) -> TruthComparison:
    """Compare the mean, sd and LEVELS of each quantity. Only a Deterministic may be absent from `posterior`."""
    limit = STATED_ERROR_COUNT * posterior.error + ALLOWANCE
    comparison = TruthComparison()
    for name, expected in truth.marginals.items():
        if name in posterior.marginals:
            comparison.add_marginal(name, posterior.marginal(name), expected, limit)
        elif name.startswith("d") or name.endswith("_contrast"):  # The generator's names for Deterministics.
            comparison.omitted_deterministics.append(name)
        else:
            comparison.add_score(name, "marginal", np.inf, "absent")
    return comparison
