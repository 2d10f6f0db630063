"""The arrow factorisation, against dense algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exactcheck.harness.derivation.arrow import find_arrow_structure


@given(st.integers(1, 60), st.integers(0, 3), st.integers(0, 4), st.integers(0, 2**32 - 1))
def test_arrow_factor_matches_dense_algebra(band_size, bandwidth, border_size, seed):
    rng, size = np.random.default_rng(seed), band_size + border_size
    position = np.r_[rng.permutation(band_size), np.zeros(border_size)]
    pattern = np.abs(np.subtract.outer(position, position)) <= bandwidth
    pattern[band_size:], pattern[:, band_size:] = True, True
    values = rng.uniform(-1, 1, (size, size))
    matrix = (values + values.T) * pattern + 2 * size * np.eye(size)
    arrow, order = find_arrow_structure(pattern, [rows for rows in np.split(np.arange(size), [band_size]) if len(rows)])
    matrix = matrix[order][:, order]
    factor = arrow.factorize(arrow.extract_entries((arrow.probes @ matrix)[None])[0])
    root = factor.correlate(np.eye(size))
    assert factor.solve(np.eye(size)) == pytest.approx(np.linalg.inv(matrix), abs=1e-12)
    assert root @ root.T == pytest.approx(np.linalg.inv(matrix), abs=1e-12)
    assert 2 * np.log(factor.pivots).sum() == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert arrow.factorize(arrow.extract_entries((arrow.probes @ -matrix)[None])[0]) is None
