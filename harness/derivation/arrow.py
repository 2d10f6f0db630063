"""Sparse precision matrices in the shape of an arrow: a narrow band, and a dense border along two sides.

The band holds effects that are coupled to few others, such as the levels of the largest factor or the states of a time
series. The border holds the rest. The Cholesky factor has the same shape (Rue and Held 2005, "Gaussian Markov random
fields", section 2.4).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph

from ...analytic.distributions.scores import Array

# A squared pivot below this fraction of its diagonal entry has lost all but three of its digits to cancellation.
MIN_RELATIVE_PIVOT = 1e-13


@dataclass(frozen=True)
class ArrowStructure:
    """`band_size` rows with `bandwidth` diagonals under the main one, and then `border_size` dense rows.

    A matrix is stored as a vector of entries: the band by diagonals, and then the border's rows.
    """

    band_size: int
    bandwidth: int
    border_size: int

    @property
    def size(self) -> int:
        return self.band_size + self.border_size

    @property
    def entry_count(self) -> int:
        return (self.bandwidth + 1) * self.band_size + self.border_size * self.size

    @property
    def cost(self) -> float:
        """The multiplications of one factorisation, plus 200 for computing each stored entry."""
        entry_count = self.band_size * (2 * self.bandwidth + 1) + self.border_size * self.size
        return self.band_size * (self.bandwidth + self.border_size) ** 2 + self.border_size**3 / 3 + 200 * entry_count

    @cached_property
    def probes(self) -> Array:
        """Vectors whose products with a matrix determine all its entries. Columns of the band that do not overlap use
        the same one (Curtis, Powell and Reid 1974, "On the estimation of sparse Jacobian matrices")."""
        band_colours = np.arange(self.band_size) % self._colour_count
        colours = np.r_[band_colours, self._colour_count + np.arange(self.border_size)]
        return (colours == np.arange(colours.max() + 1)[:, None]).astype(float)

    @cached_property
    def diagonal_indices(self) -> Array:
        """The indices of the main diagonal in the vector of entries."""
        border_start = (self.bandwidth + 1) * self.band_size + self.band_size
        return np.r_[np.arange(self.band_size), border_start + (self.size + 1) * np.arange(self.border_size)]

    def extract_entries(self, products: Array) -> Array:
        """Return the entries of each matrix from its `products` with `probes`, given as (matrix, probe, row)."""
        columns = np.arange(self.band_size)
        rows = columns + np.arange(self.bandwidth + 1)[:, None]
        band = products[:, columns % self._colour_count, np.minimum(rows, self.size - 1)] * (rows < self.band_size)
        border = products[:, self._colour_count :]
        return np.hstack([band.reshape(len(products), -1), border.reshape(len(products), -1)])

    def factorize(self, entries: Array) -> "ArrowFactor | None":
        """Return the Cholesky factor, or None if the matrix is not numerically positive definite."""
        band_entry_count = (self.bandwidth + 1) * self.band_size
        band = entries[:band_entry_count].reshape(self.bandwidth + 1, self.band_size)
        border = entries[band_entry_count:].reshape(self.border_size, self.size)
        band_root, error_code = lapack.dpbtrf(band, lower=1) if self.band_size else (band, 0)
        if error_code:
            return None
        coupling = _solve_band(band_root, border[:, : self.band_size].T)
        corner = border[:, self.band_size :] - coupling.T @ coupling
        corner_root, error_code = lapack.dpotrf(corner, lower=1) if self.border_size else (corner, 0)
        factor = ArrowFactor(band_root, coupling, corner_root)
        is_definite = not error_code and (factor.pivots**2 > MIN_RELATIVE_PIVOT * entries[self.diagonal_indices]).all()
        return factor if is_definite else None

    @property
    def _colour_count(self) -> int:
        return min(2 * self.bandwidth + 1, self.band_size) if self.band_size else 0


@dataclass(frozen=True, eq=False)
class ArrowFactor:
    """L = [[band, 0], [coupling.T, corner]], for the matrix L L'. Its methods take vectors as columns."""

    band: Array
    coupling: Array
    corner: Array

    @cached_property
    def pivots(self) -> Array:
        return np.concatenate([self.band[0], self.corner.diagonal()])

    def solve(self, vectors: Array) -> Array:
        """Return (L L')^-1 vectors."""
        return self.correlate(self.whiten(vectors))

    def whiten(self, vectors: Array) -> Array:
        """Return L^-1 vectors: for gradients, those with respect to the normals of `correlate`."""
        top = _solve_band(self.band, vectors[: len(self.coupling)])
        return np.concatenate([top, self._solve_corner(vectors[len(top) :] - self.coupling.T @ top, transposed=False)])

    def correlate(self, normals: Array) -> Array:
        """Return L'^-1 normals: for standard normals, draws whose precision is the matrix."""
        bottom = self._solve_corner(normals[len(self.coupling) :], transposed=True)
        top = _solve_band(self.band, normals[: len(self.coupling)] - self.coupling @ bottom, transposed=True)
        return np.concatenate([top, bottom])

    def _solve_corner(self, vectors: Array, transposed: bool) -> Array:
        return lapack.dtrtrs(self.corner, vectors, lower=1, trans=transposed)[0] if vectors.size else vectors


def compute_log_determinants(factors: Sequence[ArrowFactor | None]) -> Array:
    """Return the log determinant of each factor, which is half that of its matrix, or NaN for None."""
    return np.array([np.log(factor.pivots).sum() if factor else np.nan for factor in factors])


def _solve_band(root: Array, vectors: Array, transposed: bool = False) -> Array:
    if len(root) == 1 or not vectors.size:
        return vectors / root[0][:, None]
    return lapack.dtbtrs(root, vectors, uplo="L", trans="T" if transposed else "N")[0]


def find_arrow_structure(pattern: Array | sparse.csr_array, variables: Sequence[Array]) -> tuple[ArrowStructure, Array]:
    """Return the cheapest structure for a matrix with the nonzero entries `pattern`, and the order of rows for it.

    `variables` has the rows of each variable. Whole variables move to the border, those with the most neighbours first.
    The rest are ordered by the reverse Cuthill-McKee algorithm.
    """
    graph = sparse.csr_array(pattern)
    size, neighbour_counts = graph.shape[0], graph.sum(axis=1)
    ranked = sorted(variables, key=lambda rows: -neighbour_counts[rows].mean())
    orderings = [(ArrowStructure(0, 0, size), np.arange(size))]
    for count in range(len(ranked)):
        band_rows = np.concatenate(ranked[count:])
        band_rows = band_rows[csgraph.reverse_cuthill_mckee(graph[band_rows][:, band_rows], symmetric_mode=True)]
        rows, columns = graph[band_rows][:, band_rows].nonzero()
        bandwidth = int(np.abs(rows - columns).max(initial=0))
        arrow = ArrowStructure(len(band_rows), bandwidth, size - len(band_rows))
        orderings.append((arrow, np.concatenate([band_rows, *ranked[:count]])))
    return min(orderings, key=lambda ordering: ordering[0].cost)
