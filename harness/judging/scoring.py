"""Convert draws to labelled normal scores, on which all statistical tests are computed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import ceil, hypot, sqrt
from zlib import crc32

import numpy as np

from ...analytic.distributions.censoring import compute_scores, find_censored
from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior
from ..draws.record import Arrays
from .probes import ALL_SCORES
from .rounding import Rounding, resample_within_cells

# Normal tail probabilities underflow at about 37, and scores beyond are infinite.
SCORE_LIMIT = 40.0
# Draws are scored in chunks of about this many values, which fit in the processor's cache.
CHUNK_VALUES = 65_536
# Shorter chunks would spend their time in Python, calling each marginal.
MIN_CHUNK_DRAWS = 1024
# Exact draws measure what rounding does to a score: as many as one fit has, so that they include its rare large
# effects, or fewer where there are many quantities.
TRIAL_DRAWS, TRIAL_VALUES = 4000, 300_000
# In the neck of a funnel, any rounding can make a conditional score extreme. It is therefore clipped to this size,
# which correct draws exceed less than once in a million.
ROUNDED_SCORE_LIMIT = 5.0
# Rounding noise of variance v moves no probe's mean by more than about v. Twice that leaves room for its estimate.
ROUNDING_MARGIN = 2
# A table of quantiles from n draws scores those draws narrower than fresh ones, by about 4.4 / n in the scale probe.
# A reference has two such tables in series, and k scores add the bias up to sqrt(k) times that. This is twice the sum.
IN_SAMPLE_BIAS = 16
# Such a table understates the scores beyond its ends, which lowers each score's scale probe by about this over n.
TABLE_END_BIAS = 28


@dataclass(frozen=True, eq=False)
class ScoreChunk:
    """Scores as (score, chain, draw). `half` is -1 in the first half of the chains and +1 in the second."""

    joint: Array
    marginal: Array
    predicted: Array
    half: Array


@dataclass(frozen=True, eq=False)
class Scoring:
    """How one fit's draws are scored.

    Parameters
    ----------
    draws
        (chain, draw) arrays by quantity, with one form of each parameter.
    inconsistent_forms
        Other forms that were supplied and do not agree with it. They are scored by their own marginals.
    roundings
        By quantity, for those that are rounded.
    """

    posterior: Posterior
    draws: Arrays
    inconsistent_forms: Arrays
    roundings: Mapping[str, Rounding]

    @cached_property
    def predictions(self) -> tuple[str, ...]:
        return tuple(name for name in self.draws if self.posterior.get_variable(name).role == "prediction")

    @cached_property
    def marginals(self) -> tuple[str, ...]:
        """The other quantities that are scored by their marginals, because no joint score is their marginal score."""
        get_parameter = self.posterior.get_parameter_name
        covered = {*map(get_parameter, self.posterior.marginal_scores), *self.predictions}
        return (*(name for name in map(get_parameter, self.draws) if name not in covered), *self.inconsistent_forms)

    def generate_chunks(self, block: int) -> Iterator[ScoreChunk]:
        """Yield the scores of consecutive chunks of all chains, each a multiple of `block` draws long."""
        first_values = next(iter(self.draws.values()))
        chains, length = first_values.shape
        step = block * ceil(max(CHUNK_VALUES / len(self.draws), MIN_CHUNK_DRAWS) / chains / block)
        # The same draws get the same noise, and different fits independent noise.
        rng = np.random.default_rng([crc32(values.tobytes()) for values in self.draws.values()])
        for start in range(0, length, step):
            window = slice(start, start + step)
            draws = {name: values[:, window] for name, values in self.draws.items()}
            inconsistent = {name: values[:, window] for name, values in self.inconsistent_forms.items()}
            half = np.where(np.arange(length)[window] < length // 2, -1, 1).astype(np.float32)
            yield self._compute_chunk(self.make_scorable(draws, rng), self.make_scorable(inconsistent, rng), half)

    @cached_property
    def rounding_noise(self) -> dict[str, Array]:
        """By field of `ScoreChunk`, each score's mean squared error from rounding, measured on exact draws."""
        names = {"joint": self.posterior.score_names, "marginal": self.marginals, "predicted": self.predictions}
        if not self.roundings:
            return {field: np.zeros(len(group)) for field, group in names.items()}
        rng = np.random.default_rng(0)
        exact = self._sample_exact(rng)
        perturbed = {
            name: resample_within_cells(
                rounding.round_values(exact[name]), rounding, self.posterior.marginal(name), rng
            )
            for name, rounding in self.roundings.items()
            if name in exact
        }
        before, after = (self._compute_chunk(*self._split_forms(draws), 0) for draws in (exact, exact | perturbed))
        return {field: ((getattr(after, field) - getattr(before, field)) ** 2).mean(axis=(1, 2)) for field in names}

    @property
    def reference_error(self) -> float:
        """The standard error of the reference's marginals or of its own draws, whichever is larger."""
        sample = self.posterior.dependent_scores
        return max(self.posterior.score_error, sample.error) if sample else self.posterior.score_error

    @property
    def joint_errors(self) -> dict[str, float]:
        """By joint score and for `ALL_SCORES`, the standard error that the reference and rounding add to a probe.

        Undone one quantity at a time, rounding leaves each marginal score exact, but perturbs the conditional ones.
        An error that all k scores share grows by sqrt(k) in a pooled probe. Centring on the reference's own draws
        cancels that of the marginals, up to `IN_SAMPLE_BIAS`.
        """
        posterior, sample, reference_error = self.posterior, self.posterior.dependent_scores, self.reference_error
        noise = ROUNDING_MARGIN * self.rounding_noise["joint"]
        shared_error = (IN_SAMPLE_BIAS * sample.error**2 if sample else reference_error) + float(noise.mean())
        pooled_error = hypot(reference_error, sqrt(len(noise)) * shared_error) if len(noise) > 1 else reference_error
        single_error = hypot(reference_error, TABLE_END_BIAS * sample.error**2) if sample else reference_error
        errors = {name: hypot(single_error, variance) for name, variance in zip(posterior.score_names, noise.tolist())}
        return errors | {ALL_SCORES: pooled_error}

    @property
    def direction_error(self) -> float:
        """As `joint_errors`, for a unit vector of the joint scores, which may accumulate all their rounding noise."""
        noise = ROUNDING_MARGIN * self.rounding_noise["joint"]
        return hypot(self.reference_error, sqrt(len(noise)) * float(noise.mean()))

    def _split_forms(self, draws: Arrays) -> tuple[Arrays, Arrays]:
        return {name: draws[name] for name in self.draws}, {name: draws[name] for name in self.inconsistent_forms}

    def _sample_exact(self, rng: np.random.Generator) -> Arrays:
        posterior, shape = self.posterior, (1, min(TRIAL_DRAWS, ceil(TRIAL_VALUES / len(self.draws))))
        joint_draws, exact = posterior.draw(shape, rng), {}
        for name in (*self.draws, *self.inconsistent_forms):
            marginal = posterior.marginal(name)
            is_joint = name in joint_draws or name in posterior.forms or name in posterior.parameters
            values = (
                posterior.get_values(name, joint_draws) if is_joint else marginal.from_score(rng.standard_normal(shape))
            )
            exact[name] = marginal.dither_draws(values, rng)
        return exact

    def make_scorable(self, draws: Arrays, rng: np.random.Generator) -> Arrays:
        """Add uniform noise to counts, and redraw rounded values within their cells."""
        scorable = {}
        for name, values in draws.items():
            marginal = self.posterior.marginal(name)
            if name in self.roundings:
                values = resample_within_cells(values, self.roundings[name], marginal, rng)
            lower, upper = marginal.bounds
            if not marginal.discrete and (lower > -np.inf or upper < np.inf):
                # Conditional scores must stay finite for a value that has underflowed onto its bound.
                values = np.clip(values, np.nextafter(lower, upper), np.nextafter(upper, lower))
            scorable[name] = marginal.dither_draws(values, rng)
        return scorable

    def _compute_chunk(self, draws: Arrays, inconsistent: Arrays, half: Array | int) -> ScoreChunk:
        posterior, shape = self.posterior, next(iter(draws.values())).shape
        draws = draws | {name: posterior.get_values(name, draws) for name in posterior.parameters}

        supplied = draws | inconsistent

        def score_marginals(names: tuple[str, ...]) -> Array:
            scores = np.empty((len(names), *shape), np.float32)
            for row, name in zip(scores, names):
                row[:] = compute_scores(posterior.marginal(name), supplied[name], name)
            return clip_scores(scores)

        with np.errstate(all="ignore"):
            joint = clip_scores(posterior.to_scores(draws)).astype(np.float32)
            for name, index in posterior.marginal_scores.items():
                marginal = posterior.marginal(name)
                values = posterior.get_values(name, draws)
                if marginal.support != "real" and find_censored(marginal, values).any():
                    joint[index] = clip_scores(compute_scores(marginal, values, name))
            if self.roundings:
                conditional = np.setdiff1d(np.arange(len(joint)), list(posterior.marginal_scores.values()))
                joint[conditional] = joint[conditional].clip(-ROUNDED_SCORE_LIMIT, ROUNDED_SCORE_LIMIT)
            return ScoreChunk(
                joint, score_marginals(self.marginals), score_marginals(self.predictions), np.asarray(half)
            )


def clip_scores(scores: Array, limit: float = SCORE_LIMIT) -> Array:
    """Clip `scores` to +-`limit`. NaN, as from a difference of infinities, becomes `limit`."""
    return np.fmax(np.fmin(scores, limit), -limit)
