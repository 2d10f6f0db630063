"""The unnormalised posterior of a logistic regression, its mode, and whether it is proper."""

from dataclasses import dataclass
from functools import cached_property
from math import log, pi

import numpy as np
from scipy import special

from ..distributions.scores import Array
from ..integration.laplace import Laplace
from ..posterior import ImproperPosterior
from .collinearity import validate_full_rank

# Newton's method gains about one unit of a separated logit in each step, and needs ten steps otherwise.
MAX_NEWTON_STEPS = 100
# Newton's method has converged when a step changes no logit, and no prior score, by this much.
STEP_TOLERANCE = 1e-6
# A fitted logit within this magnitude is far from where rounding could produce a spurious maximum of the likelihood.
MODERATE_LOGIT = 15.0
# Logits are computed for this many pairs of a point and a row at a time, which stay in the processor's cache.
BLOCK_SIZE = 2**16


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Rows of predictors, with `y` successes in `trials` trials at each."""

    X: Array
    y: Array
    trials: Array
    names: tuple[str, ...]


class Kernel:
    """Prior times likelihood. Rows with the same predictors are pooled."""

    def __init__(self, data: Outcomes, beta0: Array | None = None, V0: Array | None = None) -> None:
        self.names = data.names
        has_trials = data.trials > 0
        self.X, row = np.unique(data.X[has_trials], axis=0, return_inverse=True)
        self.y, self.trials = (np.bincount(row.ravel(), counts[has_trials]) for counts in (data.y, data.trials))
        size = len(data.names)
        self.flat = V0 is None
        self.beta0 = np.zeros(size) if beta0 is None else beta0
        # root' root is the prior's precision.
        self.root = np.zeros((0, size)) if V0 is None else np.linalg.inv(np.linalg.cholesky(V0))
        log_binomial_coefficients = -np.log(data.trials + 1) - special.betaln(data.y + 1, data.trials - data.y + 1)
        self.constant = float(
            log_binomial_coefficients.sum() + np.log(np.diag(self.root)).sum() - len(self.root) * log(2 * pi) / 2
        )

    def log_density(self, points: Array) -> Array:
        """Compute the unnormalised log density at `points`, as (point, coefficient)."""
        block_length = max(BLOCK_SIZE // max(len(self.X), 1), 1)
        blocks = [points[start : start + block_length] for start in range(0, len(points), block_length)]
        log_likelihood = np.concatenate([self._compute_log_likelihood(block) for block in blocks])
        log_prior_kernel = -(((points - self.beta0) @ self.root.T) ** 2).sum(axis=1) / 2
        return log_likelihood + log_prior_kernel + self.constant

    def find_mode(self) -> Laplace:
        """Find the mode and the curvature there. Under the flat prior, separated or collinear data are rejected.

        Newton's method, with a backtracking line search. The QR factor of the weighted rows replaces the
        Hessian, whose condition number is its square.
        """
        if self.flat:
            self._validate_full_rank()
        beta, converged = np.zeros(len(self.names)), False
        for _ in range(MAX_NEWTON_STEPS):
            logits = self.X @ beta
            if self.flat and np.abs(logits).max() > MODERATE_LOGIT:
                self._validate_overlap()
            success, failure = special.expit(logits), special.expit(-logits)
            weighted = np.sqrt(self.trials * success * failure)[:, None] * self.X
            scale = np.linalg.inv(np.linalg.qr(np.vstack([weighted, self.root]), mode="r"))
            residuals = self.y * failure - (self.trials - self.y) * success
            step = scale @ (scale.T @ (residuals @ self.X - self.root.T @ (self.root @ (beta - self.beta0))))
            converged = np.abs(np.append(self.X @ step, self.root @ step)).max() < STEP_TOLERANCE
            if converged:
                break
            trial_points = beta + 0.5 ** np.arange(12)[:, None] * step
            beta = trial_points[self.log_density(trial_points).argmax()]
        if self.flat and not converged:
            self._validate_overlap()
        return Laplace(beta, scale, float(self.log_density(beta[None])[0]))

    def _compute_log_likelihood(self, points: Array) -> Array:
        # log expit(x) = min(x, 0) - log(1 + e^-|x|), and min(x, 0) = (x - |x|) / 2.
        abs_logits = np.abs(points @ self.X.T)
        linear = points @ ((self.y - self.trials / 2) @ self.X)
        return linear - (abs_logits / 2 + np.log1p(np.exp(-abs_logits))) @ self.trials

    def _validate_full_rank(self) -> None:
        if len(self.X) < len(self.names):
            raise ImproperPosterior(
                f"too few rows: the flat prior needs as many distinct rows ({len(self.X)}) "
                f"as coefficients ({len(self.names)})"
            )
        validate_full_rank(np.linalg.qr(self.X, mode="r"), self.names)

    def _validate_overlap(self) -> None:
        if self._separation is None:
            return
        if not self.y.any() or (self.y == self.trials).all():
            cause = f"every outcome is a {'success' if self.y.any() else 'failure'}"
        else:
            varying = [name for name, b, x in zip(self.names, self._separation, self.X.T) if b and np.ptp(x)]
            predictor = varying[0] if len(varying) == 1 else f"a combination of {', '.join(varying or self.names)}"
            cause = f"a threshold on {predictor} has no failure on one side and no success on the other"
        raise ImproperPosterior(
            f"the data are separated: {cause}, so the flat posterior is improper; give a prior with beta0 and V0"
        )

    @cached_property
    def _separation(self) -> Array | None:
        """A mask of the coefficients that span a direction in which the likelihood never decreases, or None.

        That is a b with x'b >= 0 at every success, x'b <= 0 at every failure, and not all zero (Albert and Anderson
        1984, "On the existence of maximum likelihood estimates in logistic regression models").
        """
        from scipy.optimize import linprog

        def is_separable(columns: Array) -> bool:
            basis = np.linalg.qr(self.X[:, columns])[0] * np.sqrt(len(self.X))
            signed = np.vstack([basis[self.y > 0], -basis[self.y < self.trials]])
            solution = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(signed)), bounds=(-1, 1))
            return bool(solution.success and -solution.fun > 1e-3)  # an orthonormal basis makes a true gain at least 1

        is_used = np.ones(len(self.names), dtype=bool)
        if not is_separable(is_used):
            return None
        for column in reversed(range(len(is_used))):  # drop every column that is not needed
            is_used[column] = False
            is_used[column] = not (is_used.any() and is_separable(is_used))
        return is_used
