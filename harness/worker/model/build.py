"""Build PyMC models, and cache them with the functions that have been compiled for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import cloudpickle
import numpy as np
import pytensor

from ..protocol import ModelSpec
from ..server.user_code import UsageError, get_code_version, load_code, select_arguments
from .bambi_models import build_copy, convert_to_pymc, is_bambi
from .foreign_models import diagnose_foreign_model

# More than any built-in suite alternates between; each holds a few megabytes of compiled code.
MODEL_CACHE_SIZE = 8


@dataclass
class BuiltModel:
    """`shared` holds the data and the prior of a model that serves many cases.

    If the source is a Bambi model, `bambi_model` is a built copy of it, and `model` is the result of `convert_to_pymc`.
    """

    model: Any
    shared: dict[str, Any] = field(default_factory=dict)
    compiled: dict[str, Any] = field(default_factory=dict)
    bambi_model: Any = None

    @property
    def sampled_model(self) -> Any:
        """The PyMC model that `pm.sample` receives."""
        return self.model if self.bambi_model is None else self.bambi_model.backend.model

    def get_or_compile(self, name: str, compile_function: Callable[[], Any]) -> Any:
        if name not in self.compiled:
            self.compiled[name] = compile_function()
        return self.compiled[name]


_model_cache: dict[Any, BuiltModel] = {}


def get_built_model(spec: ModelSpec) -> BuiltModel:
    """Return the model of `spec`, from the cache if possible. A reusable one has shared data and prior values."""
    fixed, values = {**spec.inputs, **spec.prior}, {}
    scalars = [name for name, value in spec.prior.items() if np.ndim(value) == 0]
    if spec.reusable:
        values = {f"{name}_data": fixed.pop(name) for name in spec.inputs if _is_numeric(fixed[name])}
        if scalars:  # one vector: nutpie's compile time grows with each shared variable
            values["prior_values"] = np.array([fixed.pop(name) for name in scalars], float)
        values = {name: x.astype(pytensor.config.floatX) if x.dtype.kind == "f" else x for name, x in values.items()}
    digests = tuple((name, sha256(cloudpickle.dumps(value)).digest()) for name, value in fixed.items())
    key = get_code_version(spec.code), tuple(values), digests
    if key not in _model_cache:
        shared = {name: pytensor.shared(value, name=name) for name, value in values.items()}
        symbolic = {name.removesuffix("_data"): variable for name, variable in shared.items() if name.endswith("_data")}
        if "prior_values" in shared:
            symbolic |= {name: shared["prior_values"][k] for k, name in enumerate(scalars)}
        if len(_model_cache) >= MODEL_CACHE_SIZE:
            del _model_cache[next(iter(_model_cache))]
        source = _load_source(spec, {**fixed, **symbolic})
        _model_cache[key] = BuiltModel(
            convert_to_pymc(source), shared, bambi_model=build_copy(source) if is_bambi(source) else None
        )
    _model_cache[key] = _model_cache.pop(key)  # the least recently used is evicted first
    load_code(spec.code)  # so that the model's deferred imports are resolved beside its file
    for name, value in values.items():
        _model_cache[key].shared[name].set_value(value)
    return _model_cache[key]


def build_model(spec: ModelSpec, arguments: dict[str, Any]) -> Any:
    """Return a new PyMC model of `spec` for `arguments`, without caching it."""
    return convert_to_pymc(_load_source(spec, arguments))


def _load_source(spec: ModelSpec, arguments: dict[str, Any]) -> Any:
    """Return the PyMC or Bambi model that `spec.code` is, or returns for `arguments`."""
    code = load_code(spec.code)
    if hasattr(code, "free_RVs") or is_bambi(code):
        return code
    if message := diagnose_foreign_model(code):
        raise UsageError(message)
    model = code(**select_arguments(code, {**spec.user_prior, **arguments}, list(spec.prior)))
    if not hasattr(model, "free_RVs") and not is_bambi(model):
        raise TypeError(f"{getattr(code, '__name__', code)} must return a pm.Model, not {type(model).__name__}")
    return model


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fi"
