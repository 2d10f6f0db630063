"""The posterior that was derived from a `LogDensity`."""

from collections.abc import Collection, Sequence
from copy import copy

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import UnreliableReference
from ...analytic.log_density import LogDensity
from ...analytic.posterior import DrawArrays, Mode, RecomputedValues
from ...analytic.posteriors.weighted import WeightedDraws
from ..errors import InputError, format_list
from .audit import AuditPoints
from .estimates import Estimate
from .provenance import Provenance
from .quantities import VariableDescription, select_elements
from .supplied import DrawConverter, select_possible_points

# A repair starts from at most this many uncovered draws.
MAX_KNOWN_POINTS = 128


class DerivedPosterior(WeightedDraws):
    """The weighted draws and marginals of `estimate`. The `too_large` variables are only checked draw by draw."""

    def __init__(
        self,
        estimate: Estimate,
        variables: Sequence[VariableDescription],
        provenance: Provenance,
        too_large: Sequence[VariableDescription],
    ) -> None:
        sample, marginals = estimate.sample, estimate.marginals
        draws: dict[str, Array] = {}
        parameters, scored_variables = [], []
        for description in variables:
            values = dict(zip(description.variable.elements, sample.variable_samples[description.name].values))
            if names := [name for name in values if name in marginals.estimates]:
                draws |= {name: values[name] for name in names}
                scored_variables.append(select_elements(description.variable, names))
            parameters += [name for name, is_parameter in zip(values, description.is_parameter) if is_parameter]
        super().__init__(
            draws,
            sample.weights,
            estimate.error,
            joint_error=estimate.sample_error,
            variables=scored_variables,
            parameters=parameters,
            marginals={name: x.marginal for name, x in marginals.estimates.items()},
            method=provenance.method,
        )
        self._provenance, self._descriptions = provenance, [*variables, *too_large]
        self._unreliable_reason: str | None = None
        all_variables = [description.variable for description in self._descriptions]
        self.unscored_variables = tuple(x for x in all_variables if not marginals.estimates.keys() >= {*x.elements})
        self._score_error = estimate.score_error
        self.reducible_error = max(estimate.score_error, marginals.reducible_error)
        self._modes = provenance.find_modes(self, sample)
        self.kind = provenance.kind
        if provenance.conditional.density.has_proper_priors:
            self.log_evidence = provenance.log_evidence
        reasons = {
            "too large": [variable.name for variable in too_large],
            "not continuous, or not always defined": marginals.irregular,
        }
        self.notes = tuple(
            f"Only checked draw by draw, as {reason}: {format_list(names, 4)}."
            for reason, names in reasons.items()
            if names
        )
        imprecise = [
            f"the {level:.1%} point of {name} (± {error:.2g})"
            for name, marginal in marginals.estimates.items()
            for level, error in marginal.imprecise_quantiles.items()
        ]
        if imprecise:
            self.notes += (f"Known only roughly, as the density is low there: {format_list(imprecise, 4)}.",)

    @property
    def score_error(self) -> float:
        return self._score_error

    @property
    def modes(self) -> tuple[Mode, ...]:
        return self._modes

    @property
    def audit_points(self) -> AuditPoints:
        return self._provenance.audit_points

    @property
    def known_points(self) -> Array:
        """The points that this reference was made to cover."""
        return self._provenance.known_points

    def set_density(self, density: LogDensity) -> None:
        """Replace the log density with an equal `density`, since the user may mutate the model of the original."""
        self._provenance.conditional.density = density

    def recompute(self, draws: DrawArrays, names: Collection[str]) -> RecomputedValues:
        try:
            return self._get_converter().recompute(draws, names)
        except UnreliableReference as error:
            raise InputError(f"the model cannot be evaluated at these draws: {error}") from None

    def find_uncovered_points(self, draws: DrawArrays) -> Array:
        """Return the unconstrained points of `draws` where the density is high and this reference has little mass."""
        provenance = self._provenance
        with np.errstate(all="ignore"):
            points = select_possible_points(self._get_converter(), draws, provenance.conditional.point_cost)
            return points[provenance.find_uncovered(points)][:MAX_KNOWN_POINTS] if len(points) else points

    def is_uncovered(self, points: Array) -> bool:
        """Return whether the structure that this reference assumes fails at any of the full `points`."""
        with np.errstate(all="ignore"):
            return bool(self._provenance.conditional.is_uncovered(points).any())

    def mark_unreliable(self, reason: str) -> "DerivedPosterior":
        """Return a copy that neither passes nor fails any draws, for this `reason`."""
        posterior = copy(self)
        posterior._unreliable_reason = reason
        return posterior

    def diagnose_reference(self, draws: DrawArrays) -> str | None:
        return self._unreliable_reason

    def _get_converter(self) -> DrawConverter:
        self._provenance.conditional.density.restart_timer()
        return DrawConverter(
            self._provenance.conditional.density,
            self._descriptions,
            self.audit_points.points,
            self._provenance.log_evidence,
        )
