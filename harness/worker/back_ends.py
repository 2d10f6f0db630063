"""Build and cache the worker's half of a `ModelDensity`, in the library that the model is written for."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np

from .foreign.installation import describe_missing_library
from .protocol import MethodRequest, ModelSource, Response, get_library
from .server.user_code import UsageError

# The module and the class of each library's back end. A worker imports only those that it uses.
BACK_ENDS = {
    "pymc": (".model.factors", "FactoredModel"),
    "stan": (".foreign.stan_model", "StanModel"),
    "numpyro": (".foreign.numpyro_model", "NumPyroModel"),
}
# A case builds its model twice, and the posteriors of two cases are cached.
MODEL_CACHE_SIZE = 4

_model_cache: dict[str, Any] = {}
_LOCK = Lock()  # PyTensor's flags are global


def call_model_method(request: MethodRequest[Response]) -> Response:
    with _LOCK, _configure_library(request.source), np.errstate(all="ignore"):
        model = get_cached_back_end(request.source, request.key)
        method: Any = partial(dir, model) if request.method == "list_methods" else getattr(model, request.method)
        return method(*request.arguments)


def get_cached_back_end(source: Any, key: str) -> Any:
    """Return the back end that is cached under `key`, building it from `source` if there is none."""
    if (model := _model_cache.pop(key, None)) is None:
        library = get_library(source)
        if isinstance(source, ModelSource) and (problem := describe_missing_library(library, source.host_prefix)):
            raise UsageError(problem)
        module, class_name = BACK_ENDS[library]
        model = getattr(import_module(module, __package__), class_name)(source)
    if len(_model_cache) >= MODEL_CACHE_SIZE:
        del _model_cache[next(iter(_model_cache))]
    _model_cache[key] = model
    return model


def _configure_library(source: Any) -> AbstractContextManager[Any]:
    if get_library(source) != "pymc":
        return nullcontext()
    import pytensor

    from .model.batched_model import INTERPRETER_FLAGS

    return pytensor.config.change_flags(**INTERPRETER_FLAGS)
