"""A model as a function of one vector of unconstrained values, for the audit and for users' kernels."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.graph.replace import clone_replace

from .. import compat
from .build import BuiltModel


class FlatModel:
    """The vector holds the model's value variables in order, at `slices`. A discrete entry is rounded when read."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.dtype = pytensor.config.floatX
        self.named_variables = [x for x in model.unobserved_value_vars if x.name in model.named_vars]
        initial_values = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        self._compute_initial_values = pytensor.function([], initial_values, mode=compat.INTERPRETED)
        self.vector = pt.vector("free", dtype=self.dtype)
        self.slices: dict[str, slice] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._replacements, self.dimension = {}, 0
        for variable, value in zip(model.value_vars, self._compute_initial_values()):
            span = slice(self.dimension, self.dimension + value.size)
            replacement = self.vector[span].reshape(value.shape)
            if variable in model.discrete_value_vars:
                replacement = pt.round(replacement)
            self._replacements[variable] = variable.type.filter_variable(replacement.astype(variable.dtype))
            self.slices[variable.name], self.shapes[variable.name] = span, value.shape
            self.dimension += value.size
        self.discrete = np.zeros(self.dimension, bool)
        for variable in model.discrete_value_vars:
            self.discrete[self.slices[variable.name]] = True

    def get_initial_vector(self) -> np.ndarray:
        """Return PyMC's initial point, before jitter."""
        return np.concatenate([np.ravel(value) for value in self._compute_initial_values()]).astype(self.dtype)

    def unravel_point(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        """Return `vector` as the dict that PyMC's step methods take."""
        return {
            variable.name: vector[self.slices[variable.name]].reshape(self.shapes[variable.name]).astype(variable.dtype)
            for variable in self._replacements
        }

    def ravel_point(self, point: dict[str, np.ndarray]) -> np.ndarray:
        return np.concatenate([np.ravel(point[name]) for name in self.slices])

    def substitute_vector(self, outputs: list[Any]) -> list[Any]:
        """Return the graphs `outputs` as functions of `vector`, in place of the value variables."""
        return clone_replace(outputs, self._replacements)

    def compile_function(self, outputs: list[Any], *extra_inputs: Any, mode: Any = None) -> Any:
        inputs = [self.vector, *extra_inputs]
        return self.model.compile_fn(outputs, inputs=inputs, mode=mode, point_fn=False, on_unused_input="ignore")

    def interpret(self, outputs: list[Any], mode: Any = compat.INTERPRETED) -> Any:
        """Return a function from the vector to the model's graphs `outputs`, which needs no compiler."""
        return self.compile_function(self.substitute_vector(outputs), mode=mode)

    def compile_density(self, mode: Any = None, with_gradient: bool = True) -> Any:
        """Compile x -> (log density, gradient), Jacobians included. The gradient is 0 in discrete entries."""
        outputs = [self.model.logp(), self._build_gradient()] if with_gradient else [self.model.logp()]
        return self.compile_function(self.substitute_vector(outputs), mode=mode)

    def _build_gradient(self) -> Any:
        # Without this argument, `dlogp` orders the gradient by the graph and not by the model.
        continuous = [self.model.values_to_rvs[x] for x in self._replacements if x.dtype.startswith("float")]
        if not self.discrete.any():
            return self.model.dlogp(continuous)
        zeros = pt.zeros(self.dimension, self.dtype)
        if not continuous:
            return zeros
        return pt.set_subtensor(zeros[np.flatnonzero(~self.discrete)], self.model.dlogp(continuous))

    def compile_jax_logp(self) -> Callable[[Any], Any]:
        """Return the log density that PyMC gives to NumPyro. Shared variables are fixed at their current values."""
        compat.require_package("jax")
        outputs = self.substitute_vector([self.model.logp()])
        function = import_module("pymc.sampling.jax").get_jaxified_graph([self.vector], outputs)
        as_array = import_module("jax.numpy").asarray
        return lambda x: function(as_array(x, self.dtype))[0]

    def expand(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Return the model's named variables at `points`, which are (chain, draw, coordinate)."""
        points = points.astype(self.dtype)
        try:
            values = self._batch_function(points)
        except Exception:  # PyTensor cannot vectorise every graph, and its older releases hardly any
            rows = map(self._point_function, points.reshape(-1, self.dimension))
            values = [np.reshape(column, (*points.shape[:2], *np.shape(column[0]))) for column in zip(*rows)]
        return {variable.name: value for variable, value in zip(self.named_variables, values)}

    @cached_property
    def _point_function(self) -> Any:
        return self.interpret(self.named_variables)

    @cached_property
    def _batch_function(self) -> Any:
        points = pt.tensor3("points", dtype=self.dtype)
        outputs = compat.vectorize_graph(self.substitute_vector(self.named_variables), {self.vector: points})
        # A variable that depends on no parameter is returned without the first two axes.
        outputs = [
            pt.broadcast_to(x, (points.shape[0], points.shape[1], *tuple(x.shape))) if x.ndim == variable.ndim else x
            for variable, x in zip(self.named_variables, outputs)
        ]
        return pytensor.function([points], outputs, mode=compat.INTERPRETED)


def get_flat_model(built_model: BuiltModel) -> FlatModel:
    """Return the `FlatModel` that is cached with `built_model`."""
    return built_model.get_or_compile("flat", lambda: FlatModel(built_model.model))
