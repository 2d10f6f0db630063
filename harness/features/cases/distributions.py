"""Each univariate distribution, drawn forward with each parameter broadcast in turn."""

from functools import partial
from typing import Any

from ....analytic.posteriors.independent import Independent
from .feature import FeatureArea
from .univariate import SHIFTED_WALD, UNIVARIATE, Univariate

AREA = FeatureArea("distributions", "distributions")
# Each back end has its own code for these: a plain, a rescaled, a derived and a discrete one.
ON_ALL_BACKENDS = ("Normal", "Gamma", "StudentT", "NegativeBinomial")


def _build_reference(univariate: Univariate, **_: Any) -> Independent:
    by_parameter = {
        f"by_{name}[{k}]": univariate.build_element(k, only=name) for name in univariate.vectors for k in range(3)
    }
    return Independent(by_parameter | {f"by_shape[{k}]": univariate.build_element(0) for k in range(2)})


for univariate in (*UNIVARIATE, SHIFTED_WALD):
    AREA.add(
        "Wald with a shift" if univariate is SHIFTED_WALD else univariate.name,
        "prior",
        "each_parameter_in_turn",
        partial(_build_reference, univariate),
        {"distribution": univariate.name, "vectors": dict(univariate.vectors)},
        requirements=(f"pymc.{univariate.name}",),
        on_all_backends=univariate.name in ON_ALL_BACKENDS,
    )
