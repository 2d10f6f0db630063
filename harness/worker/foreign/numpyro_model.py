"""A NumPyro model function, in float64: its density through `numpyro.infer.util`, and its own NUTS."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from math import prod
from pathlib import Path
from time import perf_counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions, handlers
from numpyro.infer import MCMC, NUTS, init_to_uniform, util

from ..model_data import parse_model_data
from ..protocol import ModelSource, SamplerSettings
from ..samplers.catalogue import describe_discrete_limitation
from ..server.user_code import UsageError, load_code, select_data
from .base import DEFAULT_TUNE, ForeignDraws, ForeignModel, create_named_variable

# JAX compiles a function for each shape, so batches have one of two sizes. The second is for many cheap points.
SMALL_BATCH_SIZE, LARGE_BATCH_SIZE = 16, 512
# A call of a compiled function costs about 50 microseconds, so this many points repay a second compilation.
MIN_LARGE_BATCH_POINTS = 32_768
MAX_LARGE_BATCH_VALUES = 2**22
# By ArviZ's name, the field of NumPyro's state.
STATISTIC_FIELDS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "num_steps",
    "acceptance_rate": "accept_prob",
    "step_size": "adapt_state.step_size",
}

_compile_spans: list[tuple[float, float]] = []
if hasattr(jax.monitoring, "register_event_time_span_listener"):
    jax.monitoring.register_event_time_span_listener(
        lambda event, start, end, **_: _compile_spans.append((start, end)) if "/compile/" in event else None
    )


class NumPyroModel(ForeignModel):
    def __init__(self, source: ModelSource) -> None:
        # Before the user's file is imported, so that the arrays that it creates have double precision.
        numpyro.enable_x64()
        jax.config.update("jax_compilation_cache_dir", str(Path(source.cache_directory, "jax")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        self.native_model = load_code(source.code)
        self.data = select_data(self.native_model, parse_model_data(source.data))
        self._functions: dict[Any, Any] = {}
        self._row_count = 0
        self._coordinate_shapes: dict[str, tuple[int, ...]] = {}
        self.named_variables, self._truncation_count, self.has_proper_priors = {}, 0, True
        self._observations = {name: np.asarray(value) for name, value in jax.jit(self._inspect_sites)().items()}
        self.coordinate_counts = {name: prod(shape) for name, shape in self._coordinate_shapes.items() if prod(shape)}
        if not self.coordinate_counts:
            raise UsageError(f"{source} has no latent sample site, so it has no posterior")

    def _inspect_sites(self) -> dict[str, Any]:
        """Record the variables, and return the observed values. Under `jit`, this costs one compilation."""
        initialised = handlers.substitute(handlers.seed(self.native_model, 0), substitute_fn=init_to_uniform)
        observations: dict[str, Any] = {}
        for name, site in handlers.trace(initialised).get_trace(**self.data).items():
            if site["type"] not in ("sample", "deterministic"):
                continue
            layers = list(_unwrap_distribution(site["fn"])) if site["type"] == "sample" else []
            self._truncation_count += any("Truncated" in type(layer).__name__ for layer in layers)
            improper_types = (distributions.Unit, distributions.ImproperUniform, distributions.MaskedDistribution)
            self.has_proper_priors &= site.get("scale") is None and not any(
                isinstance(x, improper_types) for x in layers
            )
            value = jnp.asarray(site["value"])
            if layers and site["is_observed"]:
                observations |= {name: value} if value.size else {}
                continue
            is_integer = site["fn"].support.is_discrete if layers else value.dtype.kind != "f"
            self.named_variables[name] = create_named_variable(name, value.shape, "int64" if is_integer else "float64")
            if layers:
                transform = None if is_integer else distributions.biject_to(site["fn"].support)
                self._coordinate_shapes[name] = transform.inverse_shape(value.shape) if transform else value.shape
        return observations

    @cached_property
    def code_digest(self) -> bytes:  # type: ignore[override]
        """A hash of the traced density and values, which hold the data as constants."""
        function = jax.jit(lambda point: (self._compute_log_density(point), self._constrain(point)))
        return sha256(function.lower(np.zeros(self.dimension)).as_text().encode()).digest()

    def _bind_point(self, point: Any) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        """Return the model with its discrete sites fixed, and the continuous and discrete coordinates by site."""
        sites = {
            name: point[self.slices.get(name, slice(0))].reshape(shape)
            for name, shape in self._coordinate_shapes.items()
        }
        discrete = {name: jnp.rint(sites.pop(name)).astype(int) for name in list(sites) if self._is_integer(name)}
        return handlers.substitute(self.native_model, discrete), sites, discrete

    def _is_integer(self, name: str) -> bool:
        return self.named_variables[name].dtype == "int64"

    def _compute_log_density(self, point: Any) -> Any:
        model, continuous, _ = self._bind_point(point)
        return -util.potential_energy(model, (), self.data, continuous)

    def _constrain(self, point: Any) -> dict[str, Any]:
        model, continuous, discrete = self._bind_point(point)
        return util.constrain_fn(model, (), self.data, continuous, return_deterministic=True) | discrete

    def _compute_site_terms(self, point: Any) -> dict[str, Any]:
        """Return each site's log density, element by element and without Jacobians."""
        values = self._constrain(point)
        free_values = {name: values[name] for name in self._coordinate_shapes}
        return util.compute_log_probs(self.native_model, (), self.data, free_values, sum_log_prob=False)[0]

    def _map_rows(self, key: Any, function: Callable[[Any], Any], rows: np.ndarray) -> np.ndarray:
        """Apply `function`, which is compiled once under `key`, to each of `rows`."""
        if key not in self._functions:
            self._functions[key] = jax.jit(jax.vmap(function))
        value_count = self.dimension + sum(values.size for values in self._observations.values())
        self._row_count += len(rows)
        is_large = self._row_count >= MIN_LARGE_BATCH_POINTS and len(rows) >= LARGE_BATCH_SIZE
        size = (
            LARGE_BATCH_SIZE
            if is_large and LARGE_BATCH_SIZE * value_count <= MAX_LARGE_BATCH_VALUES
            else SMALL_BATCH_SIZE
        )
        padded = np.zeros((max(-(-len(rows) // size), 1) * size, rows.shape[1]))
        padded[: len(rows)] = rows
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            batches = [self._functions[key](batch) for batch in padded.reshape(-1, size, rows.shape[1])]
        return np.concatenate([np.asarray(batch, dtype=float) for batch in batches])[: len(rows)]

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        return np.fmax(self._map_rows("density", self._compute_log_density, points), -np.inf)

    def _sum_site_terms(self, points: np.ndarray) -> np.ndarray:
        """Return a column for each free variable's log prior, and a last one for the sum over all sites."""

        def sum_terms(point: Any) -> Any:
            totals = {name: jnp.sum(terms) for name, terms in self._compute_site_terms(point).items()}
            return jnp.stack([*(totals[name] for name in self.coordinate_counts), sum(totals.values())])

        return np.fmax(self._map_rows("site totals", sum_terms, points), -np.inf)

    def evaluate_without_jacobian(self, points: np.ndarray) -> np.ndarray:
        return self._sum_site_terms(points)[:, -1]

    def compute_log_prior(self, points: np.ndarray, name: str) -> np.ndarray:
        return self._sum_site_terms(points)[:, list(self.coordinate_counts).index(name)]

    def evaluate_prior(self, points: np.ndarray) -> np.ndarray:
        return self._sum_site_terms(points)[:, :-1].sum(axis=1)

    def compute_full_gradient(self, points: np.ndarray) -> np.ndarray:
        return self._map_rows("gradient", jax.grad(self._compute_log_density), points)

    def compute_values(self, points: np.ndarray, names: Sequence[str]) -> np.ndarray:
        # One function serves every request for free variables, and one more each other set of derived variables.
        selected = (*self.coordinate_counts, *(name for name in names if name not in self.coordinate_counts))

        def concatenate_values(point: Any) -> Any:
            values = self._constrain(point)
            return jnp.concatenate([jnp.ravel(jnp.asarray(values[name], float)) for name in selected])

        values = self.split_values(self._map_rows(selected, concatenate_values, points), selected)
        columns = [values[name].reshape(len(points), self.named_variables[name].size) for name in names]
        return np.hstack([np.empty((len(points), 0)), *columns])

    def _convert_to_point(self, values: Mapping[str, Any]) -> Any:
        discrete = {name: jnp.rint(x).astype(int) for name, x in values.items() if self._is_integer(name)}
        continuous = {name: x for name, x in values.items() if name not in discrete}
        model = handlers.substitute(handlers.seed(self.native_model, 0), discrete)
        sites = util.unconstrain_fn(model, (), self.data, continuous) | discrete
        return jnp.concatenate([jnp.ravel(sites[name]).astype(float) for name in self.coordinate_counts])

    def unconstrain(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        names = list(self.coordinate_counts)
        ends = np.cumsum([self.named_variables[name].size for name in names])

        def convert_row(row: Any) -> Any:
            blocks = zip(names, jnp.split(row, ends[:-1].tolist()))
            return self._convert_to_point({name: x.reshape(self.named_variables[name].shape) for name, x in blocks})

        columns = [np.reshape(values[name], (len(values[name]), self.named_variables[name].size)) for name in names]
        return self._map_rows("unconstrain", convert_row, np.hstack(columns))

    def get_observations(self) -> dict[str, np.ndarray]:
        return self._observations

    def count_truncations(self) -> int:
        return self._truncation_count

    def sample(self, settings: SamplerSettings, names: Sequence[str]) -> ForeignDraws:
        if discrete := [name for name in self.coordinate_counts if self._is_integer(name)]:
            raise ValueError(describe_discrete_limitation("numpyro", discrete[0]).partition(";")[0])
        option_names = {"target_accept": "target_accept_prob", "max_treedepth": "max_tree_depth"}
        kernel = NUTS(self.native_model, **{option_names[key]: value for key, value in settings.options.items()})
        tune = DEFAULT_TUNE if settings.tune is None else settings.tune
        sizes = {"num_warmup": tune, "num_samples": settings.draws, "num_chains": settings.chains}
        mcmc = MCMC(kernel, **sizes, chain_method="sequential", progress_bar=False)
        with _measure_run_time() as seconds:
            mcmc.run(
                jax.random.PRNGKey(settings.seed % 2**32), extra_fields=tuple(STATISTIC_FIELDS.values()), **self.data
            )
            samples = jax.block_until_ready(mcmc.get_samples(group_by_chain=True))
        fields = mcmc.get_extra_fields(group_by_chain=True)
        statistics = {name: np.asarray(fields[field]) for name, field in STATISTIC_FIELDS.items()}
        applied = {
            "sampler": "numpyro",
            "method": "NUTS",
            "tune": tune,
            "route": "numpyro.infer.MCMC",
            "backend": "jax",
        }
        return ForeignDraws({name: np.asarray(samples[name]) for name in names}, statistics, seconds[0], applied)


def _unwrap_distribution(distribution: Any) -> Iterator[Any]:
    while distribution is not None:
        yield distribution
        distribution = getattr(distribution, "base_dist", None)


@contextmanager
def _measure_run_time() -> Iterator[list[float]]:
    """Yield a list that, on exit, holds the seconds in which JAX was neither tracing nor compiling."""
    seconds: list[float] = []
    _compile_spans.clear()
    start_time = perf_counter()
    yield seconds
    remaining, covered_until = perf_counter() - start_time, 0.0
    for start, end in sorted(_compile_spans):  # spans may be nested
        remaining -= max(end - max(start, covered_until), 0)
        covered_until = max(covered_until, end)
    seconds.append(remaining)
