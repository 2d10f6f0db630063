"""Track the models that the program builds, and record each once: when it is fitted, or else when its scope ends."""

import sys
from contextlib import suppress
from typing import Any

from ...draws.record import Arrays
from .arrays import has_type
from .recorder import Recorder
from .records import Event, Site

# A loop may build one model for each of many data sets, and each costs a compilation.
MAX_MODELS_PER_SITE = 10
MAX_NOTED_GRAPHS = 20
MAX_ERROR_LENGTH = 300


def find_pymc_model(value: Any) -> Any:
    """Return `value` if it is a PyMC model, or the model of a Bambi model or a variational fit; otherwise None."""
    if has_type(value, "Inference"):
        value = value.approx
    if has_type(value, "Approximation"):
        return value.model
    if not has_type(value, "Model", "BaseModel"):
        return None
    if type(value).__module__.startswith("bambi"):
        return getattr(value.backend, "model", None)
    return value if hasattr(value, "free_RVs") else None


def describe_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:MAX_ERROR_LENGTH]}".removesuffix(": ")


class ModelLog:
    """Models are held by `id`, with a reference that keeps the id from being reused."""

    def __init__(self, recorder: Recorder) -> None:
        self.latest_model: Any = None
        self._recorder = recorder
        self._pending: dict[int, tuple[Any, Site, int]] = {}
        self._recorded: dict[int, tuple[Any, set[str]]] = {}
        self._variable_sites: dict[int, tuple[Any, dict[str, Site]]] = {}
        self._graph_sites: dict[int, tuple[Any, Site]] = {}

    def note_value(self, value: Any, site: Site) -> None:
        """Schedule the model in `value`, if there is one, and remember where a graph was first assigned."""
        for item in value[:MAX_NOTED_GRAPHS] if type(value) in (list, tuple) else [value]:
            if has_type(item, "Variable") and hasattr(item, "owner"):
                self._graph_sites.setdefault(id(item), (item, site))
        if "pymc" in sys.modules and (model := find_pymc_model(value)) is not None:
            self.latest_model = model = model.root
            if id(model) not in self._recorded:
                self._pending.setdefault(id(model), (model, site, self._recorder.reserve_order()))

    def note_variable(self, model: Any, name: str) -> None:
        self._variable_sites.setdefault(id(model.root), (model.root, {}))[1][name] = self._recorder.find_site()

    def get_variable_sites(self, model: Any) -> dict[str, Site]:
        return self._variable_sites.get(id(model), (model, {}))[1]

    def find_graph_site(self, outputs: list[Any]) -> Site | None:
        return next((self._graph_sites[id(item)][1] for item in outputs if id(item) in self._graph_sites), None)

    def record_pending_models(self) -> None:
        with self._recorder.pause_recording():
            for model, site, order in list(self._pending.values()):
                self.record_model(model, site, order, draws={}, mode=None)
        self._graph_sites = {}
        self._variable_sites = {key: item for key, item in self._variable_sites.items() if key in self._recorded}

    def record_model(self, model: Any, site: Site, order: int, draws: Arrays, mode: Any) -> None:
        """Evaluate `model` in `mode` at the baseline's points. The baseline selects them from `draws`."""
        from .. import compat
        from . import models

        recorder = self._recorder
        self._pending.pop(id(model), None)
        digest, digests = models.compute_model_digest(model), self._recorded.setdefault(id(model), (model, set()))[1]
        key, occurrence = recorder.create_key(site, "model")
        if f"{digest} {mode}" in digests or occurrence >= MAX_MODELS_PER_SITE or not model.named_vars:
            return
        digests.add(f"{digest} {mode}")
        request = recorder.plan.requests.get(key)
        if recorder.plan.requests and request is None:
            return
        sites = self.get_variable_sites(model)
        event = Event(key, "model", recorder.scope, order, site, inputs={"graph": digest}, variable_sites=sites)
        try:
            points = self._get_points(key, model, draws)
            arrays = {f"point/{name}": values for name, values in points.items()}
            if points or not model.free_RVs:
                arrays |= models.evaluate_model(model, points, mode, include_terms=request is not None)
            reference: Arrays = {}
            if request and arrays:
                with suppress(Exception):  # a term may have no gradient
                    arrays |= models.evaluate_term_slopes(model, points, mode)
                with suppress(Exception):  # some operations run only after a rewrite
                    reference |= models.evaluate_model(model, points, compat.UNOPTIMIZED, include_terms=False)
                    reference["numerical slope"] = models.estimate_slope(model, points)
            event.arrays, event.reference = map(recorder.store.save_arrays, (arrays, reference))
        except Exception as error:
            event.error = describe_exception(error)
        recorder.write_event(event)

    def _get_points(self, key: str, model: Any, draws: Arrays) -> Arrays:
        """Return the points, or an empty dictionary if the baseline's model has other free variables."""
        from . import models

        baseline = self._recorder.wait_for_baseline_event(key)
        if baseline is None or baseline.error:
            return models.select_points(model, draws)
        digests = {name.removeprefix("point/"): baseline.arrays[name] for name in baseline.arrays if "point/" in name}
        has_same_variables = digests.keys() == {variable.name for variable in model.free_RVs}
        return self._recorder.store.load_arrays(digests) if has_same_variables else {}
