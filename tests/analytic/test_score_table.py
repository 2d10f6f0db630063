"""The interpolation table of normal scores, and the root finder that inverts it."""

import numpy as np
import pytest

from exactcheck.analytic.distributions.roots import solve_increasing
from exactcheck.analytic.distributions.score_table import Tangent, build_score_table


@pytest.mark.parametrize("scale", [1e-120, 1, 1e120])
def test_build_score_table_is_accurate_at_any_scale(scale):
    def compute_exact(x):
        return Tangent(np.arcsinh(x / scale), 1 / np.hypot(x, scale))

    table = build_score_table(compute_exact, scale * np.sinh([-10.0, -1, 2, 10]))
    scores = np.linspace(-4, 4, 101)
    np.testing.assert_allclose(table.to_score(scale * np.sinh(scores)), scores, rtol=0, atol=1e-7)
    np.testing.assert_allclose(table.to_score(table.from_score(scores)), scores, rtol=0, atol=1e-11)


def test_solve_increasing_returns_the_nearer_end_for_a_target_out_of_range():
    powers = np.array([1.0, 2.0, 3.0, 2.0])
    roots = solve_increasing(np.power, [0.5, 2.0, 27.0, 99.0], 1.0, 4.0, powers)
    assert roots == pytest.approx([1, 2**0.5, 3, 4], rel=1e-11)
