"""A posterior that is known only through weighted draws, as importance sampling gives them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real

import numpy as np

from ..distributions.censoring import compute_scores
from ..distributions.scores import Array
from ..distributions.tabulated import Tabulated, tabulate_counts, tabulate_draws
from ..errors import InputError
from ..marginals import Marginal
from ..posterior import DrawArrays, Posterior, ReferenceKind, WeightedScores
from ..variables import Variable

# The first 1 / FITTING_DIVISOR of the draws fit the whitening; the others are held out. Draws that had been
# whitened by their own correlations would look narrower than any sampler's.
FITTING_DIVISOR = 4
# No direction is stretched by more than 1 / sqrt of this, or interpolation error would dominate it.
MIN_EIGENVALUE = 1e-6


def _is_numeric(values: Array) -> bool:
    try:
        return np.asarray(values).dtype.kind in "biuf"
    except ValueError:  # ragged
        return False


def _validate_draws(draws: DrawArrays, weights: Array | None, error: float | None) -> None:
    if not (hasattr(draws, "items") and len(draws) and all(_is_numeric(values) for _, values in draws.items())):
        raise InputError.for_argument("draws", "a dict of numeric arrays by quantity", draws)
    if weights is not None and not _is_numeric(weights):
        raise InputError.for_argument("weights", "an array of numbers", weights)
    if error is not None and not (isinstance(error, Real) and error >= 0):
        raise InputError.for_argument("error", "a non-negative number", error)


class WeightedDraws(Posterior):
    """Each parameter is scored by its marginal; the scores are whitened, and scored again by their own marginals.

    The results are normal but not independent, so the judge centres its joint probes on `dependent_scores`.
    Whitening is by the symmetric root of the correlations, which keeps each score nearest to its own parameter
    (Kessy, Lewin and Strimmer 2018, "Optimal whitening and decorrelation").

    Parameters
    ----------
    draws
        One vector for each quantity.
    weights
        In any scale. By default they are equal.
    error
        The marginals' standard error, in posterior sds. By default that of independent draws with these weights.
    joint_error
        The error of the draws, where their effective size is smaller than their weights imply.
    variables, parameters
        By default every quantity is a real parameter, or an integer one if its array has an integer type.
    marginals
        Those that are known more accurately than the draws estimate them. The rest are the weighted empirical ones.
    method
        How the draws were made, as a phrase.
    """

    kind: ReferenceKind = "integrated"

    def __init__(
        self,
        draws: DrawArrays,
        weights: Array | None = None,
        error: float | None = None,
        *,
        joint_error: float = 0.0,
        variables: Sequence[Variable] | None = None,
        parameters: Sequence[str] | None = None,
        marginals: Mapping[str, Marginal] | None = None,
        method: str = "weighted draws",
    ) -> None:
        _validate_draws(draws, weights, error)
        self.draws = {name: np.ravel(values) for name, values in draws.items()}
        raw_weights = np.ones(len(next(iter(self.draws.values())))) if weights is None else np.ravel(weights)
        if any(len(values) != len(raw_weights) or not np.isfinite(values).all() for values in self.draws.values()):
            raise InputError("every quantity needs one finite draw for each weight")
        if not (np.isfinite(raw_weights).all() and raw_weights.min() >= 0 and raw_weights.sum() > 0):
            raise InputError("the weights must be finite and not negative, and some must be positive")
        self.weights = raw_weights / raw_weights.sum()
        self.error = float(np.linalg.norm(self.weights)) if error is None else error
        self.method, self._joint_error = method, joint_error
        self._parameters = tuple(parameters or self.draws)
        known_marginals = marginals or {}
        self._marginals = {
            name: known_marginals.get(name) or self._tabulate_marginal(values) for name, values in self.draws.items()
        }
        if variables is not None:
            self.variables = tuple(variables)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self._parameters

    @property
    def marginals(self) -> Mapping[str, Marginal]:
        return self._marginals

    def to_scores(self, draws: DrawArrays) -> Array:
        return self._score_whitened(np.tensordot(self._whitener, self._compute_marginal_scores(draws), axes=1))

    def from_scores(self, scores: Array) -> dict[str, Array]:
        """Invert `to_scores`. Independent scores give this posterior only approximately; `draw` gives it exactly."""
        whitened = np.stack([table.from_score(z) for table, z in zip(self._whitened_marginals, scores)])
        marginal = np.tensordot(np.linalg.inv(self._whitener), whitened, axes=1)
        return {name: self.marginal(name).from_score(z) for name, z in zip(self.parameters, marginal)}

    def draw(self, size: int | tuple[int, ...], seed: int | np.random.Generator | None = None) -> DrawArrays:
        """Resample the draws by their weights."""
        indices = np.random.default_rng(seed).choice(len(self.weights), size, p=self.weights)
        return {name: values[indices].astype(float) for name, values in self.draws.items()}

    @cached_property
    def dependent_scores(self) -> WeightedScores:
        return WeightedScores(self._score_whitened(self._held_out.scores), self._held_out.weights, self._joint_error)

    def _tabulate_marginal(self, values: Array) -> Marginal:
        tabulate = tabulate_counts if values.dtype.kind in "iub" else tabulate_draws
        return tabulate(values, self.weights)

    def _compute_marginal_scores(self, draws: DrawArrays) -> Array:
        scores = np.stack([compute_scores(self.marginal(name), draws[name], name) for name in self.parameters])
        return np.clip(scores, -40, 40, out=scores)  # whitening would turn an infinite score into NaNs

    def _score_whitened(self, whitened: Array) -> Array:
        return np.stack([table.to_score(row) for table, row in zip(self._whitened_marginals, whitened)])

    def _score_slice(self, draw_slice: slice) -> WeightedScores:
        rng = np.random.default_rng(draw_slice.start)
        draws = {name: self.marginal(name).dither_draws(self.draws[name][draw_slice], rng) for name in self.parameters}
        weights = self.weights[draw_slice]
        return WeightedScores(self._compute_marginal_scores(draws), weights / weights.sum())

    @cached_property
    def _whitener(self) -> Array:
        """One half of the fitting draws gives the axes and the other the variances along them, and then vice versa.

        In-sample eigenvalues spread out as the parameters approach the draws in number, and are 0 beyond that.
        Whitening by them would make independent parameters strongly dependent.
        """
        half_count = len(self.weights) // FITTING_DIVISOR // 2
        halves = [self._score_slice(slice(start, start + half_count)) for start in (0, half_count)]
        whitener = np.zeros((len(self.parameters),) * 2)
        for training, validation in (halves, halves[::-1]):
            axes = np.linalg.eigh((training.scores * training.weights) @ training.scores.T)[1]
            variances = (axes.T @ validation.scores) ** 2 @ validation.weights
            whitener += (axes / np.sqrt(np.maximum(variances, MIN_EIGENVALUE))) @ axes.T
        return whitener / 2

    @cached_property
    def _held_out(self) -> WeightedScores:
        subset = self._score_slice(slice(len(self.weights) // FITTING_DIVISOR, None))
        return WeightedScores(self._whitener @ subset.scores, subset.weights)

    @cached_property
    def _whitened_marginals(self) -> list[Tabulated]:
        return [tabulate_draws(row, self._held_out.weights) for row in self._held_out.scores]
