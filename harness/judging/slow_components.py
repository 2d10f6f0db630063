"""Whether a weak, slow component of a correct sampler could explain a rejection.

Such a component offsets each chain by an amount that the chain's own autocorrelation hardly shows. Under each
hypothesis on its variance and time constant, a rejection has a larger p-value. But the hypothesis also predicts
evidence that is independent of the rejected average: chains that disagree, that wander, and that each lack some
variance. Where that evidence is absent, the p-value is multiplied by the probability of its absence. The largest
result over all hypotheses is a valid p-value for them all.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import exp, inf, sqrt

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from .checks import Check
from .fit_statistics import GroupName
from .probes import Kind, Probe
from .spectra import LINEAR_KINDS, Spectra, compute_ar1_variances

# The component's fraction of a score's variance. A larger one shows in the autocorrelation time or the spread.
VARIANCE_FRACTIONS = np.geomspace(1e-4, 0.1, 19)
# Its time constant in draws, 1 / (1 - autocorrelation). The last is a constant offset for each chain.
TIME_CONSTANTS = np.array([1e2, 3e2, 1e3, 3e3, 1e4, 1e5, 1e7])
# Fewer chains than this can hardly show a constant offset, so allowing for one would excuse a shift of 0.27 sd in four
# chains. They are allowed time constants up to this one, an autocorrelation of 0.999.
MIN_CHAINS_FOR_OFFSETS, MAX_TIME_CONSTANT_WITHOUT_OFFSETS = 16, 1e3
# Evidence counts as absent below each of these quantiles of a fit with no slow component, with this fraction of alpha.
# The remainder goes to a test that needs no evidence, so that a large enough fault always fails.
EVIDENCE_QUANTILES, EVIDENCE_ALPHA_FRACTIONS = np.array([0.6, 0.9, 0.97, 0.998]), np.array([0.2, 0.3, 0.35, 0.1])
# Fewer chains than this often miss that another score is slow.
MIN_CHAINS_TO_DETECT_SLOW_SCORE = 4
# The tests that are most sensitive to a slow component divide alpha. The others seldom reach their nominal level.
ALPHA_FRACTIONS, OTHER_ALPHA_FRACTION = {Kind.LOCATION: 0.7, Kind.CHAIN_LOCATION: 0.07, Kind.CHAINS_DISAGREE: 0.07}, 0.2
# The quantiles and probabilities of the evidence are integrated over this many simulated fits, to a few percent.
SIMULATION_COUNT = 4000
# That is done for this many rejections of each kind, strongest first.
MAX_EVALUATIONS_PER_KIND = 3
# A real shift of a skewed quantity narrows its scores a little, so a lack of variance counts up to this many errors.
MAX_DEFICIT = 1.0
# Another score counts as slow if its first three frequencies exceed chance at this level, or less among many scores.
OTHER_SCORE_LEVEL, OTHER_SCORE_FREQUENCIES = 0.01, 3
# A fraction v of a score's variance is a fraction a v + b v^2 of a probe's, where a and b are its squared first and
# second Hermite coefficients. Products and squares of scores have (0, 1). A gap is taken as a tail of 0.3%.
HERMITE_WEIGHTS = {
    **dict.fromkeys((*LINEAR_KINDS, Kind.CHAIN_LOCATION, Kind.DRIFT), (1.0, 0.0)),
    **dict.fromkeys((Kind.LOW_TAIL, Kind.HIGH_TAIL), (0.072, 0.2)),
    Kind.GAP: (0.028, 0.11),
    Kind.SKEW: (0.034, 0.0),
    Kind.KURTOSIS: (0.0, 0.1),
}
ONE_CHAIN_KINDS = (Kind.CHAIN_LOCATION, Kind.CHAIN_SCALE)


def is_beyond_slow_components(
    rejections: Sequence[Check], checks: Sequence[Check], spectra: Mapping[GroupName, Spectra], alpha: float
) -> bool:
    """Return whether any of `rejections`, a subset of `checks`, is significant at `alpha` despite a slow component."""
    if not spectra or any(check.z == inf for check in rejections):
        return bool(rejections)
    evaluation_counts: Counter[tuple[Kind, bool]] = Counter()
    for check in rejections:
        evaluation_counts[check.kind, check.marginal] += 1
        if evaluation_counts[check.kind, check.marginal] > MAX_EVALUATIONS_PER_KIND:
            continue
        scales = (other for other in checks if other[:2] == (Kind.SCALE, check.subject))
        scale = next((other for other in scales if other.marginal == check.marginal), None)
        test = _SlowTest(check, scale, *_find_row(check, spectra))
        if test.is_rejected(alpha * ALPHA_FRACTIONS.get(check.kind, OTHER_ALPHA_FRACTION)):
            return True
    return False


def _find_row(check: Check, spectra: Mapping[GroupName, Spectra]) -> tuple[Spectra, int]:
    """Return the series that would show the component: the check's own, its score's, or the scores' sum or first."""
    groups = [group for name, group in spectra.items() if name != "joint" and check.marginal] + [spectra["joint"]]
    for probe in (Probe(*check[:3]), Probe(Kind.LOCATION, check.subject)):
        for group in groups:
            if probe in group.probes:
                return group, group.probes.index(probe)
    last_row = len(spectra["joint"].probes) - 1
    return spectra["joint"], last_row if spectra["joint"].probes[last_row].kind is Kind.POOLED_LOCATION else 0


