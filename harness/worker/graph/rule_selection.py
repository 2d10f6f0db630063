"""Select the batching rule of an operation, by testing the candidates against PyTensor's own implementation.

Points near the model's initial point are too special for that test. Discrete inputs are equal in all of them, many
intermediate values are 0 or already sorted, and a rule that acts on the batch axis by mistake still returns the right
shape if the batch is as long as the intended axis. So the test adds independent random inputs, and uses a batch
length that no axis has.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress, count
from typing import Any

import numpy as np

from .batch_rules import get_rule_factories
from .operations import Operation, evaluate_point, select_points
from .rule_context import Rule, RuleContext

# Integer inputs of the random point with index i are at most i in magnitude, so the first is valid for any axis.
RANDOM_POINT_COUNT = 3
# A rule may order its sums differently from PyTensor. The absolute tolerance is a fraction of the largest element.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-9, 1e-11
# Loops and factorisations amplify rounding error, and two ODE solvers differ by more, so these have the second
# tolerance. A derivation audits their accuracy.
SENSITIVE_OPERATIONS, SENSITIVE_TOLERANCE = {"Scan", "DifferentialEquation", "Cholesky", "SolveTriangular"}, 1e-3
# A loop would overflow on random inputs, and is tested at the example with this relative noise.
LOOP_OPERATIONS, LOOP_NOISE = ("Scan", "DifferentialEquation"), 0.02


def select_rule(
    operation: Operation, inputs: list[Any], varying: list[bool], create_program: Callable[..., Any]
) -> tuple[Rule, list[np.ndarray]] | None:
    """Return the first rule that passes, and its outputs at one valid point; or None if no rule passes.

    `inputs` are the values at the example point, with a batch axis. `varying` says which of them differ between points.
    """
    if not (factories := get_rule_factories(operation.node)):
        return None
    test_points, expected = _collect_test_points(operation, inputs, varying)
    if len({tuple(np.shape(output) for output in outputs) for outputs in expected}) != 1:
        return None
    axis_lengths = {length for value in (*test_points[0], *expected[0]) for length in getattr(value, "shape", ())}
    batch_length = next(length for length in count(len(test_points)) if length not in axis_lengths)
    point_indices = np.arange(batch_length) % len(test_points)
    batch = [
        np.stack([test_points[point][index] for point in point_indices], axis=-1) if varies else inputs[index]
        for index, varies in enumerate(varying)
    ]
    expected_batch = [np.stack(outputs, axis=-1)[..., point_indices] for outputs in zip(*expected)]
    context = RuleContext(operation, inputs, varying, expected_batch[0].shape[:-1], create_program)
    is_sensitive = type(context.op).__name__ in SENSITIVE_OPERATIONS
    for make_rule in factories:
        try:
            rule = make_rule(context)
            actual = rule(*batch)
        except Exception:  # a factory covers the usual forms of its operation, and may raise anything on the others
            continue
        pairs = zip(actual if isinstance(actual, list) else [actual], expected_batch)
        if all(_is_close(*pair, is_sensitive) for pair in compress(pairs, operation.is_output_used)):
            return rule, [output[..., :1] for output in expected_batch]
    return None


def _collect_test_points(
    operation: Operation, inputs: Sequence[Any], varying: Sequence[bool]
) -> tuple[list[list[Any]], list[list[Any]]]:
    """Return the inputs and PyTensor's outputs at those example and random points where it does not raise."""
    rng = np.random.default_rng(0)
    trial_points = [[select_points(value, 0) for value in inputs]]
    for index in range(RANDOM_POINT_COUNT):
        is_loop = operation.name in LOOP_OPERATIONS
        draw_input = partial(_perturb, rng=rng) if is_loop else partial(_draw_like, max_integer=index, rng=rng)
        trial_points.append([draw_input(x) if varies else x for x, varies in zip(trial_points[0], varying)])
    # Distinct slots keep the random inputs independent where the operation reads one slot twice.
    output_slots = list(range(len(inputs), len(inputs) + len(operation.output_slots)))
    isolated = Operation(operation.node, list(range(len(inputs))), output_slots)
    test_points, expected = [], []
    for point in trial_points:
        values = dict(enumerate(point))
        if not evaluate_point([isolated], values):
            test_points.append(point)
            expected.append([values[slot] for slot in output_slots])
    return test_points, expected


def _perturb(example: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    factors = 1 + LOOP_NOISE * rng.standard_normal(example.shape) if example.dtype.kind == "f" else 1
    return np.asarray(example * factors, dtype=example.dtype)


def _draw_like(example: np.ndarray, max_integer: int, rng: np.random.Generator) -> np.ndarray:
    """Draw an array with the shape and dtype of `example`."""
    if example.dtype.kind == "b":
        return np.asarray(rng.random(example.shape) < 0.5)
    if example.dtype.kind in "iu":
        return np.asarray(rng.integers(-(max_integer // 2), max_integer + 1, example.shape)).astype(example.dtype)
    values = np.asarray(rng.standard_normal(example.shape))
    if example.ndim >= 2 and example.shape[-1] == example.shape[-2]:
        # A dominant diagonal keeps Cholesky factorisations defined and triangular systems well conditioned.
        values = values + 3 * np.sqrt(example.shape[-1]) * np.eye(example.shape[-1])
    return values.astype(example.dtype)


def _is_close(actual: np.ndarray, expected: np.ndarray, is_sensitive: bool) -> bool:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    magnitudes = np.abs(np.where(np.isfinite(expected), expected, 0.0))
    point_scales = magnitudes.max(axis=tuple(range(expected.ndim - 1)), initial=0)
    tolerance = (
        RELATIVE_TOLERANCE * magnitudes + (SENSITIVE_TOLERANCE if is_sensitive else ABSOLUTE_TOLERANCE) * point_scales
    )
    is_equal = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return bool((is_equal | (np.abs(np.subtract(actual, expected, dtype=tolerance.dtype)) <= tolerance)).all())
