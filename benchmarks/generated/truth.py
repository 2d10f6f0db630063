"""The true marginals of a generated model, with an error estimate from two resolutions."""

import hashlib
import json
import os
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from .generator import generate_model
from .grammar import Block, Call, Model, NormalBlock, evaluate_expression, find_variables
from .marginals import LEVELS, TABLE_LEVELS, Cells, TrueMarginal, summarize_cells
from .quadrature import enumerate_states, integrate_state, sum_rows

MAX_ERROR = 0.001  # In sds: a fifth of the comparison's constant allowance.
CELL_COUNTS = (48, 68, 100, 150, 230, 340)  # Tried in order until two consecutive ones agree to MAX_ERROR.
MAX_VECTOR_CELL_COUNT = 150  # Each element of a vector leaf costs as much as a scalar leaf.


@dataclass
class Truth:
    marginals: dict[str, TrueMarginal]
    error: float  # The largest difference between the last two resolutions, in sds.


def integrate_block(block: Block, cell_count: int) -> dict[str, TrueMarginal]:
    states = [(state, *integrate_state(block, state, cell_count)) for state in enumerate_states(block)]
    log_evidence = special.logsumexp([sum_rows(root_grid.log_masses) for _, root_grid, _ in states])
    root_name, leaf_name = (variable.name if variable else None for variable in (block.root, block.leaf))
    marginals = {}
    for name, expression in (
        {variable.name: variable.name for variable in block.variables} | block.deterministics
    ).items():
        parts = defaultdict(list)
        for state, root_grid, leaf_grids in states:
            if block.depends_on_leaf(expression):
                root_coordinates = np.tile(root_grid.coordinates.ravel(), 2)[:, None]
                values = state | {root_name: root_grid.nodes[1:3].reshape(-1, 1)}
                targets = [
                    (f"{name}[{index}]" if block.leaf.size else name, grid, values | {leaf_name: grid.nodes})
                    for index, grid in enumerate(leaf_grids)
                ]
            else:
                root_coordinates = root_grid.coordinates
                targets = [(name, root_grid, state | {root_name: root_grid.nodes})]
            for label, grid, values in targets:
                masses = np.exp(grid.log_masses - log_evidence)
                nonzero = masses.sum(axis=0) != 0
                quantity = np.broadcast_to(1.0 * evaluate_expression(expression, values), grid.nodes.shape)
                coordinates = np.stack(np.broadcast_arrays(root_coordinates, grid.coordinates))
                parts[label].append([array[:, nonzero] for array in (quantity, masses, coordinates)])
        is_indicator = isinstance(expression, Call) and expression.operator == "above"
        is_discrete = is_indicator or not find_variables(expression) & {root_name, leaf_name}
        for label, arrays in parts.items():
            marginals[label] = summarize_cells(Cells(*map(np.hstack, zip(*arrays))), is_discrete)
    return marginals


def solve_normal_block(block: NormalBlock) -> dict[str, TrueMarginal]:
    identity = np.eye(len(block.contrast))
    covariance = np.linalg.inv(identity / block.prior_sd**2 + block.design.T @ block.design / block.noise_sd**2)
    means = covariance @ block.design.T @ block.observed / block.noise_sd**2
    rows = {f"{block.name}[{index}]": row for index, row in enumerate(identity)}
    levels = TABLE_LEVELS[1:-1]
    marginals = {}
    for name, row in (rows | {f"{block.name}_contrast": block.contrast}).items():
        mean, sd = float(row @ means), float(row @ covariance @ row) ** 0.5
        quantiles, knots = ((mean + sd * special.ndtri(q)).tolist() for q in (LEVELS, levels))
        marginals[name] = TrueMarginal(mean, sd, sd, quantiles, knots, levels.tolist())
    return marginals


def compute_difference(coarse: TrueMarginal, fine: TrueMarginal) -> float:
    """Return the largest difference of any statistic in sds, or infinity if a moment's existence is in doubt."""
    moments = (coarse.mean, fine.mean), (coarse.sd, fine.sd)
    if fine.is_tail_ambiguous or any((first is None) != (second is None) for first, second in moments):
        return np.inf
    differences = [abs(first - second) / fine.scale for first, second in moments if first is not None]
    for level, first, second in zip(LEVELS, coarse.quantiles, fine.quantiles):
        if not np.isfinite(first + second):
            return np.inf
        difference = abs(first - second) / fine.scale
        if fine.is_discrete or fine.has_gap(level):
            difference = min(difference, fine.compute_cdf_distance(first, level))
            differences.append(fine.compute_cdf_distance(second, level))  # The error of the CDF table.
        differences.append(difference)
    return float(np.nan_to_num(np.max(differences), nan=np.inf))


def compute_truth(model: Model, cell_counts: tuple[int, ...] = CELL_COUNTS) -> Truth:
    truth = Truth({}, 0.0)
    for block in model.blocks:
        if isinstance(block, NormalBlock):
            truth.marginals |= solve_normal_block(block)
            continue
        with np.errstate(all="ignore"):  # A log density of -inf is expected outside the support and in the tails.
            fine = integrate_block(block, cell_counts[0])
            for cell_count in cell_counts[1:]:
                coarse, fine = fine, integrate_block(block, cell_count)
                error = max(compute_difference(coarse[name], fine[name]) for name in fine)
                is_vector = block.leaf and block.leaf.size
                if error <= MAX_ERROR or (is_vector and cell_count >= MAX_VECTOR_CELL_COUNT):
                    break
        truth.marginals |= fine
        truth.error = max(truth.error, error)
    return truth


def load_truth(seed: int) -> Truth:
    """Return the truth of a proper model from a cache that is keyed by this package's source and by `seed`."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    digest = hashlib.sha256(source + np.__version__.encode()).hexdigest()[:16]  # NumPy may change its random streams.
    path = Path(tempfile.gettempdir()) / f"exactcheck-generated-{digest}" / f"{seed}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial_path = path.with_suffix(f".{os.getpid()}")
        partial_path.write_text(json.dumps(compute_truth(generate_model(seed)), default=vars))
        partial_path.replace(path)
    record = json.loads(path.read_text())
    return Truth({name: TrueMarginal(**fields) for name, fields in record["marginals"].items()}, record["error"])
