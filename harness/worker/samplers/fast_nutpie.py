"""Call nutpie directly, on a model that is compiled once and then receives each case's data.

A long fit uses `compile_pymc_model`, as `pm.sample` does. That takes seconds and cannot be cached on disk, so in a
short fit nutpie calls back into the same log density as PyTensor compiles it, which can.
"""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from pymc.initial_point import make_initial_point_fn

from ...draws.statistics import STATISTIC_NAMES
from .. import compat
from ..model.build import BuiltModel
from ..model.flat import get_flat_model
from ..protocol import SamplerSettings
from ..server.isolation import ISOLATION
from . import shortcuts
from .output import SamplerOutput, build_dataset

# A callback into Python costs about 3 microseconds, and `compile_pymc_model` 3 to 7 seconds.
MAX_CALLBACK_COUNT = 500_000
# With its warm-up, a trial chain of this length costs a twelfth of a usual fit.
TRIAL_DRAWS = 50
CALLBACK_ROUTE = "nutpie.sample, bypassing compile_pymc_model and PyTensor's wrapper, with ArviZ's import deferred"
NATIVE_ROUTE = "nutpie.sample with its model compiled once and ArviZ's import deferred"


def sample_directly(built_model: BuiltModel, settings: SamplerSettings) -> SamplerOutput:
    """Run nutpie with the warm-up and seed that `pm.sample` would pass to it."""
    shortcuts.import_nutpie_without_arviz()
    use_callback = (
        settings.fit_count is not None
        and settings.fit_count * _estimate_gradient_count(built_model, settings) <= MAX_CALLBACK_COUNT
    )
    compiled_model = _get_callback_model(built_model) if use_callback else _compile_native_model(built_model)
    start_time = perf_counter()
    threads = 1 if use_callback else settings.threads  # a PyTensor function is not thread-safe
    raw_trace = _run_nutpie(compiled_model, settings, threads)
    seconds = perf_counter() - start_time
    draw_batches, stats_batches = raw_trace.get_arrow_trace()
    tune = int(stats_batches[0].column("tuning").to_numpy().sum())
    if use_callback:
        arrays = get_flat_model(built_model).expand(_read_column(draw_batches, "free", tune, (compiled_model.n_dim,)))
    else:
        names = [name for name in draw_batches[0].column_names if name in built_model.model.named_vars]
        arrays = {name: _read_column(draw_batches, name, tune, compiled_model.shapes[name]) for name in names}
    statistics = {
        name: _read_column(stats_batches, name, tune, ())
        for name in stats_batches[0].column_names
        if name in STATISTIC_NAMES
    }
    applied_settings = {"sampler": "nutpie", "tune": tune, "route": CALLBACK_ROUTE if use_callback else NATIVE_ROUTE}
    return SamplerOutput(build_dataset(built_model.model, arrays), statistics, seconds, applied_settings)


def _estimate_gradient_count(built_model: BuiltModel, settings: SamplerSettings) -> float:
    """Extrapolate from a trial chain with a fixed seed, so that the route is independent of the judged draws."""

    def run_trial_chain() -> float:
        trial_settings = replace(settings, chains=1, draws=TRIAL_DRAWS, seed=0)
        raw_trace = _run_nutpie(_get_callback_model(built_model), trial_settings, threads=1)
        steps = raw_trace.get_arrow_trace()[1][0].column("n_steps").to_numpy()
        return settings.chains * (steps[:-TRIAL_DRAWS].sum() + settings.draws * steps[-TRIAL_DRAWS:].mean())

    return built_model.get_or_compile(f"gradients in fit {ISOLATION.fit_id}, {settings.draws}", run_trial_chain)


def _run_nutpie(compiled_model: Any, settings: SamplerSettings, threads: int) -> Any:
    import nutpie

    return nutpie.sample(
        compiled_model,
        draws=settings.draws,
        chains=settings.chains,
        cores=min(threads, settings.chains),
        progress_bar=False,
        return_raw_trace=True,
        tune=compat.get_default_tune() if settings.tune is None else max(settings.tune, 1),
        seed=compat.derive_nutpie_seed(settings.seed),
        **compat.translate_external_options("nutpie", settings.options),
    )


def _compile_native_model(built_model: BuiltModel) -> Any:
    import nutpie

    data = {name: variable.get_value() for name, variable in built_model.shared.items()}
    return built_model.get_or_compile("nutpie", lambda: nutpie.compile_pymc_model(built_model.model)).with_data(**data)


def _get_callback_model(built_model: BuiltModel) -> Any:
    return built_model.get_or_compile("nutpie callback", lambda: _compile_callback_model(built_model))


def _compile_callback_model(built_model: BuiltModel) -> Any:
    from nutpie.compiled_pyfunc import from_pyfunc

    model, flat = built_model.model, get_flat_model(built_model)
    if compat.get_numeric_settings()["backend"] == "numba":
        density = shortcuts.get_unwrapped_gradient(built_model)
    else:
        density = shortcuts.unwrap_function(flat.compile_density("NUMBA"))
    draw_initial_point = make_initial_point_fn(model=model, jitter_rvs=set(model.free_RVs), return_transformed=True)

    def compute_logp(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(x.astype(flat.dtype))
        return float(value), gradient.astype(float, copy=False)

    def draw_initial_vector(seed: int) -> np.ndarray:
        point = draw_initial_point(seed)
        return np.concatenate([np.ravel(point[variable.name]) for variable in model.value_vars], dtype=float)

    return from_pyfunc(
        flat.dimension,
        lambda: _retain_thread_state(compute_logp),
        lambda *_: lambda x: {"free": x.copy()},
        [np.dtype(float)],
        [(flat.dimension,)],
        ["free"],
        make_initial_point_fn=draw_initial_vector,
    )


def _retain_thread_state(callback: Callable[..., Any]) -> Callable[..., Any]:
    """Keep the calling thread's Python state until the process exits, and return `callback`.

    nutpie calls this from each chain's Rust thread. CPython would otherwise create and destroy a thread state around
    every callback, and mapping its stack takes longer than a small gradient. Each thread retains about 20 kB.
    """
    ctypes.pythonapi.PyGILState_Ensure()
    return callback


def _read_column(batches: Any, name: str, tune: int, shape: tuple[int, ...]) -> np.ndarray:
    """Return the column `name` of each chain's Arrow batch, after `tune` rows, as (chain, draw, *shape)."""
    import pyarrow

    columns = (pyarrow.array(batch.column(name))[tune:] for batch in batches)
    flattened = (column.flatten() if hasattr(column, "flatten") else column for column in columns)
    return np.stack([column.to_numpy(zero_copy_only=False).reshape(-1, *shape) for column in flattened])
