"""The sparse Jacobian of a map from points to values, by finite differences, with a bound on its own error.

Columns that share no row are differenced together (Curtis, Powell and Reid 1974), and the determinant is the product
over the diagonal blocks of the block triangular form. An elementwise map of any size thus costs five evaluations.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from ....analytic.distributions.scores import Array

Function = Callable[[Array], Array]

# The step of a five-point difference. Its rounding error and its fourth difference are then both about 1e-11.
RELATIVE_STEP = 2e-4
EPSILON = float(np.finfo(float).eps)
# A value depends on a coordinate if moving that changes it by more than this fraction: far above rounding error.
MIN_RELATIVE_CHANGE = 1e-13
# A normalised row is independent of others if it is this far from their span: far above the error of a difference.
MIN_INDEPENDENCE = 1e-7
# One call of the function takes or returns at most this many values, 32 MB.
MAX_BATCH_VALUES = 2**22
# Up to this order, a batch of dense systems is solved faster than the sparse systems one by one.
MAX_DENSE_ORDER = 100


class SingularMapping(Exception):
    """The values do not determine the point."""


def find_sparsity(function: Function, point: Array, blocks: Sequence[Array]) -> sparse.csc_array:
    """Return which values depend on each coordinate, as (value, coordinate). Coordinates outside `blocks` have none.

    The coordinates of a block are first moved in groups, by each bit of their index. That identifies the coordinate of
    any value that depends on only one.
    """
    baseline, moves = function(point[None])[0], np.random.default_rng(0).uniform(0.2, 0.4, len(point))

    def find_changes(block: Array, masks: Array) -> Array:
        points = np.tile(point, (len(masks), 1))
        points[:, block] += masks * moves[block]
        return ~np.isclose(function(points), baseline, rtol=MIN_RELATIVE_CHANGE, atol=0)

    rows, columns = [np.empty(0, int)], [np.empty(0, int)]
    for block in blocks:
        powers = 2 ** np.arange(max(len(block) - 1, 1).bit_length())
        bits = np.arange(len(block)) & powers[:, None] > 0
        by_set, by_clear = np.split(find_changes(block, np.vstack([bits, ~bits])), 2)
        affected = np.flatnonzero((by_set | by_clear).any(axis=0))
        indices = powers @ by_set[:, affected]
        if (by_set ^ by_clear)[:, affected].all() and (indices < len(block)).all():
            rows.append(affected)
            columns.append(block[indices])
            continue
        batch_count = 1 + len(block) * (len(point) + len(baseline)) // MAX_BATCH_VALUES
        for batch in np.array_split(block, batch_count):
            moved, changed = np.nonzero(find_changes(batch, np.eye(len(batch))))
            rows.append(changed)
            columns.append(batch[moved])
    entries = np.concatenate(rows), np.concatenate(columns)
    return sparse.csc_array((np.ones(len(entries[0]), bool), entries), (len(baseline), len(point)))


class SparseJacobian:
    """The derivatives of `function` at the entries of `pattern`. Steps grow with a coordinate that `is_linear`."""

    def __init__(self, function: Function, pattern: sparse.csc_array, is_linear: Array) -> None:
        self._function, self._is_linear, self.shape = function, is_linear, pattern.shape
        self.rows, self.columns = pattern.indices, np.repeat(np.arange(self.shape[1]), np.diff(pattern.indptr))
        self._colours = _colour_columns(pattern)
        self.colour_count = int(self._colours.max(initial=0)) + 1

    def compute_entries(self, points: Array) -> tuple[Array, Array]:
        """Return the derivatives and bounds on their errors, as (point, entry)."""
        batch_count = 1 + len(points) * 4 * self.colour_count * sum(self.shape) // MAX_BATCH_VALUES
        batches = [self._difference_batch(batch) for batch in np.array_split(points, min(batch_count, len(points)))]
        return np.vstack([entries for entries, _ in batches]), np.vstack([errors for _, errors in batches])

    def _difference_batch(self, points: Array) -> tuple[Array, Array]:
        steps = RELATIVE_STEP * np.where(self._is_linear, np.maximum(np.abs(points), 1), 1)
        offsets = steps[:, None] * (self._colours == np.arange(self.colour_count)[:, None])
        stencil = points[:, None] + np.array([-2, -1, 1, 2])[:, None, None, None] * offsets
        values = self._function(np.vstack([points, stencil.reshape(-1, self.shape[1])]))
        centre, values = values[: len(points), self.rows], values[len(points) :].reshape(*stencil.shape[:3], -1)
        far_left, left, right, far_right = values[:, :, self._colours[self.columns], self.rows]
        derivatives = (8 * (right - left) - (far_right - far_left)) / 12
        # The fourth difference exceeds the truncation error, and shows any cancellation within the function.
        errors = np.abs(far_left + far_right - 4 * (left + right) + 6 * centre) + 2 * EPSILON * np.abs(centre)
        return derivatives / steps[:, self.columns], errors / steps[:, self.columns]

    def select_independent_rows(self, point: Array, priorities: Array) -> Array:
        """Return as many independent rows as there are columns, preferring those of high priority."""
        entries = np.nan_to_num(self.compute_entries(point[None])[0][0], posinf=0, neginf=0)
        matrix = sparse.csr_array((entries, (self.rows, self.columns)), self.shape)
        matrix.eliminate_zeros()
        adjacency = sparse.block_array([[None, matrix], [matrix.T, None]])
        labels = csgraph.connected_components(adjacency, directed=False)[1]
        row_labels, column_labels, selected = labels[: self.shape[0]], labels[self.shape[0] :], []
        for label in np.unique(column_labels):
            rows, columns = np.flatnonzero(row_labels == label), np.flatnonzero(column_labels == label)
            if len(rows) < len(columns):
                raise SingularMapping
            if len(rows) > len(columns):
                block = matrix[rows][:, columns].toarray()
                block /= np.abs(block).max(axis=0)
                block /= np.linalg.norm(block, axis=1, keepdims=True)
                triangle, order = linalg.qr((block * priorities[rows, None]).T, mode="r", pivoting=True)
                if (np.abs(np.diag(triangle)) < MIN_INDEPENDENCE * priorities[rows[order[: len(columns)]]]).any():
                    raise SingularMapping
                rows = rows[order[: len(columns)]]
            selected.append(rows)
        return np.sort(np.concatenate([np.empty(0, int), *selected]))


class SquareJacobian(SparseJacobian):
    """A Jacobian with a determinant. It raises `SingularMapping` if the pattern alone makes that zero."""

    def __init__(self, function: Function, pattern: sparse.csc_array, is_linear: Array) -> None:
        super().__init__(function, pattern, is_linear)
        row_of_column = csgraph.maximum_bipartite_matching(sparse.csr_array(pattern), perm_type="row")
        if (row_of_column < 0).any():
            raise SingularMapping
        labels = csgraph.connected_components(pattern[row_of_column], connection="strong")[1]
        # An entry's number is its position plus 1, so that 0 stands for a structural zero.
        numbers = sparse.csr_array((np.arange(1, len(self.rows) + 1), (self.rows, self.columns)), self.shape)
        order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
        self._blocks = []
        for size in np.unique(sizes):
            columns = order[sizes[labels[order]] == size].reshape(-1, 1, size)
            block_rows, block_columns = np.broadcast_arrays(row_of_column[columns].swapaxes(1, 2), columns)
            self._blocks.append(numbers[block_rows.ravel(), block_columns.ravel()].reshape(-1, size, size))

    def compute_log_determinants(self, points: Array) -> tuple[Array, Array]:
        """Return log |det| at each point, and a bound on its error, which is infinite where it is singular."""
        entries, errors = (np.pad(table, ((0, 0), (1, 0))) for table in self.compute_entries(points))
        log_determinants, total_errors = np.zeros((2, len(points)))
        for numbers in self._blocks:
            blocks = entries[:, numbers]
            if numbers.shape[1] == 1:
                logs, inverses = np.log(np.abs(blocks[..., 0, 0])), 1 / blocks
            else:
                logs = np.linalg.slogdet(np.nan_to_num(blocks, posinf=0, neginf=0))[1]
                inverses = np.linalg.inv(
                    np.where(
                        np.isfinite(logs)[..., None, None],
                        np.nan_to_num(blocks, posinf=0, neginf=0),
                        np.eye(numbers.shape[1]),
                    )
                )
            log_determinants += logs.sum(axis=1)
            total_errors += (np.abs(inverses).swapaxes(2, 3) * errors[:, numbers]).sum(axis=(1, 2, 3))
        return log_determinants, np.where(np.isfinite(log_determinants + total_errors), total_errors, np.inf)

    def solve(self, points: Array, residuals: Array) -> Array:
        """Return Newton's step at each of `points`, or NaN where the Jacobian is singular."""
        entries, steps = (
            np.nan_to_num(self.compute_entries(points)[0], posinf=0, neginf=0),
            np.full(points.shape, np.nan),
        )
        if self.shape[0] <= MAX_DENSE_ORDER:
            matrices = np.zeros((len(points), *self.shape))
            matrices[:, self.rows, self.columns] = entries
            is_regular = np.isfinite(np.linalg.slogdet(matrices)[1])
            steps[is_regular] = np.linalg.solve(matrices[is_regular], residuals[is_regular, :, None])[..., 0]
            return steps
        from scipy.sparse.linalg import splu

        for index, row in enumerate(entries):
            with suppress(RuntimeError):  # singular
                steps[index] = splu(sparse.csc_array((row, (self.rows, self.columns)), self.shape)).solve(
                    residuals[index]
                )
        return steps


def _colour_columns(pattern: sparse.csc_array) -> Array:
    """Give each column the lowest colour that no earlier column with a common row has."""
    colours, used_by_row = np.zeros(pattern.shape[1], int), [0] * pattern.shape[0]
    for column, rows in enumerate(np.split(pattern.indices, pattern.indptr[1:-1])):
        used = 0
        for row in (rows := rows.tolist()):
            used |= used_by_row[row]
        lowest_unused = ~used & (used + 1)
        colours[column] = lowest_unused.bit_length() - 1
        for row in rows:
            used_by_row[row] |= lowest_unused
    return colours
