"""One call of a sampling function or of a compiled function: how to repeat it with other seeds, and for more draws."""

import inspect
import time
from collections.abc import Callable
from copy import deepcopy
from math import ceil
from typing import Any

import numpy as np

from ...draws.record import Arrays, Dependence
from .arrays import extract_arrays, extract_draws, has_type
from .entry_points import EntryPoint
from .records import Request, compute_array_digest, derive_seed

# A larger sample is limited to this many values, which is 160 MB, and to this many calls that each compile.
MAX_VALUE_COUNT, MAX_CALL_COUNT = 2 * 10**7, 64
# Forward draws are taken for about this many CPU seconds at most, at the rate that a pilot of this size shows.
MAX_REPEAT_SECONDS, PILOT_DRAW_COUNT = 30, 500
# The draws that represent one variational fit.
APPROXIMATION_DRAW_COUNT = 1000
JAX_SAMPLERS = ("numpyro", "blackjax")


def _concatenate_draws(parts: list[Arrays], axis: int) -> Arrays:
    """Join the arrays whose other axes are the same in all `parts`. `axis` is 0 for chains, or 1 for draws."""
    shapes = [{name: (x.shape[1 - axis], x.shape[2:]) for name, x in part.items()} for part in parts]
    names = [name for name in parts[0] if all(shape.get(name) == shapes[0][name] for shape in shapes)]
    return {name: np.concatenate([part[name] for part in parts], axis) for name in names}


