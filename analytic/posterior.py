"""The interface of every reference posterior, whether it has a closed form or was integrated numerically."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from .distributions.scores import Array
from .errors import InputError
from .marginals import Marginal
from .variables import Form, Role, Variable, infer_axes, split_name

DrawArrays = Mapping[str, Array]
ReferenceKind = Literal["closed_form", "integrated", "mcmc"]


class ImproperPosterior(ValueError):
    """Prior times likelihood has no finite integral."""


@dataclass(frozen=True)
class Mode:
    """A separate part of the posterior, such as "the left mode". `contains` marks the draws that lie in it."""

    name: str
    probability: float
    contains: Callable[[DrawArrays], Array]


@dataclass(frozen=True, eq=False)
class WeightedScores:
    """Scores of reference draws, as (score, draw), with `weights` that sum to 1. `min_error` is a floor on `error`."""

    scores: Array
    weights: Array
    min_error: float = 0.0

    @property
    def error(self) -> float:
        """The standard error of a weighted mean of unit variance: one over the root of Kish's effective size."""
        return max(float(np.linalg.norm(self.weights)), self.min_error)


@dataclass(frozen=True, eq=False)
class RecomputedValues:
    """For each draw, whether the model's density is positive, and the derived quantities that the model computes.

    `log_p_values`, where known, bound the log probability that an exact draw has so low a density.
    """

    is_possible: Array
    values: dict[str, Array]
    log_p_values: Array | None = None


