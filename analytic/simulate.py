"""Data sets drawn from a model, without any sampler."""

import numpy as np

from .distributions.scores import Array
from .posterior import Posterior
from .stats import Design


def simulate_normal_data(prior: Posterior, n: int, rng: np.random.Generator) -> tuple[dict[str, float], Array]:
    """Draw parameters from a proper `prior`, and `n` observations given them."""
    parameters = prior.from_scores(rng.standard_normal(len(prior.parameters)))
    repeated = {name: np.full(n, value) for name, value in parameters.items()}
    return {name: float(value) for name, value in parameters.items()}, prior.predict(repeated, rng)["y_new"]


def simulate_design(
    coefficient_count: int, condition_number: float, row_count: int, rng: np.random.Generator
) -> Design:
    """Draw a regression whose X has `condition_number`, with its singular vectors in random directions."""
    left, _ = np.linalg.qr(rng.standard_normal((row_count, coefficient_count)))
    right, _ = np.linalg.qr(rng.standard_normal((coefficient_count, coefficient_count)))
    X = np.sqrt(row_count) * left * np.geomspace(1, 1 / condition_number, coefficient_count) @ right
    y = rng.normal(X @ rng.standard_normal(coefficient_count), 1.5)
    return Design(X, y, tuple(f"x{k + 1}" for k in range(coefficient_count)))
