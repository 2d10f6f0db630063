"""The syntax tree of a generated model, and its NumPy back end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import special

Values = dict[str, Any]

# Operator: (NumPy implementation, PyMC source template).
OPERATORS: dict[str, tuple[Callable, str]] = {
    "add": (np.add, "({} + {})"),
    "multiply": (np.multiply, "({} * {})"),
    "square": (np.square, "({} ** 2)"),
    "cube": (lambda x: x * x * x, "({} ** 3)"),
    "reciprocal": (lambda x: 1 / x, "(1 / {})"),
    "exp": (np.exp, "pt.exp({})"),
    "log": (np.log, "pt.log({})"),
    "sin": (np.sin, "pt.sin({})"),
    "tanh": (np.tanh, "pt.tanh({})"),
    "sigmoid": (special.expit, "pt.sigmoid({})"),
    "softplus": (lambda x: np.logaddexp(0, x), "pt.softplus({})"),
    "index": (lambda table, index: table[index], "pt.constant(np.array({}))[{}]"),
    "switch": (np.where, "pt.switch({}, {}, {})"),
    "above": (lambda x, threshold: 1.0 * (x > threshold), "pt.gt({}, {}).astype('float64')"),
    "hinge": (lambda x, threshold: np.maximum(x - threshold, 0), "pt.maximum({} - {}, 0)"),
    "distance": (lambda x, threshold: np.abs(x - threshold), "pt.abs({} - {})"),
    "bump": (lambda x, mu, sigma: np.exp(-0.5 * ((x - mu) / sigma) ** 2), "pt.exp(-0.5 * (({} - {}) / {}) ** 2)"),
}


@dataclass(frozen=True)
class Call:
    """An operator and its operands. The first operand of `above`, `hinge`, `distance` and `bump` is a variable."""

    operator: str
    operands: tuple


Expression = Call | str | float | list  # A str names a variable; a list is a constant vector.


def make_call(operator: str, *operands: Expression) -> Call:
    return Call(operator, operands)


def evaluate_expression(expression: Expression, values: Values) -> Any:
    if isinstance(expression, Call):
        operands = [evaluate_expression(operand, values) for operand in expression.operands]
        return OPERATORS[expression.operator][0](*operands)
    if isinstance(expression, list):
        return np.array(expression)
    return values[expression] if isinstance(expression, str) else expression


def iterate_nodes(*expressions: Expression) -> Iterator[Expression]:
    for expression in expressions:
        yield expression
        if isinstance(expression, Call):
            yield from iterate_nodes(*expression.operands)


def find_variables(*expressions: Expression) -> set[str]:
    return {node for node in iterate_nodes(*expressions) if isinstance(node, str)}


def _compute_normal(z):
    return -0.5 * z * z - 0.5 * np.log(2 * np.pi)


def _compute_student(z, nu):
    return -(nu + 1) / 2 * np.log1p(z * z / nu) - special.betaln(nu / 2, 0.5) - 0.5 * np.log(nu)


def _compute_mixture(z, weights, means, sds):
    total = -np.inf
    for weight, mean, sd in zip(weights, means, sds):
        total = np.logaddexp(total, _compute_normal((z - mean) / sd) + np.log(weight / sd))
    return total


def _compute_binomial(k, n, p):
    log_coefficient = -np.log(n + 1) - special.betaln(np.maximum(n - k, 0) + 1, k + 1)
    return np.where(k <= n, log_coefficient + special.xlogy(k, p) + special.xlog1py(n - k, -p), -np.inf)


class Distribution(NamedTuple):
    """A continuous family takes (location, scale, *shape), and `logpdf` is that of (x - location) / scale."""

    support: str  # "real", "positive", "unit" or "integer"
    logpdf: Callable
    template: str  # The keyword arguments in PyMC.


FAMILIES = {
    "Normal": Distribution("real", _compute_normal, "mu={0}, sigma={1}"),
    "Laplace": Distribution("real", lambda z: -np.abs(z) - np.log(2), "mu={0}, b={1}"),
    "Logistic": Distribution("real", lambda z: -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z))), "mu={0}, s={1}"),
    "StudentT": Distribution("real", _compute_student, "nu={2}, mu={0}, sigma={1}"),
    "Cauchy": Distribution("real", lambda z: _compute_student(z, 1), "alpha={0}, beta={1}"),
    "NormalMixture": Distribution(
        "real", _compute_mixture, "w={2}, mu=pt.shape_padright({0}) + {1} * np.array({3}), sigma={1} * np.array({4})"
    ),
    "Flat": Distribution("real", np.zeros_like, ""),
    "HalfFlat": Distribution("positive", np.zeros_like, ""),
    "HalfNormal": Distribution("positive", lambda z: _compute_normal(z) + np.log(2), "sigma={1}"),
    "TruncatedNormal": Distribution(
        "positive", lambda z: _compute_normal(z) + np.log(2), "mu={0}, sigma={1}, lower={0}"
    ),
    "HalfCauchy": Distribution("positive", lambda z: _compute_student(z, 1) + np.log(2), "beta={1}"),
    "Exponential": Distribution("positive", np.negative, "scale={1}"),
    "LogNormal": Distribution(
        "positive", lambda z, sd: _compute_normal(np.log(z) / sd) - np.log(z * sd), "mu=pt.log({1}), sigma={2}"
    ),
    "Gamma": Distribution(
        "positive", lambda z, a: (a - 1) * np.log(z) - z - special.gammaln(a), "alpha={2}, beta=1 / {1}"
    ),
    "InverseGamma": Distribution(
        "positive", lambda z, a: -(a + 1) * np.log(z) - 1 / z - special.gammaln(a), "alpha={2}, beta={1}"
    ),
    "Pareto": Distribution(
        "positive", lambda z, a: np.log(a) - (a + 1) * np.log1p(z), "alpha={2}, m={1}"
    ),  # location=scale
    "Uniform": Distribution("unit", np.zeros_like, "lower={0}, upper={0} + {1}"),
    "Beta": Distribution(
        "unit",
        lambda z, a, b: (a - 1) * np.log(z) + (b - 1) * np.log1p(-z) - special.betaln(a, b),
        "alpha={2}, beta={3}",
    ),
    "Bernoulli": Distribution("integer", lambda k, logit: -np.logaddexp(0, (1 - 2 * k) * logit), "logit_p={0}"),
    "Binomial": Distribution("integer", _compute_binomial, "n={0}, p={1}"),
    "Categorical": Distribution("integer", lambda k, p: np.log(p[k]), "p={0}"),
    "DiscreteUniform": Distribution(
        "integer", lambda k, n: np.where(k <= n, -np.log(n + 1), -np.inf), "lower=0, upper={0}"
    ),
    "Poisson": Distribution("integer", lambda k, mu: special.xlogy(k, mu) - mu - special.gammaln(k + 1), "mu={0}"),
}


@dataclass
class RandomVariable:
    """A random variable. `observed` has shape (row,), or (row, size) if it depends on a vector."""

    name: str
    family: str
    arguments: tuple
    observed: np.ndarray | None = None
    size: int | None = None  # The length of a vector; None for a scalar.
    state_count: int = 0  # A free discrete variable lies in range(state_count).

    @property
    def support(self) -> str:
        return FAMILIES[self.family].support

    def evaluate_arguments(self, values: Values) -> list:
        return [evaluate_expression(argument, values) for argument in self.arguments]

    def logpdf(self, x: Any, values: Values) -> Any:
        arguments = self.evaluate_arguments(values)
        if self.support == "integer":
            return FAMILIES[self.family].logpdf(x, *arguments)
        location, scale, *shape = arguments
        z = (x - location) / scale
        log_density = FAMILIES[self.family].logpdf(z, *shape) - np.log(scale)
        if self.support == "real":
            return log_density
        return np.where((z > 0) & (z < (1 if self.support == "unit" else np.inf)), log_density, -np.inf)


@dataclass
class Block:
    """Coupled variables. The elements of `leaf` are independent given `root` and the discrete variables."""

    discrete: list[RandomVariable] = field(default_factory=list)
    root: RandomVariable | None = None
    leaf: RandomVariable | None = None
    observations: list[RandomVariable] = field(default_factory=list)
    potentials: dict[str, Expression] = field(default_factory=dict)
    deterministics: dict[str, Expression] = field(default_factory=dict)

    @property
    def variables(self) -> list[RandomVariable]:
        return [variable for variable in (*self.discrete, self.root, self.leaf) if variable]

    def depends_on_leaf(self, *expressions: Expression) -> bool:
        return self.leaf is not None and self.leaf.name in find_variables(*expressions)

    def sum_factors(self, values: Values, element: int | None) -> Any:
        """Sum the log likelihoods and potentials of one leaf `element`, or if None those that have no leaf."""
        total = 0.0
        for variable in self.observations:
            if self.depends_on_leaf(*variable.arguments) == (element is not None):
                for datum in variable.observed if variable.observed.ndim == 1 else variable.observed[:, element]:
                    total = total + variable.logpdf(datum, values)
        for potential in self.potentials.values():
            if self.depends_on_leaf(potential) == (element is not None):
                total = total + evaluate_expression(potential, values)
        return total

    def logpdf(self, values: Values) -> float:
        total = sum(np.sum(variable.logpdf(values[variable.name], values)) for variable in self.variables)
        if self.leaf:
            for element, value in enumerate(np.atleast_1d(values[self.leaf.name])):
                total += self.sum_factors(values | {self.leaf.name: value}, element)
        return total + self.sum_factors(values, None)


@dataclass
class NormalBlock:
    """`name` ~ Normal(0, prior_sd) and observed ~ Normal(design @ name, noise_sd); contrast @ name is reported."""

    name: str
    prior_sd: float
    design: np.ndarray
    noise_sd: float
    observed: np.ndarray
    contrast: np.ndarray

    def logpdf(self, values: Values) -> float:
        coefficients = values[self.name]
        residuals = self.observed - self.design @ coefficients
        pairs = (coefficients, self.prior_sd), (residuals, self.noise_sd)
        return sum(np.sum(_compute_normal(x / sd) - np.log(sd)) for x, sd in pairs)


@dataclass
class Model:
    blocks: list[Block | NormalBlock]
    features: tuple[str, ...] = ()
    is_proper: bool = True