class Posterior(ABC):
    """A posterior that is known independently of the sampler under test.

    A subclass implements `parameters`, `marginals`, `to_scores` and `from_scores`; the rest is optional. Draws are
    arrays of one shape, by quantity. Scores stack along a new first axis, one for each parameter.

    Attributes
    ----------
    log_evidence
        The log of the marginal likelihood, where the prior is proper.
    error
        The standard error of the marginals, in posterior sds; 0 for a closed form.
    kind
        Whether it has a closed form, was integrated numerically, or rests on cross-checked MCMC and so is not exact.
    method
        How the posterior was computed, as a phrase.
    notes
        Sentences that every result shows, such as what the reference cannot test.
    unscored_variables
        Variables with elements that have no marginal, such as constants. `recompute` still returns them.
    """

    log_evidence: float | None = None
    error: float = 0.0
    kind: ReferenceKind = "closed_form"
    method: str = "closed form"
    notes: tuple[str, ...] = ()
    unscored_variables: tuple[Variable, ...] = ()

    @property
    @abstractmethod
    def parameters(self) -> tuple[str, ...]:
        """The quantities that determine a draw, and the coordinates of `log_density`. A simplex omits its last."""

    @property
    @abstractmethod
    def marginals(self) -> Mapping[str, Marginal]:
        """Every quantity that can be judged: parameters, derived quantities and predictions."""

    @abstractmethod
    def to_scores(self, draws: DrawArrays) -> Array:
        """Apply the Rosenblatt transform, as normal scores: each parameter's CDF given those before, then Phi^-1.

        The scores are independent standard normals if, and only if, the draws follow this posterior
        (Rosenblatt 1952, "Remarks on a multivariate transformation"). A discrete parameter arrives with uniform
        noise from -1/2 to 1/2 added: its marginal's `to_score` expects that, and `np.rint` removes it.
        """

    @abstractmethod
    def from_scores(self, scores: Array) -> dict[str, Array]:
        """Return the parameters that have these `scores`: the inverse of `to_scores`."""

    def log_density(self, draws: DrawArrays) -> Array:
        """Return the normalised log density of `parameters`. Without it, a PyMC model cannot be audited."""
        raise NotImplementedError

    def derive(self, draws: DrawArrays) -> dict[str, Array]:
        """Compute the derived quantities, such as the last element of a simplex. `forms` need not be included."""
        return {}

    def recompute(self, draws: DrawArrays, names: Collection[str]) -> RecomputedValues:
        """Return whether each draw is possible, and those of the quantities `names` that derive from the parameters.

        The arrays in `draws` are vectors.
        """
        is_possible = np.ones(len(draws[self.parameters[0]]), dtype=bool)
        return RecomputedValues(is_possible, {name: x for name, x in self.derive(draws).items() if name in names})

    def predict(self, draws: DrawArrays, rng: np.random.Generator) -> dict[str, Array]:
        """Draw the predictions: one new observation for each of the `draws`."""
        return {}

    def diagnose_reference(self, draws: DrawArrays) -> str | None:
        """Return why the reference may be invalid for `draws`, or None. With a reason, they neither pass nor fail."""
        return None

    @property
    def score_error(self) -> float:
        """The standard error of the normal scores' location, scale and shape. It enters every test and bound."""
        return self.error

    @property
    def score_names(self) -> tuple[str, ...]:
        """The name of each score in findings."""
        return self.parameters

    @property
    def forms(self) -> Mapping[str, Form]:
        """Quantities that may be supplied in place of a parameter."""
        return {}

    @property
    def modes(self) -> tuple[Mode, ...]:
        """Parts of the posterior that a sampler could miss. Draws that never visit one do not pass."""
        return ()

    @property
    def dependent_scores(self) -> WeightedScores | None:
        """Where the scores are each normal but not independent, a sample of their joint distribution."""
        return None

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The arrays whose elements are `marginals`. By default they are inferred from the quantities' names."""
        rng = np.random.default_rng(0)
        predictions = self.predict(self.from_scores(np.zeros((len(self.parameters), 1))), rng)
        elements: dict[str, list[str]] = {}
        for name in self.marginals:
            elements.setdefault(split_name(name)[0], []).append(name)

        def get_role(name: str) -> Role:
            if name in self.parameters:
                return "parameter"
            return "prediction" if name in predictions else "derived"

        return tuple(
            Variable(base, infer_axes(names), self.marginal(names[0]).support, get_role(names[0]))
            for base, names in elements.items()
        )

    @cached_property
    def marginal_scores(self) -> dict[str, int]:
        """The index of each joint score that equals a quantity's marginal score, by quantity."""
        draws = self.from_scores(np.random.default_rng(0).standard_normal((len(self.parameters), 4)))
        marginals = self.marginals
        return {
            name: k
            for k, (name, score) in enumerate(zip(self.score_names, self.to_scores(draws)))
            if name in marginals
            and (name in draws or name in self.forms)
            and np.allclose(marginals[name].to_score(self.get_values(name, draws)), score, rtol=0, atol=1e-6)
        }

    @cached_property
    def loadings(self) -> Array:
        """The slope of each parameter (row) in each score (column) at the centre, with rows normalised to length 1."""
        steps = np.eye(len(self.parameters))
        upper, lower = self.from_scores(steps), self.from_scores(-steps)
        slopes = np.array([np.subtract(upper[name], lower[name], dtype=float) for name in self.parameters])
        slopes = np.where(slopes.any(axis=1, keepdims=True), slopes, steps)  # a count may have zero slope
        slopes /= np.abs(slopes).max(axis=1, keepdims=True)
        return slopes / np.linalg.norm(slopes, axis=1, keepdims=True)

    def get_variable(self, quantity: str) -> Variable:
        """Return the variable of which `quantity` is an element."""
        variables = self._variables_by_name
        return variables[quantity if quantity in variables else split_name(quantity)[0]]

    @cached_property
    def _variables_by_name(self) -> dict[str, Variable]:
        """Keyed by each variable's name and its elements' names, since a variable's name may contain brackets."""
        variables = (*self.unscored_variables, *self.variables)
        return {name: variable for variable in variables for name in (variable.name, *variable.elements)}

    def marginal(self, name: str) -> Marginal:
        """Return the distribution of quantity `name`. Elements of a repeated scalar prediction have the scalar's."""
        marginals, base = self.marginals, split_name(str(name))[0]
        if isinstance(name, str) and name in marginals:
            return marginals[name]
        if base in marginals and self.get_variable(base).role == "prediction":
            return marginals[base]
        raise InputError(f"unknown quantity {name!r}; this posterior has {', '.join(marginals)}")

    def get_parameter_name(self, name: str) -> str:
        """Return the parameter of which quantity `name` is a form, or else `name` itself."""
        return self.forms[name].parameter if name in self.forms else name

    def get_form_powers(self, name: str) -> dict[str, float]:
        """Return the power of quantity `name` that gives each form of its parameter, with the parameter first."""
        parameter = self.get_parameter_name(name)
        powers = {parameter: 1.0} | {key: form.power for key, form in self.forms.items() if form.parameter == parameter}
        return {form_name: power / powers[name] for form_name, power in powers.items()}

    def get_values(self, name: str, draws: DrawArrays) -> Array:
        """Return the draws of quantity `name`, converted from another of its forms if necessary."""
        if name in draws:
            return draws[name]
        for source, power in self.get_form_powers(name).items():
            if source in draws:
                with np.errstate(all="ignore"):
                    return np.asarray(draws[source], dtype=float) ** (1 / power)
        raise KeyError(name)

    def draw(self, size: int | tuple[int, ...], seed: int | np.random.Generator | None = None) -> DrawArrays:
        """Return exact independent draws of shape `size`: the parameters, derived quantities and predictions."""
        rng = np.random.default_rng(seed)
        draws = self.from_scores(rng.standard_normal((len(self.parameters), *np.atleast_1d(size))))
        return draws | self.derive(draws) | self.predict(draws, rng)
