"""Logistic regression, y_i ~ Binomial(trials_i, expit(x_i' beta)), under the flat prior or beta ~ N(beta0, V0).

The posterior is log-concave and has no closed form. One or two coefficients are integrated by quadrature, and more
by importance sampling.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ..distributions.scores import Array
from ..integration import bivariate, importance
from ..integration.laplace import Laplace
from ..integration.quadrature import IntegratedMarginal, Quadrature
from ..marginals import Marginal
from ..posterior import DrawArrays, Posterior
from ..variables import Axis, Variable, get_element_names
from .independent import Independent
from .logistic_kernel import Kernel, Outcomes
from .weighted import WeightedDraws


class _Coefficients(Posterior):
    def __init__(self, kernel: Kernel, log_integral: float) -> None:
        self.kernel, self._log_integral = kernel, log_integral
        self.log_evidence = None if kernel.flat else log_integral

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return get_element_names("beta", [self.kernel.names])

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable("beta", (Axis("coefficient", self.kernel.names),)),)

    def log_density(self, draws: DrawArrays) -> Array:
        points = np.stack([draws[name] for name in self.parameters], axis=-1)
        log_densities = self.kernel.log_density(points.reshape(-1, points.shape[-1]))
        return log_densities.reshape(points.shape[:-1]) - self._log_integral


class OneCoefficient(_Coefficients, Independent):
    """Prior times likelihood, normalised by adaptive quadrature."""

    kind = "integrated"
    method = "quadrature"

    def __init__(self, kernel: Kernel) -> None:
        laplace = kernel.find_mode()
        # The curvature at the mode may greatly understate a long tail.
        edges = laplace.mode + abs(laplace.scale.item()) * np.sinh(np.linspace(-16, 16, 33))
        density = Quadrature(lambda beta: kernel.log_density(beta[:, None]), edges)
        _Coefficients.__init__(self, kernel, density.log_integral)
        Independent.__init__(self, {self.parameters[0]: IntegratedMarginal(density)})
        self.error = max(density.error, density.table.error)


class TwoCoefficients(_Coefficients):
    """Integrated over each coefficient in turn. The scores are those of the first, and of the second given it."""

    kind = "integrated"
    method = "quadrature over both coefficients"

    def __init__(self, kernel: Kernel) -> None:
        def log_density(first: Array, second: Array) -> Array:
            return kernel.log_density(np.column_stack([first.ravel(), second.ravel()])).reshape(first.shape)

        laplace = kernel.find_mode()
        self._joint, error = bivariate.integrate_bivariate(log_density, laplace)
        swapped, other_error = bivariate.integrate_bivariate(
            lambda b, a: log_density(a, b), Laplace(laplace.mode[::-1], laplace.scale[::-1])
        )
        super().__init__(kernel, self._joint.log_integral)
        self._marginals = dict(zip(self.parameters, [self._joint.marginal, swapped.marginal]))
        self.error = max(error, other_error, *(marginal.density.table.error for marginal in self._marginals.values()))

    @property
    def marginals(self) -> Mapping[str, Marginal]:
        return self._marginals

    def to_scores(self, draws: DrawArrays) -> Array:
        first, second = (np.asarray(draws[name], dtype=float) for name in self.parameters)
        return np.stack([self._joint.marginal.to_score(first), self._joint.compute_conditional_score(first, second)])

    def from_scores(self, scores: Array) -> dict[str, Array]:
        first = self._joint.marginal.from_score(scores[0])
        return dict(zip(self.parameters, [first, self._joint.compute_conditional_quantile(first, scores[1])]))


class ManyCoefficients(_Coefficients, WeightedDraws):
    """Weighted draws from an importance sampler whose first proposal is the Laplace approximation."""

    def __init__(self, kernel: Kernel) -> None:
        sample = importance.draw_importance_sample(kernel.log_density, kernel.find_mode())
        _Coefficients.__init__(self, kernel, sample.log_evidence)
        weighted = sample.create_posterior(self.parameters)
        WeightedDraws.__init__(
            self, weighted.draws, weighted.weights, weighted.error, marginals=weighted.marginals, method=weighted.method
        )


def compute_posterior(data: Outcomes, beta0: Array | None = None, V0: Array | None = None) -> Posterior:
    """Compute the posterior under the prior N(`beta0`, `V0`), a vector and a matrix, or else the flat prior."""
    posterior_class = {1: OneCoefficient, 2: TwoCoefficients}.get(len(data.names), ManyCoefficients)
    return posterior_class(Kernel(data, beta0, V0))
