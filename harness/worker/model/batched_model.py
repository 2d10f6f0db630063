"""A PyMC model as NumPy functions of many points at once: the worker's half of `ModelDensity`.

`LogDensity` documents the public methods. Here, `points` is always (point, coordinate).
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out
from scipy import sparse, special

from ....analytic.variables import FreeVariable, NamedVariable
from ..compat import UNOPTIMIZED, local_check_parameter_to_ninf_switch
from ..graph.degrees import compute_degrees
from ..graph.digest import compute_graph_digest
from ..graph.graphs import freeze_shared_variables, get_plain_tensor, stabilize_graph
from ..graph.summands import find_mixtures, split_terms
from ..protocol import ModelDescription
from ..server.user_code import UsageError
from .bambi_models import convert_to_pymc, get_reported_axes
from .foreign_models import diagnose_foreign_model
from .point_function import CompilingFunction, PointFunction, PointLayout, flatten_elements
from .transforms import build_location_graphs, unconstrain_variables

# With these flags PyTensor interprets the inner graphs that it would otherwise compile.
INTERPRETER_FLAGS = {"cxx": "", "mode": "FAST_COMPILE"}
# A term depends on a coordinate if moving that changes it by more than this fraction: far above rounding error.
MIN_RELATIVE_CHANGE = 1e-12


class BatchedModel:
    def __init__(self, source: Any) -> None:
        if message := diagnose_foreign_model(source):
            raise UsageError(message)
        self.model = convert_to_pymc(source() if callable(source) and not hasattr(source, "free_RVs") else source)
        if not hasattr(self.model, "free_RVs"):
            raise TypeError(f"expected a PyMC or Bambi model, not {type(self.model).__name__}")
        if not self.model.free_RVs:
            raise ValueError("the model has no free variables")
        self._substitutes = getattr(self.model, "substitutes", {})
        self._value_variables = {rv.name: self.model.rvs_to_values[rv] for rv in self.model.free_RVs}
        initial_values = self.model.initial_point(random_seed=0)
        variables = list(self._value_variables.values())
        self._layout = PointLayout(variables, [np.asarray(initial_values[value.name]) for value in variables])
        self._initial_point = self._layout.initial_point
        self._functions: dict[Any, PointFunction] = {}
        self._gradient_functions: dict[tuple[str, ...], CompilingFunction] = {}

    def describe(self) -> ModelDescription:
        model = self.model
        free_variables = [
            FreeVariable(
                name=rv.name,
                size=initial_value.size,
                dtype=self._value_variables[rv.name].dtype,
                transform=_get_transform_name(model, rv),
                reported_name=self._substitutes[rv.name].name if rv.name in self._substitutes else rv.name,
                offset=int(offset),
            )
            for rv, initial_value, offset in zip(model.free_RVs, self._layout.initial_values, self._layout.offsets)
        ]
        named_variables, shapes = {}, self._get_values_function(tuple(self._named_graphs)).program.shapes
        for (name, graph), shape in zip(self._named_graphs.items(), shapes):
            dims = model.named_vars_to_dims.get(name) or [None] * len(shape)
            dims = [dims[axis] for axis in get_reported_axes(model, name) or range(len(dims))]
            labels = [_format_labels(model.coords.get(dim)) for dim in dims]
            named_variables[name] = NamedVariable(name, shape, dims, labels, graph.dtype)
        function = self._get_function("observed", lambda: [model.rvs_to_values[rv] for rv in model.observed_RVs])
        observations = [output[..., 0] for output in next(function.run_batches(self._initial_point[None]))]
        digest = sha256(repr([(variable.name, variable.size) for variable in free_variables]).encode())
        for values in observations:
            digest.update(values.astype(float).tobytes())
        has_flat_prior = any(isinstance(rv.owner.op, (pm.Flat, pm.HalfFlat)) for rv in model.free_RVs)
        return ModelDescription(
            free_variables=free_variables,
            named_variables=named_variables,
            initial_point=self._initial_point,
            evaluation_cost=self._terms_function.estimate_cost(),
            has_proper_priors=not model.potentials and not has_flat_prior,
            observation_count=sum(values.size for values in observations),
            data_digest=digest.hexdigest(),
            graph_digest=compute_graph_digest([*self._unoptimized_terms, *self._named_graphs.values()]),
        )

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        return self._density_function(points)[:, 0]

    def evaluate_unoptimized(self, points: np.ndarray) -> np.ndarray:
        total = _add_terms([*self._unoptimized_terms, *self._period_terms])
        function = pytensor.function(self._layout.variables, total, UNOPTIMIZED, on_unused_input="ignore")
        values = np.full(len(points), -np.inf)
        for index, point in enumerate(points):
            with suppress(ValueError, IndexError, AssertionError):  # a parameter is invalid at this point
                values[index] = function(*[x[..., 0] for x in self._layout.split_points(point[None])])
        return values

    def constrain(self, points: np.ndarray) -> np.ndarray:
        return self._get_function("constrained", lambda: self.model.replace_rvs_by_values(self.model.free_RVs))(points)

    def compute_gradient(self, points: np.ndarray, names: list[str]) -> np.ndarray:
        if (key := tuple(names)) not in self._gradient_functions:
            inputs = [self._value_variables[name] for name in names]
            function = PointFunction(self._layout, stabilize_graph(_differentiate(self._term_graphs, inputs)))
            self._gradient_functions[key] = CompilingFunction(
                function, lambda: _differentiate(self._checked_terms, inputs)
            )
        return self._gradient_functions[key](points)

    def has_gradient(self, names: list[str]) -> bool:
        try:
            self.compute_gradient(self._initial_point[None], names)
        except (NotImplementedError, TypeError):  # PyTensor's errors for an operation without a gradient
            return False
        return True

    def compute_degree(self, names: list[str], prior_only: bool) -> float:
        graphs = self._prior_graphs if prior_only else self._term_graphs
        return max(compute_degrees(graphs, {self._value_variables[name]: 1 for name in names}))

    def compute_variable_degrees(self, names: list[str]) -> dict[str, float]:
        graphs = freeze_shared_variables(list(self._named_graphs.values()))
        degrees = compute_degrees(graphs, {self._value_variables[name]: 1 for name in names})
        return dict(zip(self._named_graphs, degrees))

    def compute_log_responsibilities(self, points: np.ndarray) -> np.ndarray:
        """Return the log responsibility of each mixture component, as (point, component).

        Each is summed over its mixture's elements, so adding it to the log density isolates that component.
        """
        if not self._mixtures:
            return np.empty((len(points), 0))
        function, batches = self._get_function("mixtures", lambda: stabilize_graph(self._mixtures)), []
        for mixtures in function.run_batches(points):
            fractions = [special.log_softmax(exponents, axis=0) for exponents in mixtures]
            batches.append(np.vstack([x.reshape(len(x), -1, x.shape[-1]).sum(axis=1) for x in fractions]))
        return np.hstack(batches).T

    def compute_terms(self, points: np.ndarray) -> np.ndarray:
        return self._terms_function(points)

    def is_prior_positive(self, points: np.ndarray, name: str) -> np.ndarray:
        index = list(self._value_variables).index(name)
        function = self._get_function(("prior", name), lambda: [self._prior_graphs[index]])
        return np.isfinite(function(points))

    def compute_prior_locations(self, points: np.ndarray) -> np.ndarray:
        function = self._get_function("locations", lambda: build_location_graphs(self.model))
        return np.nan_to_num(function(points), posinf=0, neginf=0)

    def sum_terms(self, points: np.ndarray, groups: np.ndarray) -> np.ndarray:
        summation = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        batches = self._terms_function.run_batches(points)
        return np.vstack([(summation @ np.vstack([flatten_elements(term) for term in terms])).T for terms in batches])

    def find_dependencies(self, point: np.ndarray, moved_point: np.ndarray) -> list[np.ndarray]:
        baseline, batch_size = self.compute_terms(point[None]), self._terms_function.program.get_batch_size()
        dependencies: list[np.ndarray] = []
        for start in range(0, len(point), batch_size):
            coordinates = np.arange(start, min(start + batch_size, len(point)))
            points = np.tile(point, (len(coordinates), 1))
            points[np.arange(len(coordinates)), coordinates] = moved_point[coordinates]
            is_unchanged = np.isclose(self.compute_terms(points), baseline, rtol=MIN_RELATIVE_CHANGE, atol=0)
            dependencies += map(np.flatnonzero, ~is_unchanged)
        return dependencies

    def compute_values(self, points: np.ndarray, names: list[str]) -> np.ndarray:
        return self._get_values_function(tuple(names))(points)

    def unconstrain(self, values: dict[str, np.ndarray]) -> np.ndarray:
        orders = {name: get_reported_axes(self.model, name) or range(x.ndim - 1) for name, x in values.items()}
        values = {name: x.transpose(0, *(np.argsort(orders[name]) + 1)) for name, x in values.items()}
        restored = {name: substitute.restore(values) for name, substitute in self._substitutes.items()}
        return self._convert_to_points(values | restored)

    def draw_prior_points(self, count: int) -> np.ndarray:
        """Return `count` draws from the prior, or none if it cannot be sampled."""
        with suppress(NotImplementedError, ValueError, ArithmeticError):
            draws = pm.draw(self.model.free_RVs, count, random_seed=0, mode="FAST_COMPILE")
            return self._convert_to_points(dict(zip(self._value_variables, draws)))
        return np.empty((0, len(self._initial_point)))

    def _convert_to_points(self, values: dict[str, np.ndarray]) -> np.ndarray:
        transformed = unconstrain_variables(self.model, values)
        rows = [flatten_elements(np.moveaxis(transformed[name], 0, -1)) for name in self._value_variables]
        return np.vstack(rows).T.astype(float)

    @cached_property
    def _named_graphs(self) -> dict[str, Any]:
        variables = [x for x in (*self.model.free_RVs, *self.model.deterministics) if x.name not in self._substitutes]
        graphs = {}
        for variable, graph in zip(variables, self.model.replace_rvs_by_values(variables)):
            order = get_reported_axes(self.model, variable.name)
            graphs[variable.name] = graph.transpose(order) if order else get_plain_tensor(graph)
        return graphs

    @cached_property
    def _unoptimized_terms(self) -> list[Any]:
        model = self.model
        return freeze_shared_variables(model.logp([*model.free_RVs, *model.observed_RVs, *model.potentials], sum=False))

    @cached_property
    def _checked_terms(self) -> list[Any]:
        """The unoptimized terms, with -inf in place of an exception where a parameter is invalid."""
        graph = FunctionGraph(outputs=self._unoptimized_terms, copy_inputs=False)
        in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
        return list(graph.outputs)

    @cached_property
    def _prior_graphs(self) -> list[Any]:
        return stabilize_graph(self._checked_terms[: len(self.model.free_RVs)])

    @cached_property
    def _mixtures(self) -> list[Any]:
        return list(find_mixtures(self._checked_terms))

    @cached_property
    def _term_graphs(self) -> list[Any]:
        terms = [summand for term in self._checked_terms for summand in split_terms(term)]
        return stabilize_graph([*terms, *self._period_terms])

    @cached_property
    def _period_terms(self) -> list[Any]:
        """The density of an angle is periodic, and only one period is to be integrated."""
        angles = [rv.name for rv in self.model.free_RVs if _get_transform_name(self.model, rv) == "circular"]
        return [pt.switch(abs(self._value_variables[name]) <= np.pi, np.float64(0), -np.inf) for name in angles]

    @cached_property
    def _terms_function(self) -> PointFunction:
        return PointFunction(self._layout, self._term_graphs, sum_dynamic_outputs=True)

    @cached_property
    def _density_function(self) -> CompilingFunction:
        return CompilingFunction(
            self._terms_function, lambda: [_add_terms([*self._checked_terms, *self._period_terms])], True
        )

    def _get_values_function(self, names: tuple[str, ...]) -> PointFunction:
        return self._get_function(names, lambda: [self._named_graphs[name] for name in names])

    def _get_function(self, key: Any, build_outputs: Callable[[], list[Any]]) -> PointFunction:
        if key not in self._functions:
            self._functions[key] = PointFunction(self._layout, freeze_shared_variables(build_outputs()))
        return self._functions[key]


def _add_terms(terms: list[Any]) -> Any:
    return pt.add(*[term.sum() for term in terms], 0.0)


def _differentiate(terms: list[Any], inputs: list[Any]) -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # PyTensor's, about PyMC's own operations
        return pytensor.grad(_add_terms(terms), inputs, disconnected_inputs="ignore")


def _get_transform_name(model: Any, rv: Any) -> str | None:
    return getattr(model.rvs_to_transforms.get(rv), "name", None)


def _format_labels(coordinate: Any) -> list[str] | None:
    """Return the labels as they read in InferenceData, which stores dates in NumPy's form."""
    return None if coordinate is None else list(map(str, xr.IndexVariable("label", list(coordinate)).values))