def _limit_count(count: int, draws: Arrays) -> int:
    """Return `count`, or fewer if that many copies of `draws` would exceed `MAX_VALUE_COUNT`."""
    return max(min(count, MAX_VALUE_COUNT // max(sum(array.size for array in draws.values()), 1)), 1)


class SamplingCall:
    """A call of an `EntryPoint`. `arguments` has every argument by name, or is None if they do not fit the function."""

    def __init__(self, entry_point: EntryPoint, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.entry_point, self._function = entry_point, function
        self._parameters = inspect.signature(function).parameters
        names = [name for name, item in self._parameters.items() if item.kind == item.POSITIONAL_OR_KEYWORD]
        self.arguments: dict[str, Any] = dict(zip(names, args)) | kwargs
        self.is_valid = len(self.arguments) == len(args) + len(kwargs)
        self._subject = self.arguments.get(next((name for name in names if name != "self"), ""))
        self._input_digests = {compute_array_digest(array) for array in self.extract_inputs().values()}

    @property
    def dependence(self) -> Dependence:
        is_approximate = self.arguments.get("inference_method") in ("vi", "laplace")  # Bambi's option
        return "particles" if is_approximate else self.entry_point.dependence

    @property
    def mode(self) -> Any:
        """The PyTensor mode in which the call compiles the model's density. None is the default."""
        options = {**(self.arguments.get("compile_kwargs") or {}), **self.arguments}
        sampler = f"{self.entry_point.name} {options.get('nuts_sampler')} {options.get('inference_method')}"
        backend = options.get("backend") or (options.get("nuts_sampler_kwargs") or {}).get("backend")
        if backend == "jax" or any(name in sampler for name in JAX_SAMPLERS):
            return "JAX"
        if backend == "numba" or "nutpie" in sampler:
            return "NUMBA"
        return "CVM" if backend == "c" else options.get("mode")

    def get_argument(self, name: str) -> Any:
        parameter = self._parameters.get(name)
        default = None if parameter is None or parameter.default is parameter.empty else parameter.default
        return self.arguments.get(name, default)

    def extract_inputs(self) -> Arrays:
        seed_parameter = self.entry_point.seed_parameter
        return extract_arrays({name: value for name, value in self.arguments.items() if name != seed_parameter})

    def get_output(self, result: Any) -> Any:
        """Return the object that holds the draws of a call that returned `result`."""
        return self._subject if result is None else result

    def extract_draws(self, result: Any, draw_count: int | None = None) -> Arrays:
        """Return the draws in `result`, without those that the call was given."""
        is_single = self.entry_point.attribute == "draw" and (draw_count or self.get_argument("draws")) == 1
        if has_type(result, "Approximation"):
            return {}
        draws = extract_draws(self.get_output(result), 0 if is_single else self.entry_point.sample_axis_count)
        if self.entry_point.attribute == "draw" and is_single and isinstance(result, list):
            draws = {str(index): np.asarray(item)[None, None] for index, item in enumerate(result)}
        return {name: array for name, array in draws.items() if compute_array_digest(array) not in self._input_digests}

    def run(self, seed: int | None, **overrides: Any) -> Any:
        """Call the function with `overrides`, and with `seed` unless that is None."""
        name = self.entry_point.seed_parameter
        takes_seed = name in self._parameters or any(p.kind == p.VAR_KEYWORD for p in self._parameters.values())
        seed_argument = {name: seed} if name and takes_seed and seed is not None else {}
        return self._function(**self.arguments | overrides | seed_argument)

    def extend_sample(self, request: Request, template: Arrays, seed: int, **overrides: Any) -> tuple[Arrays, Any]:
        """Return the draws that `request` asks for, and a stand-in for the call's own result if one comes free.

        `template` has the draws of the baseline's call.
        """
        chain_count, draw_count = next(iter(template.values())).shape[:2] if template else (1, APPROXIMATION_DRAW_COUNT)
        one_draw = {name: array[:1, :1] for name, array in template.items()}
        total_count = _limit_count(request.draw_count, one_draw)
        if self.dependence == "chains":
            new_chain_count = max(chain_count, request.chain_count)
            overrides |= {"chains": new_chain_count, "draws": max(draw_count, ceil(total_count / new_chain_count))}
            if isinstance(starts := self.arguments.get("initvals"), (list, tuple)):
                overrides["initvals"] = [starts[index % len(starts)] for index in range(new_chain_count)]
            result = self.run(seed, **overrides)
            selection = {"chain": slice(chain_count), "draw": slice(draw_count)}
            return self.extract_draws(result), deepcopy(result.isel(**selection)) if hasattr(result, "isel") else None
        if self.entry_point.method == "forward":
            return self._sample_forward(total_count, seed, overrides), None
        if self.entry_point.in_place_parameter:
            overrides[self.entry_point.in_place_parameter] = False
        call_count = max(ceil(total_count / (chain_count * draw_count)), ceil(request.chain_count / chain_count))
        seeds = [derive_seed(seed, index) for index in range(min(call_count, MAX_CALL_COUNT))]
        return _concatenate_draws([self._sample_once(call_seed, overrides) for call_seed in seeds], axis=0), None

    def _sample_forward(self, total_count: int, seed: int, overrides: dict[str, Any]) -> Arrays:
        """Return `total_count` draws, or fewer if they take over `MAX_REPEAT_SECONDS`."""
        name = "draws" if "draws" in self._parameters and "samples" not in self.arguments else "samples"
        parts: list[Arrays] = []
        count, remaining_count, total_seconds = PILOT_DRAW_COUNT, total_count, 0.0
        while remaining_count > 0 and total_seconds < MAX_REPEAT_SECONDS:
            count, start_time = max(min(count, remaining_count), 2), time.process_time()
            result = self.run(derive_seed(seed, len(parts)), **overrides, **{name: count})
            parts.append(self.extract_draws(result, count))
            seconds = max(time.process_time() - start_time, 1e-3)
            total_seconds += seconds if len(parts) > 1 else 0  # the first call is mostly compilation
            count, remaining_count = ceil(count * MAX_REPEAT_SECONDS / seconds), remaining_count - count
        return _concatenate_draws(parts, axis=1)

    def _sample_once(self, seed: int, overrides: dict[str, Any]) -> Arrays:
        # An Inference object keeps its parameters and its history from one fit to the next.
        inferences = [value for value in self.arguments.values() if has_type(value, "Inference")]
        states = [(item, item.hist, [parameter.get_value() for parameter in item.approx.params]) for item in inferences]
        result = self.run(seed, **overrides)
        if has_type(result, "Approximation"):
            result = result.sample(APPROXIMATION_DRAW_COUNT, random_seed=seed)
        for inference, history, values in states:
            inference.hist = history
            for parameter, value in zip(inference.approx.params, values):
                parameter.set_value(value)
        return self.extract_draws(result)

    def build_reference_arguments(self, mode: Any) -> dict[str, Any] | None:
        """Return the arguments that make a forward sampler compile in `mode`, or None if it has no such option."""
        cleared = {"backend": None} if "backend" in self.arguments else {}
        if self.entry_point.attribute == "draw":
            return cleared | {"mode": mode}
        is_forward = self.dependence == "independent" and "compile_kwargs" in self._parameters
        return cleared | {"compile_kwargs": {"mode": mode}} if is_forward else None


def extract_outputs(result: Any) -> Arrays:
    """Return the outputs of a compiled function as one draw of each."""
    outputs = dict(enumerate(result)) if isinstance(result, list) else result
    return extract_draws(outputs, sample_axis_count=0)


def sample_compiled_function(
    call: Callable[[Any], Any], generator_inputs: list[tuple[Any, Any]], args: Any, count: int, seed: int
) -> Arrays:
    """Return `count` draws from a compiled function, which `call` calls with positional arguments.

    A generator that the function does not advance itself is replaced before each call. All are restored afterwards.
    """
    rng = np.random.default_rng(seed)
    shared = [(item, container) for item, container in generator_inputs if item.implicit]
    states = [container.storage[0] for _, container in shared]
    parts: list[Arrays] = []
    deadline = time.process_time() + MAX_REPEAT_SECONDS
    while not parts or (len(parts) < _limit_count(count, parts[0]) and time.process_time() < deadline):
        for specification, container in shared:
            if isinstance(container.storage[0], np.random.Generator) and (specification.update is None or not parts):
                container.storage[0] = np.random.default_rng(rng.integers(2**62))
        arguments = [np.random.default_rng(rng.integers(2**62)) if has_type(x, "Generator") else x for x in args]
        parts.append({name: array.copy() for name, array in extract_outputs(call(arguments)).items()})
    for (_, container), state in zip(shared, states):
        container.storage[0] = state
    return _concatenate_draws(parts, axis=1)
