"""Batching rules for `Scan` and for PyMC's `DifferentialEquation`. Each iteration advances all the points at once."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace

from .ode_solver import solve_systems
from .operations import get_loop_graph
from .rule_context import LoopRule, RuleContext

# A system is abandoned, as NaN, after this many times the evaluations that the example took. It is then far from the
# posterior, which the derivation verifies with PyMC's own solver.
MAX_EVALUATION_RATIO = 15
# The example may take this many evaluations. Beyond that the system is stiff, and PyMC's implicit solver is faster.
MAX_EXAMPLE_EVALUATIONS = 30_000
# Sensitivities are forward differences over this relative step, with the same time steps for both solutions.
SENSITIVITY_STEP = 1e-7


def make_scan_rule(context: RuleContext) -> LoopRule:
    """Return the rule of a `Scan` with a fixed number of steps that keeps every step's output."""
    op, info, step_count = context.op, context.op.info, int(context.get_constant(0))
    taps = [*info.mit_mot_in_slices, *info.mit_sot_in_slices, *info.sit_sot_in_slices]
    output_taps = [*info.mit_mot_out_slices, *[(0,)] * (len(taps) - info.n_mit_mot)]
    buffer_start, buffer_end = 1 + info.n_seqs, 1 + info.n_seqs + len(taps)
    shared_start = len(context.inputs) - info.n_non_seqs
    state_end = shared_start - info.n_nit_sot
    if info.as_while or any(context.get_constant(index) != step_count for index in range(state_end, shared_start)):
        raise NotImplementedError("a condition, or truncated outputs")
    origins = [-int(tap) for tap in op.mintaps[: len(taps)]]
    varying_indices = [index for index in range(shared_start, len(context.inputs)) if context.varying[index]]

    def select_inputs(step: int, inputs: Sequence[Any], buffers: Sequence[Any], states: Sequence[Any]) -> list[Any]:
        sequences = [sequence[step] for sequence in inputs[1:buffer_start]]
        lagged = [x[origin + step + tap] for x, origin, x_taps in zip(buffers, origins, taps) for tap in x_taps]
        return [*sequences, *lagged, *states, *(inputs[index] for index in varying_indices)]

    graph, example = get_loop_graph(op), context.inputs
    constants = {
        variable: variable.type.make_constant(context.get_constant(index))
        for index, variable in enumerate(graph.inputs[len(graph.inputs) - info.n_non_seqs :], shared_start)
        if not context.varying[index]
    }
    body = context.create_program(
        [variable for variable in graph.inputs if variable not in constants],
        clone_replace(list(graph.outputs), constants),
        select_inputs(0, example, example[buffer_start:buffer_end], example[buffer_end:state_end]),
    )

    def run_loop(*inputs: Any) -> list[np.ndarray]:
        point_count = max(value.shape[-1] for value in inputs)
        buffers = [np.broadcast_to(x, (*x.shape[:-1], point_count)).copy() for x in inputs[buffer_start:buffer_end]]
        states, histories = list(inputs[buffer_end:state_end]), []
        for step in range(step_count):
            # An output may be a view of an input, which the next line but one overwrites.
            outputs = iter([np.array(x) for x in body(*select_inputs(step, inputs, buffers, states))])
            for buffer, origin, buffer_taps in zip(buffers, origins, output_taps):
                for tap in buffer_taps:
                    buffer[origin + step + tap] = next(outputs)
            histories.append(list(islice(outputs, info.n_nit_sot)))
            states = list(outputs)
        return [*buffers, *map(np.stack, zip(*histories)), *states]

    return LoopRule(run_loop, step_count * body.cost, step_count * body.step_count)


def build_derivative_graph(op: Any) -> tuple[list[Any], Any]:
    """Return the inputs (state, time, parameters) and the right-hand side of a `DifferentialEquation`."""
    inputs = [pt.tensor(dtype="float64", shape=shape) for shape in ((op.n_states,), (), (op.n_theta,))]
    derivative = op.func(*inputs)
    return inputs, (pt.stack(derivative) if isinstance(derivative, (list, tuple)) else derivative).reshape((-1,))


def make_differential_equation_rule(context: RuleContext) -> LoopRule:
    """Return the rule of a `DifferentialEquation` that is not stiff. Unused sensitivities are left at 0."""
    op, (initial_state, parameters) = context.op, context.inputs
    times = np.array([op.t0, *op.times], dtype=float)
    inputs, derivative = build_derivative_graph(op)
    program = context.create_program(inputs, [derivative], [initial_state, times[:1], parameters])
    size = op.n_states + op.n_theta
    # Each point is solved as a bundle: unchanged, and with each input moved in turn.
    moves = np.eye(size, 1 + size, 1) if context.operation.is_output_used[1] else np.zeros((size, 1))

    def compute_derivatives(states: np.ndarray, times: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        flat_times = np.tile(times, states.shape[1])
        return program(states.reshape(len(states), -1), flat_times, parameters.reshape(len(parameters), -1))[0].reshape(
            states.shape
        )

    def solve(initial_state: np.ndarray, parameters: np.ndarray, max_evaluations: int) -> tuple[list[np.ndarray], int]:
        point_count = max(initial_state.shape[-1], parameters.shape[-1])
        values = np.vstack([np.broadcast_to(x, (len(x), point_count)) for x in (initial_state, parameters)])
        steps = SENSITIVITY_STEP * np.where(values == 0, 1, np.abs(values))
        bundles = np.split(values[:, None] + moves[..., None] * steps[:, None], [op.n_states])
        states, evaluation_count = solve_systems(compute_derivatives, bundles[0], bundles[1], times, max_evaluations)
        sensitivities = (states[:, :, 1:] - states[:, :, :1]) / steps if moves.any() else np.zeros(1)
        shape = (len(op.times), op.n_states, size, point_count)
        return [states[:, :, 0], np.broadcast_to(sensitivities, shape)], evaluation_count

    example_count = solve(initial_state, parameters, MAX_EXAMPLE_EVALUATIONS)[1]
    return LoopRule(
        lambda *inputs: solve(*inputs, MAX_EVALUATION_RATIO * example_count)[0],  # type: ignore[call-arg]
        example_count * program.cost * moves.shape[1],
        example_count * program.step_count,
    )