@dataclass(frozen=True, eq=False)
class _SlowTest:
    """One rejected `check` against every hypothesis. `scale` is the test of its score's spread, if there is one."""

    check: Check
    scale: Check | None
    spectra: Spectra
    row: int

    def is_rejected(self, alpha: float) -> bool:
        p_values = self._compute_p_values() * self._count_eligible_scores()
        undecided = p_values >= alpha * (1 - EVIDENCE_ALPHA_FRACTIONS.sum())
        if not undecided.any():
            return True
        return bool((p_values[undecided] * self._weigh_evidence(undecided) < alpha).all())

    @property
    def _series_count(self) -> int:
        return self.spectra.coefficients.shape[1]

    @cached_property
    def _hypotheses(self) -> tuple[Array, Array]:
        """For each hypothesis, its variance fraction, and the variance of each coefficient per unit of that."""
        spectra, has_offsets = self.spectra, self._series_count >= MIN_CHAINS_FOR_OFFSETS
        time_constants = TIME_CONSTANTS[has_offsets | (TIME_CONSTANTS <= MAX_TIME_CONSTANT_WITHOUT_OFFSETS)]
        shapes = compute_ar1_variances(spectra.length / time_constants, spectra.coefficients.shape[2])
        fractions = np.tile(VARIANCE_FRACTIONS, len(time_constants))
        return fractions, np.repeat(shapes, len(VARIANCE_FRACTIONS), axis=0) / spectra.walker_count

    @cached_property
    def _fast_variances(self) -> Array:
        """By probe and frequency, a coefficient's variance with no slow component, as for an AR(1) series."""
        spectra = self.spectra
        relaxation_counts = 2 / (spectra.fast_variances * spectra.walker_count)
        shapes = compute_ar1_variances(relaxation_counts, spectra.coefficients.shape[2])
        return spectra.fast_variances[:, None] * shapes / shapes[:, :1]

    def _compute_p_values(self) -> Array:
        """Return the check's p-value under each hypothesis."""
        check, (fractions, shapes), series_count = self.check, self._hypotheses, self._series_count
        if check.kind is Kind.CHAINS_DISAGREE:
            variances = self.spectra.fast_variances[self.row] + fractions * shapes[:, 0]
            return special.chdtrc(series_count - 1, series_count * check.estimate**2 / variances)
        shape, averaged_count = shapes[:, 0], 1 if check.kind in ONE_CHAIN_KINDS else series_count
        linear, quadratic = HERMITE_WEIGHTS.get(check.kind, (0.0, 1.0))
        if check.kind is Kind.DRIFT:  # a step function has the odd cosines, with squared weights 8 / (pi k)^2
            shape = shapes[:, 1::2] @ (8 / (np.pi * np.arange(1, shapes.shape[1], 2)) ** 2)
            if self.spectra.probes[self.row] != Probe(Kind.LOCATION, check.subject):
                linear, quadratic = 0.0, 1.0
        unit = shape / averaged_count / check.z_unit**2
        quadratic_variance = quadratic * fractions**2 * unit
        variance = 1 + linear * fractions * unit + quadratic_variance
        z = check.z / np.sqrt(variance)
        if quadratic and not (check.kind in (Kind.SCALE, Kind.POOLED_SCALE) and check.estimate < 0):
            # Squared offsets are chi-square, with a long upper tail: the Wilson-Hilferty transform allows for it.
            skewness = np.sqrt(8 * shape / averaged_count) * (quadratic_variance / variance) ** 1.5 + 1e-6
            z = 6 / skewness * (np.cbrt(1 + skewness * z / 2) - 1) + skewness / 6
        return 2 * special.ndtr(-z) * series_count / averaged_count

    def _count_eligible_scores(self) -> int:
        """Count the scores that could have caused such a rejection: this one, and twice those that are detectably slow.

        Few chains often miss a slow score, so one more is assumed there.
        """
        powers, dofs = self._compute_powers(self.spectra.coefficients, self._fast_variances)
        dof = dofs[:OTHER_SCORE_FREQUENCIES].sum()
        if not dof:
            return len(powers)
        level = OTHER_SCORE_LEVEL * min(1, 10 / len(powers))
        is_slow = powers[:, :OTHER_SCORE_FREQUENCIES].sum(axis=1) > special.chdtri(dof, level)
        unseen_count = int(self._series_count < MIN_CHAINS_TO_DETECT_SLOW_SCORE)
        return min(1 + unseen_count + 2 * int(np.delete(is_slow, self.row).sum()), len(powers))

    def _compute_powers(self, coefficients: Array, fast_variances: Array) -> tuple[Array, Array]:
        """Return by frequency a chi-square statistic of the (..., series, frequency) `coefficients`, and its dof."""
        squares = (coefficients.astype(float) ** 2).sum(axis=-2)
        squares[..., 0] = coefficients[..., 0].var(axis=-1, dtype=float) * self._series_count
        dofs = np.full(coefficients.shape[-1], self._series_count)
        dofs[0] -= 1
        return squares / fast_variances, dofs

    def _weigh_evidence(self, selected: Array) -> Array:
        """Return the factor on each `selected` hypothesis's p-value, from its likelihood ratio against no component."""
        kind, (fractions, shapes) = self.check.kind, self._hypotheses
        coefficients, fast_variances = self.spectra.coefficients[self.row], self._fast_variances[self.row]
        powers, dofs = self._compute_powers(coefficients, fast_variances)
        slow_variances = (fractions[:, None] * shapes)[selected]
        ratios = slow_variances / fast_variances
        # What the check itself has tested is no evidence.
        if kind is Kind.CHAIN_LOCATION:
            powers[0] = np.sort(coefficients[:, 0] ** 2)[:-1].sum() / fast_variances[0]
        elif kind is Kind.CHAINS_DISAGREE:
            ratios[:, 0] = 0
        elif kind is Kind.DRIFT:
            ratios[:, 1::2] = 0
        deficit, expected_deficits = 0.0, np.zeros(len(ratios))
        if self.scale and kind in (Kind.LOCATION, Kind.CHAIN_LOCATION, Kind.CHAINS_DISAGREE):
            within_variance = exp(2 * self.scale.estimate) - float(coefficients[:, 0].var())
            sampling_variance = self.spectra.square_variances[self.row] / self._series_count
            error = sqrt(2 * (sampling_variance + self.spectra.reference_errors[self.row] ** 2))
            deficit, expected_deficits = (1 - fast_variances[0] - within_variance) / error, slow_variances[:, 0] / error

        slopes = np.column_stack([ratios / (1 + ratios) / 2, expected_deficits])
        intercepts = -np.log1p(ratios) @ dofs / 2 - expected_deficits**2 / 2
        evidence = _simulate_evidence(tuple(dofs.tolist()))
        log_ratios = slopes @ evidence + intercepts[:, None]
        observed = slopes @ np.append(powers, min(deficit, MAX_DEFICIT)) + intercepts
        simulated = log_ratios - np.outer(expected_deficits, np.maximum(evidence[-1] - MAX_DEFICIT, 0))
        order = np.argsort(simulated, axis=1)
        simulated, log_ratios = (np.take_along_axis(values, order, axis=1) for values in (simulated, log_ratios))
        ranks = (EVIDENCE_QUANTILES * SIMULATION_COUNT).astype(int)
        # Weighted by the likelihood ratio, fits with no slow component give probabilities under the hypothesis.
        probabilities = np.cumsum(np.exp(log_ratios), axis=1)[:, ranks] / SIMULATION_COUNT
        factors = np.where(observed[:, None] <= simulated[:, ranks], probabilities / EVIDENCE_ALPHA_FRACTIONS, inf)
        return factors.min(axis=1)


@lru_cache(maxsize=8)
def _simulate_evidence(dofs: tuple[int, ...]) -> Array:
    """Simulate each frequency's chi-square and the standardised deficit, as (statistic, fit), under the null."""
    rng = np.random.default_rng(0)
    chi_squares = rng.gamma(np.array(dofs)[:, None] / 2, 2, (len(dofs), SIMULATION_COUNT))
    return np.vstack([chi_squares, rng.standard_normal(SIMULATION_COUNT)])
