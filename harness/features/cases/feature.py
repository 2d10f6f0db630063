"""A feature: a function in models/features that uses PyMC as a user would, and its exact reference."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ....analytic.features.arrays import split_quantities
from ....analytic.posterior import Posterior
from ...draws.record import Dependence

# How a feature's function is used.
#   "prior", "posterior"  It adds variables to a model, which is drawn from by `pm.sample_prior_predictive` or by
#                         `pm.sample`. It may return a callback that computes more variables from the draws.
#   "density"             It adds a variable x, whose `pm.logp` is evaluated at the feature's `point`.
#   "chains", "draws"     It does its own sampling, and returns Markov chains or independent draws by name.
#   "values"              It returns numbers by name; None marks what this release does not implement.
Call = Literal["prior", "posterior", "density", "chains", "draws", "values"]
Values = Mapping[str, ArrayLike]


@dataclass(frozen=True, eq=False)
class Feature:
    """One case of the features suite.

    Parameters
    ----------
    name, area
        Its name in reports, and its category.
    function
        "MODULE:NAME" within models/features.
    call
        How that function is used.
    exact
        Returns the reference: a posterior for draws, or numbers by name.
    arguments
        The function's keyword arguments.
    requirements
        What a release must have, besides the names in the function's source: a dotted name such as
        "pymc.Gamma", or one with a parameter, such as "pymc.sample:var_names".
    draw_multiplier
        The factor on the default number of draws, for chains that mix slowly.
    on_all_backends
        Whether it also runs on each compilation back end and, if it is a posterior, under each NUTS.
    point
        Where a density is evaluated.
    """

    name: str
    area: str
    function: str
    call: Call
    exact: Callable[[], Posterior | Values]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()
    draw_multiplier: int = 1
    on_all_backends: bool = False
    point: ArrayLike | None = None

    @property
    def is_sampled(self) -> bool:
        return self.call not in ("density", "values")

    @property
    def can_share_model(self) -> bool:
        return self.call in ("prior", "posterior")

    @property
    def dependence(self) -> Dependence:
        return "chains" if self.call in ("posterior", "chains") else "independent"


@dataclass(frozen=True)
class FeatureArea:
    """The features of one category, whose PyMC functions are in `module` of models/features."""

    name: str
    module: str
    features: list[Feature] = field(default_factory=list)

    def add(
        self,
        name: str,
        call: Call,
        function: str,
        exact: Callable[..., Any],
        arguments: Mapping[str, Any],
        **fields: Any,
    ) -> None:
        """Add a feature. `function` and `exact` both receive `arguments`, with lists converted to arrays.

        `fields` are those of `Feature`. With `density_at`, a second feature checks the log density of x at that point.
        """
        array_arguments, point = _convert_lists_to_arrays(arguments), fields.pop("density_at", None)
        address = function if ":" in function else f"{self.module}:{function}"
        feature = Feature(name, self.name, address, call, partial(exact, **array_arguments), array_arguments, **fields)
        self.features.append(feature)
        if point is not None:
            point_array = np.array(point)
            density_fields: dict[str, Any] = {
                "call": "density",
                "exact": partial(_compute_log_density, feature, point_array),
                "point": point_array,
            }
            self.features.append(replace(feature, name=f"{name}, density", on_all_backends=False, **density_fields))

    def feature[Exact: Callable[..., Posterior | Values]](
        self, name: str, call: Call, arguments: Mapping[str, Any], **fields: Any
    ) -> Callable[[Exact], Exact]:
        """Return a decorator that calls `add` with the decorated reference and the PyMC function of the same name."""

        def register(exact: Exact) -> Exact:
            self.add(name, call, exact.__name__, exact, arguments, **fields)
            return exact

        return register


def _convert_lists_to_arrays(arguments: Mapping[str, Any]) -> dict[str, Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return _convert_lists_to_arrays(value)
        return np.array(value) if isinstance(value, list) else value

    return {key: convert(value) for key, value in arguments.items()}


def _compute_log_density(feature: Feature, point: ArrayLike) -> Values:
    reference = feature.exact()
    assert isinstance(reference, Posterior)
    return {"logp": reference.log_density(split_quantities({"x": point}))}
