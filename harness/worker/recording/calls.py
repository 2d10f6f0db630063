"""Record the calls of sampling functions and of compiled functions, and substitute the baseline's draws."""

import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from ...draws.record import Arrays
from . import entropy
from .arrays import extract_arrays, extract_draws, has_type, replace_arrays
from .entry_points import EntryPoint
from .model_log import ModelLog, find_pymc_model
from .recorder import Recorder
from .records import Digests, Event, Request, Site, compute_array_digest, derive_seed
from .sampling_calls import SamplingCall, extract_outputs, sample_compiled_function
from .tracing import FrameTracer

# A deterministic function is recorded for this many calls at one line. An optimiser may make millions.
MAX_RESULTS_PER_SITE = 100
# These packages call the entry points for their own purposes, which change between releases.
INTERNAL_PACKAGES = ("pymc", "pytensor", "bambi", "nutpie", "pymc_extras", "arviz")
# The methods through which the program calls a compiled function.
FORWARDING_METHODS = ("eval", "__call__")


def _compute_digests(arrays: Arrays) -> Digests:
    return {name: compute_array_digest(array) for name, array in arrays.items()}


def _is_internal(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in INTERNAL_PACKAGES


class CallLog:
    def __init__(self, recorder: Recorder, models: ModelLog) -> None:
        self._recorder, self._models = recorder, models
        self._distributions: dict[object, Any] = {}
        self._nested_draws: Arrays = {}

    def call_entry_point(self, entry_point: EntryPoint, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Call `function`, which `entry_point` describes, from its wrapper."""
        recorder = self._recorder
        is_helper_call = entry_point.attribute == "draw" and _is_internal(sys._getframe(2))
        if not recorder.is_active or is_helper_call:
            result = function(*args, **kwargs)
            if recorder.pause_depth and entry_point.name == "pymc.sample":  # Bambi returns other variables
                self._nested_draws = {name: array.copy() for name, array in extract_draws(result, 2).items()}
            return result
        with recorder.pause_recording():
            call = SamplingCall(entry_point, function, args, kwargs)
            return self._record_sampling_call(call) if call.is_valid else function(*args, **kwargs)

    def _create_event(self, function_name: str) -> tuple[Event, int]:
        """Return the event of a call from the current line, and the number of earlier calls from that line."""
        recorder = self._recorder
        site, frame = recorder.find_site(), recorder.find_user_frame()
        key, occurrence = recorder.create_key(site, function_name)
        event = recorder.create_event(key, "draws", site, function=function_name)
        if frame and isinstance(tracer := frame.f_trace, FrameTracer):
            tracer.has_recorded_call = True
            if statement := tracer.statement:
                callee = frame.f_locals.get(statement.callee, frame.f_globals.get(statement.callee))
                is_direct = statement.callee in ("eval", function_name.rpartition(".")[2])
                event.name = ", ".join(statement.assigned)
                event.is_intermediate = not (is_direct or has_type(callee, "Function", "PointFunc"))
        return event, occurrence

    def _record_sampling_call(self, call: SamplingCall) -> Any:
        recorder, entry_point = self._recorder, call.entry_point
        model_order = recorder.reserve_order()
        event, _ = self._create_event(entry_point.name)
        event.dependence, event.is_conditional = call.dependence, entry_point.method == "conditional"
        event.inputs, self._nested_draws = _compute_digests(call.extract_inputs()), {}
        request = recorder.plan.requests.get(event.key, Request())
        seed = recorder.plan.sampling_seed and derive_seed(recorder.plan.sampling_seed, event.key)
        if entry_point.module == "nutpie" and seed is None and call.arguments.get("seed") is None:
            seed = derive_seed(recorder.plan.seed, event.key)  # its entropy does not come from NumPy
        # A later run has the baseline's points, so it records the model first, and may then stop without sampling.
        is_model_pending = entry_point.uses_density
        if is_model_pending and recorder.plan.requests:
            if entry_point.module == "bambi" and call.arguments["self"].backend is None:
                call.arguments["self"].build()
            if (model := self._find_model(call)) is not None:
                self._models.record_model(model, event.site, model_order, {}, call.mode)
                is_model_pending = False
        result = None
        draws: Arrays = {}
        if request.draw_count:
            draws, result = self._extend_sample(call, event, request, seed or 0)
        is_result_unused = request.draw_count and call.dependence == "particles" and recorder.is_last_request(event.key)
        if result is None and not is_result_unused:
            try:
                result = call.run(seed)
            except Exception:
                if is_model_pending and (model := self._find_model(call)) is not None:
                    self._models.record_model(model, event.site, model_order, {}, call.mode)  # it may show the cause
                raise
        model = self._find_model(call)
        self._describe_distribution(event, call, model)
        if entry_point.method == "optimum":
            event.kind, event.is_optimum = "result", True
        elif not request.draw_count:
            draws = call.extract_draws(result)
        event.draws = recorder.store.save_arrays(draws)
        output = call.get_output(result)
        event.arrays = recorder.store.save_arrays(extract_arrays(output, include_sampler_groups=True))
        generators = entropy.list_generators(call.arguments.values())
        event.generator_states = list(map(entropy.serialize_state, generators))
        points = {
            name.removeprefix("posterior/").removeprefix("prior/"): array
            for name, array in (self._nested_draws or draws).items()
        }
        is_prior = entry_point.attribute.endswith("prior_predictive")
        if request.needs_reference and (is_prior or call.dependence == "chains"):
            from .models import compute_score_means

            with suppress(Exception):  # the draws may lack a free variable
                event.scores = recorder.store.save_arrays(compute_score_means(model, points, call.mode, is_prior))
        recorder.write_event(event)
        if is_model_pending and model is not None:
            self._models.record_model(model, event.site, model_order, points, call.mode)
        replaced_output = self._follow_baseline(event, output, generators)
        for inference in (item for item in call.arguments.values() if has_type(item, "Inference")):
            inference.hist = inference.approx.hist
        return None if result is None else replaced_output

    def _extend_sample(self, call: SamplingCall, event: Event, request: Request, seed: int) -> tuple[Arrays, Any]:
        from .. import compat

        baseline = self._recorder.wait_for_baseline_event(event.key)
        template = self._recorder.store.load_arrays(baseline.draws) if baseline else {}
        if request.needs_reference and (overrides := call.build_reference_arguments(compat.UNOPTIMIZED)):
            with suppress(Exception):  # some operations run only after a rewrite
                reference, _ = call.extend_sample(request, template, derive_seed(seed, "reference"), **overrides)
                event.reference = self._recorder.store.save_arrays(reference)
        return call.extend_sample(request, template, derive_seed(seed, "extension"))

    def _find_model(self, call: SamplingCall) -> Any:
        if "pymc" not in sys.modules or call.entry_point.attribute == "draw":
            return None
        models = (model for model in map(find_pymc_model, call.arguments.values()) if model is not None)
        model = next(models, None) or sys.modules["pymc"].Model.get_context(error_if_none=False)
        return self._models.latest_model if model is None else model

    def _describe_distribution(self, event: Event, call: SamplingCall, model: Any) -> None:
        """Add the digest of the call's graph to `event`, and name the variables of `pymc.draw`."""
        if "pymc" not in sys.modules:
            return
        from . import models

        if model is not None:
            event.inputs["graph"] = models.compute_model_digest(model)
            event.variable_sites = self._models.get_variable_sites(model)
        elif (variables := call.arguments.get("vars")) is not None:
            variables = list(variables) if isinstance(variables, (list, tuple)) else [variables]
            event.inputs["graph"] = models.compute_graph_digest(variables)
            event.graph_site = self._models.find_graph_site(variables)
            event.name = event.name or ", ".join(variable.name or "" for variable in variables).strip(", ")
            self._mark_duplicate(event, event.site, variables)

    def _mark_duplicate(self, event: Event, site: Site, objects: list[Any]) -> None:
        key = event.scope, site, tuple(map(id, objects)), tuple(event.inputs.values())
        event.is_duplicate = key in self._distributions
        self._distributions[key] = objects  # the reference keeps the ids from being reused

    def _follow_baseline(self, event: Event, output: Any, generators: list[Any]) -> Any:
        """Return `output` with the baseline's arrays, and give `generators` the states that they had there."""
        baseline = self._recorder.wait_for_baseline_event(event.key)
        if baseline is None:
            return output
        for generator, state in zip(generators, baseline.generator_states):
            entropy.restore_state(generator, state)
        digests = {name: digest for name, digest in baseline.arrays.items() if digest != event.arrays.get(name)}
        return replace_arrays(output, self._recorder.store.load_arrays(digests)) if digests else output

    def call_compiled_function(self, call: Callable[..., Any], function: Any, args: Any, kwargs: Any) -> Any:
        """Call the PyTensor `function` from the wrapper of its unbound `call` method."""
        recorder = self._recorder
        caller: FrameType | None = sys._getframe(2)
        while caller and _is_internal(caller) and caller.f_code.co_name in FORWARDING_METHODS:
            caller = caller.f_back
        if not recorder.is_active:
            return call(function, *args, **kwargs)
        with recorder.pause_recording():
            if not recorder.is_user_frame(caller):
                return call(function, *args, **kwargs)
            return self._record_compiled_call(call, function, args, kwargs)

    def _record_compiled_call(self, call: Callable[..., Any], function: Any, args: Any, kwargs: Any) -> Any:
        from . import models

        recorder = self._recorder
        event, occurrence = self._create_event("a compiled function")
        generator_inputs = models.list_generator_inputs(function)
        if not generator_inputs and occurrence >= MAX_RESULTS_PER_SITE:
            return call(function, *args, **kwargs)
        event.kind = "draws" if generator_inputs else "result"
        outputs = [output.variable for output in function.maker.outputs]
        event.graph_site = self._models.find_graph_site(outputs)
        # `eval` sorts its inputs by identity, so their order is arbitrary.
        digests = sorted(_compute_digests(extract_arrays([list(args), kwargs])).values())
        event.inputs = {
            "arguments": str(derive_seed(digests, bit_count=128)),
            "graph": models.compute_graph_digest(outputs),
        }
        self._mark_duplicate(event, event.site, [function])
        request = recorder.plan.requests.get(event.key, Request())
        seed = derive_seed(recorder.plan.sampling_seed, event.key)

        def sample_function(target: Any, count: int) -> Digests:
            inputs = models.list_generator_inputs(target)
            draws = sample_compiled_function(lambda items: call(target, *items, **kwargs), inputs, args, count, seed)
            return recorder.store.save_arrays(draws)

        if request.needs_reference:
            with suppress(Exception):  # some operations run only after a rewrite
                event.reference = sample_function(models.compile_unrewritten_function(function), request.draw_count)
        if request.draw_count:
            event.draws = sample_function(function, request.draw_count)
        result = call(function, *args, **kwargs)
        event.arrays = recorder.store.save_arrays(extract_arrays(result))
        event.draws = event.draws or recorder.store.save_arrays(extract_outputs(result))
        generators = entropy.list_generators(item for item in args if has_type(item, "Generator"))[1:]
        event.generator_states = list(map(entropy.serialize_state, generators))
        recorder.write_event(event)
        return self._follow_baseline(event, result, generators) if generator_inputs else result
