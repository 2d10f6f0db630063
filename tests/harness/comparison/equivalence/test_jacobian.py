"""Sparse finite differences, against the derivatives and determinants of maps that are known in closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from exactcheck.harness.comparison.equivalence.jacobian import SingularMapping, SquareJacobian, find_sparsity


def create_jacobian(function, dimension, block_count=1):
    pattern = find_sparsity(function, np.full(dimension, 0.1), np.array_split(np.arange(dimension), block_count))
    return SquareJacobian(function, pattern, np.zeros(dimension, bool))


@given(st.integers(1, 12), st.floats(0, 0.6), st.integers(0, 2**32), st.integers(1, 3))
def test_log_determinant_matches_sparse_matrix(dimension, density, seed, block_count):
    rng = np.random.default_rng(seed)
    matrix = rng.uniform(0.1, 0.5, (dimension, dimension)) * (rng.random((dimension, dimension)) < density)
    matrix = rng.permutation(matrix + dimension * np.eye(dimension))
    points = rng.normal(size=(3, dimension))
    jacobian = create_jacobian(lambda x: np.exp(x) @ matrix.T, dimension, min(block_count, dimension))
    actual, errors = jacobian.compute_log_determinants(points)
    assert (np.abs(actual - np.linalg.slogdet(matrix)[1] - points.sum(axis=1)) <= errors).all()
    assert errors.max() < 1e-7


def test_hierarchy_needs_three_colours_at_any_size():
    def centre_effects(x):
        return np.hstack([x[:, :2], x[:, :1] + np.exp(x[:, 1:2]) * x[:, 2:]])

    pattern = find_sparsity(centre_effects, np.full(5002, 0.1), np.split(np.arange(5002), [1, 2]))
    jacobian, points = SquareJacobian(centre_effects, pattern, np.zeros(5002, bool)), np.full((1, 5002), 0.7)
    assert jacobian.colour_count == 3
    assert jacobian.compute_log_determinants(points)[0] == pytest.approx([5000 * 0.7], abs=1e-6)
    assert jacobian.solve(points, np.eye(1, 5002, 4))[0, 4] == pytest.approx(np.exp(-0.7))


def test_error_bound_grows_where_values_are_rounded_onto_a_bound():
    with np.errstate(all="ignore"):
        errors = create_jacobian(special.expit, 1).compute_log_determinants(np.array([[0.0], [28.0], [50.0]]))[1]
    assert errors[0] < 1e-9 < 0.1 < errors[1] < errors[2] == np.inf


def test_unused_coordinate_is_singular():
    with pytest.raises(SingularMapping):
        create_jacobian(lambda x: x[:, [0, 0]], 2)
